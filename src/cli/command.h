/* One command of the program. The command NAME is `command_NAME`, defined in NAME.c and listed in
 * meson.build. main parses its options, answers --help, and prints its error. */
#pragma once

#include "base/options.h"

struct command {
    const char *name;
    const char *usage; /* what follows the name */
    const char *summary;
    const char *details;               /* more for --help, or NULL */
    const struct option_spec *options; /* or NULL */
    bool takes_needs;                  /* the options of plan/plan.h as well */
    size_t options_end_at_word;        /* see arguments_parse */
    size_t words_max;                  /* ANY_WORDS for no limit */
    /* Returns the exit status, or -1 with `err` set, which exits with EXIT_REFUSED. */
    int (*run)(const struct arguments *arguments, struct error *err);
};

#define ANY_WORDS ((size_t)-1)
