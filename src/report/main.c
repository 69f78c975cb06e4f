/* scant-report: `scant report`, `scant accept`, and the end of `scant audit`. */
#include <signal.h>
#include <unistd.h>

#include "report/formats.h"
#include "report/gate.h"
#include "report/merge.h"
#include "report/options.h"

static int check(const struct arguments *arguments, const char *colour, struct error *err)
{
    if (strcmp(colour, "auto") != 0 && strcmp(colour, "always") != 0 &&
        strcmp(colour, "never") != 0)
        return fail(err, "--color takes auto, always or never");
    int formats = arguments_has(arguments, "brief") + arguments_has(arguments, "json") +
                  arguments_has(arguments, "sarif") + arguments_has(arguments, "html");
    return formats > 1 ? fail(err, "give only one of --brief, --json, --sarif and --html") : 0;
}

static int print(const cJSON *report, const struct arguments *arguments, const char *colour,
                 struct error *err)
{
    if (arguments_has(arguments, "json"))
        return json_print(report, err);
    if (arguments_has(arguments, "sarif"))
        return format_sarif(report, err);
    if (arguments_has(arguments, "html"))
        format_html(report);
    else
        format_text(report, arguments_has(arguments, "brief"), colour);
    return fflush(stdout) != 0 || ferror(stdout) ? fail_errno(err, "write the report") : 0;
}

/* The whole audit, if the run was part of one by recipes. */
static cJSON *load(const char *run, const struct arguments *arguments, struct error *err)
{
    AUTO_RECORD struct record record = RECORD_NONE;
    if (record_find(&record, run, err) < 0)
        return NULL;
    if (arguments_has(arguments, "run") || faccessat(record.dir, RECORD_AUDIT, F_OK, 0) < 0)
        return report_make(&record, arguments_has(arguments, "html"), err);
    /* It may have come from a fleet, where it can be forged. */
    cJSON *report = json_read_file(record.dir, RECORD_AUDIT, AUDIT_FILE_MAX, err);
    json_drop_shadowed(report);
    cJSON_DeleteItemFromObjectCaseSensitive(report, "accepted");
    if (report)
        gate_rank(report);
    return report;
}

static int accept_findings(char **argv, struct error *err)
{
    AUTO_ARGUMENTS struct arguments arguments = {0};
    if (arguments_parse(&arguments, argv,
                        (const struct option_spec *[]){report_accept_options, NULL}, 0, err) < 0)
        return -1;
    const char *reason = arguments_value(&arguments, "reason"), *path = arguments.words[0];
    if (!path || !reason || !reason[strspn(reason, " \t\r\n")])
        return fail(err, "name a file and give a reason: scant accept FILE --reason TEXT");
    AUTO_JSON cJSON *report = load(arguments_value(&arguments, "from"), &arguments, err);
    int count = report ? gate_accept(report, path, reason, arguments.words + 1, err) : -1;
    if (count >= 0)
        say("%s accepts %d more finding%s", path, count, count == 1 ? "" : "s");
    return count < 0 ? -1 : 0;
}

static int show(char **argv, struct error *err)
{
    static const struct option_spec of_audit[] = {{"merge", "FOLDER"}, {0}};
    AUTO_ARGUMENTS struct arguments arguments = {0};
    struct fail_on fail_on;
    if (arguments_parse(&arguments, argv,
                        (const struct option_spec *[]){report_options, of_audit, NULL}, 0, err) < 0)
        return -1;
    const char *colour = arguments_value(&arguments, "color"),
               *accepted = arguments_value(&arguments, "accept");
    const char *parts = arguments_value(&arguments, "merge");
    colour = colour ? colour : "auto";
    if (check(&arguments, colour, err) < 0 || report_fail_on(&arguments, &fail_on, err) < 0)
        return -1;
    AUTO_JSON cJSON *report =
        parts ? report_merge(parts, err) : load(arguments.words[0], &arguments, err);
    if (!report || (accepted && gate_pass_accepted(report, accepted, err) < 0) ||
        print(report, &arguments, colour, err) < 0)
        return -1;
    enum level highest = level_named(json_text(report, "verdict", ""));
    return (fail_on.level < LEVEL_COUNT && highest <= fail_on.level) ||
                   (fail_on.incomplete && first_of(report, "incomplete"))
               ? EXIT_FINDINGS
               : 0;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_DFL);
    struct error err = {0};
    bool accepts = argc > 1 && strcmp(argv[1], "--accepting") == 0;
    int status = accepts ? accept_findings(argv + 2, &err) : show(argv + (argc > 0), &err);
    if (status < 0)
        say("%s", err.text);
    return status < 0 ? EXIT_REFUSED : status;
}
