#include <sys/stat.h>
#include <unistd.h>

#include "audit/archive.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/process.h"
#include "cli/command.h"
#include "report/options.h"
#include "supervisor/supervisor.h"

#define TIMEOUT "10m"

static const struct option_spec options[] = {
    REPORT_FAIL_ON, PLAN_RESULT, PLAN_HOOK, PLAN_OUTPUT, {0},
};

/* With one more need, which may be NULL. */
static int plan_with(const struct plan **plan, const struct arguments *arguments, const char *need,
                     const char *value, struct error *err)
{
    struct plan_sources sources = {
        .defaults = (const char *[]){"timeout", TIMEOUT, NULL},
        .arguments = arguments,
        .overrides = (const char *[]){"watch", "", "decoys", "", need, value, NULL},
        .command = arguments->words + arguments->words_before_dashes};
    return (*plan = plan_resolve(&sources, err)) ? 0 : -1;
}

static int make_plan(const struct plan **plan, const struct arguments *arguments, struct error *err)
{
    if (arguments->words_before_dashes > 1 ||
        arguments->words_before_dashes == arguments->word_count)
        return fail(err, "put -- before the command, and at most one folder or archive before "
                         "that, as in: scant audit ./project --tool npm -- npm install");
    if (arguments->words_before_dashes == 0)
        return plan_with(plan, arguments, NULL, NULL, err);
    const char *target = arguments->words[0];
    struct stat status;
    if (arguments_has(arguments, "workspace") || arguments_has(arguments, "no-workspace"))
        return fail(err, "%s is the workspace, so leave out --workspace and --no-workspace",
                    target);
    if (stat(target, &status) < 0) {
        error_set_errno(err, "%s", target);
        return fail_advise(err, "Name a folder, or an archive that is on this machine");
    }
    if (S_ISDIR(status.st_mode))
        return plan_with(plan, arguments, "workspace", target, err);
    if (arguments_has(arguments, "apply"))
        return fail(err, "--apply cannot write to an archive. Leave it out");
    AUTO_PLAN const struct plan *bare = NULL;
    if (plan_with(&bare, arguments, "no-workspace", "", err) < 0)
        return -1;
    return archive_unpack(bare, plan, target, err);
}

/* On stderr, since stdout is the command's. */
static int show_report(const char *id, const char *fail_on, struct error *err)
{
    AUTO_FREE char *path = paths_libexec(REPORT_PROGRAM, err);
    char *argv[] = {REPORT_PROGRAM,  "--brief", (char *)id, fail_on ? "--fail-on" : NULL,
                    (char *)fail_on, NULL};
    struct process_spec spec = {path, argv, NULL, (int[]){-1, STDERR_FILENO, STDERR_FILENO}, 3};
    struct process child;
    if (!path || process_spawn(&spec, &child, err) < 0)
        return -1;
    int status = process_wait(&child);
    if (status != 0 && status != EXIT_FINDINGS)
        return fail(err, "the report could not be made. Try: scant report %.*s", RECORD_SHORT_ID,
                    id);
    return status;
}

static int audit(const struct arguments *arguments, struct record *record, struct error *err)
{
    AUTO_PLAN const struct plan *plan = NULL;
    enum level fail_on;
    if (report_fail_on(arguments, &fail_on, err) < 0 || make_plan(&plan, arguments, err) < 0)
        return -1;
    int status = supervisor_run(plan, &(struct supervisor_options){.keep_disk = -1}, record, err);
    if (status < 0) {
        archive_discard(plan);
        return -1;
    }
    int judged = show_report(record->id, arguments_value(arguments, "fail-on"), err);
    if (judged < 0)
        say("%s", err->text);
    return judged < 0 ? EXIT_REFUSED : judged ? judged : status;
}

static int run(const struct arguments *arguments, struct error *err)
{
    struct ending ending;
    const char *result = arguments_value(arguments, "result");
    if (ending_begin(&ending, result, arguments_value(arguments, "on-exit"), err) < 0)
        return -1;
    return ending_finish(&ending, audit(arguments, &ending.record, err), err);
}

const struct command command_audit = {
    .name = "audit",
    .usage = "[PATH|ARCHIVE] [NEEDS] -- COMMAND [ARG...]",
    .summary = "run a repository that you do not trust, and report what it tried",
    .details =
        "As `scant run` with --watch, --decoys and --timeout " TIMEOUT
        ", and the findings on stderr at the end.\nA tar or zip archive, such as an npm "
        "package, is unpacked in a guest of its own. The exit\nstatus is as for `scant run`, "
        "or 123 if --fail-on is met.",
    .options = options,
    .takes_needs = true,
    .words_max = ANY_WORDS,
    .run = run,
};
