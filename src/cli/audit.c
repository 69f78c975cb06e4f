#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/archive.h"
#include "audit/batch.h"
#include "audit/job.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/command.h"
#include "client/client.h"
#include "report/options.h"
#include "supervisor/supervisor.h"

#define JOBS_USUAL_MAX 8

static const struct option_spec options[] = {
    {"against", "SUBJECT", "report only what this other version does not do too"},
    {"lockfile", "FILE", "audit its packages: of npm, pnpm, Yarn, uv, Poetry, Cargo or pip"},
    {"since", "FILE", "only those that this older lockfile does not have"},
    {"jobs", "N", "subjects at once (default: one for each CPU, up to 8)", 'j'},
    REPORT_ACCEPT,
    REPORT_FAIL_ON,
    {"json", "FILE", "also write the report there as JSON"},
    {"sarif", "FILE", "also write it there as SARIF"},
    {"html", "FILE", "also write it there as a page"},
    PLAN_RESULT,
    PLAN_HOOK,
    PLAN_OUTPUT,
    {0},
};

static const char *const formats[] = {"json", "sarif", "html"};

struct audit {
    const struct arguments *arguments;
    int files[ARRAY_SIZE(formats)];
};

static int refuse_options(const struct arguments *arguments, const char *const *names,
                          const char *why, struct error *err)
{
    for (; *names; names++)
        if (arguments_has(arguments, *names))
            return fail(err, "%s, so leave out --%s", why, *names);
    return 0;
}

/* `source` is scant-report's word for what it is to report on. */
static int report(const struct audit *audit, const char *source, const char *format, int to,
                  struct error *err)
{
    AUTO_STRINGS struct strings argv = {0};
    pid_t child;
    strings_add(&argv, REPORT_PROGRAM);
    strings_add(&argv, source);
    strings_printf(&argv, "--%s", format);
    for (size_t i = 0; i < audit->arguments->option_count; i++) {
        const struct option_given *given = &audit->arguments->options[i];
        if (strcmp(given->spec->name, "accept") == 0 || strcmp(given->spec->name, "fail-on") == 0)
            strings_printf(&argv, "--%s=%s", given->spec->name, given->value);
    }
    if (argv.failed || client_spawn(argv.items, to, STDERR_FILENO, -1, &child, err) < 0)
        return argv.failed ? fail_memory(err) : -1;
    int status = client_reap(child);
    return status == 0 || status == EXIT_FINDINGS ? status
                                                  : fail(err, "the report could not be made");
}

/* On stderr, since stdout is the command's. */
static int show(const struct audit *audit, const char *source, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (audit->files[i] >= 0 && report(audit, source, formats[i], audit->files[i], err) < 0)
            return -1;
    return report(audit, source, "brief", STDERR_FILENO, err);
}

static int note_incomplete(struct record *record, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (process_run_helper((char *[]){REPORT_PROGRAM, "--json", record->id, NULL}, &text, err) != 0)
        return fail(err, "the report could not be made. Try: scant report %.*s", RECORD_SHORT_ID,
                    record->id);
    AUTO_JSON cJSON *json = cJSON_Parse(buffer_text(&text));
    return record_note_incomplete(record, cJSON_GetObjectItem(json, "incomplete"), err);
}

static const struct plan *plan_for_command(const struct arguments *arguments, struct error *err)
{
    char *const *command = arguments->words + arguments->words_before_dashes;
    struct subject subject = {0};
    if (refuse_options(arguments, (const char *[]){"against", "lockfile", "since", "jobs", NULL},
                       "there is a command", err) < 0)
        return NULL;
    if (arguments->words_before_dashes == 0)
        return job_plan(arguments, NULL, NULL, command, err);
    if (arguments->words_before_dashes > 1)
        error_set(err, "a command takes at most one folder or archive before the --, as in: scant "
                       "audit ./project --tool npm -- npm install");
    else if (subject_parse(&subject, arguments->words[0], err) < 0 ||
             refuse_options(arguments, (const char *[]){"workspace", "no-workspace", NULL},
                            "the subject is the workspace", err) < 0)
        return NULL;
    else if (subject.kind == SUBJECT_PACKAGE)
        error_set(err, "a package is audited by its recipe, so leave out the command");
    else if (subject.kind != SUBJECT_FOLDER && arguments_has(arguments, "apply"))
        error_set(err, "--apply cannot write to an archive. Leave it out");
    else
        return job_plan_in(&subject, arguments, command, err);
    return NULL;
}

static int audit_command(const struct audit *audit, struct record *record, struct error *err)
{
    AUTO_PLAN const struct plan *plan = plan_for_command(audit->arguments, err);
    int status =
        plan ? supervisor_run(plan, &(struct supervisor_options){.keep_disk = -1}, record, err)
             : -1;
    if (status < 0 && plan)
        archive_discard(plan);
    if (status < 0)
        return -1;
    int judged = note_incomplete(record, err) < 0 ? -1 : show(audit, record->id, err);
    if (judged < 0)
        say("%s", err->text);
    return judged < 0 ? EXIT_REFUSED : judged ? judged : status;
}

static int list_subjects(const struct arguments *arguments, cJSON *list, struct error *err)
{
    const char *lockfile = arguments_value(arguments, "lockfile"),
               *since = arguments_value(arguments, "since");
    const char *against = arguments_value(arguments, "against"),
               *folder = arguments_value(arguments, "workspace");
    struct subject subject;
    if (since && !lockfile)
        return fail(err, "--since compares two lockfiles. Name the new one with --lockfile");
    if (against && (lockfile || arguments->word_count > 1))
        return fail(err, "--against takes one subject on each side. For lockfiles, use --since");
    if ((folder && (lockfile || arguments->word_count)) || arguments->word_count > SUBJECTS_MAX)
        return fail(err, "give up to %d subjects, and leave out --workspace", SUBJECTS_MAX);
    cJSON *subjects = lockfile ? subjects_of_lockfile(lockfile, since, err) : cJSON_CreateArray();
    if (!subjects || !json_set(list, "subjects", subjects) ||
        (against && subject_parse(&subject, against, err) < 0))
        return -1;
    char *const *words = arguments->word_count || lockfile
                             ? arguments->words
                             : (char *[]){(char *)(folder ? folder : "."), NULL};
    for (size_t i = 0; words[i]; i++) {
        bool is_repeated = false;
        for (size_t j = 0; j < i; j++)
            is_repeated |= strcmp(words[i], words[j]) == 0;
        if (subject_parse(&subject, words[i], err) < 0)
            return -1;
        cJSON *entry = is_repeated ? NULL : cJSON_CreateObject();
        json_set_text(entry, "subject", words[i]);
        if (against)
            json_set_text(entry, "against", against);
        cJSON_AddItemToArray(subjects, entry);
    }
    return lockfile && !(json_set_text(list, "lockfile", lockfile) &&
                         json_set_text(list, "since", since))
               ? fail_memory(err)
               : 0;
}

static int audit_by_recipes(const struct audit *audit, struct record *record, struct error *err)
{
    const struct arguments *arguments = audit->arguments;
    const char *jobs = arguments_value(arguments, "jobs");
    AUTO_JSON cJSON *list = cJSON_CreateObject();
    AUTO_FREE struct option_given *given = calloc(arguments->option_count + 1, sizeof *given);
    struct arguments needs = {given};
    struct batch batch = {&needs, list, arguments_value(arguments, "against"),
                          min_u64((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), JOBS_USUAL_MAX),
                          .folder = -1};
    for (size_t i = 0; given && i < arguments->option_count; i++) {
        const struct option_spec *spec = arguments->options[i].spec, *own = options;
        while (own->name && own != spec)
            own++;
        if (!own->name && strcmp(spec->name, "workspace") != 0)
            given[needs.option_count++] = arguments->options[i];
    }
    if (jobs && text_parse_count(jobs, 1, BATCH_JOBS_MAX, &batch.jobs, err) < 0)
        return fail_within(err, "--jobs");
    if (refuse_options(arguments,
                       (const char *[]){"apply", "name", "continue", "publish", "keep-output",
                                        "no-workspace", NULL},
                       "with no command, an audit has several runs of its own", err) < 0 ||
        list_subjects(arguments, list, err) < 0)
        return -1;
    AUTO_BUFFER struct buffer source = {0};
    int status = batch_run(&batch, record, err);
    buffer_printf(&source, "--merge=%s", batch.path ? batch.path : "");
    status = status < 0 ? -1 : show(audit, buffer_text(&source), err);
    batch_close(&batch, status >= 0);
    if (!record->json)
        record->json = cJSON_Parse("{\"version\": 1, \"state\": \"ended\"}");
    json_set_number(record->json, "status", record->status = status);
    return status;
}

/* Mistakes are found before anything runs, and no link that a run applies is followed. */
static int prepare(struct audit *audit, struct error *err)
{
    struct fail_on fail_on;
    if (report_fail_on(audit->arguments, &fail_on, err) < 0)
        return -1;
    if (arguments_has(audit->arguments, "accept") &&
        report(audit, "--merge=", "brief", -1, err) < 0)
        return fail(err, "nothing was audited");
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        const char *path = arguments_value(audit->arguments, formats[i]);
        if (path &&
            (audit->files[i] = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) < 0)
            return fail_errno(err, "--%s %s", formats[i], path);
    }
    return 0;
}

/* An empty file would pass for a report in a script that looks only for its name. */
static void close_report(int *file, const char *path)
{
    struct stat own, named;
    if (*file >= 0 && fstat(*file, &own) == 0 && S_ISREG(own.st_mode) && own.st_size == 0 &&
        lstat(path, &named) == 0 && named.st_dev == own.st_dev && named.st_ino == own.st_ino)
        unlink(path);
    close_fd(file);
}

static int run(const struct arguments *arguments, struct error *err)
{
    struct ending ending;
    struct audit audit = {arguments, {-1, -1, -1}};
    if (ending_begin(&ending, arguments_value(arguments, "result"),
                     arguments_value(arguments, "on-exit"), err) < 0)
        return -1;
    int status = prepare(&audit, err) < 0 ? -1
                 : arguments->words_before_dashes < arguments->word_count
                     ? audit_command(&audit, &ending.record, err)
                     : audit_by_recipes(&audit, &ending.record, err);
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        close_report(&audit.files[i], arguments_value(arguments, formats[i]));
    return ending_finish(&ending, status, err);
}

const struct command command_audit = {
    .name = "audit",
    .usage = "[SUBJECT...] [NEEDS] [-- COMMAND [ARG...]]",
    .summary = "run code that you do not trust, and report what it tried",
    .details = "A subject is a folder, an archive, npm:NAME@VERSION, pypi:NAME==VERSION, "
               "crates:NAME@VERSION\n"
               "or git:URL@REF. With no command, it is installed, loaded and built by a recipe, "
               "also as in\n"
               "CI, and the status is 0. With one, the status is as for `scant run`. It is 123 if "
               "--fail-on\n"
               "is met. Each run has --watch, --decoys and --timeout " AUDIT_TIMEOUT ".",
    .options = options,
    .takes_needs = true,
    .words_max = ANY_WORDS,
    .run = run,
};
