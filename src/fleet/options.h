/* What scant and scant-fleet agree on: their command lines. */
#pragma once

#include "base/options.h"

#define FLEET_PROGRAM "scant-fleet"

/* A row's detail lists the actions that take it, each between spaces. */
extern const struct option_spec fleet_options[];
