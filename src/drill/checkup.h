/* What `scant doctor --full` adds: real runs, in a state folder of their own, and their times. */
#pragma once

#include "base/json.h"
#include "engine/engine.h"

/* Adds a row to `rows` for each. A row has "check", "verdict", "detail" and "ms", and after a
 * failure "said": the lines that the run printed. */
int checkup_run(const struct engine *engine, cJSON *rows, struct error *err);
