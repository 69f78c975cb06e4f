#include "cli/command.h"
#include "record/record.h"
#include "switch/switch.h"

static const struct option_spec options[] = {
    {"all", NULL, "stop every run of this user"},
    {0},
};

static int run(const struct arguments *arguments, struct error *err)
{
    bool all = arguments_has(arguments, "all");
    if (all && arguments->word_count > 0)
        return fail(err, "give runs or --all, not both");
    AUTO_STRINGS struct strings ids = {0};
    if (all && marker_list(&ids, err) < 0)
        return -1;
    /* A name that is wrong does not spare the runs that are named rightly. */
    int status = 0;
    for (size_t i = 0; !all && (i == 0 || i < arguments->word_count); i++) {
        AUTO_RECORD struct record record = RECORD_NONE;
        if (record_find_running(&record, arguments->words[i], err) == 0) {
            strings_add(&ids, record.id);
        } else {
            say("%s", err->text);
            status = EXIT_REFUSED;
        }
    }
    int stopped = ids.failed ? fail_memory(err) : switch_trip_runs(&ids, TRIGGER_KILL, err);
    if (stopped < 0)
        return -1;
    if (stopped == 0 && status == 0)
        say("nothing was running");
    return status;
}

const struct command command_kill = {
    .name = "kill",
    .usage = "[RUN...|--all]",
    .summary = "trip a run's kill switch",
    .details =
        "Exits with 0 only once the run's doors and its VM are confirmed dead. The stage is kept.",
    .options = options,
    .words_max = ANY_WORDS,
    .run = run,
};
