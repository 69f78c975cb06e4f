/* The command lines of diff, apply and discard. scant parses them, for --help and for mistakes, and
 * then hands them to scant-review, which parses them again from the same tables. */
#pragma once

#include "base/options.h"

extern const struct option_spec review_diff_options[], review_apply_options[];

/* Becomes `scant-review COMMAND` with these arguments. Returns only on failure. */
int review_hand_over(const char *command, const struct arguments *arguments, struct error *err);
/* The same for any helper. `start` is its name and its first words, and ends with NULL. */
int options_hand_over(const char *const *start, const struct arguments *arguments,
                      struct error *err);
