/* Taking git objects from a guest. Its packs and loose files are parsed only in a jail, by a
 * process that checks each object and hands on its plain bytes. Those are hashed again as they are
 * stored. */
#pragma once

#include "base/memory.h"
#include "review/git.h"

#define OBJECT_SIZE_MAX GIB
#define OBJECTS_TOTAL_MAX (16 * GIB)

/* The jailed process writes each object as this and its bytes, after all that the object needs. */
struct object_head {
    git_oid id;
    int32_t type;
    uint64_t size;
};

struct objects_request {
    git_repository *repository;
    int folder;             /* the repository's, as it was opened through no symlink */
    const char *quarantine; /* a folder of the guest's object files */
    int scratch;            /* a folder for a nameless file */
    git_oid tip;
    bool dry_run;
};

/* Stores all that the tip reaches and the repository lacks, or else nothing. libgit2 goes by
 * paths and follows symlinks, so this process is first made unable, for good, to write outside the
 * request's two folders. */
int objects_import(const struct objects_request *request, size_t *commits, struct error *err);
/* The jailed process: `scant-review verify QUARANTINE HOST_OBJECTS TIP`. */
int objects_verify(const char *quarantine, const char *host, const char *tip, struct error *err);
