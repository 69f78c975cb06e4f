#include "review/review.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "review/resolve.h"
#include "stage/glob.h"
#include "stage/journal.h"

void review_close(struct review *review)
{
    record_close(&review->record);
    close_fd(&review->top);
    close_fd(&review->stage);
    close_fd(&review->view.index);
    view_free(&review->view);
    changes_free(&review->changes);
    changes_free(&review->applied);
    strings_free(&review->overwrites);
    for (size_t i = 0; i < review->count; i++)
        buffer_free(&review->items[i].result);
    free(review->items);
    *review = REVIEW_NONE;
}

struct short_id review_id(const struct review *review)
{
    struct short_id id;
    text_copy(id.text, sizeof id.text, review->record.id);
    return id;
}

int review_open(struct review *review, const char *run, struct error *err)
{
    if (record_find(&review->record, run, err) < 0)
        return -1;
    review->workspace = review->record.workspace;
    review->stage = host_open_folder(review->record.dir, RECORD_STAGE);
    if (review->stage < 0 && errno != ENOENT)
        return fail_errno(err, "open the stage of run %s", review_id(review).text);
    return 0;
}

int review_lock(struct review *review, bool wait, struct error *err)
{
    if (review->stage < 0 || flock(review->stage, LOCK_EX | (wait ? 0 : LOCK_NB)) == 0)
        return 0;
    if (errno != EWOULDBLOCK)
        return fail_errno(err, "lock the stage of run %s", review_id(review).text);
    return fail(err, "another scant is applying or discarding run %s. Let it finish first",
                review_id(review).text);
}

static void read_list(const struct record *record, const char *key, struct strings *out)
{
    const cJSON *pattern;
    cJSON_ArrayForEach (pattern, cJSON_GetObjectItemCaseSensitive(record->json, key)) {
        if (cJSON_IsString(pattern))
            strings_add(out, pattern->valuestring);
    }
}

void review_read_patterns(const struct record *record, struct view *view)
{
    read_list(record, "hide", &view->hide);
    read_list(record, "only", &view->only);
}

/* The record holds a path that is not UTF-8 with \xNN for each such byte. */
static void restore_bytes(char *path)
{
    char *to = path;
    for (const char *at = path; *at;) {
        if (text_starts_with(at, "\\x") && strspn(at + 2, "89abcdefABCDEF") >= 1 &&
            strspn(at + 2, "0123456789abcdefABCDEF") >= 2) {
            char digits[] = {at[2], at[3], '\0'};
            *to++ = (char)strtoul(digits, NULL, 16);
            at += 4;
        } else {
            *to++ = *at++;
        }
    }
    *to = '\0';
}

/* The path had no symlink in it when the run started. One that has appeared is not followed. */
static int open_top(const char *path)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? -1 : host_open_folder(root, path + (*path == '/'));
}

int review_open_workspace(struct review *review, struct error *err)
{
    if (review->stage < 0 || review->top >= 0)
        return 0;
    if (!review->workspace)
        return fail(err, "the record of run %s does not say where its workspace is",
                    review_id(review).text);
    review->top = open_top(review->workspace);
    if (review->top < 0 && strstr(review->workspace, "\\x")) {
        restore_bytes((char *)review->workspace);
        review->top = open_top(review->workspace);
    }
    if (review->top < 0) {
        error_set_errno(err, "open the workspace %s", review->workspace);
        return fail_advise(err, "Put it back, or drop the changes with `scant discard %s`",
                           review_id(review).text);
    }
    struct view *view = &review->view;
    view->top = review->top;
    review_read_patterns(&review->record, view);
    review->in_repository = tracked_find_repository(review->workspace, &review->repository);
    if (review->in_repository) {
        view->index = tracked_open_index(&review->repository);
        if (!(view->prefix = strdup(review->repository.prefix)))
            return fail_memory(err);
    }
    /* An archive chose its own .git, and with it every path that git's settings name. */
    review->in_repository &= !(review->run ? review->run : &review->record)->archive;
    return view->hide.failed || view->only.failed ? fail_memory(err) : 0;
}

static int open_part(struct review *part, const struct review *whole, const char *folder,
                     const char *top, struct error *err)
{
    struct record *record = &part->record;
    text_copy(record->id, sizeof record->id, whole->record.id);
    part->run = &whole->record;
    part->live = whole->live;
    if (asprintf(&record->path, "%s/%s", whole->record.path, folder) < 0) {
        record->path = NULL;
        return fail_memory(err);
    }
    if ((record->dir = host_open_folder(whole->record.dir, folder)) < 0 ||
        (part->stage = host_open_folder(record->dir, RECORD_STAGE)) < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "open the stage in %s", record->path);
    part->workspace = top ? top : record->path;
    if (top) {
        view_add_git_names(&part->view.only);
        return review_open_workspace(part, err);
    }
    /* The record's folder stands in, and shows nothing. */
    strings_add(&part->view.hide, "*");
    part->view.top = part->top = host_open_folder(record->dir, "");
    return part->top < 0 ? fail_errno(err, "open %s", record->path) : 0;
}

static int read_changes(struct review *review, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = host_open_file(review->record.dir, REVIEW_PENDING, &status);
    if (fd >= 0 ||
        (errno == ENOENT && (fd = host_open_file(review->stage, JOURNAL_INHERITED, &status)) >= 0))
        return changes_load(&review->changes, fd, err);
    if (errno == ENOENT &&
        (fd = host_open_file(review->record.dir, REVIEW_APPLIED, &status)) >= 0) {
        if (changes_load(&review->applied, fd, err) < 0)
            return -1;
        close_fd(&fd);
    } else if (errno != ENOENT) {
        return fail_errno(err, "open its list of changes");
    }
    if ((fd = host_open_file(review->stage, JOURNAL_NAME, &status)) >= 0)
        return changes_from_journal(&review->changes, fd, &review->view, &review->applied, err);
    if (errno == ESTALE || errno == ELOOP)
        return fail(err, "its journal is not a regular file");
    return errno == ENOENT ? 0 : fail_errno(err, "open its journal");
}

int review_load(struct review *review, struct error *err)
{
    if (review->stage < 0)
        return review_compare(review, err);
    if (review_open_workspace(review, err) < 0)
        return -1;
    err->code = 0;
    if (read_changes(review, err) == 0 && resolve_add_folders(review, err) == 0 &&
        review_compare(review, err) == 0)
        return 0;
    if (err->code)
        return fail_within(err, "read the stage of run %s", review_id(review).text);
    error_prefix(err, "the stage of run %s is damaged or forged", review_id(review).text);
    return fail_advise(err, "Nothing of it can be applied; drop it with `scant discard %s`",
                       review_id(review).text);
}

int review_load_part(struct review *part, const struct review *whole, const char *folder,
                     const char *top, bool wait, struct error *err)
{
    if (open_part(part, whole, folder, top, err) < 0 || review_lock(part, wait, err) < 0)
        return -1;
    return review_load(part, err);
}

/* In this order, what is left at any moment is either the whole stage or one with no changes. */
int review_remove_stage(struct review *review, struct error *err)
{
    if ((review->stage >= 0 && (tree_remove(review->stage, JOURNAL_NAME, err) < 0 ||
                                tree_remove(review->stage, JOURNAL_INHERITED, err) < 0)) ||
        tree_remove(review->record.dir, REVIEW_PENDING, err) < 0 ||
        tree_remove(review->record.dir, REVIEW_APPLIED, err) < 0 ||
        tree_remove(review->record.dir, RECORD_STAGE, err) < 0)
        return fail_within(err, "remove the stage of run %s", review_id(review).text);
    close_fd(&review->stage);
    return 0;
}

struct item *review_find(const struct review *review, const char *path)
{
    const struct change *change = changes_find(&review->changes, path);
    return change ? &review->items[change - review->changes.items] : NULL;
}

struct item *review_find_above(const struct review *review, const struct item *item)
{
    char path[PATH_MAX];
    struct item *above = NULL;
    text_copy(path, sizeof path, item->change->path);
    while (!above && path_go_up(path))
        above = review_find(review, path);
    return above;
}

int review_open_content(const struct review *review, const struct change *change, int *fd,
                        struct stat *status, struct error *err)
{
    *status = (struct stat){0};
    *fd = -1;
    if (change->content) {
        *fd = host_open_file(review->stage, journal_content_name(change->content).text, status);
        if (*fd < 0 && (host_is_gone(errno) || errno == ESTALE))
            return fail(err, "the content of %s is missing", change->path);
    } else if (change_source(change)) {
        *fd = host_open_file(review->top, change_source(change), status);
    } else {
        return 0;
    }
    return *fd < 0 ? fail_errno(err, "open the content of %s", change->path) : 0;
}

int review_open_base(const struct review *review, const struct change *change, struct stat *status)
{
    if (!change->base || !change->before.mode)
        return -1;
    return host_open_file(review->stage, journal_content_name(change->base).text, status);
}

/* The VMM may go on numbering files of its own, so this takes a random one from further up. */
int review_store(const struct review *review, int from, const char *data, uint64_t size,
                 uint64_t *number, struct error *err)
{
    uint64_t chance = 0;
    AUTO_CLOSE int fd = -1;
    if (getrandom(&chance, sizeof chance, 0) == sizeof chance)
        fd = open_beneath(review->stage, journal_content_name(chance |= JOURNAL_OTHERS_FILES).text,
                          O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0 || (from >= 0 ? host_copy(from, fd, size) : write_full(fd, data, size)) < 0)
        return fail_errno(err, "add a file to the stage in %s", review->record.path);
    *number = chance;
    return 0;
}

int review_store_content(const struct review *review, struct change *change, struct error *err)
{
    AUTO_CLOSE int source = -1;
    struct stat status;
    if (review_open_content(review, change, &source, &status, err) < 0 ||
        review_store(review, source, "", (uint64_t)status.st_size, &change->content, err) < 0)
        return fail_within(err, "keep the content of %s", change->path);
    change->text = NULL;
    return 0;
}
