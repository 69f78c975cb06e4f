#include "record/drill.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"

#define FOLDER "drills"

int drill_result_save(const cJSON *result, struct error *err)
{
    char name[64];
    snprintf(name, sizeof name, "%s.json", json_text(result, "engine", ""));
    AUTO_FREE char *path = paths_state(FOLDER, err);
    AUTO_CLOSE int folder = path ? folder_make(AT_FDCWD, path, err) : -1;
    return folder < 0 ? -1 : json_write_file(folder, name, result, err);
}

cJSON *drill_result_load(const char *engine, struct error *err)
{
    char name[64];
    snprintf(name, sizeof name, FOLDER "/%s.json", engine);
    AUTO_FREE char *path = paths_state(name, err);
    return path ? json_read_file(AT_FDCWD, path, MIB, err) : NULL;
}

int drill_result_require(const char *engine, const char *build, uint64_t age, struct error *err)
{
    AUTO_JSON cJSON *result = drill_result_load(engine, err);
    if (!result)
        return err->code == ENOENT ? fail(err, "no drill has run on the %s engine", engine) : -1;
    double seconds =
        (double)clock_read(CLOCK_REALTIME) / (double)SECOND - json_number(result, "finished", 0);
    if (seconds < 0 || seconds > UINT32_MAX)
        return fail(err, "the last drill on the %s engine has an impossible date", engine);
    struct short_text ago = text_duration((uint64_t)seconds * SECOND);
    if (!json_flag(result, "passed"))
        return fail(err, "the last drill on the %s engine failed, %s ago", engine, ago.text);
    if (strcmp(json_text(result, "build", ""), build) != 0)
        return fail(err, "the last drill on the %s engine was of another build of scant", engine);
    error_set(err, "the last drill on the %s engine passed, %s ago", engine, ago.text);
    return seconds * (double)SECOND <= (double)age ? 0 : -1;
}
