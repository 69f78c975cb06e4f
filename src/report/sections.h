/* The lists of a finished report, in words. What these add is not escaped. */
#pragma once

#include "report/gather.h"

#define PROGRAMS_CHAIN_MAX 16 /* a finding's program, and those above it that are named */

struct section {
    const char *list, *title;
    const char *label; /* for one row, in a timeline */
    bool by_host;
    void (*describe)(struct buffer *out, const cJSON *row);
};

/* Ends with a {0} row. Findings and programs are not among them. */
extern const struct section sections[];

static inline const char *report_witness(bool by_host)
{
    return by_host ? "seen by the host" : "guest-reported";
}

/* That of its run, or of the first of its audit's; or "". */
const char *report_id(const cJSON *report);
/* The rows of a list, and the events that it had no room for. */
double report_total(const cJSON *report, const char *list);
/* "NAME@VERSION, from OTHER@VERSION", or nothing. */
void report_add_package(struct buffer *out, const cJSON *row);
void report_describe_script(struct buffer *out, const cJSON *row);
/* "2 high, 1 low findings", "nothing seen", "incomplete" or "incomplete, with 1 low finding". */
void report_add_verdict(struct buffer *out, const cJSON *report);

#define REPORT_CAVEAT                                                                              \
    "That is no proof of safety: code can wait, notice a sandbox, or need what this run lacked."

/* programs.c: the listed program with this number, or NULL. */
const cJSON *report_program(const cJSON *report, uint32_t number);
/* Adds the words as a shell would take them. */
void report_add_command(struct buffer *out, const cJSON *arguments);
