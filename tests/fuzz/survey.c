/* Lockfiles, and the files that tools obey. The input is a lockfile, or else names and contents,
 * each with a NUL. */
#include "fuzz.h"

#include "audit/read.h"

void fuzz_one(struct input *in)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error err = {0};
    buffer_add(&text, in->data, in->size);
    if (!text.data)
        return;
    bool is_lockfile = strlen(text.data) == text.size;
    AUTO_JSON cJSON *list = is_lockfile ? read_lockfile(text.data, text.size % 8 == 7, &err)
                                        : read_openings(text.data, text.size);
    require(list ? cJSON_IsArray(list) : err.text[0]);
}
