#include "review/branch.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "review/objects.h"
#include "review/report.h"
#include "review/shapes.h"
#include "stage/glob.h"
#include "stage/journal.h"

#define QUARANTINE "objects"
#define REFERENCE_FILE_MAX (64 * MIB)
#define HELD_LISTED_MAX 20

struct import {
    const struct review *review;
    char folder[PATH_MAX]; /* the repository's .git, in the workspace */
    git_oid tip;
    size_t commits;
    struct strings held;
};

/* Of the host's repositories in which the guest made objects, the outermost. */
static int find_repository(struct import *import, struct error *err)
{
    const struct review *review = import->review;
    for (size_t i = 0; i < review->count; i++) {
        const struct item *item = &review->items[i];
        const char *path = item->change->path;
        if (item->verdict != VERDICT_GIT || !S_ISREG(item->mode) ||
            !text_starts_with(path + item->group, "/objects/") ||
            (*import->folder && strlen(import->folder) <= item->group))
            continue;
        char folder[PATH_MAX];
        text_copy(folder, item->group + 1, path);
        AUTO_CLOSE int fd = host_open_folder(review->top, folder);
        if (fd >= 0 && view_shows(&review->view, folder, true))
            text_copy(import->folder, sizeof import->folder, folder);
    }
    if (*import->folder)
        return 0;
    return fail(err,
                "run %s made no commits in a repository that the workspace has. `scant apply` "
                "without --branch writes its files",
                review_id(review).text);
}

/* Reads a file of the repository as the guest left it. One that is missing is empty. */
static void read_as_left(const struct import *import, const char *name, struct buffer *out)
{
    char path[PATH_MAX];
    struct stat status;
    struct error ignored;
    AUTO_CLOSE int fd = -1;
    buffer_resize(out, 0);
    if (host_path_join(path, import->folder, name) < 0)
        return;
    const struct item *item = review_find(import->review, path);
    if (!item)
        fd = host_open_file(import->review->top, path, &status);
    else if (S_ISREG(item->mode) && !item->unreadable)
        review_open_content(import->review, item->change, &fd, &status, &ignored);
    size_t size = fd < 0 ? 0 : min_u64((uint64_t)status.st_size, REFERENCE_FILE_MAX);
    char *room = buffer_reserve(out, size);
    ssize_t got = room && size ? read_full(fd, room, size) : 0;
    buffer_resize(out, got < 0 ? 0 : (size_t)got);
}

/* A change's path as seen from the repository's folder, or NULL if it is elsewhere. */
static const char *inside_repository(const struct import *import, const struct item *item)
{
    const char *rest = path_below(item->change->path, import->folder);
    return rest && *rest == '/' ? rest + 1 : NULL;
}

/* The guest worked in a linked worktree if it changed that one's files and not the main index. */
static void find_head(const struct import *import, char *out)
{
    text_copy(out, PATH_MAX, "HEAD");
    for (size_t i = 0; i < import->review->count; i++) {
        const char *path = inside_repository(import, &import->review->items[i]);
        if (!path)
            continue;
        if (strcmp(path, "index") == 0)
            return;
        if (fnmatch("worktrees/*/index", path, FNM_PATHNAME) == 0)
            snprintf(out, PATH_MAX, "%.*sHEAD", (int)(path_last_name(path) - path), path);
    }
}

static const char *find_packed(const struct buffer *packed, const char *name)
{
    char ending[PATH_MAX + 2];
    snprintf(ending, sizeof ending, " %s\n", name);
    const char *found = strstr(buffer_text(packed), ending);
    return found && found - packed->data >= GIT_OID_HEXSZ ? found - GIT_OID_HEXSZ : "";
}

static bool parse_id(const char *text, git_oid *id)
{
    return strspn(text, "0123456789abcdef") == GIT_OID_HEXSZ &&
           git_oid_fromstrn(id, text, GIT_OID_HEXSZ) == 0;
}

/* Finds the commit that a branch had when the guest left it. */
static bool read_branch(const struct import *import, const char *name, git_oid *id)
{
    AUTO_BUFFER struct buffer file = {0};
    if (!host_path_is_valid(name))
        return false;
    read_as_left(import, name, &file);
    if (file.size > 0)
        return parse_id(file.data, id);
    read_as_left(import, "packed-refs", &file);
    return parse_id(find_packed(&file, name), id);
}

static bool read_head(const struct import *import, git_oid *id)
{
    AUTO_BUFFER struct buffer file = {0};
    char name[PATH_MAX];
    find_head(import, name);
    read_as_left(import, name, &file);
    if (!text_starts_with(buffer_text(&file), "ref: refs/"))
        return parse_id(buffer_text(&file), id);
    file.data[strcspn(file.data, "\r\n")] = '\0';
    return read_branch(import, file.data + strlen("ref: "), id);
}

static bool is_new(git_repository *repository, const git_oid *id)
{
    AUTO_GIT(git_odb) odb = NULL;
    return git_repository_odb(&odb, repository) == 0 && !git_odb_exists(odb, id);
}

/* The guest's HEAD, unless that leads to nothing new, as when the guest or the host has since
 * switched branches. Then the guest's branch of the name asked for, or the only one it moved. */
static int find_tip(struct import *import, git_repository *repository, const char *reference,
                    struct error *err)
{
    git_oid *tip = &import->tip;
    if ((read_head(import, tip) && is_new(repository, tip)) || read_branch(import, reference, tip))
        return 0;
    const char *moved = NULL;
    for (size_t i = 0; i < import->review->count; i++) {
        const struct item *item = &import->review->items[i];
        const char *name = inside_repository(import, item);
        if (!name || !S_ISREG(item->mode) || !text_starts_with(name, "refs/heads/"))
            continue;
        if (moved)
            return fail(err,
                        "the guest moved several branches, such as %.100s and %.100s. Give "
                        "--branch the name of the one to bring",
                        moved, name);
        moved = name;
    }
    if (moved && read_branch(import, moved, tip))
        return 0;
    return fail(err, "neither the guest's HEAD nor a branch that it moved has a commit to bring");
}

/* Only names of these two shapes are made, so no name of the guest's choosing becomes a path. */
static bool is_object_file(const char *name)
{
    static const char hex[] = "0123456789abcdef", pack[] = "pack/pack-";
    if (strspn(name, hex) == 2 && name[2] == '/')
        return strspn(name + 3, hex) == GIT_OID_HEXSZ - 2 && !name[GIT_OID_HEXSZ + 1];
    if (!text_starts_with(name, pack) || strspn(name + strlen(pack), hex) != GIT_OID_HEXSZ)
        return false;
    name += strlen(pack) + GIT_OID_HEXSZ;
    return strcmp(name, ".pack") == 0 || strcmp(name, ".idx") == 0;
}

/* Lays the guest's object files out as git would have them, by hard links into the stage. */
static int fill_quarantine(const struct import *import, struct error *err)
{
    const struct review *review = import->review;
    AUTO_CLOSE int quarantine = folder_make(review->record.dir, QUARANTINE, err);
    if (quarantine < 0)
        return -1;
    for (size_t i = 0; i < review->count; i++) {
        const struct change *change = review->items[i].change;
        const char *name = inside_repository(import, &review->items[i]);
        if (!change->content || !name || !text_starts_with(name, "objects/"))
            continue;
        name += strlen("objects/");
        if (!is_object_file(name))
            continue;
        char folder[sizeof "pack"];
        text_copy(folder, strcspn(name, "/") + 1, name);
        if ((mkdirat(quarantine, folder, 0700) < 0 && errno != EEXIST) ||
            linkat(review->stage, journal_content_name(change->content).text, quarantine, name, 0) <
                0)
            return fail_errno(err, "set out the guest's objects in %s", review->record.path);
    }
    return 0;
}

/* Checking the branch out would write these with no further question. */
static void find_held(struct import *import, git_repository *repository)
{
    AUTO_GIT(git_commit) tip = NULL;
    AUTO_GIT(git_object) head = NULL;
    AUTO_GIT(git_tree) tree = NULL;
    AUTO_GIT(git_diff) diff = NULL;
    git_revparse_single(&head, repository, "HEAD^{tree}");
    if (git_commit_lookup(&tip, repository, &import->tip) < 0 || git_commit_tree(&tree, tip) < 0 ||
        git_diff_tree_to_tree(&diff, repository, (git_tree *)head, tree, NULL) < 0)
        return;
    for (size_t i = 0; i < git_diff_num_deltas(diff); i++) {
        const git_diff_file *file = &git_diff_get_delta(diff, i)->new_file;
        if (shape_hold(file->path).reason || file->mode == GIT_FILEMODE_LINK)
            strings_add(&import->held, file->path);
    }
}

/* libgit2 would follow a symlink or a "commondir" file, and write outside the workspace. */
static bool is_self_contained(const struct import *import)
{
    static const char *const parts[] = {
        "objects", "refs", "refs/heads", "logs", "logs/refs", "logs/refs/heads", "commondir"};
    AUTO_CLOSE int folder = host_open_folder(import->review->top, import->folder);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        struct stat status;
        if (host_status(folder, parts[i], &status) == 0 ? !S_ISDIR(status.st_mode)
                                                        : errno != ENOENT)
            return false;
    }
    return true;
}

static int open_repository(const struct import *import, const char *reference, git_repository **out,
                           struct error *err)
{
    char path[PATH_MAX];
    AUTO_GIT(git_reference) existing = NULL;
    if (!is_self_contained(import))
        return fail(err,
                    "%s keeps its objects or branches elsewhere, and apply follows no link. "
                    "Apply the files instead",
                    import->folder);
    if (host_path_join(path, import->review->workspace, import->folder) < 0)
        return fail_errno(err, "open the repository %s", import->folder);
    if (git_repository_open_ext(out, path, GIT_REPOSITORY_OPEN_NO_SEARCH | GIT_REPOSITORY_OPEN_BARE,
                                NULL) < 0)
        return fail_git(err, "open the repository %s", path);
    if (git_reference_lookup(&existing, *out, reference) == 0)
        return fail(err, "%s exists already. Give the new branch another name", reference);
    return 0;
}

static int fail_unmade(const struct import *import, struct error *err)
{
    if (strstr(err->text, strerror(EACCES)))
        error_append(err, "A symlink that leads out of %s can be the cause", import->folder);
    return fail_advise(err, "No branch was made");
}

static int bring_across(struct import *import, const char *reference, bool dry_run,
                        struct error *err)
{
    const struct review *review = import->review;
    AUTO_GIT(git_repository) repository = NULL;
    char quarantine[PATH_MAX];
    if (host_path_join(quarantine, review->record.path, QUARANTINE) < 0)
        return fail_errno(err, "look into %s", review->record.path);
    if (find_repository(import, err) < 0 ||
        open_repository(import, reference, &repository, err) < 0 ||
        find_tip(import, repository, reference, err) < 0 ||
        tree_remove(review->record.dir, QUARANTINE, err) < 0 || fill_quarantine(import, err) < 0)
        return -1;
    AUTO_CLOSE int folder = host_open_folder(review->top, import->folder);
    if (folder < 0)
        return fail_errno(err, "open the repository %s", import->folder);
    struct objects_request request = {repository,         folder,      quarantine,
                                      review->record.dir, import->tip, dry_run};
    if (objects_import(&request, &import->commits, err) < 0)
        return fail_unmade(import, err);
    if (dry_run)
        return 0;
    AUTO_GIT(git_reference) made = NULL;
    if (git_reference_create(&made, repository, reference, &import->tip, false, "scant apply") <
        0) {
        error_set(err, "make the branch");
        git_add_cause(err);
        return fail_unmade(import, err);
    }
    find_held(import, repository);
    return 0;
}

static int tell(const struct import *import, const char *name, bool dry_run, bool json,
                struct error *err)
{
    const char *tip = git_oid_tostr_s(&import->tip);
    if (json) {
        AUTO_JSON cJSON *out = cJSON_CreateObject();
        json_set_number(out, "version", REPORT_JSON_VERSION);
        json_set_text(out, "run", import->review->record.id);
        json_set(out, "dry_run", cJSON_CreateBool(dry_run));
        json_set_text(out, "branch", name);
        json_set_text(out, "commit", tip);
        json_set_number(out, "new_commits", (double)import->commits);
        json_set_strings(out, "held", &import->held);
        return json_print(out, err);
    }
    say("%s the branch %s at %.12s, with %zu new commit%s", dry_run ? "would make" : "made", name,
        tip, import->commits, plural(import->commits));
    if (import->held.count > 0)
        say("look at these before you check it out; they are symlinks, or host tools obey them:");
    for (size_t i = 0; i < min_u64(import->held.count, HELD_LISTED_MAX); i++)
        say("  %s", print_quote("", import->held.items[i]));
    if (import->held.count > HELD_LISTED_MAX)
        say("  and %zu more", import->held.count - HELD_LISTED_MAX);
    if (!dry_run)
        say("your files are untouched, and the run's are still staged: scant discard %s",
            review_id(import->review).text);
    return 0;
}

int branch_apply(const struct review *review, const char *name, bool dry_run, bool json,
                 struct error *err)
{
    char reference[PATH_MAX];
    int valid = 0;
    git_start();
    git_libgit2_opts(GIT_OPT_ENABLE_FSYNC_GITDIR, 1);
    if (git_branch_name_is_valid(&valid, name) < 0 || !valid ||
        host_path_join(reference, "refs/heads", name) < 0)
        return fail(err, "'%s' is not a valid name for a branch", name);
    struct import import = {.review = review};
    int result = bring_across(&import, reference, dry_run, err);
    struct error ignored;
    tree_remove(review->record.dir, QUARANTINE, &ignored);
    if (result == 0)
        result = tell(&import, name, dry_run, json, err);
    strings_free(&import.held);
    return result;
}
