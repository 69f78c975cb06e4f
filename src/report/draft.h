/* A report while it is being made, and what the files that make it share. */
#pragma once

#include "report/gather.h"
#include "report/rules.h"
#include "review/review.h"
#include "stage/table.h"

/* Something to come back to, by a key. */
struct memo {
    struct table_link link;
    cJSON *row;
    uint32_t program;
    bool flag;
};

struct draft {
    const struct record *record;
    cJSON *report;
    cJSON *printed; /* decoys in the output, yet to be put down to a program; or NULL */
    struct table memos;
    uint64_t seed;
    bool failed;    /* memory ran out */
    double started; /* seconds since 1970 */
    double now;     /* seconds into the run, of the event in hand */
    double ready;   /* and of the first command */
    size_t alike[RULE_COUNT][LEVEL_COUNT];
    size_t askers, tools, root_commands;
    bool has_opened_decoy;
    char unanswered[REPORT_TEXT_MAX]; /* the first URL that the sinkhole was asked for, or "" */
    struct review review;             /* see files.c */
    bool has_tried_review;
    int log, programs; /* `programs` is a nameless file that says where each is in the log */
    uint32_t program_count;
};

/* draft.c */
/* Finds the memo whose key is the formatted text. If `make`, one is made where there is none. */
struct memo *draft_memo(struct draft *draft, bool make, const char *format, ...) PRINTF_LIKE(3);
/* Adds a row to a list, with the time and the program. Returns NULL, and counts it as omitted, if
 * the list is full. */
cJSON *draft_add_row(struct draft *draft, const char *list, uint32_t program);
/* Counts one more event in the row with this key. Returns the row only if it is new. */
cJSON *draft_count_row(struct draft *draft, const char *list, uint32_t program, const char *key);
void draft_omit(struct draft *draft, const char *list, double count);
/* Says something of the whole run that limits what the report shows. */
void draft_note(struct draft *draft, const char *format, ...) PRINTF_LIKE(2);
/* Gives a reason why the run may not have shown all that the code does. */
void draft_incomplete(struct draft *draft, const char *format, ...) PRINTF_LIKE(2);
/* A string, cut at `most` bytes with "..." after it. */
cJSON *draft_text(const char *text, size_t most);
/* Copies the members that `keys` names, which ends with NULL. Cuts texts. `row` may be NULL. */
void draft_copy(struct draft *draft, cJSON *row, const cJSON *event, const char *const *keys);
void draft_set_program(cJSON *row, uint32_t program);
/* Adds to a member that is a number, or is missing. */
void draft_increase(cJSON *object, const char *key, double by);

/* findings.c */
struct sighting {
    enum rule_id rule;
    enum level level;
    bool by_host;
    uint32_t program;
    /* It ends the rule's title. Sightings that agree up to here are one finding. */
    const char *subject;
    const char *excerpt, *file; /* may be NULL */
    const char *act;            /* what was done, in words that are the same in each run; or NULL */
    const char *group; /* in place of the subject, to make one finding of several; or NULL */
};

/* The formatted text is a line of evidence. */
void findings_add(struct draft *draft, struct sighting sighting, const char *format, ...)
    PRINTF_LIKE(3);
/* Takes back an act that another finding tells of better. Its evidence must be the same text. */
void findings_retract(struct draft *draft, struct sighting sighting);
/* Once the programs are listed: names each finding's program and package. */
void findings_finish(struct draft *draft);

/* events.c */
void events_take(struct draft *draft, const cJSON *event);

/* printed.c */
void printed_note_opener(struct draft *draft, const cJSON *event);
void printed_add(struct draft *draft, const cJSON *event);
/* Makes findings of those that have waited long enough, or at the log's end of all. */
void printed_judge(struct draft *draft, bool is_end);

/* phases.c: what recipes, tools and their scripts did, and what kept them from it. */
void phases_take(struct draft *draft, const cJSON *event);
/* Whether it is an installed package manager of that family, "npm" or "pip". */
bool phases_is_tool(struct draft *draft, uint32_t program, const char *family);

/* packages.c: if this folder of the guest's is in a package, sets `package`, `version` and `chain`.
 */
bool packages_name(struct draft *draft, cJSON *row, const char *folder);

/* programs.c */
int programs_open(struct draft *draft, struct error *err);
/* Takes any event, with the place of its line in the log. */
int programs_take(struct draft *draft, const cJSON *event, uint64_t offset, size_t size,
                  struct error *err);
/* Lists the first programs, and every other that a row names, as a tree. */
int programs_list(struct draft *draft, struct error *err);

/* files.c: the first before the log is read, the second after. */
void files_list(struct draft *draft);
void files_judge(struct draft *draft, bool with_diff);
/* A JSON file of the workspace as the guest left it, or NULL. */
cJSON *files_read_json(struct draft *draft, const char *path);
