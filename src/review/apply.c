#include "review/apply.h"

#include <string.h>

#include "review/choose.h"
#include "review/report.h"
#include "review/resolve.h"
#include "review/transaction.h"
#include "stage/glob.h"

/* git rewrites its index even for `git status`. */
static bool is_noise(const struct item *item)
{
    return item->verdict == VERDICT_GIT && item->change->before.mode && item->mode &&
           strcmp(path_last_name(item->change->path), "index") == 0;
}

bool apply_leaves_changes(const struct review *review)
{
    for (size_t i = 0; i < review->count; i++)
        if ((!review->items[i].selected || review->items[i].outcome == OUTCOME_PARTIAL) &&
            !is_noise(&review->items[i]))
            return true;
    return false;
}

/* Leaving one out can put another in conflict, such as the file that was to replace its folder. */
static void skip_conflicts(struct review *review, const struct printer *printer)
{
    while (review_settle(review) > 0) {
        if (printer)
            report_conflicts(review, printer);
        for (size_t i = 0; i < review->count; i++) {
            struct item *item = &review->items[i];
            if (item->selected && item->conflict) {
                item->selected = false;
                item->named = !item->implied;
            }
        }
    }
}

static int refuse_conflicts(const struct review *review, const struct apply_options *options,
                            size_t conflicts, struct error *err)
{
    struct printer printer = printer_for(options->list, "auto");
    if (!options->json)
        report_conflicts(review, &printer);
    else if (report_json(review, REPORT_REFUSED, stdout, err) < 0)
        return -1;
    fflush(stdout);
    say("nothing was applied, because of %zu conflict%s. To apply the rest: "
        "scant apply %s --skip-conflicts",
        conflicts, plural(conflicts), review_id(review).text);
    say("%s--overwrite PATH takes the guest's version and keeps yours",
        options->markers ? ""
        : options->merge ? "--markers writes both sides of an overlap, and "
                         : "--merge merges text, and ");
    return EXIT_CONFLICT;
}

static void conclude(const struct review *review, const struct apply_options *options)
{
    AUTO_BUFFER struct buffer kinds = {0};
    struct tally tally = report_tally(review);
    struct short_id id = review_id(review);
    report_add_kinds(&kinds, &tally);
    fflush(stdout);
    say("%s %s", options->dry_run ? "would apply" : "applied", buffer_text(&kinds));
    if (options->dry_run || !apply_leaves_changes(review))
        return;
    if (tally.verdicts[VERDICT_HELD] + tally.verdicts[VERDICT_IGNORED] > 0)
        say("the rest is still staged: scant apply %s --allow GLOB, or scant discard %s", id.text,
            id.text);
    else
        say("the rest is still staged: scant diff %s, or scant discard %s", id.text, id.text);
}

int apply_review(struct review *review, const struct apply_options *options, struct error *err)
{
    struct printer printer = printer_for(options->list, "auto");
    AUTO_BUFFER struct buffer kept = {0};
    review_select(review);
    if (resolve_by_overwriting(review, err) < 0 ||
        (options->merge && resolve_by_merging(review, options->markers, err) < 0))
        return -1;
    int go_on = options->interactive ? choose_changes(review, err) : true;
    if (go_on <= 0) {
        if (go_on == 0)
            say("nothing was applied");
        return go_on;
    }
    if (options->skip_conflicts)
        skip_conflicts(review, options->json ? NULL : &printer);
    size_t conflicts = review_settle(review);
    if (conflicts > 0)
        return refuse_conflicts(review, options, conflicts, err);
    if (!options->dry_run &&
        (resolve_keep_hosts(review, &kept, err) < 0 || transaction_run(review, err) < 0 ||
         (!review->live && !apply_leaves_changes(review) && review_remove_stage(review, err) < 0)))
        return -1;
    if (kept.size > 0)
        say("what was overwritten is kept in %s", kept.data);
    if (options->json)
        return report_json(review, options->dry_run ? REPORT_DRY_RUN : REPORT_APPLIED, stdout, err);
    if (!options->quiet) {
        report_selected(review, &printer, SIZE_MAX);
        if (apply_leaves_changes(review) || review->changes.too_long)
            report_left(review, &printer, ~(1u << VERDICT_APPLY));
        conclude(review, options);
    }
    return 0;
}
