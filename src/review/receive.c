/* Turns a parcel, which it does not trust, into a stage of its own inside the run's record, and has
 * review judge and apply that with the destination as the workspace. */
#include "protocol/receive.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "protocol/parcel.h"
#include "review/policy.h"
#include "review/report.h"
#include "review/transaction.h"
#include "stage/glob.h"
#include "stage/journal.h"

#define FOLDER "copy"
#define LOCK "copy.lock"
#define DESTINATION "destination"
#define RECEIVE_FILES_MAX 1000000
#define RECEIVE_SPACE_PERCENT 40 /* of what is free, since it is written twice */
#define BLOCK_SIZE 4096

struct receipt {
    const struct record *run;
    char top[PATH_MAX];      /* an existing folder, with no symlink in its path */
    char name[NAME_MAX + 1]; /* of the copy in it; "" if the folder takes the copy's content */
    struct changes changes;
    uint64_t room;
};

static int choose_place(struct receipt *receipt, char *destination, const char *name,
                        struct error *err)
{
    struct stat status;
    if (stat(destination, &status) < 0 || !S_ISDIR(status.st_mode)) {
        char *slash = strrchr(destination, '/');
        if (slash && slash[1]) {
            name = slash + 1;
            *slash = '\0';
        }
    }
    if (!realpath(destination[0] ? destination : "/", receipt->top))
        return fail_errno(err, "the folder %s", destination);
    if (name[0] && !host_name_is_valid(name, strlen(name)))
        return fail(err, "'%s' cannot be the name of a file", name);
    text_copy(receipt->name, sizeof receipt->name, name);
    return 0;
}

static int open_review(struct review *review, const struct record *run, const char *top,
                       struct error *err)
{
    text_copy(review->record.id, sizeof review->record.id, run->id);
    review->run = run;
    review->workspace = top;
    review->take_ignored = true;
    if (asprintf(&review->record.path, "%s/" FOLDER, run->path) < 0) {
        review->record.path = NULL;
        return fail_memory(err);
    }
    if ((review->record.dir = folder_make(run->dir, FOLDER, err)) < 0 ||
        (review->stage = folder_make(review->record.dir, RECORD_STAGE, err)) < 0)
        return -1;
    return review_open_workspace(review, err);
}

/* A copy that was killed half way is finished or undone, as an apply would be. */
static int clear_folder(const struct record *run, struct error *err)
{
    AUTO_BUFFER struct buffer top = {0};
    AUTO_REVIEW struct review earlier = REVIEW_NONE;
    if (file_read(run->dir, FOLDER "/" DESTINATION, PATH_MAX, &top, err) == 0 &&
        open_review(&earlier, run, buffer_text(&top), err) == 0 &&
        transaction_recover(&earlier, err) < 0)
        return -1;
    return tree_remove(run->dir, FOLDER, err);
}

static int store_content(struct receipt *receipt, const struct review *review, uint64_t number,
                         uint64_t size, struct error *err)
{
    if (size > receipt->room || round_up(size, BLOCK_SIZE) > receipt->room)
        return fail(err, "it takes more than %d%% of the space that is free in %s. Make room there",
                    RECEIVE_SPACE_PERCENT, receipt->run->path);
    receipt->room -= round_up(size, BLOCK_SIZE);
    AUTO_CLOSE int file = open_beneath(review->stage, journal_content_name(number).text,
                                       O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file < 0)
        return fail_errno(err, "store it in %s", receipt->run->path);
    return parcel_copy(STDIN_FILENO, file, size, err);
}

static int take_entry(struct receipt *receipt, const struct review *review,
                      struct parcel_entry *entry, struct error *err)
{
    char path[PATH_MAX];
    struct stat status;
    if (!entry->path[0] && !receipt->name[0])
        return S_ISDIR(entry->mode) ? 0 : fail(err, "it is not a folder");
    if ((entry->path[0] && !host_path_is_valid(entry->path)) ||
        host_path_join(path, receipt->name, entry->path) < 0 ||
        (S_ISLNK(entry->mode) && !entry->target[0]))
        return fail(err, "the guest sent '%s', which cannot be a path here", entry->path);
    if (receipt->changes.count == RECEIVE_FILES_MAX)
        return fail(err, "it holds more than %d files. Copy it in parts", RECEIVE_FILES_MAX);
    struct change change = {path, .mode = entry->mode & (S_IFMT | ACCESSPERMS),
                            .text = S_ISLNK(entry->mode) ? entry->target : NULL};
    if (!(change.mode & S_IFMT))
        return fail(err, "the guest sent %s with no type", path);
    if (host_status(review->top, path, &status) == 0) {
        if (S_ISDIR(status.st_mode) != S_ISDIR(entry->mode))
            return fail(err, "%s/%s is %s folder, unlike the guest's. Remove it, or copy elsewhere",
                        receipt->top, path, S_ISDIR(status.st_mode) ? "a" : "not a");
        change.before = host_state_of(&status);
    }
    if (entry->size > 0) {
        change.content = receipt->changes.count + 1;
        if (store_content(receipt, review, change.content, entry->size, err) < 0)
            return -1;
    }
    return changes_add(&receipt->changes, &change, err);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

/* A journal can only describe a tree. A parcel could put a file under a symlink, or in twice. */
static int check_tree(struct changes *changes, struct error *err)
{
    if (changes->count > 0)
        qsort(changes->items, changes->count, sizeof *changes->items, compare_paths);
    for (size_t i = 0; i < changes->count; i++) {
        char folder[PATH_MAX];
        const char *path = changes->items[i].path;
        text_copy(folder, sizeof folder, path);
        path_go_up(folder);
        const struct change *above = changes_find(changes, folder);
        if ((folder[0] && !(above && S_ISDIR(above->mode))) ||
            (i > 0 && strcmp(changes->items[i - 1].path, path) == 0))
            return fail(err, "the guest sent %s, which has no place in the tree", path);
    }
    return 0;
}

static int take_parcel(struct receipt *receipt, const struct review *review, struct error *err)
{
    struct statvfs disk;
    receipt->room = fstatvfs(review->stage, &disk) == 0 && disk.f_blocks
                        ? disk.f_bavail * disk.f_frsize / 100 * RECEIVE_SPACE_PERCENT
                        : UINT64_MAX / 2;
    struct parcel_entry entry;
    int more;
    while ((more = parcel_next(STDIN_FILENO, &entry, err)) > 0)
        if (take_entry(receipt, review, &entry, err) < 0)
            return -1;
    if (more < 0 || check_tree(&receipt->changes, err) < 0)
        return -1;
    return changes_save(&receipt->changes, review->record.dir, REVIEW_PENDING, err);
}

static int place_all(struct review *review, const struct strings *allow, struct error *err)
{
    struct printer printer = printer_for(stderr, "auto");
    if (review_load(review, err) < 0 || policy_judge(review, allow, err) < 0)
        return -1;
    review_select(review);
    if (review_settle(review) > 0) {
        report_conflicts(review, &printer);
        return fail(err, "nothing was copied. Choose another destination");
    }
    if (transaction_run(review, err) < 0)
        return -1;
    struct tally tally = report_tally(review);
    if (tally.verdicts[VERDICT_HELD] + tally.verdicts[VERDICT_NEVER] +
            tally.verdicts[VERDICT_GIT] ==
        0)
        return 0;
    report_left(review, &printer, ~(1u << VERDICT_APPLY));
    say("those were not copied%s",
        tally.verdicts[VERDICT_HELD] ? ". To take held ones, add --allow GLOB" : "");
    return RECEIVE_LEFT_SOME;
}

static int receive(struct receipt *receipt, const struct strings *allow, struct error *err)
{
    AUTO_REVIEW struct review review = REVIEW_NONE;
    if (open_review(&review, receipt->run, receipt->top, err) < 0 ||
        file_replace(review.record.dir, DESTINATION, receipt->top, strlen(receipt->top), err) < 0)
        return -1;
    if (take_parcel(receipt, &review, err) < 0)
        return err->code == EPIPE ? RECEIVE_CUT_SHORT : fail_within(err, "nothing was copied");
    return place_all(&review, allow, err);
}

static int run(char **words, struct error *err)
{
    AUTO_RECORD struct record record = RECORD_NONE;
    AUTO_STRINGS struct strings allow = {0};
    struct receipt receipt = {&record};
    for (char **pattern = words + 3; *pattern; pattern++)
        strings_add(&allow, *pattern);
    if (record_open(&record, words[0], err) < 0 ||
        choose_place(&receipt, words[1], words[2], err) < 0)
        return -1;
    AUTO_CLOSE int lock = open_beneath(record.dir, LOCK, O_WRONLY | O_CREAT, 0600);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return fail_errno(err, "lock %s/" LOCK, record.path);
    if (clear_folder(&record, err) < 0)
        return -1;
    int status = receive(&receipt, &allow, err);
    struct error problem;
    changes_free(&receipt.changes);
    if (clear_folder(&record, &problem) < 0)
        say("%s", problem.text);
    return status;
}

int main(int argc, char **argv)
{
    struct error err = {0};
    signal(SIGXFSZ, SIG_IGN);
    int status = argc >= 4 ? run(argv + 1, &err)
                           : fail(&err, "this helper is started by scant, not by hand");
    if (status < 0)
        say("%s", err.text);
    return status < 0 ? EXIT_REFUSED : status;
}
