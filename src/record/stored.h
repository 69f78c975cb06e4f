/* What the files that write and read a record share. */
#pragma once

#include "record/record.h"

#define RECORDS_FOLDER "runs"
#define RECORD_LINK_DRAFT "link" /* in a record, on its way to the index */

int record_set_id(struct record *record, const char *id, struct error *err);
/* Also sets the members that every record has. */
bool record_set_state(struct record *record, enum record_state state);
int record_save(struct record *record, struct error *err);
/* Adds the names in the folder of records. */
int records_list(struct strings *ids, struct error *err);

/* index.c */
void record_unindex(const struct record *record);
