#include "review/branch.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "review/objects.h"
#include "review/report.h"
#include "review/shapes.h"
#include "review/tip.h"
#include "stage/glob.h"
#include "stage/journal.h"

#define QUARANTINE "objects"
#define LOG_MESSAGE "scant apply"
#define HELD_LISTED_MAX 20

struct import {
    struct staged_repository staged;
    git_oid tip, before; /* `before` is zero if the branch is new */
    bool is_old;         /* the branch has that commit already */
    size_t commits;
    struct strings held;
};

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
    const struct review *review = import->staged.review;
    AUTO_CLOSE int quarantine = folder_make(review->record.dir, QUARANTINE, err);
    if (quarantine < 0)
        return -1;
    for (size_t i = 0; i < review->count; i++) {
        const struct change *change = review->items[i].change;
        const char *name = tip_path_inside(&import->staged, &review->items[i]);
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
    AUTO_CLOSE int folder = host_open_folder(import->staged.review->top, import->staged.folder);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        struct stat status;
        if (host_status(folder, parts[i], &status) == 0 ? !S_ISDIR(status.st_mode)
                                                        : errno != ENOENT)
            return false;
    }
    return true;
}

static bool is_made_by_apply(git_repository *repository, const char *reference)
{
    AUTO_GIT(git_reflog) log = NULL;
    if (git_reflog_read(&log, repository, reference) < 0 || git_reflog_entrycount(log) == 0)
        return false;
    const char *message =
        git_reflog_entry_message(git_reflog_entry_byindex(log, git_reflog_entrycount(log) - 1));
    return message && strcmp(message, LOG_MESSAGE) == 0;
}

/* For a repository that keeps no logs by itself. Without one, the branch is only never moved. */
static void start_log(git_repository *repository, const char *reference, const git_oid *tip)
{
    AUTO_GIT(git_reflog) log = NULL;
    AUTO_GIT(git_signature) signature = NULL;
    if (git_signature_now(&signature, "scant", "unknown") == 0 &&
        git_reflog_read(&log, repository, reference) == 0 &&
        git_reflog_append(log, tip, signature, LOG_MESSAGE) == 0)
        git_reflog_write(log);
}

static bool is_head(int folder, const char *path, const char *reference)
{
    AUTO_BUFFER struct buffer head = {0}, wanted = {0};
    buffer_printf(&wanted, "ref: %s\n", reference);
    return file_read_plain(folder, path, PATH_MAX, &head, &(struct error){0}) == 0 &&
           strcmp(buffer_text(&head), buffer_text(&wanted)) == 0;
}

/* Moving it would make a work tree's files look like changes that undo the new commits. */
static bool is_checked_out(int folder, const char *reference)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int others = host_open_folder(folder, "worktrees");
    if (others >= 0)
        folder_list(others, &names, &(struct error){0});
    for (size_t i = 0; i < names.count; i++) {
        char path[PATH_MAX];
        if (host_path_join(path, names.items[i], "HEAD") == 0 && is_head(others, path, reference))
            return true;
    }
    return is_head(folder, "HEAD", reference);
}

static int open_repository(struct import *import, const char *reference, git_repository **out,
                           struct error *err)
{
    char path[PATH_MAX];
    if (!is_self_contained(import))
        return fail(err,
                    "%s keeps its objects or branches elsewhere, and apply follows no link. "
                    "Apply the files instead",
                    import->staged.folder);
    if (host_path_join(path, import->staged.review->workspace, import->staged.folder) < 0)
        return fail_errno(err, "open the repository %s", import->staged.folder);
    if (git_repository_open_ext(out, path, GIT_REPOSITORY_OPEN_NO_SEARCH | GIT_REPOSITORY_OPEN_BARE,
                                NULL) < 0)
        return fail_git(err, "open the repository %s", path);
    if (git_reference_name_to_id(&import->before, *out, reference) == 0 &&
        !is_made_by_apply(*out, reference))
        return fail(
            err, "%s exists already, and scant did not make it. Give the new branch another name",
            reference);
    return 0;
}

static int fail_unmade(const struct import *import, struct error *err)
{
    if (strstr(err->text, strerror(EACCES)))
        error_append(err, "A symlink that leads out of %s can be the cause", import->staged.folder);
    return fail_advise(err, "No branch was made");
}

static int set_branch(struct import *import, git_repository *repository, const char *reference,
                      struct error *err)
{
    AUTO_GIT(git_reference) made = NULL;
    bool is_new = git_oid_is_zero(&import->before);
    if (!is_new && git_graph_descendant_of(repository, &import->tip, &import->before) != 1)
        return fail(err,
                    "%s has commits that the guest's do not, so it cannot be fast-forwarded. Give "
                    "a new branch another name, and merge that",
                    reference);
    if (git_reference_create_matching(&made, repository, reference, &import->tip, !is_new,
                                      is_new ? NULL : &import->before, LOG_MESSAGE) < 0) {
        error_set(err, "make the branch");
        git_add_cause(err);
        return fail_unmade(import, err);
    }
    if (is_new && !is_made_by_apply(repository, reference))
        start_log(repository, reference, &import->tip);
    find_held(import, repository);
    return 0;
}

static int bring_across(struct import *import, const char *reference, bool dry_run,
                        struct error *err)
{
    const struct review *review = import->staged.review;
    AUTO_GIT(git_repository) repository = NULL;
    char quarantine[PATH_MAX];
    if (host_path_join(quarantine, review->record.path, QUARANTINE) < 0)
        return fail_errno(err, "look into %s", review->record.path);
    if ((!review->run && tip_find_repository(&import->staged, err) < 0) ||
        open_repository(import, reference, &repository, err) < 0 ||
        tip_find(&import->staged, repository, reference, &import->tip, err) < 0)
        return -1;
    bool is_new = git_oid_is_zero(&import->before);
    import->is_old =
        !is_new && (git_oid_equal(&import->tip, &import->before) ||
                    git_graph_descendant_of(repository, &import->before, &import->tip) == 1);
    if (import->is_old)
        return 0;
    if (tree_remove(review->record.dir, QUARANTINE, err) < 0 || fill_quarantine(import, err) < 0)
        return -1;
    AUTO_CLOSE int folder = host_open_folder(review->top, import->staged.folder);
    if (folder < 0)
        return fail_errno(err, "open the repository %s", import->staged.folder);
    if (!is_new && is_checked_out(folder, reference))
        return fail(err,
                    "%s is checked out, so it is not moved. Switch away from it, or give a new "
                    "branch another name and merge that",
                    reference);
    struct objects_request request = {repository,         folder,      quarantine,
                                      review->record.dir, import->tip, dry_run};
    if (objects_import(&request, &import->commits, err) < 0)
        return fail_unmade(import, err);
    return dry_run ? 0 : set_branch(import, repository, reference, err);
}

static int tell(const struct import *import, const char *name, bool dry_run, bool json,
                struct error *err)
{
    const char *tip = git_oid_tostr_s(import->is_old ? &import->before : &import->tip);
    if (json) {
        AUTO_JSON cJSON *out = cJSON_CreateObject();
        json_set_number(out, "version", REPORT_JSON_VERSION);
        json_set_text(out, "run", import->staged.review->record.id);
        json_set(out, "dry_run", cJSON_CreateBool(dry_run));
        json_set_text(out, "branch", name);
        json_set_text(out, "commit", tip);
        json_set_number(out, "new_commits", (double)import->commits);
        json_set_strings(out, "held", &import->held);
        return json_print(out, err);
    }
    if (import->is_old) {
        say("the branch %s has all of the guest's commits already; there is nothing new", name);
        return 0;
    }
    static const char *const verbs[2][2] = {{"fast-forwarded", "would fast-forward"},
                                            {"made", "would make"}};
    bool is_new = git_oid_is_zero(&import->before);
    say("%s the branch %s %s %.12s, with %zu new commit%s", verbs[is_new][dry_run], name,
        is_new ? "at" : "to", tip, import->commits, plural(import->commits));
    if (import->held.count > 0)
        say("look at these before you check it out; they are symlinks, or host tools obey them:");
    for (size_t i = 0; i < min_u64(import->held.count, HELD_LISTED_MAX); i++)
        say("  %s", print_quote("", import->held.items[i]));
    if (import->held.count > HELD_LISTED_MAX)
        say("  and %zu more", import->held.count - HELD_LISTED_MAX);
    if (!dry_run)
        say("your files are untouched, and the run's are still staged: scant discard %s",
            review_id(import->staged.review).text);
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
    AUTO_REVIEW struct review part = REVIEW_NONE;
    if (review->record.repository && review_load_part(&part, review, RECORD_REPOSITORY,
                                                      review->record.repository, false, err) < 0)
        return -1;
    review = part.count > 0 ? &part : review;
    struct import import = {.staged.review = review};
    int result = bring_across(&import, reference, dry_run, err);
    struct error ignored;
    tree_remove(review->record.dir, QUARANTINE, &ignored);
    if (result == 0)
        result = tell(&import, name, dry_run, json, err);
    strings_free(&import.held);
    return result;
}
