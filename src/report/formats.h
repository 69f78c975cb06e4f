/* A finished report on stdout. Each format escapes the guest's text in its own way. */
#pragma once

#include "report/gather.h"

/* If `brief`, only the findings. `colour` is "auto", "always" or "never". */
void format_text(const cJSON *report, bool brief, const char *colour);
int format_sarif(const cJSON *report, struct error *err);
/* The report should have its diff. */
void format_html(const cJSON *report);
