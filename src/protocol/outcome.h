/* Words for how a command ended. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "guest_protocol.h"

/* Whether there is something to tell the user, and what. */
bool run_explain_exit(const struct guest_exit *how, const char *program, struct error *out);
