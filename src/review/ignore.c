#include "review/ignore.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "review/git.h"
#include "stage/glob.h"
#include "stage/table.h"

#define RULES_FILE_MAX (4 * MIB)

/* Paths here start at the top of the repository, which may lie above the workspace. */
struct ignore_folder {
    struct table_link link;
    struct ignore_folder *parent;     /* NULL at the top of a repository */
    struct ignore_folder *repository; /* the folder at that top */
    struct strings rules, tracked;
    size_t ignored; /* as ignore_match returns it */
    char path[];
};

struct ignore {
    const struct review *review;
    struct table folders;
    uint64_t seed;
    int top;
    const char *prefix;
    struct buffer user_rules;
};

static void add_rules(struct strings *rules, const char *text)
{
    text += text_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    for (; *text; text += strspn(text, "\n")) {
        size_t length = strcspn(text, "\n"), size = length - (length && text[length - 1] == '\r');
        while (size > 0 && text[size - 1] == ' ' && (size < 2 || text[size - 2] != '\\'))
            size--;
        if (size > 0 && *text != '#')
            strings_printf(rules, "%.*s", (int)size, text);
        text += length;
    }
}

static void add_rules_file(struct strings *rules, int top, const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct stat status;
    AUTO_CLOSE int fd =
        host_path_join(path, folder, name) < 0 ? -1 : host_open_file(top, path, &status);
    size_t size = fd < 0 ? 0 : min_u64((uint64_t)status.st_size, RULES_FILE_MAX);
    AUTO_FREE char *text = size ? calloc(1, size + 1) : NULL;
    if (text && read_full(fd, text, size) > 0)
        add_rules(rules, text);
}

static const char *inside(const struct ignore_folder *folder, const char *path)
{
    return *folder->path ? path + strlen(folder->path) + 1 : path;
}

static size_t judge(const struct ignore_folder *parent, const char *path, bool is_folder)
{
    if (parent->ignored)
        return parent->ignored;
    for (const struct ignore_folder *folder = parent; folder; folder = folder->parent) {
        const char *rule = glob_last_match(&folder->rules, inside(folder, path), is_folder);
        if (rule)
            return *rule == '!' ? 0 : strlen(path);
    }
    return 0;
}

/* Later rules win, so the weakest go first. */
static void start_repository(struct ignore *ignore, struct ignore_folder *folder, int index)
{
    folder->parent = NULL;
    folder->repository = folder;
    tracked_list(index, &folder->tracked);
    add_rules(&folder->rules, buffer_text(&ignore->user_rules));
    if (*folder->path || !ignore->review->in_repository) {
        add_rules_file(&folder->rules, ignore->top, folder->path, ".git/info/exclude");
        return;
    }
    AUTO_CLOSE int shared = git_open_shared_folder(&ignore->review->repository);
    add_rules_file(&folder->rules, shared, "info", "exclude");
}

static void describe(struct ignore *ignore, struct ignore_folder *folder,
                     struct ignore_folder *parent)
{
    folder->parent = parent;
    if (!parent) {
        start_repository(ignore, folder, ignore->review->view.index);
    } else {
        folder->repository = parent->repository;
        folder->ignored = judge(parent, folder->path, true);
        /* A workspace that the repository around it ignores is no part of that repository. */
        bool stands_alone = folder->ignored && strcmp(folder->path, ignore->prefix) == 0;
        folder->ignored = stands_alone ? 0 : folder->ignored;
        if (folder->ignored)
            return;
        AUTO_CLOSE int index = tracked_open_inner_index(ignore->top, folder->path);
        if (index >= 0 || stands_alone)
            start_repository(ignore, folder, index);
    }
    add_rules_file(&folder->rules, ignore->top, folder->path, ".gitignore");
}

/* The folder that is the first `size` bytes of the path. */
static struct ignore_folder *folder_at(struct ignore *ignore, const char *path, size_t size)
{
    uint64_t hash = table_hash_bytes(ignore->seed, path, size);
    for (struct table_link *link = NULL; (link = table_find(&ignore->folders, hash, link));) {
        struct ignore_folder *known = CONTAINER_OF(link, struct ignore_folder, link);
        if (strncmp(known->path, path, size) == 0 && !known->path[size])
            return known;
    }
    const char *slash = memrchr(path, '/', size);
    struct ignore_folder *parent =
        size ? folder_at(ignore, path, slash ? (size_t)(slash - path) : 0) : NULL;
    struct ignore_folder *folder = size && !parent ? NULL : calloc(1, sizeof *folder + size + 1);
    if (!folder)
        return NULL;
    memcpy(folder->path, path, size);
    table_add(&ignore->folders, &folder->link, hash);
    describe(ignore, folder, parent);
    return folder->rules.failed || folder->tracked.failed ? NULL : folder;
}

ssize_t ignore_match(struct ignore *ignore, const char *path, bool is_folder)
{
    char whole[PATH_MAX];
    if (host_path_join(whole, ignore->prefix, path) < 0)
        return 0;
    const char *slash = strrchr(whole, '/');
    struct ignore_folder *parent = folder_at(ignore, whole, slash ? (size_t)(slash - whole) : 0);
    if (!parent)
        return -1;
    size_t size = judge(parent, whole, is_folder);
    const struct strings *tracked = &parent->repository->tracked;
    if (size == 0 ||
        strings_find_sorted(tracked, inside(parent->repository, whole)) < tracked->count)
        return 0;
    return (ssize_t)(size - (strlen(whole) - strlen(path)));
}

struct ignore *ignore_open(const struct review *review, struct error *err)
{
    struct ignore *ignore = malloc(sizeof *ignore);
    if (!ignore) {
        error_set(err, "out of memory");
        return NULL;
    }
    *ignore = (struct ignore){.review = review, .seed = table_seed(), .prefix = ""};
    if (!review->in_repository) {
        ignore->top = host_open_folder(review->top, "");
        return ignore;
    }
    ignore->prefix = review->repository.prefix;
    ignore->top = open(review->repository.top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *file = git_user_ignore_file(&review->repository);
    struct error missing;
    if (file)
        file_read_plain(ignore->top, file, RULES_FILE_MAX, &ignore->user_rules, &missing);
    return ignore;
}

static void release_folder(struct table_link *link)
{
    struct ignore_folder *folder = CONTAINER_OF(link, struct ignore_folder, link);
    strings_free(&folder->rules);
    strings_free(&folder->tracked);
    free(folder);
}

void ignore_close(struct ignore **ignore)
{
    if (!*ignore)
        return;
    table_clear(&(*ignore)->folders, release_folder);
    buffer_free(&(*ignore)->user_rules);
    close_fd(&(*ignore)->top);
    free(take_pointer(ignore));
}
