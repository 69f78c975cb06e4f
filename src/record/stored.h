/* What the files that write and read a record share. */
#pragma once

#include "record/record.h"

int record_set_id(struct record *record, const char *id, struct error *err);
/* Also sets the members that every record has. */
bool record_set_state(struct record *record, enum record_state state);
int record_save(struct record *record, struct error *err);
