/* Lists and counts of changes, for people and as JSON. Folders that come or go only with what they
 * hold are left out of all of them. */
#pragma once

#include "review/print.h"
#include "review/review.h"

#define REPORT_JSON_VERSION 1

/* "added", "modified" or "deleted". */
const char *report_kind(const struct item *item);
/* The path, quoted, and with a slash if it is a folder. */
void report_add_path(struct buffer *out, const struct item *item);

struct tally {
    size_t added, modified, deleted, renamed;
    size_t verdicts[VERDICT_COUNT];
};

/* Counts the verdicts of what is named, and the kinds of what is selected. */
struct tally report_tally(const struct review *review);
/* Adds "3 files (1 added, 2 modified)". */
void report_add_kinds(struct buffer *out, const struct tally *tally);

/* One line for each selected change, up to `most`. */
void report_selected(const struct review *review, const struct printer *printer, size_t most);
int report_stat(const struct review *review, const struct printer *printer, struct error *err);
/* What is named and has one of the `verdicts`, a mask of bits, with the reasons. */
void report_left(const struct review *review, const struct printer *printer, unsigned verdicts);
void report_conflicts(const struct review *review, const struct printer *printer);

enum report_purpose {
    REPORT_DIFF,    /* with counts of lines */
    REPORT_APPLIED, /* says that the selected ones were written */
    REPORT_DRY_RUN,
    REPORT_REFUSED, /* none was written */
};
/* Prints all that is named, in memory that does not grow with it. */
int report_json(const struct review *review, enum report_purpose purpose, FILE *to,
                struct error *err);
/* Counts, and as many paths as is reasonable, for the run's log. */
cJSON *report_for_log(const struct review *review);
