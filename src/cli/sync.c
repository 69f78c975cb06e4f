#include "cli/command.h"
#include "protocol/control.h"

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_RECORD struct record record = RECORD_NONE;
    AUTO_CONTROL struct control_message answer = {0};
    if (record_find_running(&record, arguments->words[0], err) < 0)
        return -1;
    if (!record_is_running(&record))
        return fail(err,
                    "run %.*s has ended. A run with --continue %.*s sees its changes and yours",
                    RECORD_SHORT_ID, record.id, RECORD_SHORT_ID, record.id);
    return control_call(&record, &(struct control_message){.header.type = CONTROL_SYNC}, &answer,
                        err);
}

const struct command command_sync = {
    .name = "sync",
    .usage = "[RUN]",
    .summary = "show a running guest the host's edits, wherever it has made none",
    .details =
        "Returns once the guest sees them, and its watchers have been told. With --follow, a run\n"
        "does this by itself.",
    .words_max = 1,
    .run = run,
};
