#include "switch/halt.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"

#define FILE_NAME "halted"
#define HALT_VERSION 1

int halt_set(const char *why, struct error *err)
{
    AUTO_FREE char *path = paths_state(NULL, err);
    AUTO_CLOSE int folder = path ? folder_make(AT_FDCWD, path, err) : -1;
    if (folder < 0)
        return -1;
    /* An empty file latches too, and can often be made on a full disk. */
    AUTO_CLOSE int latch = openat(folder, FILE_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (latch < 0)
        return fail_errno(err, "create %s/" FILE_NAME, path);
    AUTO_JSON cJSON *note = cJSON_CreateObject();
    struct error ignored;
    json_set_number(note, "version", HALT_VERSION);
    json_set_text(note, "time", text_timestamp().text);
    json_set_text(note, "why", why);
    json_write_file(folder, FILE_NAME, note, &ignored);
    fsync(folder);
    return 0;
}

int halt_lift(struct error *err)
{
    AUTO_FREE char *path = paths_state(FILE_NAME, err);
    if (!path)
        return -1;
    return unlink(path) == 0 ? 1 : errno == ENOENT ? 0 : fail_errno(err, "remove %s", path);
}

int halt_check(struct error *err)
{
    AUTO_FREE char *path = paths_state(FILE_NAME, err);
    if (!path)
        return -1;
    AUTO_JSON cJSON *note = json_read_file(AT_FDCWD, path, MIB, err);
    if (!note && err->code != 0)
        return err->code == ENOENT ? 0 : -1;
    return fail(err, "all runs are halted, by %s at %.19s. `scant resume` lifts the halt",
                json_text(note, "why", "scant halt"), json_text(note, "time", "an unknown time"));
}
