#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/archive.h"
#include "base/memory.h"
#include "base/paths.h"
#include "cli/command.h"
#include "cli/unattended.h"
#include "report/options.h"
#include "supervisor/run.h"

#define TIMEOUT "10m"

static const struct option_spec options[] = {
    REPORT_FAIL_ON, UNATTENDED_RESULT, UNATTENDED_HOOK, UNATTENDED_OUTPUT, {0},
};

/* The plan that `scant run` would make with one more need, which may be NULL. */
static int plan_with(struct plan *plan, const struct arguments *arguments, const char *need,
                     const char *value, struct error *err)
{
    struct arguments more = *arguments;
    AUTO_FREE struct option_given *given = calloc(more.option_count + 1, sizeof *given);
    if (!given)
        return fail_memory(err);
    more.options = memcpy(given, arguments->options, more.option_count * sizeof *given);
    struct option_spec spec = {need};
    if (need)
        given[more.option_count++] = (struct option_given){&spec, value};
    if (plan_from_arguments(plan, &more, err) < 0)
        return -1;
    plan->watch = plan->decoys = true;
    return plan->timeout ? 0 : plan_set(plan, "timeout", TIMEOUT, NULL, err);
}

static int make_plan(struct plan *plan, const struct arguments *arguments, struct error *err)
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
    if (plan_with(plan, arguments, "no-workspace", "", err) < 0)
        return -1;
    return archive_unpack(plan, target, err);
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

static int audit(const struct arguments *arguments, cJSON **result, struct error *err)
{
    AUTO_PLAN struct plan plan = {0};
    enum level fail_on;
    if (report_fail_on(arguments, &fail_on, err) < 0 || make_plan(&plan, arguments, err) < 0)
        return -1;
    struct run_options how = {-1, result, arguments_has(arguments, "keep-output")};
    int status =
        run_foreground(&plan, arguments->words + arguments->words_before_dashes, &how, err);
    if (status < 0) {
        archive_discard(&plan);
        return -1;
    }
    int judged =
        show_report(json_text(*result, "id", ""), arguments_value(arguments, "fail-on"), err);
    if (judged < 0)
        say("%s", err->text);
    return judged < 0 ? EXIT_REFUSED : judged ? judged : status;
}

static int run(const struct arguments *arguments, struct error *err)
{
    struct unattended unattended;
    if (unattended_begin(&unattended, arguments, err) < 0)
        return -1;
    return unattended_end(&unattended, audit(arguments, &unattended.result, err), err);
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
