#include "review/finish.h"

#include <string.h>
#include <unistd.h>

#include "review/apply.h"
#include "review/renames.h"
#include "review/report.h"
#include "stage/glob.h"

#define SUMMARY_FILES_MAX 8

static void advise(const struct review *review, const struct tally *tally)
{
    struct short_id id = review_id(review);
    bool has_commits = tally->verdicts[VERDICT_GIT] > 1;
    if (tally->verdicts[VERDICT_APPLY] + tally->verdicts[VERDICT_HELD] > 0)
        say("next: scant diff %s, then scant apply %s%s or scant discard %s", id.text, id.text,
            has_commits ? " (--branch NAME for commits)" : "", id.text);
    else if (has_commits)
        say("next: scant apply %s --branch NAME for commits, or scant discard %s", id.text,
            id.text);
    else
        say("next: scant diff --all %s to see them, --continue %s to go on with them, or scant "
            "discard %s",
            id.text, id.text, id.text);
}

static int summarise(struct review *review, const char *fate, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    struct printer printer = printer_for(stderr, "auto");
    review_select_shown(review, false);
    alarm(FINISH_SECONDS_MAX);
    if (renames_find(review, err) < 0)
        return -1;
    alarm(0);
    struct tally tally = report_tally(review);
    report_add_kinds(&text, &tally);
    size_t ignored = tally.verdicts[VERDICT_IGNORED], never = tally.verdicts[VERDICT_NEVER];
    if (tally.verdicts[VERDICT_HELD])
        buffer_printf(&text, ", %zu held", tally.verdicts[VERDICT_HELD]);
    if (ignored)
        buffer_printf(&text, "; %zu more that git ignores", ignored);
    if (never)
        buffer_printf(&text, "; %zu more that scant never applies", never);
    say("%s %s", fate ? fate : "discarded", buffer_text(&text));
    if (fate) {
        report_selected(review, &printer, SUMMARY_FILES_MAX);
        advise(review, &tally);
    }
    return 0;
}

/* git rewrites its index even for `git status`. */
static int finish_repository(const struct review *review, bool discard, bool quiet,
                             struct error *err)
{
    AUTO_REVIEW struct review part = REVIEW_NONE;
    alarm(FINISH_SECONDS_MAX);
    if (review_load_part(&part, review, RECORD_REPOSITORY, review->record.repository, true, err) <
        0)
        return -1;
    alarm(0);
    bool matters = false;
    for (size_t i = 0; i < part.count; i++)
        matters |= strcmp(path_last_name(part.items[i].change->path), "index") != 0;
    if (!matters || discard)
        return part.stage < 0 ? 0 : review_remove_stage(&part, err);
    if (!quiet)
        say("what git did in %s is staged too. For commits: scant apply %s --branch NAME",
            part.workspace, review_id(review).text);
    return 0;
}

static int finish_workspace(struct review *review, const struct arguments *arguments, bool discard,
                            bool quiet, struct error *err)
{
    if (!apply_leaves_changes(review))
        return review_remove_stage(review, err);
    AUTO_JSON cJSON *changes = report_for_log(review);
    if (json_print(changes, err) < 0)
        return -1;
    if (arguments_has(arguments, "apply"))
        return apply_review(review, &(struct apply_options){.quiet = quiet, .list = stderr}, err);
    const char *fate = arguments_has(arguments, "unapplied")
                           ? "not applied, since the run did not succeed; staged"
                           : "staged";
    if (!quiet && summarise(review, discard ? NULL : fate, err) < 0)
        return -1;
    return discard ? review_remove_stage(review, err) : 0;
}

int finish_review(struct review *review, const struct arguments *arguments, struct error *err)
{
    bool quiet = arguments_has(arguments, "quiet"), discard = arguments_has(arguments, "discard");
    int status = finish_workspace(review, arguments, discard, quiet, err);
    if (status >= 0 && review->record.repository &&
        finish_repository(review, discard, quiet, err) < 0)
        return -1;
    return status;
}
