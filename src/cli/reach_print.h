/* The reach as text. It is made from the JSON, so the two cannot disagree. */
#pragma once

#include "base/json.h"

void reach_print(const cJSON *reach);
void reach_print_doors(const cJSON *doors);
/* What reach_used gives. */
void reach_print_used(const cJSON *used);
