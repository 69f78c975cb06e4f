/* The supervisor's side of the workspace: what the FUSE server is given, and what becomes of the
 * stage. Called only for runs that have a workspace. */
#pragma once

#include "fuse/fuse.h"
#include "plan/plan.h"
#include "record/record.h"

struct workspace {
    struct fuse_settings settings;
    char *stage_path; /* an empty folder, or NULL if the plan is read-only */
    int extra;        /* one more descriptor for the server, or -1 */
    bool told_secret, told_full, told_stale;
};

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
