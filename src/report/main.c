/* scant-report: `scant report`, and the end of `scant audit`. It only reads. */
#include <signal.h>

#include "report/formats.h"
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

static int run(char **argv, struct error *err)
{
    AUTO_ARGUMENTS struct arguments arguments = {0};
    AUTO_RECORD struct record record = RECORD_NONE;
    enum level fail_on;
    if (arguments_parse(&arguments, argv, (const struct option_spec *[]){report_options, NULL}, 0,
                        err) < 0)
        return -1;
    const char *colour = arguments_value(&arguments, "color");
    colour = colour ? colour : "auto";
    if (check(&arguments, colour, err) < 0 || report_fail_on(&arguments, &fail_on, err) < 0 ||
        record_find(&record, arguments.words[0], err) < 0)
        return -1;
    AUTO_JSON cJSON *report = report_make(&record, arguments_has(&arguments, "html"), err);
    if (!report || print(report, &arguments, colour, err) < 0)
        return -1;
    enum level highest = level_named(json_text(report, "verdict", ""));
    return fail_on < LEVEL_COUNT && highest <= fail_on ? EXIT_FINDINGS : 0;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_DFL);
    struct error err = {0};
    int status = run(argv + (argc > 0), &err);
    if (status < 0)
        say("%s", err.text);
    return status < 0 ? EXIT_REFUSED : status;
}
