/* Run records: one private folder per run under the state folder, holding record.json, the log and
 * the stage. Whether the run still lives is told by its marker; see marker.h. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/json.h"

#define RECORD_VERSION 1
#define RECORD_ID_SIZE 37
#define RECORD_SHORT_ID 8 /* how much of the id messages show */
#define RECORD_STAGE "stage"
#define RECORD_APPLY_PREFIX "apply." /* of the files that an unfinished apply keeps */
#define RECORD_UNPACKED                                                                            \
    "unpacked" /* the files of an archive, which are another run's workspace                       \
                */
#define RECORD_SOCKET "control"

struct record {
    char id[RECORD_ID_SIZE];
    char *path;
    int dir;
    cJSON *json; /* "state" is "running", "ended" or "lost"; "workspace" is a path or null */
};

#define RECORD_NONE ((struct record){.dir = -1})

void record_close(struct record *record);
#define AUTO_RECORD __attribute__((cleanup(record_close)))

/* Makes a new record in the state "running", and its marker. Takes `json`, its first fields. */
struct marker;
int record_create(struct record *record, struct marker *marker, cJSON *json, struct error *err);
int record_save(const struct record *record, struct error *err);
/* Opens a record by its whole id. One whose supervisor has died is settled as "lost". */
int record_open(struct record *record, const char *id, struct error *err);
/* Opens the run with this name or unique id prefix; with NULL, the current directory's latest. */
int record_find(struct record *record, const char *run, struct error *err);
/* The same, but a run that is running comes before any other, and needs no search of those. */
int record_find_running(struct record *record, const char *run, struct error *err);
bool record_is_running(const struct record *record);
/* Whether it has changes that were neither applied nor discarded. */
bool record_has_stage(const struct record *record);
/* If the run audited an archive, this also removes the run that unpacked that. */
int record_remove(struct record *record, struct error *err);
/* Removes the record whose RECORD_UNPACKED folder this is. Leaves any other path alone. */
int record_remove_unpacked(const char *path, struct error *err);

/* Settles every run whose supervisor has died, and lists the ids of those that live. */
int records_settle(struct strings *running, struct error *err);

struct records {
    struct record *items; /* oldest first; their `dir` is -1 */
    size_t count;
};

/* The records of these ids, or of all runs. */
int records_open(struct records *records, const struct strings *ids, struct error *err);
int records_read(struct records *records, struct error *err);
void records_free(struct records *records);
#define AUTO_RECORDS __attribute__((cleanup(records_free)))
