/* A stage as a flat list: for each path that differs, what the host had and what the guest left.
 * All that is read here was written by the VMM, so none of it is trusted. */
#pragma once

#include "stage/host.h"
#include "stage/view.h"

/* What a list and the making of it may take. A million changes take about a tenth of it. */
#define CHANGES_MEMORY_MAX (UINT64_C(4) << 30)
/* No base is kept of a larger file. */
#define CHANGES_BASE_MAX (UINT64_C(16) << 20)

struct change {
    char *path;
    struct host_state before; /* as the guest first saw it; mode 0 if it saw nothing there */
    uint32_t mode;            /* as the guest left it; 0 if it is gone */
    uint64_t content;         /* the number of a regular file's content file, or 0 */
    /* A symlink's target. For a regular file that the guest has not written, the host path whose
     * content it has; a content file is then a copy of that. With neither, it is empty. */
    char *text;
    uint64_t base;  /* the number of the file with the bytes or the target of `before`, or 0 */
    uint64_t round; /* in the list of applied paths: which apply wrote it, counting from 1 */
    /* The guest moved it, and while it runs it still reads it from its old place. Not stored. */
    bool moved;
};

struct changes {
    struct change *items; /* sorted by path, so a folder comes before what it holds */
    size_t count, capacity;
    uint64_t memory;
    uint64_t too_long; /* names left out because their paths would not fit in PATH_MAX */
    uint64_t round;    /* the latest of any change, even one that has left the list */
};

void changes_free(struct changes *changes);
#define AUTO_CHANGES __attribute__((cleanup(changes_free)))

/* Adds a copy. */
int changes_add(struct changes *changes, const struct change *change, struct error *err);
/* The index of the first change whose path is not before this one. */
size_t changes_first_from(const struct changes *changes, const char *path);
void changes_sort(struct changes *changes);
struct change *changes_find(const struct changes *changes, const char *path);

static inline const char *change_source(const struct change *change)
{
    return S_ISREG(change->mode) ? change->text : NULL;
}

/* Differs once the guest has changed the path again. `content` is of its content file, if any. */
uint64_t change_fingerprint(const struct change *change, const struct stat *content);

/* Plays a journal. Reads the host only to list the folders that the guest moved. `applied` has the
 * paths that were written while the guest ran: `before` is what was written, and `mode` is that of
 * the folder which the host had there at first, or 0. Those that the journal accounts for
 * are taken out of it. */
int changes_from_journal(struct changes *out, int journal, const struct view *view,
                         struct changes *applied, struct error *err);
int changes_load(struct changes *out, int fd, struct error *err);
/* Replaces the file `name` in one step, and returns once it is on the disk. */
int changes_save(const struct changes *changes, int folder, const char *name, struct error *err);
