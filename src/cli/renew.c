#include <errno.h>

#include "cli/command.h"
#include "cli/order.h"
#include "plan/plan.h"
#include "record/record.h"
#include "switch/marker.h"

static const struct option_spec options[] = {
    {"timeout", "TIME", "instead, let a run with --ask go on for this long from now"},
    {0},
};

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_RECORD struct record record = RECORD_NONE;
    AUTO_MARKER struct marker marker = MARKER_NONE;
    if (record_find_running(&record, arguments->words[0], err) < 0)
        return -1;
    AUTO_PLAN_VALUES struct plan values = {0};
    if (plan_read_need(&values, arguments, "timeout", err) < 0)
        return -1;
    if (values.timeout)
        return order_give(
            &record, &(struct control_message){{.type = CONTROL_EXTEND, .timeout = values.timeout}},
            err);
    int opened = marker_open(
        &marker, record.family && record_is_running(&record) ? record.family : record.id, err);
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
    .usage = "[RUN] [--timeout TIME]",
    .summary = "keep a run with a --lease alive for one more lease",
    .options = options,
    .words_max = 1,
    .run = run,
};
