#include "audit/survey.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "jail/jail.h"

cJSON *survey(const char *what, const char *data, size_t size, struct error *err)
{
    AUTO_FREE char *program = paths_libexec(SURVEY_PROGRAM, err);
    AUTO_CLOSE int input = memfd_create("scant-survey", MFD_CLOEXEC),
                   output = memfd_create("scant-survey", MFD_CLOEXEC);
    struct process_spec spec = {program, (char *[]){SURVEY_PROGRAM, (char *)what, NULL}, NULL,
                                (int[]){input, output, -1}, 3};
    struct process child;
    char path[32];
    if (program && (input < 0 || output < 0 || write_full(input, data, size) < 0)) {
        error_set_errno(err, "start " SURVEY_PROGRAM);
        return NULL;
    }
    if (!program || jail_spawn(&spec, false, &child, err) < 0)
        return NULL;
    snprintf(path, sizeof path, "/proc/self/fd/%d", output);
    AUTO_JSON cJSON *result =
        process_wait(&child) == 0 ? json_read_file(-1, path, SURVEY_SIZE_MAX, err) : NULL;
    if (cJSON_IsArray(result))
        return take_pointer(&result);
    error_set(err, "%s",
              cJSON_GetStringValue(result)
                  ? cJSON_GetStringValue(result)
                  : "reading it takes more time or memory than scant allows");
    return NULL;
}
