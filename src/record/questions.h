/* The questions that a run with --ask has open. Its supervisor keeps them in a file, so that they
 * can be shown without its help. The guest has no way to that file. */
#pragma once

#include "record/record.h"

#define RECORD_QUESTIONS "questions.json"
#define RECORD_QUESTIONS_VERSION 1

int record_write_questions(const struct record *record, const cJSON *list, struct error *err);
/* An array, or NULL if the run asks none. `folder` is its record's path. */
cJSON *record_read_questions(const char *folder);
