/* The supervisor's side of the mount: what the FUSE server is given, and what becomes of the
 * stages. All but the first and the last are called only for runs that have a mount. */
#pragma once

#include "fuse/fuse.h"
#include "image/account.h"
#include "plan/plan.h"
#include "record/record.h"
#include "stage/outside.h"

struct workspace {
    const struct account *account; /* who owns its files in the guest */
    struct outside outside;
    struct record earlier; /* that it continues; `path` is NULL if there is none */
    bool has_history;      /* from that */

    struct fuse_settings settings;
    struct buffer places; /* as GUEST_SETUP has them */
    char *stage_path;     /* an empty or inherited folder, or NULL if the workspace has none */
    int extra;            /* one more descriptor for the server, or -1 */
    bool told_secret, told_full, told_stale, told_unwatched;
};

#define WORKSPACE_NONE ((struct workspace){.earlier = RECORD_NONE, .extra = -1})

/* Finds the repository and the run to continue, or refuses the plan. It changes nothing. */
int workspace_admit(struct workspace *workspace, const struct plan *plan, struct error *err);
/* On the start path of every run, so it never walks the tree. */
int workspace_prepare(struct workspace *workspace, const struct plan *plan,
                      const struct record *record, struct error *err);
/* Handles a notice from the server, whose text is untrusted. Returns whether to trip the switch. */
bool workspace_notice(struct workspace *workspace, const struct plan *plan, const char *kind,
                      const char *text);
/* Once the VM is dead: drops a stage with no changes, prints the summary, and carries out
 * --discard, or --apply if `succeeded`. Sets `changes` to an object of bounded size for the log, or
 * to NULL if nothing changed. */
int workspace_finish(struct workspace *workspace, const struct plan *plan,
                     const struct record *record, bool succeeded, cJSON **changes,
                     struct error *err);
void workspace_free(struct workspace *workspace);

/* shares.c: lists the folders besides the workspace, and makes their stages. */
int shares_prepare(struct workspace *workspace, const struct plan *plan,
                   const struct record *record, struct error *err);
/* Makes the stage in this folder of the record, unless it was taken over. Returns a path to free.
 */
char *shares_make_stage(const struct record *record, const char *folder, struct error *err);
/* continuing.c */
int continuing_admit(struct workspace *workspace, const struct plan *plan, struct error *err);
int continuing_take_over(const struct workspace *workspace, const struct plan *plan,
                         const struct record *record, struct error *err);
