#include "review/sides.h"

#include <string.h>

#include "base/fd.h"

void side_free(struct side *side)
{
    buffer_free(&side->data);
}

uint32_t side_mode(uint32_t mode)
{
    if (S_ISREG(mode))
        return mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
    return S_ISLNK(mode) ? GIT_FILEMODE_LINK : 0;
}

static int read_side(struct side *side, int fd, const struct stat *status, const char *path,
                     struct error *err)
{
    size_t size = (size_t)status->st_size;
    side->too_large = size > SIDE_SIZE_MAX;
    if (side->too_large || size == 0)
        return 0;
    char *room = buffer_reserve(&side->data, size);
    ssize_t got = room ? read_full(fd, room, size) : -1;
    if (got < 0)
        return fail_errno(err, "read %s", path);
    buffer_resize(&side->data, (size_t)got);
    return 0;
}

static int take_text(struct side *side, const char *text, size_t size, struct error *err)
{
    buffer_add(&side->data, text, size);
    return side->data.failed ? fail_memory(err) : 0;
}

int side_of_base(const struct review *review, const struct item *item, struct side *out,
                 struct error *err)
{
    struct stat status;
    if (!(out->mode = side_mode(item->change->before.mode)))
        return true;
    AUTO_CLOSE int fd = review_open_base(review, item->change, &status);
    if (fd < 0)
        return false;
    return read_side(out, fd, &status, item->change->path, err) < 0 ? -1 : !out->too_large;
}

int side_of_host(const struct review *review, const struct item *item, struct side *out,
                 struct error *err)
{
    const char *path = item->change->path;
    char target[PATH_MAX];
    struct stat status;
    if (!(out->mode = item->host_hidden ? 0 : side_mode(item->now.mode)))
        return 0;
    if (S_ISLNK(out->mode))
        return host_read_link(review->top, path, target) < 0
                   ? fail_errno(err, "read the symlink %s", path)
                   : take_text(out, target, strlen(target), err);
    AUTO_CLOSE int fd = host_open_file(review->top, path, &status);
    return fd < 0 ? fail_errno(err, "open %s", path) : read_side(out, fd, &status, path, err);
}

int side_of_guest(const struct review *review, const struct item *item, struct side *out,
                  struct error *err)
{
    const struct change *change = item->change;
    struct stat status;
    AUTO_CLOSE int fd = -1;
    if (!(out->mode = side_mode(item->mode)))
        return 0;
    if (S_ISLNK(item->mode))
        return take_text(out, change->text, strlen(change->text), err);
    if (item->outcome >= OUTCOME_MERGED)
        return take_text(out, buffer_text(&item->result), item->result.size, err);
    return review_open_content(review, change, &fd, &status, err) < 0
               ? -1
               : read_side(out, fd, &status, change->path, err);
}

bool sides_are_same(const struct side *one, const struct side *other)
{
    size_t size = one->data.size;
    return !one->too_large && !other->too_large && size == other->data.size &&
           memcmp(buffer_text(&one->data), buffer_text(&other->data), size) == 0;
}

/* git's own test. libgit2's would also call text with many control characters binary, which would
 * be a way to keep a script's content out of a review. */
bool side_is_binary(const struct side *side)
{
    return memchr(buffer_text(&side->data), '\0', min_u64(side->data.size, 8000));
}

int sides_compare(const struct side *old, const struct side *new, git_patch **out,
                  struct error *err)
{
    git_start();
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags = side_is_binary(old) || side_is_binary(new)
                        ? GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY
                        : GIT_DIFF_FORCE_TEXT;
    if (git_patch_from_buffers(out, buffer_text(&old->data), old->data.size, "f",
                               buffer_text(&new->data), new->data.size, "f", &options) < 0)
        return fail_git(err, "compare two files");
    return 0;
}
