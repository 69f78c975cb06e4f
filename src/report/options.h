/* What scant and scant-report agree on: their command lines, and the files of an audit. */
#pragma once

#include "base/json.h"
#include "base/options.h"
#include "report/rules.h"

#define REPORT_PROGRAM "scant-report"
#define EXIT_FINDINGS 123 /* --fail-on was met */

#define RECIPE_MARK "scant-recipe"
#define RECIPE_OPENING "opening"
#define AUDIT_LIST "subjects.json"
#define AUDIT_PART "%zu.json"
#define AUDIT_FILE_MAX (256u << 20)

/* clang-format off */
#define REPORT_FAIL_ON {"fail-on", "WHAT", "exit with 123 on low, medium or high, on incomplete, or both, as in medium,incomplete"}
#define REPORT_ACCEPT {"accept", "FILE", "pass over the findings that `scant accept` has written there"}
/* clang-format on */

extern const struct option_spec report_options[], report_accept_options[];

struct fail_on {
    enum level level; /* LEVEL_COUNT for none */
    bool incomplete;
};

int report_fail_on(const struct arguments *arguments, struct fail_on *out, struct error *err);
