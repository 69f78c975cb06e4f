#include "report/options.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

const struct option_spec report_options[] = {
    {"brief", NULL, "print only the findings"},
    {"json", NULL, "print the whole report as JSON"},
    {"sarif", NULL, "print the findings as SARIF 2.1.0, for code scanning"},
    {"html", NULL, "print one page that needs nothing else, with a timeline and the diff"},
    {"run", NULL, "of an audit by recipes, report only on this one run"},
    REPORT_FAIL_ON,
    REPORT_ACCEPT,
    {"color", "WHEN", "auto, always or never (default: auto)"},
    {0},
};

const struct option_spec report_accept_options[] = {
    {"reason", "TEXT", "why they are acceptable"},
    {"from", "RUN", "the audit that has them (default: the latest here)"},
    {0},
};

int report_fail_on(const struct arguments *arguments, struct fail_on *out, struct error *err)
{
    *out = (struct fail_on){LEVEL_COUNT};
    for (size_t i = 0; i < arguments->option_count; i++) {
        if (strcmp(arguments->options[i].spec->name, "fail-on") != 0)
            continue;
        const char *at = arguments->options[i].value;
        enum level level = LEVEL_HIGH;
        do {
            char word[32];
            at += strspn(at, " ");
            text_copy(word, min_u64(sizeof word, strcspn(at, ", ") + 1), at);
            if (strcmp(word, "incomplete") == 0)
                out->incomplete = true;
            else if (level_named(word) < LEVEL_COUNT)
                out->level = level = level_named(word) > level ? level_named(word) : level;
            else
                return fail(
                    err, "--fail-on: '%s' is not a level. Use low, medium or high, or incomplete",
                    word);
            at += strlen(word);
        } while (*at++);
    }
    return 0;
}
