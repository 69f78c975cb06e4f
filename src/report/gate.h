/* From findings to a verdict: fingerprints, what has been accepted, and the ranking. */
#pragma once

#include "report/gather.h"

#define ACCEPTED_VERSION 1

/* Orders the findings, and sets their fingerprints, the counts and the verdict; each subject's too.
 */
void gate_rank(cJSON *report);
/* Moves each finding all of whose acts are in the file to the list "accepted". */
int gate_pass_accepted(cJSON *report, const char *path, struct error *err);
/* Adds the findings that have these fingerprints, or with none all, to the file. Returns how many.
 */
int gate_accept(const cJSON *report, const char *path, const char *reason, char *const *wanted,
                struct error *err);
