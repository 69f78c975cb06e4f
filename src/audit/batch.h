/* An audit by recipes. Its folder has the list of subjects, and gets a part as each is done, so a
 * batch that was cut off goes on where it stopped. What the subjects are set against comes last. */
#pragma once

#include "base/json.h"
#include "base/options.h"
#include "record/record.h"

#define BATCH_JOBS_MAX 256

struct batch {
    const struct arguments *needs;
    const cJSON *list; /* "subjects", as subject.h has them, and what else the report is to say */
    const char *against;
    uint64_t jobs;
    char *path;                /* of its folder, which has RECORD_AUDIT in the end */
    int folder, lock;          /* the second is open if the first is */
    const struct plan *policy; /* as a job has it */
};

/* `first` gets the record of the first run, if there was any. */
int batch_run(struct batch *batch, struct record *first, struct error *err);
/* Removes its folder if `is_done`. */
void batch_close(struct batch *batch, bool is_done);
