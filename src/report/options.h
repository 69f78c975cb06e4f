/* The command line of `scant report`, which scant parses and then hands to scant-report. */
#pragma once

#include "base/options.h"
#include "report/rules.h"

#define REPORT_PROGRAM "scant-report"
#define EXIT_FINDINGS 123 /* --fail-on was met */

#define REPORT_FAIL_ON                                                                             \
    {                                                                                              \
        "fail-on", "LEVEL", "exit with 123 after a finding of at least low, medium or high"        \
    }

extern const struct option_spec report_options[];

/* Sets `level` to that of --fail-on, or to LEVEL_COUNT if that was not given. */
int report_fail_on(const struct arguments *arguments, enum level *level, struct error *err);
