#include "review/tip.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "stage/glob.h"

#define REFERENCE_FILE_MAX (64 * MIB)

/* Objects that were brought across before are no changes any more. */
static bool is_trace_of_commit(const char *path)
{
    return text_starts_with(path, "/objects/") || text_starts_with(path, "/refs/heads/") ||
           strcmp(path, "/HEAD") == 0;
}

/* Of the host's repositories in which the guest made objects or moved a branch, the outermost. */
int tip_find_repository(struct staged_repository *staged, struct error *err)
{
    const struct review *review = staged->review;
    for (size_t i = 0; i < review->count; i++) {
        const struct item *item = &review->items[i];
        const char *path = item->change->path;
        if (item->verdict != VERDICT_GIT || !S_ISREG(item->mode) ||
            !is_trace_of_commit(path + item->group) ||
            (*staged->folder && strlen(staged->folder) <= item->group))
            continue;
        char folder[PATH_MAX];
        text_copy(folder, item->group + 1, path);
        AUTO_CLOSE int fd = host_open_folder(review->top, folder);
        if (fd >= 0 && view_shows(&review->view, folder, true))
            text_copy(staged->folder, sizeof staged->folder, folder);
    }
    if (*staged->folder)
        return 0;
    return fail(err,
                "run %s made no commits in a repository that the workspace has. `scant apply` "
                "without --branch writes its files",
                review_id(review).text);
}

/* Reads a file of the repository as the guest left it. One that is missing is empty. */
static void read_as_left(const struct staged_repository *staged, const char *name,
                         struct buffer *out)
{
    char path[PATH_MAX];
    struct stat status;
    struct error ignored;
    AUTO_CLOSE int fd = -1;
    buffer_resize(out, 0);
    if (host_path_join(path, staged->folder, name) < 0)
        return;
    const struct item *item = review_find(staged->review, path);
    if (!item)
        fd = host_open_file(staged->review->top, path, &status);
    else if (S_ISREG(item->mode) && !item->unreadable)
        review_open_content(staged->review, item->change, &fd, &status, &ignored);
    size_t size = fd < 0 ? 0 : min_u64((uint64_t)status.st_size, REFERENCE_FILE_MAX);
    char *room = buffer_reserve(out, size);
    ssize_t got = room && size ? read_full(fd, room, size) : 0;
    buffer_resize(out, got < 0 ? 0 : (size_t)got);
}

const char *tip_path_inside(const struct staged_repository *staged, const struct item *item)
{
    const char *rest = path_below(item->change->path, staged->folder);
    return !*staged->folder ? rest : rest && *rest == '/' ? rest + 1 : NULL;
}

/* The guest worked in a linked worktree if it changed that one's files and not the main index. */
static void find_head(const struct staged_repository *staged, char *out)
{
    text_copy(out, PATH_MAX, "HEAD");
    for (size_t i = 0; i < staged->review->count; i++) {
        const char *path = tip_path_inside(staged, &staged->review->items[i]);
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
static bool read_branch(const struct staged_repository *staged, const char *name, git_oid *id)
{
    AUTO_BUFFER struct buffer file = {0};
    if (!host_path_is_valid(name))
        return false;
    read_as_left(staged, name, &file);
    if (file.size > 0)
        return parse_id(file.data, id);
    read_as_left(staged, "packed-refs", &file);
    return parse_id(find_packed(&file, name), id);
}

static bool read_head(const struct staged_repository *staged, git_oid *id)
{
    AUTO_BUFFER struct buffer file = {0};
    char name[PATH_MAX];
    find_head(staged, name);
    read_as_left(staged, name, &file);
    if (!text_starts_with(buffer_text(&file), "ref: refs/"))
        return parse_id(buffer_text(&file), id);
    file.data[strcspn(file.data, "\r\n")] = '\0';
    return read_branch(staged, file.data + strlen("ref: "), id);
}

static bool is_new(git_repository *repository, const git_oid *id)
{
    AUTO_GIT(git_odb) odb = NULL;
    return git_repository_odb(&odb, repository) == 0 && !git_odb_exists(odb, id);
}

static bool has_moved(const struct staged_repository *staged, const char *reference)
{
    char path[PATH_MAX], packed[PATH_MAX];
    return host_path_join(path, staged->folder, reference) == 0 &&
           host_path_join(packed, staged->folder, "packed-refs") == 0 &&
           (review_find(staged->review, path) || review_find(staged->review, packed));
}

/* The guest's HEAD, unless that leads to nothing new, as when the guest or the host has since
 * switched branches. Then the guest's branch of the name asked for, or the only one it moved. */
int tip_find(const struct staged_repository *staged, git_repository *repository,
             const char *reference, git_oid *tip, struct error *err)
{
    git_oid existing = {0};
    git_reference_name_to_id(&existing, repository, reference);
    if ((read_head(staged, tip) && (is_new(repository, tip) || git_oid_equal(tip, &existing))) ||
        (has_moved(staged, reference) && read_branch(staged, reference, tip)))
        return 0;
    const char *moved = NULL;
    for (size_t i = 0; i < staged->review->count; i++) {
        const struct item *item = &staged->review->items[i];
        const char *name = tip_path_inside(staged, item);
        if (!name || !S_ISREG(item->mode) || !text_starts_with(name, "refs/heads/"))
            continue;
        if (moved)
            return fail(err,
                        "the guest moved several branches, such as %.100s and %.100s. Give "
                        "--branch the name of the one to bring",
                        moved, name);
        moved = name;
    }
    if (moved && read_branch(staged, moved, tip))
        return 0;
    return fail(err, "neither the guest's HEAD nor a branch that it moved has a commit to bring");
}
