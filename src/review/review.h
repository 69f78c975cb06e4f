/* One run's staged changes, set against the workspace as it is now. scant-review is the only part
 * of scant that writes the user's files. It trusts the record, and nothing in the stage. */
#pragma once

#include <limits.h>

#include "record/record.h"
#include "stage/changes.h"
#include "stage/tracked.h"

/* In the record's folder, out of the VMM's reach. Once there, it stands in for the journal. */
#define REVIEW_PENDING "pending"
/* What was applied while the guest ran; see changes_from_journal. `content` is the fingerprint
 * of the change that was applied, or 0. */
#define REVIEW_APPLIED RECORD_APPLIED
#define REVIEW_OVERWRITTEN                                                                         \
    "overwritten" /* has a folder for each apply that kept files of the host's */
#define EXIT_CONFLICT 1

enum verdict {
    VERDICT_APPLY,
    VERDICT_HELD,    /* unless allowed */
    VERDICT_IGNORED, /* by git; unless allowed */
    VERDICT_NEVER,
    VERDICT_GIT,   /* git's objects, references and index, which only --branch brings across */
    VERDICT_LATER, /* once the guest has ended */
    VERDICT_COUNT
};

enum outcome {
    OUTCOME_GUESTS,      /* the guest's version as it is */
    OUTCOME_OVERWRITTEN, /* the same, in spite of a conflict */
    OUTCOME_MERGED,      /* from here on, `result` is what is written */
    OUTCOME_MARKED,      /* merged, with markers around the overlaps */
    OUTCOME_PARTIAL,     /* some of the guest's hunks; the rest stay staged */
};

struct item {
    struct change *change;
    struct host_state now; /* what the host has there */
    uint32_t mode;         /* what apply would give it */
    uint64_t size;         /* of the guest's content */
    uint64_t fingerprint;  /* differs once the guest has changed the path again */
    enum verdict verdict;
    enum outcome outcome;
    struct buffer result;
    struct item *renamed; /* from one name of a file that was renamed to the other; see renames.h */
    int similarity;       /* of those two, in percent */
    const char *reason;   /* for what is held, refused or put off */
    size_t group;         /* how much of the path earned the verdict */
    const char *conflict; /* why it cannot be applied, or NULL */
    const char *decoy, *encoding; /* the first whose value it holds, and how; or NULL */
    bool host_hidden;             /* the guest may not see what the host has there */
    bool host_closed;             /* the user may not read what the host has there */
    bool unreadable;              /* its content cannot be had */
    bool made_obeyed;             /* by core.hooksPath, or by a symlink on the host */
    bool is_build_file;
    bool implied; /* a folder that comes or goes only with what it holds */
    bool named;   /* by the paths on the command line */
    bool selected;
};

struct review {
    struct record record;
    const struct record *run; /* if `record` is only a folder inside the run's own; or NULL */
    const char *workspace;    /* in the record */
    int top, stage;           /* `stage` is -1 if the run has none */
    struct view view;
    bool in_repository;
    struct repository_place repository;
    bool live;                 /* the guest is only paused, and its journal will go on */
    bool take_ignored;         /* git's ignore rules do not count */
    struct strings overwrites; /* paths in the workspace; set before it is loaded */
    struct changes changes, applied;
    struct item *items; /* one for each change, in the same order */
    size_t count;
};

#define REVIEW_NONE                                                                                \
    ((struct review){.record = RECORD_NONE, .top = -1, .stage = -1, .view.index = -1})

void review_close(struct review *review);
#define AUTO_REVIEW __attribute__((cleanup(review_close)))

/* The steps, in order. Between the first and the second, an interrupted apply can be settled. */
int review_open(struct review *review, const char *run, struct error *err);
int review_open_workspace(struct review *review, struct error *err);
int review_load(struct review *review, struct error *err);
/* All three, with the lock, for the stage in a folder of the run's record. `top` is the git folder
 * that it is set against, or NULL for none. */
int review_load_part(struct review *part, const struct review *whole, const char *folder,
                     const char *top, bool wait, struct error *err);
/* The patterns that hid files from a run. */
void review_read_patterns(const struct record *record, struct view *view);
/* Keeps others from applying or discarding until this process ends. */
int review_lock(struct review *review, bool wait, struct error *err);
int review_remove_stage(struct review *review, struct error *err);

struct item *review_find(const struct review *review, const char *path);
/* The change to the nearest folder above that has one, or NULL. */
struct item *review_find_above(const struct review *review, const struct item *item);
/* Opens a regular file's content. Sets `fd` to -1 if it has none. */
int review_open_content(const struct review *review, const struct change *change, int *fd,
                        struct stat *status, struct error *err);
/* Opens the file with the bytes that the change started from, or returns -1. */
int review_open_base(const struct review *review, const struct change *change, struct stat *status);
/* Adds a file to the stage, with the first `size` bytes of `from`, or else of `data`. */
int review_store(const struct review *review, int from, const char *data, uint64_t size,
                 uint64_t *number, struct error *err);
/* Gives a change a content file of its own, in place of the host's file or one that it shares.
 * It does not free `text`. */
int review_store_content(const struct review *review, struct change *change, struct error *err);
/* The run as a command line should name it. */
struct short_id {
    char text[RECORD_SHORT_ID + 1];
};
struct short_id review_id(const struct review *review);

/* compare.c: makes the items, and leaves out the changes that would change nothing. */
int review_compare(struct review *review, struct error *err);
/* The mode of a file to which both sides may have done something. */
uint32_t review_merge_modes(const struct item *item);
/* select.c: writes a path as the user typed it to PATH_MAX bytes at `out`, as seen from the top. */
int review_locate(const struct review *review, const char *typed, char *out, struct error *err);
/* Marks as named what lies under the paths, which are as the user typed them. */
int review_name(struct review *review, char *const *paths, size_t count, struct error *err);
/* Selects what is named and may be applied. */
void review_select(struct review *review);
/* Selects what a person reviews. */
void review_select_shown(struct review *review, bool ignored_too);
/* Whether all that the host has in a folder is selected. */
bool review_empties(const struct review *review, const char *folder);
/* Brings the folders in line with the files that are selected, and finds what stands in the way.
 * Returns how many of the selected changes are in conflict. */
size_t review_settle(struct review *review);
/* Whether a path in the workspace, or one as the user typed it, is one of the changes or a folder
 * above one. */
bool review_covers(const struct review *review, const char *path);
bool review_has_path(const struct review *review, const char *typed);
