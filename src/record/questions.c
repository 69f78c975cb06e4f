#include "record/questions.h"

#include <fcntl.h>

#include "base/memory.h"

#define FILE_MAX (8 * MIB)

int record_write_questions(const struct record *record, const cJSON *list, struct error *err)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    if (!json_set_number(json, "version", RECORD_QUESTIONS_VERSION) ||
        !json_set(json, "questions", cJSON_Duplicate(list, true)))
        return fail_memory(err);
    return json_write_file(record->dir, RECORD_QUESTIONS, json, err);
}

cJSON *record_read_questions(const char *folder)
{
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/" RECORD_QUESTIONS, folder);
    AUTO_JSON cJSON *json =
        json_read_file(AT_FDCWD, buffer_text(&path), FILE_MAX, &(struct error){0});
    if (json_number(json, "version", 0) != RECORD_QUESTIONS_VERSION)
        return NULL;
    return cJSON_DetachItemFromObjectCaseSensitive(json, "questions");
}
