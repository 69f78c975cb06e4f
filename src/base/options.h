/* Command lines, parsed from tables. The same tables give --help and the near-miss suggestions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "base/error.h"

/* A table ends with a {0} row. */
struct option_spec {
    const char *name;  /* without the dashes */
    const char *value; /* what the value is called in --help, or NULL if it takes none */
    const char *help;
    char letter;         /* the one-letter form, or 0 */
    const void *detail;  /* whatever else the table's owner keeps about it */
    const char *heading; /* of the group that this row starts in --help, or NULL */
};

struct option_given {
    const struct option_spec *spec;
    const char *value; /* "" for an option that takes none */
};

/* Points into the argv that was parsed. */
struct arguments {
    struct option_given *options; /* in the order given */
    size_t option_count;
    char **words; /* all that is not an option; ends with NULL */
    size_t word_count;
    size_t words_before_dashes; /* word_count if there was no "--" */
};

void arguments_free(struct arguments *arguments);
#define AUTO_ARGUMENTS __attribute__((cleanup(arguments_free)))

/* Parses `argv`, which ends with NULL and leaves out the program's name, against a list of tables
 * that ends with NULL. Options end at "--", or after `options_end_at_word` words unless it is 0. */
int arguments_parse(struct arguments *out, char **argv, const struct option_spec *const *tables,
                    size_t options_end_at_word, struct error *err);
/* The last value given for an option, or NULL. */
const char *arguments_value(const struct arguments *arguments, const char *name);
bool arguments_has(const struct arguments *arguments, const char *name);

void options_print_help(FILE *to, const struct option_spec *table);
