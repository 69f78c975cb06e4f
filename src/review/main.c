/* scant-review: diff, apply and discard for the command line, and what the supervisor needs of
 * stages and of git's settings. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "protocol/control.h"
#include "review/apply.h"
#include "review/branch.h"
#include "review/decoys.h"
#include "review/fetched.h"
#include "review/finish.h"
#include "review/objects.h"
#include "review/options.h"
#include "review/patch.h"
#include "review/policy.h"
#include "review/renames.h"
#include "review/report.h"
#include "review/takeover.h"
#include "review/transaction.h"

static int check_ended(const struct review *review, struct error *err)
{
    if (!record_is_running(&review->record))
        return 0;
    return fail(err, "run %s is still running. Wait for it to end, or stop it with `scant kill %s`",
                review_id(review).text, review_id(review).text);
}

/* Held while a running guest stands still for this command. */
static int paused = -1;

static int pause_guest(struct review *review, struct error *err)
{
    review->live = record_is_running(&review->record);
    if (!review->live || (paused = control_pause(&review->record, err)) >= 0)
        return 0;
    if (err->code == ENOENT && review->record.serves)
        return fail(err, "run %s is just ending. Try again", review_id(review).text);
    return err->code == ENOENT ? check_ended(review, err) : -1;
}

/* A guest must not stand still for as long as someone takes to read, so the output waits here. */
static FILE *open_output(const struct review *review)
{
    return review->live ? fdopen(memfd_create("diff", MFD_CLOEXEC), "w+") : stdout;
}

static int resume_guest(FILE *output, struct error *err)
{
    close_fd(&paused);
    if (output == stdout)
        return 0;
    char chunk[16 * KIB];
    bool whole = fflush(output) == 0 && !ferror(output);
    rewind(output);
    for (size_t size; whole && (size = fread(chunk, 1, sizeof chunk, output)) > 0;)
        fwrite(chunk, 1, size, stdout);
    fclose(output);
    return whole ? 0 : fail_memory(err);
}

/* With no "--", the first word is a run if it names one, unless the latest run changed such a path:
 * a folder called "db" may well be the start of some run's id too. */
static bool starts_with_run(const struct arguments *arguments)
{
    if (arguments->words_before_dashes < arguments->word_count || arguments->word_count == 0)
        return arguments->words_before_dashes > 0;
    const char *word = arguments->words[0];
    AUTO_RECORD struct record named = RECORD_NONE;
    AUTO_REVIEW struct review latest = REVIEW_NONE;
    struct error ignored;
    bool is_run = record_find(&named, word, &ignored) == 0;
    if (is_run && (strlen(word) >= RECORD_SHORT_ID && strncmp(named.id, word, strlen(word)) == 0))
        return true;
    if (review_open(&latest, NULL, &ignored) < 0)
        return true;
    if (review_load(&latest, &ignored) == 0 && review_has_path(&latest, word))
        return false;
    return is_run || !(strpbrk(word, "/.") || access(word, F_OK) == 0);
}

/* Returns how many words named the run. */
static int open_named(struct review *review, const struct arguments *arguments, struct error *err)
{
    if (arguments->words_before_dashes > 1 &&
        arguments->words_before_dashes < arguments->word_count)
        return fail(err, "only a run's name or id can come before --");
    bool named = starts_with_run(arguments);
    if (review_open(review, named ? arguments->words[0] : NULL, err) < 0) {
        if (named && arguments->words_before_dashes == arguments->word_count)
            error_append(err, "If it is a path, no change is staged there");
        return -1;
    }
    return pause_guest(review, err) < 0 ? -1 : named;
}

static int locate_overwrites(struct review *review, const struct arguments *arguments,
                             struct error *err)
{
    for (size_t i = 0; review->stage >= 0 && i < arguments->option_count; i++) {
        char path[PATH_MAX];
        if (strcmp(arguments->options[i].spec->name, "overwrite") != 0)
            continue;
        if (review_locate(review, arguments->options[i].value, path, err) < 0)
            return -1;
        strings_add(&review->overwrites, path);
    }
    return review->overwrites.failed ? fail_memory(err) : 0;
}

static int load_judged(struct review *review, const struct arguments *arguments, size_t first_path,
                       struct error *err)
{
    AUTO_STRINGS struct strings allow = {0};
    for (size_t i = 0; i < arguments->option_count; i++)
        if (strcmp(arguments->options[i].spec->name, "allow") == 0)
            strings_add(&allow, arguments->options[i].value);
    if (allow.failed)
        return fail_memory(err);
    if (review_open_workspace(review, err) < 0 || locate_overwrites(review, arguments, err) < 0)
        return -1;
    if (review_load(review, err) < 0 || policy_judge(review, &allow, err) < 0)
        return -1;
    return review_name(review, arguments->words + first_path, arguments->word_count - first_path,
                       err);
}

static int check_settled(const struct review *review, struct error *err)
{
    if (!transaction_was_interrupted(review))
        return 0;
    return fail(err,
                "an apply of run %s is under way or was interrupted. `scant apply %s` settles it",
                review_id(review).text, review_id(review).text);
}

static void say_no_changes(const struct review *review)
{
    AUTO_RECORD struct record other = RECORD_NONE;
    AUTO_BUFFER struct buffer heir = {0};
    if (record_read_heir(&review->record, &heir)) {
        say("run %s has no staged changes, since run %.*s continued it", review_id(review).text,
            RECORD_SHORT_ID, buffer_text(&heir));
        return;
    }
    if (review->record.repository && record_has_stage_in(&review->record, RECORD_REPOSITORY)) {
        say("run %s has no staged files. For commits: scant apply %s --branch NAME",
            review_id(review).text, review_id(review).text);
        return;
    }
    if (review->workspace && record_open_indexed(&other, RECORD_BY_STAGE, review->workspace) &&
        strcmp(other.id, review->record.id) != 0 && record_has_stage_in(&other, "."))
        say("run %s has no staged changes. The latest of this workspace that has is %.*s",
            review_id(review).text, RECORD_SHORT_ID, other.id);
    else
        say("run %s has no staged changes", review_id(review).text);
}

static int run_diff(struct review *review, const struct arguments *arguments, struct error *err)
{
    const char *colour = arguments_value(arguments, "color");
    if (colour && strcmp(colour, "auto") != 0 && strcmp(colour, "always") != 0 &&
        strcmp(colour, "never") != 0)
        return fail(err, "--color takes auto, always or never");
    int first_path = open_named(review, arguments, err);
    int is_stage = first_path >= 0 && fetched_is(review) ? fetched_diff(review, arguments, err) : 1;
    if (is_stage < 1)
        return is_stage;
    if (first_path < 0 || check_settled(review, err) < 0 ||
        load_judged(review, arguments, (size_t)first_path, err) < 0)
        return -1;
    bool all = arguments_has(arguments, "all") || arguments->word_count > (size_t)first_path;
    review_select_shown(review, all);
    struct printer out = printer_for(stdout, colour ? colour : "auto"), held = out;
    struct printer aside = printer_for(stderr, colour ? colour : "auto");
    bool stat = arguments_has(arguments, "stat"), json = arguments_has(arguments, "json");
    if (review->count == 0 && !json) {
        say_no_changes(review);
        return 0;
    }
    if (!json && renames_find(review, err) < 0)
        return -1;
    if (!(held.to = open_output(review)))
        return fail_errno(err, "make room for the diff");
    int result = json ? report_json(review, REPORT_DIFF, held.to, err)
                      : (stat ? report_stat : patch_print_selected)(review, &held, err);
    if (resume_guest(held.to, err) < 0 || result < 0)
        return -1;
    if (json)
        return 0;
    fflush(stdout);
    report_left(review, stat ? &out : &aside,
                1u << VERDICT_NEVER | 1u << VERDICT_GIT | (all ? 0 : 1u << VERDICT_IGNORED));
    return 0;
}

static int run_apply(struct review *review, const struct arguments *arguments, struct error *err)
{
    struct apply_options options = {
        .dry_run = arguments_has(arguments, "dry-run"),
        .interactive = arguments_has(arguments, "interactive"),
        .skip_conflicts = arguments_has(arguments, "skip-conflicts"),
        .json = arguments_has(arguments, "json"),
        .merge = arguments_has(arguments, "merge") || arguments_has(arguments, "markers"),
        .markers = arguments_has(arguments, "markers"),
        .list = stdout,
    };
    const char *branch = arguments_value(arguments, "branch");
    if (options.interactive && options.json)
        return fail(err, "-i and --json cannot be used together");
    int first_path = open_named(review, arguments, err);
    if (first_path < 0)
        return -1;
    if (fetched_is(review))
        return fail(
            err,
            "run %s was in a fleet, and had no folder of yours. Read its patch, and then in a "
            "clone: scant diff %s | git apply",
            review_id(review).text, review_id(review).text);
    if (branch && (options.interactive || options.skip_conflicts || options.merge ||
                   arguments_has(arguments, "overwrite") || arguments_has(arguments, "allow") ||
                   arguments->word_count > (size_t)first_path))
        return fail(err, "--branch takes whole commits, so it cannot be used with paths, -i, "
                         "--allow or --skip-conflicts, nor to merge or overwrite");
    if (review_lock(review, false, err) < 0 ||
        (options.dry_run ? check_settled(review, err) : transaction_recover(review, err)) < 0 ||
        (options.dry_run && record_check_workspace(&review->record, err) < 0) ||
        load_judged(review, arguments, (size_t)first_path, err) < 0)
        return -1;
    if (branch && decoys_first_holder(review))
        return fail(err,
                    "%s holds the value of a decoy, so the guest's commits may too. Take the "
                    "other files with a plain `scant apply`",
                    print_quote("", decoys_first_holder(review)->change->path));
    if (branch)
        return branch_apply(review, branch, options.dry_run, options.json, err);
    if (review->count == 0 && !options.json) {
        say_no_changes(review);
        options.quiet = true;
    }
    return apply_review(review, &options, err);
}

static int run_discard(struct review *review, const struct arguments *arguments, struct error *err)
{
    if (review_open(review, arguments->words[0], err) < 0 || check_ended(review, err) < 0 ||
        review_lock(review, false, err) < 0)
        return -1;
    if (!record_has_stage(&review->record) && !record_is_half_applied(&review->record) &&
        faccessat(review->record.dir, RECORD_HISTORIES, F_OK, 0) < 0) {
        say_no_changes(review);
        return 0;
    }
    /* With the workspace gone, there is nothing to undo an interrupted apply in. */
    struct error gone;
    if ((review_open_workspace(review, &gone) == 0 && transaction_recover(review, err) < 0) ||
        review_remove_stage(review, err) < 0 || transaction_forget(review, err) < 0 ||
        tree_remove(review->record.dir, RECORD_REPOSITORY, err) < 0 ||
        tree_remove(review->record.dir, RECORD_HISTORIES, err) < 0)
        return -1;
    say("discarded the changes of run %s", review_id(review).text);
    return 0;
}

/* stdout is for the supervisor: what goes in the log. */
static int run_finish(struct review *review, const struct arguments *arguments, struct error *err)
{
    alarm(FINISH_SECONDS_MAX);
    if (review_open(review, arguments->words[0], err) < 0 || review_lock(review, true, err) < 0 ||
        transaction_recover(review, err) < 0 || load_judged(review, arguments, 1, err) < 0)
        return -1;
    alarm(0);
    return finish_review(review, arguments, err);
}

static int run_take_over(struct review *review, const struct arguments *arguments,
                         struct error *err)
{
    AUTO_RECORD struct record heir = RECORD_NONE;
    if (review_open(review, arguments->words[0], err) < 0 || check_ended(review, err) < 0 ||
        record_open(&heir, arguments->words[1], err) < 0)
        return -1;
    return takeover_run(review, &heir, arguments->words[2], err);
}

static int run_identity(struct review *review, const struct arguments *arguments, struct error *err)
{
    (void)review, (void)err;
    git_print_identity(arguments->words[0]);
    return 0;
}

static int run_verify(struct review *review, const struct arguments *arguments, struct error *err)
{
    (void)review;
    return objects_verify(arguments->words[0], arguments->words[1], arguments->words[2], err);
}

static const struct option_spec finish_options[] = {
    {"quiet"}, {"discard"}, {"apply"}, {"unapplied"}, {"allow", "GLOB"}, {0},
};

static const struct {
    const char *name;
    int (*run)(struct review *review, const struct arguments *arguments, struct error *err);
    const struct option_spec *options;
    size_t words_least;
} commands[] = {
    {"diff", run_diff, review_diff_options},
    {"apply", run_apply, review_apply_options},
    {"discard", run_discard},
    {"finish", run_finish, finish_options, 1},
    {"take-over", run_take_over, NULL, 3},
    {"identity", run_identity},
    {"verify", run_verify, NULL, 3},
};

static int dispatch(char **argv, struct error *err)
{
    for (size_t i = 0; argv[0] && i < ARRAY_SIZE(commands); i++) {
        if (strcmp(argv[0], commands[i].name) != 0)
            continue;
        const struct option_spec *tables[] = {commands[i].options, NULL};
        AUTO_ARGUMENTS struct arguments arguments = {0};
        AUTO_REVIEW struct review review = REVIEW_NONE;
        if (arguments_parse(&arguments, argv + 1, tables, 0, err) < 0)
            return -1;
        if (arguments.word_count >= commands[i].words_least)
            return commands[i].run(&review, &arguments, err);
    }
    return fail(err, "this helper is started by scant, not by hand");
}

int main(int argc, char **argv)
{
    /* Past a limit on file sizes, a write should fail and be undone. `scant diff | head` should
     * end without a word. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_DFL);
    struct error err = {0};
    int status = dispatch(argv + (argc > 0), &err);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = fail_errno(&err, "write the output");
    if (status < 0)
        say("%s", err.text);
    return status < 0 ? EXIT_REFUSED : status;
}
