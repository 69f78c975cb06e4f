#include <errno.h>

#include "cli/command.h"
#include "record/record.h"
#include "switch/marker.h"

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_RECORD struct record record = RECORD_NONE;
    AUTO_MARKER struct marker marker = MARKER_NONE;
    if (record_find_running(&record, arguments->words[0], err) < 0)
        return -1;
    int opened = marker_open(&marker, record.id, err);
    if (opened < 0 && err->code != ENOENT)
        return -1;
    if (opened < 0 || !marker_is_held(&marker))
        return fail(err, "run %.*s has ended. `scant log %.*s` shows why", RECORD_SHORT_ID,
                    record.id, RECORD_SHORT_ID, record.id);
    if (marker_renew(&marker, err) < 0)
        return fail_within(err, "run %.*s", RECORD_SHORT_ID, record.id);
    return 0;
}

const struct command command_renew = {
    .name = "renew",
    .usage = "[RUN]",
    .summary = "keep a run with a --lease alive for one more lease",
    .words_max = 1,
    .run = run,
};
