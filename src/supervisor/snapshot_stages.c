/* The stages' side of a snapshot. A file that is shared by a hard link has no write permission,
 * which a jailed VMM cannot give it back, and nobody has it open to write: so no run can change
 * what another has. The VMM may write in a stage's folder meanwhile, so nothing there is trusted or
 * followed. */
#include "supervisor/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "protocol/saved.h"
#include "stage/journal.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY)
#define NEXT_JOURNAL JOURNAL_NAME ".next"

/* One of the run's stages, and its folder in a snapshot. */
struct pair {
    struct run *run;
    enum share_kind kind;
    int stage, shared;
    struct strings names; /* in `shared`, or while that is filled, in `stage` */
    const struct buffer *bounds;
};

static uint64_t number_of(const char *name)
{
    uint64_t number;
    return text_parse_count(name, 1, UINT64_MAX, &number, &(struct error){0}) < 0 ? 0 : number;
}

/* With `bounds`, the snapshot's folders are new. */
static int for_each_stage(struct run *run, int folder, const struct buffer *bounds,
                          int (*act)(struct pair *pair, struct error *err), struct error *err)
{
    struct history_name history = record_history_name(run->plan->history ? run->plan->history : "");
    const struct {
        enum share_kind kind;
        const char *place;
    } stages[] = {
        {SHARE_WORKSPACE, "."}, {SHARE_GIT, RECORD_REPOSITORY}, {SHARE_HISTORY, history.text}};
    for (size_t i = 0; i < ARRAY_SIZE(stages); i++) {
        char path[PATH_MAX], name[] = {(char)stages[i].kind, '\0'};
        snprintf(path, sizeof path, "%s/" RECORD_STAGE, stages[i].place);
        AUTO_CLOSE int stage = open_beneath(run->record.dir, path, FOLDER_FLAGS, 0);
        if (stage < 0 && errno == ENOENT)
            continue;
        /* A kept snapshot has no folder for a stage that was empty. */
        AUTO_CLOSE int shared = stage < 0 ? -1 : folder_make(folder, name, err);
        struct pair pair = {run, stages[i].kind, stage, shared, .bounds = bounds};
        int result = shared < 0 ? fail_errno(err, "open the stage")
                     : folder_list(bounds ? stage : shared, &pair.names, err) < 0 ? -1
                                                                                  : act(&pair, err);
        strings_free(&pair.names);
        if (result < 0)
            return means_full_disk(err->code)
                       ? fail_advise(err, "Make room in scant's state folder")
                       : -1;
    }
    return 0;
}

/* Copies at most `size` bytes. A file that is missing stays so. */
static int copy_file(int from, const char *name, int to, const char *new_name, uint64_t size,
                     struct error *err)
{
    struct stat status;
    AUTO_CLOSE int source = host_open_file(from, name, &status);
    if (source < 0 && errno == ENOENT)
        return 0;
    unlinkat(to, new_name, 0);
    AUTO_CLOSE int copy =
        source < 0 ? -1 : open_beneath(to, new_name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (copy < 0 || host_copy(source, copy, min_u64(size, (uint64_t)status.st_size)) < 0)
        return fail_errno(err, "copy the stage's %s", name);
    return 0;
}

/* Where a file has as many links as it can, or its file system has none, it is copied. */
static int share_file(int from, const char *name, int to, struct error *err)
{
    struct stat status, other;
    if (fstatat(to, name, &other, AT_SYMLINK_NOFOLLOW) == 0 &&
        fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        (status.st_ino == other.st_ino || unlinkat(to, name, 0) < 0))
        return status.st_ino == other.st_ino ? 0 : fail_errno(err, "replace a file of the stage");
    if (linkat(from, name, to, name, 0) == 0)
        return 0;
    if (errno != EMLINK && errno != EPERM && errno != EOPNOTSUPP && errno != ENOENT)
        return fail_errno(err, "share a file of the stage");
    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        copy_file(from, name, to, name, UINT64_MAX, err) < 0)
        return errno == ENOENT ? 0 : -1;
    utimensat(to, name, (struct timespec[]){status.st_atim, status.st_mtim}, AT_SYMLINK_NOFOLLOW);
    return 0;
}

static bool freeze(int folder, const char *name)
{
    struct stat status;
    AUTO_CLOSE int file = host_open_file(folder, name, &status);
    return file >= 0 && (!(status.st_mode & S_IWUSR) || fchmod(file, 0400) == 0) &&
           !has_writer(file);
}

static int share_stage(struct pair *pair, struct error *err)
{
    struct saved_bound bound = {0};
    for (size_t at = 0; bound.kind != pair->kind; at += sizeof bound) {
        if (pair->bounds->size - at < sizeof bound)
            return fail(err, "the VMM left a stage out");
        memcpy(&bound, pair->bounds->data + at, sizeof bound);
    }
    for (char **name = pair->names.items; name && *name; name++) {
        uint64_t number = number_of(*name);
        if (!number || (number > bound.last_file && number < JOURNAL_OTHERS_FILES))
            continue;
        if (share_file(pair->stage, *name, pair->shared, err) < 0)
            return -1;
        if (!freeze(pair->shared, *name))
            return fail(err, "a file of the stage could not be frozen");
    }
    uint64_t *last = &pair->run->workspace.settings.last_file;
    *last = max_u64(*last, bound.last_file);
    return bound.journal_size ? copy_file(pair->stage, JOURNAL_NAME, pair->shared, JOURNAL_NAME,
                                          bound.journal_size, err)
                              : 0;
}

int stages_share(struct run *run, int state, int folder, struct error *err)
{
    AUTO_BUFFER struct buffer bounds = {0};
    if (saved_get(state, SAVED_BOUNDS, &bounds, err) < 0 ||
        for_each_stage(run, folder, &bounds, share_stage, err) < 0)
        return -1;
    return copy_file(run->record.dir, RECORD_APPLIED, folder, RECORD_APPLIED, UINT64_MAX, err);
}

static int bring_files(struct pair *pair, struct error *err)
{
    for (char **name = pair->names.items; name && *name; name++)
        if (number_of(*name) && share_file(pair->shared, *name, pair->stage, err) < 0)
            return -1;
    unlinkat(pair->stage, NEXT_JOURNAL, 0);
    return copy_file(pair->shared, JOURNAL_NAME, pair->stage, NEXT_JOURNAL, UINT64_MAX, err);
}

/* What the review has added stays: it has the bases of all that was applied. */
static int change_over(struct pair *pair, struct error *err)
{
    AUTO_STRINGS struct strings present = {0};
    strings_sort(&pair->names);
    bool has_journal = strings_find_sorted(&pair->names, JOURNAL_NAME) < pair->names.count;
    if (has_journal ? renameat(pair->stage, NEXT_JOURNAL, pair->stage, JOURNAL_NAME) < 0
                    : unlinkat(pair->stage, JOURNAL_NAME, 0) < 0 && errno != ENOENT)
        return fail_errno(err, "replace the stage's journal");
    if (folder_list(pair->stage, &present, err) < 0)
        return -1;
    uint64_t *last = &pair->run->workspace.settings.last_file;
    for (char **name = present.items; name && *name; name++) {
        uint64_t number = number_of(*name);
        if (!number || number >= JOURNAL_OTHERS_FILES)
            continue;
        *last = max_u64(*last, number);
        if (strings_find_sorted(&pair->names, *name) == pair->names.count)
            unlinkat(pair->stage, *name, 0);
    }
    return 0;
}

#define NEXT_APPLIED RECORD_APPLIED ".next"

int stages_prepare_return(struct run *run, int folder, struct error *err)
{
    unlinkat(run->record.dir, NEXT_APPLIED, 0);
    if (for_each_stage(run, folder, NULL, bring_files, err) < 0)
        return -1;
    return copy_file(folder, RECORD_APPLIED, run->record.dir, NEXT_APPLIED, UINT64_MAX, err);
}

/* Until the VMM has taken the later list in, the snapshot's own is the one that fits the journal.
 */
int stages_return(struct run *run, int folder, struct error *err)
{
    int record = run->record.dir;
    if ((renameat(record, RECORD_APPLIED, record, RUN_APPLIED_LATER) < 0 && errno != ENOENT) ||
        (renameat(record, NEXT_APPLIED, record, RECORD_APPLIED) < 0 && errno != ENOENT))
        return fail_errno(err, "replace the list of what was applied");
    return for_each_stage(run, folder, NULL, change_over, err);
}

int stages_take(struct run *run, int folder, struct error *err)
{
    return stages_prepare_return(run, folder, err) < 0 ? -1 : stages_return(run, folder, err);
}
