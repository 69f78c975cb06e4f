#include "image/host.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "guest_protocol.h"
#include "image/builtin.h"
#include "image/interpreter.h"
#include "image/progress.h"

#define SETTING_MAX MIB

static int read_host_file(struct source *source, const struct node *node, uint64_t offset,
                          void *data, size_t size, struct error *err)
{
    (void)source;
    AUTO_CLOSE int fd = open(node->text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    ssize_t got = fd < 0 ? -1 : pread_full(fd, data, size, (off_t)offset);
    if (got < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "read %s", node->text);
    if ((size_t)got != size || (uint64_t)status.st_size != node->size ||
        memcmp(&status.st_mtim, &node->modified, sizeof node->modified) != 0)
        return fail(err, "%s changed while it was being copied. Try again", node->text);
    return 0;
}

void host_init(struct host *host, struct tree *tree, const char *workspace)
{
    *host = (struct host){.tree = tree,
                          .workspace = workspace,
                          .stamps = cJSON_CreateObject(),
                          .busybox = tree_find(tree, "/bin/busybox", true),
                          .busybox_extra = tree_find(tree, BUILTIN_BUSYBOX_EXTRA, true),
                          .source = {read_host_file}};
}

void host_free(struct host *host)
{
    cJSON_Delete(host->stamps);
    strings_free(&host->search);
    strings_free(&host->left_out);
    strings_free(&host->library_folders);
    map_free(&host->done);
    map_free(&host->hard_links);
}

int host_once(struct host *host, const char *kind, const char *subject, struct error *err)
{
    return map_put(&host->done, path_format("%s %s", kind, subject).text, host, err);
}

int host_check_outside(const struct host *host, const char *path, struct error *err)
{
    if (!path_is_within(path, host->workspace))
        return 0;
    AUTO_BUFFER struct buffer flags = {0};
    interpreter_advise(&flags, host->workspace, path, true);
    error_set(err, "%s is in the workspace, which cannot supply a tool", path);
    if (flags.size > 0)
        return fail_advise(err, "Run it by its path, and name what it leads to:%s", flags.data);
    return fail_advise(err, "The guest already sees it under " GUEST_WORKSPACE);
}

bool host_read_setting(struct host *host, const char *path, struct buffer *out)
{
    struct error ignored;
    char real[PATH_MAX];
    stamps_add_file(host->stamps, path);
    return realpath(path, real) && !path_is_within(real, host->workspace) &&
           file_read(AT_FDCWD, real, SETTING_MAX, out, &ignored) == 0;
}

bool host_is_applet(struct host *host, const char *path)
{
    const struct node *node = tree_find(host->tree, path, true);
    return node && (node == host->busybox || node == host->busybox_extra) &&
           !text_starts_with(path_name(path), "busybox");
}

static int put_symlink(struct host *host, const char *path, const char *target, struct error *err)
{
    return tree_put(host->tree, path, tree_text_node(host->tree, S_IFLNK | 0777, target, err), err);
}

/* The guest mounts other things there. */
static bool is_covered(const char *path)
{
    return path_is_within(path, "/proc") || path_is_within(path, "/sys") ||
           path_is_within(path, "/dev") || path_is_within(path, GUEST_WORKSPACE);
}

/* Makes the way to a folder in the image, as it runs on the host. Returns 0 if there is none. */
static int copy_way(struct host *host, const char *folder, struct path *real, unsigned *symlinks,
                    struct error *err)
{
    real->text[0] = '\0';
    for (const char *at = folder; *(at += strspn(at, "/")); at += strcspn(at, "/")) {
        struct path here = path_format("%s/%.*s", real->text, (int)strcspn(at, "/"), at), next;
        const char *name = path_name(here.text);
        struct stat status;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
            *real = name[1] ? path_folder(real->text) : *real;
        } else if (path_follow(here.text, &next)) {
            if (host_check_outside(host, here.text, err) < 0)
                return -1;
            int found = ++*symlinks > TREE_SYMLINKS_MAX
                            ? 0
                            : copy_way(host, next.text, real, symlinks, err);
            if (found <= 0)
                return found;
            if (!tree_find(host->tree, here.text, false) && path_read_link(here.text, &next) &&
                put_symlink(host, here.text, next.text, err) < 0)
                return -1;
        } else if (is_covered(here.text) || stat(here.text, &status) < 0 ||
                   !S_ISDIR(status.st_mode)) {
            return 0;
        } else {
            struct node *node = tree_folder(host->tree, here.text, err);
            if (!node)
                return fail_within(err, "the image has no room for the host's %s", here.text);
            node->mode |= 0055; /* a tool may live under /root */
            *real = here;
        }
    }
    return 1;
}

static struct node *file_node(struct host *host, const char *path, const struct stat *status,
                              struct error *err)
{
    struct path key = path_format("%jx %jx %jx", (uintmax_t)status->st_dev,
                                  (uintmax_t)status->st_ino, (uintmax_t)status->st_size);
    struct node *node = map_get(&host->hard_links, key.text);
    if (node)
        return node;
    node = tree_text_node(host->tree, S_IFREG | (status->st_mode & 0111 ? 0755 : 0644), path, err);
    if (!node || (status->st_nlink > 1 && map_put(&host->hard_links, key.text, node, err) < 0))
        return NULL;
    node->source = &host->source;
    node->size = (uint64_t)status->st_size;
    node->modified = status->st_mtim;
    progress_update(host->bytes += node->size, 0);
    return node;
}

/* Whether a file of the host may take this place. The image's own files stay, but for BusyBox's
 * stand-ins; so do files that the host has already given. */
static bool may_take(struct host *host, const char *path, unsigned flags)
{
    const struct node *old = tree_find(host->tree, path, false);
    if (!old || S_ISDIR(old->mode) || old->source == &host->source)
        return !old;
    if (!host_is_applet(host, path))
        return flags & HOST_REPLACE;
    host->replaced_applet = true;
    return true;
}

static int copy_leaf(struct host *host, const char *real, const struct stat *status, unsigned flags,
                     struct error *err)
{
    struct path target;
    if (!may_take(host, real, S_ISDIR(status->st_mode) ? 0 : flags))
        return 0;
    if (S_ISLNK(status->st_mode))
        return path_read_link(real, &target) ? put_symlink(host, real, target.text, err) : 0;
    if (S_ISREG(status->st_mode))
        return tree_put(host->tree, real, file_node(host, real, status, err), err);
    uint32_t mode = status->st_mode & S_ISVTX ? 01777 : 0755;
    return tree_put(host->tree, real, tree_node(host->tree, S_IFDIR | mode, err), err);
}

static bool is_copyable(const char *real, struct stat *status, unsigned flags)
{
    if (is_covered(real) || lstat(real, status) < 0)
        return false;
    if (!S_ISREG(status->st_mode))
        return S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode);
    return (status->st_mode & S_IROTH) || ((flags & HOST_PRIVATE) && access(real, R_OK) == 0);
}

int host_copy(struct host *host, const char *path, unsigned flags, struct path *real,
              struct error *err)
{
    struct path folder = path_folder(path), found;
    if (strcmp(folder.text, host->last_folder.text) != 0) {
        int result = copy_way(host, folder.text, &found, &(unsigned){0}, err);
        if (result <= 0)
            return result;
        host->last_folder = folder;
        host->last_real_folder = found;
    }
    found = path_format("%s/%s", host->last_real_folder.text, path_name(path));
    struct stat status;
    if (!is_copyable(found.text, &status, flags))
        return 0;
    if (copy_leaf(host, found.text, &status, flags, err) < 0)
        return -1;
    /* The host's /bin may be a symlink where the image has a folder of its own. */
    if (!S_ISDIR(status.st_mode) &&
        tree_find(host->tree, path, false) != tree_find(host->tree, found.text, false) &&
        may_take(host, path, flags) && put_symlink(host, path, found.text, err) < 0)
        return -1;
    if (real)
        *real = found;
    return 1;
}

int host_copy_chain(struct host *host, const char *path, unsigned flags, struct path *real,
                    struct error *err)
{
    struct path at = path_format("%s", path);
    for (unsigned hops = 0; hops <= TREE_SYMLINKS_MAX; hops++) {
        struct path found;
        int result = host_copy(host, at.text, flags, &found, err);
        if (result > 0)
            *real = found;
        if (result > 0 && host_check_outside(host, real->text, err) < 0)
            return -1;
        if (result <= 0 || !path_follow(real->text, &at))
            return result;
    }
    return 0;
}
