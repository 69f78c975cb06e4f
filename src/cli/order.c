#include "cli/order.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

int order_give(const struct record *record, const struct control_message *request,
               struct error *err)
{
    AUTO_CONTROL struct control_message answer = {0};
    if (!record_is_running(record))
        return fail(err, "run %.*s has ended. `scant log %.*s` shows why", RECORD_SHORT_ID,
                    record->id, RECORD_SHORT_ID, record->id);
    if (request->words.failed)
        return fail_memory(err);
    if (control_call(record, request, &answer, err) < 0)
        return -1;
    for (size_t i = 0; i < answer.words.count; i++) {
        AUTO_BUFFER struct buffer line = {0};
        text_escape(&line, answer.words.items[i], strlen(answer.words.items[i]));
        puts(buffer_text(&line));
    }
    return 0;
}

struct scant_vm *order_attach(const char *run, struct error *err)
{
    AUTO_RECORD struct record record = RECORD_NONE;
    return record_find_running(&record, run, err) < 0 ? NULL : scant_attach(record.id, PUBLIC(err));
}

int order_tell_outcome(int outcome, const char *what_follows)
{
    if (outcome == SCANT_NO_MEMORY)
        say("only the kvm engine saves memory, so %s afresh on the disk and the stage",
            what_follows);
    return outcome < 0 ? -1 : 0;
}
