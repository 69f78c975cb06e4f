/* Run records: one private folder per run under the state folder, holding record.json, the log and
 * the stage. Whether the run still lives is told by its marker; see marker.h. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/json.h"
#include "plan/plan.h"
#include "switch/marker.h"

#define RECORD_VERSION 1
#define RECORD_ID_SIZE 37
#define RECORD_SHORT_ID MARKER_SHORT_ID
#define RECORD_STAGE "stage"
/* Folders with a stage of their own: that of a repository outside the workspace, and under the
 * second, one for each path of --history. */
#define RECORD_REPOSITORY "repository"
#define RECORD_HISTORIES "histories"
#define RECORD_CONTINUED "continued" /* has the id of the run that took its stages over */
#define RECORD_APPLIED "applied"     /* the list of what was applied while the guest ran */
#define RECORD_APPLY_PREFIX "apply." /* of the files that an unfinished apply keeps */
/* The files of an archive, which are another run's workspace. */
#define RECORD_UNPACKED "unpacked"
#define RECORD_SNAPSHOTS "snapshots" /* has a folder for each, for as long as the run lives */
/* The report of an audit by recipes, which the run was part of. */
#define RECORD_AUDIT "audit.json"
/* What `scant diff` printed in the pod, for a run of a fleet; with "-stat" and "-json" too. */
#define RECORD_DIFF "diff"
#define RECORD_SOCKET "control"

enum record_state {
    RECORD_LOST, /* its supervisor died before it could write the end */
    RECORD_RUNNING,
    RECORD_ENDED,
};

struct record {
    char id[RECORD_ID_SIZE];
    char *path;
    int dir;
    cJSON *json; /* all of it, to print. Only src/record changes it */
    bool is_persisted;

    /* As it was last read or saved. The texts point into `json`. */
    enum record_state state;
    const char *name, *workspace, *directory, *archive; /* each may be NULL */
    const char *repository, *continues; /* git's folder of --repo, and a run's id; or NULL */
    const char *parent, *family;        /* of a fork: ids; the second is its first ancestor's */
    const char *started, *ended;        /* times, or "" */
    bool serves;                        /* it has, or had, a control socket */
    int status;                         /* EXIT_TRIPPED unless it has ended */
    struct {
        enum trigger trigger; /* TRIGGER_NONE unless it has ended */
        const char *detail, *at;
    } stop;
    struct {
        uint64_t lines;
        const char *hash;
    } log;
    const cJSON *changes; /* as the log's event of that name has them, or NULL */
};

/* How a run was started, as far as its plan does not say. */
struct record_start {
    const struct plan *plan;
    char *const *command; /* or NULL */
    const char *directory, *engine, *image_digest;
    const char *repository, *continues;              /* as in the record */
    const char *engine_fallback, *template_fallback; /* why, or NULL */
    bool has_template;
    const char *id, *parent, *family; /* of a fork, or NULL */
};

struct record_stop {
    enum trigger trigger;
    const char *detail;
    uint64_t at;                  /* nanoseconds since 1970 */
    uint64_t doors_dead, vm_dead; /* nanoseconds after that */
};

/* What one of the supervisor's modules has to say at the end. */
enum record_part {
    RECORD_STOP,
    RECORD_DOORS,
    RECORD_CHANGES,
    RECORD_OUTPUT,
};

#define RECORD_NONE ((struct record){.dir = -1})

void record_close(struct record *record);
#define AUTO_RECORD __attribute__((cleanup(record_close)))

struct record_id {
    char text[RECORD_ID_SIZE];
};

/* write.c, for the supervisor. */
struct record_id record_new_id(void);
/* Makes a new record's marker and folder. No one finds the record
 * before it is published; if either fails, nothing is left. */
int record_create(struct record *record, struct marker *marker, const struct record_start *start,
                  struct error *err);
int record_publish(struct record *record, struct marker *marker, bool serves, struct error *err);
/* Puts it on the disk, now and whenever it is saved. */
void record_persist(struct record *record);
/* The members that the record and the log share, or NULL. */
cJSON *record_describe_start(const struct record_start *start);
cJSON *record_describe_stop(const struct record_stop *stop);
void record_lose_template(struct record *record, const char *why);
const char *record_part_name(enum record_part part);
/* Takes `value`, which may be NULL. */
void record_set_part(struct record *record, enum record_part part, cJSON *value);
int record_end(struct record *record, int status, uint64_t log_lines, const char *log_hash,
               struct error *err);
/* For an audit, once the run has ended: why it may not have seen all. */
int record_note_incomplete(struct record *record, const cJSON *reasons, struct error *err);

enum record_key {
    RECORD_BY_NAME,
    RECORD_BY_PLACE, /* its workspace, or where it was started */
    RECORD_BY_APPLY, /* the workspace that it was applied to */
    RECORD_BY_STAGE, /* its workspace, if it ended with changes */
};
/* index.c: makes this the latest run of that key. `text` may be NULL. */
void record_index(const struct record *record, enum record_key kind, const char *text);
bool record_open_indexed(struct record *record, enum record_key kind, const char *text);

/* record.c */
const char *record_state_text(enum record_state state);
bool record_is_id(const char *text);
/* Moves the record of a fleet's run from `folder` to this user's, unless they have it already. */
int record_adopt(int folder, const char *id, const char *fleet, double task, struct error *err);
/* Opens a record by its whole id. One whose supervisor has died is settled as "lost". */
int record_open(struct record *record, const char *id, struct error *err);
/* Opens the run with this name or unique id prefix; with NULL, the current directory's latest. */
int record_find(struct record *record, const char *run, struct error *err);
/* The same, but a run that is running comes before any other, and needs no search of those. */
int record_find_running(struct record *record, const char *run, struct error *err);
bool record_is_running(const struct record *record);
/* Whether it has changes that were neither applied nor discarded. */
bool record_has_stage(const struct record *record);
/* The folder, in a record, that has the stage of this path of --history. */
struct history_name {
    char text[sizeof RECORD_HISTORIES + 17];
};
struct history_name record_history_name(const char *guest_path);
/* Whether this folder of the record, or "." for its own, has a stage. */
bool record_has_stage_in(const struct record *record, const char *folder);
/* Whether it has the files of an apply that is under way or was cut off. */
bool record_is_half_applied(const struct record *record);
/* Fails if another run's apply to this one's workspace was cut off. */
int record_check_workspace(const struct record *record, struct error *err);
/* Whether it was continued. If so, adds the id of the run that did. */
bool record_read_heir(const struct record *record, struct buffer *id);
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
