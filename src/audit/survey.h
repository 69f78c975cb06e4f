/* Has a stranger's file read by scant-survey; see read.h for what comes back. */
#pragma once

#include "base/json.h"
#include "base/memory.h"

#define SURVEY_PROGRAM "scant-survey"
#define SURVEY_LOCKFILE "lockfile"
#define SURVEY_REQUIREMENTS "requirements"
#define SURVEY_OPENING "opening"
#define SURVEY_SIZE_MAX (64 * MIB)

cJSON *survey(const char *what, const char *data, size_t size, struct error *err);
