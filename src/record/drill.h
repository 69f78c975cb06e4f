/* The result of the last drill on each engine. */
#pragma once

#include <stdint.h>

#include "base/json.h"

#define DRILL_VERSION 1

/* `result` has "engine", "build", "passed" and "finished" (seconds since 1970). */
int drill_result_save(const cJSON *result, struct error *err);
/* NULL with ENOENT if there is none. */
cJSON *drill_result_load(const char *engine, struct error *err);
/* Fails unless the last drill on this engine passed, with this build, at most `age` ago. On success
 * the error's text says when. */
int drill_result_require(const char *engine, const char *build, uint64_t age, struct error *err);
