/* scant-survey lockfile|opening: from stdin to one JSON value, which is a text if it is an error.
 */
#include <string.h>
#include <unistd.h>

#include "audit/read.h"
#include "audit/survey.h"
#include "base/fd.h"
#include "base/rlimit.h"
#include "jail/jail.h"

#define MEMORY_MAX (2 * GIB)
#define CPU_SECONDS_MAX 120

int main(int argc, char **argv)
{
    struct error err;
    AUTO_BUFFER struct buffer input = {0};
    off_t size = lseek(STDIN_FILENO, 0, SEEK_END);
    rlimit_lower(RLIMIT_DATA, MEMORY_MAX);
    rlimit_lower(RLIMIT_CPU, CPU_SECONDS_MAX);
    if (argc != 2 || size < 0 || !buffer_reserve(&input, (size_t)size + 1) ||
        pread_full(STDIN_FILENO, input.data, (size_t)size, 0) != size) {
        say(SURVEY_PROGRAM " is started by scant, not by hand");
        return EXIT_REFUSED;
    }
    buffer_resize(&input, (size_t)size);
    bool is_pips = strcmp(argv[1], SURVEY_REQUIREMENTS) == 0;
    AUTO_JSON cJSON *result = jail_enter(&jail_filter_review, NULL, 0, &err) < 0 ? NULL
                              : strcmp(argv[1], SURVEY_OPENING) != 0
                                  ? read_lockfile(input.data, is_pips, &err)
                                  : read_openings(input.data, input.size);
    if (!result)
        result = json_bytes(err.text, strlen(err.text));
    return json_print(result, &err) < 0 ? EXIT_REFUSED : 0;
}
