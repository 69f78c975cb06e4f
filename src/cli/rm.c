#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "record/record.h"

static const struct option_spec options[] = {
    {"older-than", "TIME", "remove every run that ended at least this long ago"},
    {"force", NULL, "also remove runs whose changes were never applied", 'f'},
    {0},
};

static int remove_one(struct record *record, bool force, struct error *err)
{
    char id[RECORD_SHORT_ID + 1];
    text_copy(id, sizeof id, record->id);
    if (record_is_running(record))
        return fail(err, "run %s is still running. Stop it first: scant kill %s", id, id);
    /* Its files are all that can finish or undo that apply. */
    if (record_is_half_applied(record))
        return fail(err,
                    "run %s is kept: an apply of it has not finished. Run `scant apply %s` or "
                    "`scant discard %s` first",
                    id, id, id);
    if (record_has_stage(record) && !force)
        return fail(err,
                    "run %s is kept: it has changes that were not applied. See them with "
                    "`scant diff %s`, or add --force",
                    id, id);
    return record_remove(record, err);
}

static int remove_old(const char *age_text, bool force, struct error *err)
{
    uint64_t age, now = clock_read(CLOCK_REALTIME);
    AUTO_RECORDS struct records records = {0};
    if (text_parse_duration(age_text, &age, err) < 0)
        return fail_within(err, "--older-than");
    if (records_read(&records, err) < 0)
        return -1;
    struct short_text limit = text_time(age < now ? now - age : 0);
    size_t removed = 0;
    int status = 0;
    for (size_t i = 0; i < records.count; i++) {
        struct record *record = &records.items[i];
        const char *time = record->ended[0] ? record->ended : record->started;
        if (record_is_running(record) || strcmp(time, limit.text) > 0)
            continue;
        if (remove_one(record, force, err) == 0) {
            removed++;
            continue;
        }
        say("%s", err->text);
        /* Keeping a stage is as it should be, so that this can run from a timer. */
        status = err->code ? EXIT_REFUSED : status;
    }
    say("removed %zu %s", removed, removed == 1 ? "run" : "runs");
    return status;
}

static int run(const struct arguments *arguments, struct error *err)
{
    const char *age = arguments_value(arguments, "older-than");
    bool force = arguments_has(arguments, "force");
    if (age && arguments->word_count > 0)
        return fail(err, "give runs or --older-than, not both");
    if (age)
        return remove_old(age, force, err);
    int status = 0;
    for (size_t i = 0; i == 0 || i < arguments->word_count; i++) {
        AUTO_RECORD struct record record = RECORD_NONE;
        if (record_find(&record, arguments->words[i], err) < 0 ||
            remove_one(&record, force, err) < 0) {
            say("%s", err->text);
            status = EXIT_REFUSED;
        }
    }
    return status;
}

const struct command command_rm = {
    .name = "rm",
    .usage = "[--force] [RUN...|--older-than TIME]",
    .summary = "forget runs that have ended: their records, logs and stages",
    .options = options,
    .words_max = ANY_WORDS,
    .run = run,
};
