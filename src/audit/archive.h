/* An untrusted archive as a workspace. No code on the host parses it: a guest of its own unpacks it
 * and sends the tree, which is then kept in that run's record. */
#pragma once

#include "audit/subject.h"
#include "plan/plan.h"

#define ARCHIVE_FILES_MAX 1000000
#define ARCHIVE_DEPTH_MAX 256

/* For a plan that has no workspace: `unpacked` gets the same with the tree for one. That may be as
 * large as the plan's disk. */
int archive_unpack(const struct plan *plan, const struct plan **unpacked, const char *path,
                   struct error *err);
/* The same for a repository, which that guest fetches. It has the doors of `needs` too. */
int archive_clone(const struct plan *plan, const struct plan **unpacked,
                  const struct subject *subject, const struct arguments *needs, struct error *err);
/* Removes the tree, if the plan has one. */
void archive_discard(const struct plan *plan);
