#include "report/options.h"

const struct option_spec report_options[] = {
    {"brief", NULL, "print only the findings"},
    {"json", NULL, "print the whole report as JSON"},
    {"sarif", NULL, "print the findings as SARIF 2.1.0, for code scanning"},
    {"html", NULL, "print one page that needs nothing else, with a timeline and the diff"},
    REPORT_FAIL_ON,
    {"color", "WHEN", "auto, always or never (default: auto)"},
    {0},
};

int report_fail_on(const struct arguments *arguments, enum level *level, struct error *err)
{
    const char *name = arguments_value(arguments, "fail-on");
    *level = name ? level_named(name) : LEVEL_COUNT;
    if (name && *level == LEVEL_COUNT)
        return fail(err, "--fail-on: '%s' is not a level. Use low, medium or high", name);
    return 0;
}
