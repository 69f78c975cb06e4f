#include "image/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define SLASH_IN_FILE '+'

static const char *const builtins[] = {"base", "nothing"};

bool store_is_builtin(const char *name)
{
    return strcmp(name, builtins[0]) == 0 || strcmp(name, builtins[1]) == 0;
}

static void replace_all(char *text, char from, char to)
{
    while ((text = strchr(text, from)))
        *text++ = to;
}

static bool drop_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text), cut = strlen(suffix);
    if (length <= cut || strcmp(text + length - cut, suffix) != 0)
        return false;
    text[length - cut] = '\0';
    return true;
}

static const char *without_default_registry(const char *text)
{
    const char *rest = text;
    if (text_starts_with(text, "docker.io/") || text_starts_with(text, "index.docker.io/"))
        rest = strchr(text, '/') + 1;
    if (text_starts_with(rest, "library/") && !strchr(strchr(rest, '/') + 1, '/'))
        rest = strchr(rest, '/') + 1;
    return *rest ? rest : text;
}

int store_parse_name(const char *text, struct image_name *name, struct error *err)
{
    if (strspn(text, ALPHANUMERIC "[") == 0 || text[strspn(text, ALPHANUMERIC "._-:/@[]")])
        return fail(err,
                    "\"%s\" cannot be an image's name, which starts with a letter or digit and "
                    "goes on with those and . _ - : / @. To use a file, see `scant image import`",
                    text);
    if (strlen(text) > STORE_NAME_MAX)
        return fail(err, "an image's name has at most %d characters", STORE_NAME_MAX);
    text_copy(name->text, sizeof name->text, without_default_registry(text));
    drop_suffix(name->text, ":latest");
    snprintf(name->file, sizeof name->file, "%s" STORE_SUFFIX, name->text);
    replace_all(name->file, '/', SLASH_IN_FILE);
    return 0;
}

int store_parse_new_name(const char *text, struct image_name *name, struct error *err)
{
    if (store_parse_name(text, name, err) < 0)
        return -1;
    if (store_is_builtin(name->text))
        return fail(err, "the image %s is built in, and cannot be replaced or removed", name->text);
    return 0;
}

bool store_name_of_file(const char *file, struct image_name *name)
{
    char text[NAME_MAX + 1];
    struct error ignored;
    text_copy(text, sizeof text, file);
    replace_all(text, SLASH_IN_FILE, '/');
    return drop_suffix(text, STORE_SUFFIX) && store_parse_name(text, name, &ignored) == 0;
}

static int open_labelled(const char *path, bool locks, struct label *label, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "open %s", path);
    /* virtiofsd refuses a lock that may wait. An open image is safe even with no lock, which only
     * makes `rm` refuse, so a file system that has none is no error. */
    if (locks && flock(fd, LOCK_SH | LOCK_NB) < 0)
        flock(fd, LOCK_SH);
    return label_read(fd, label, err) < 0 ? fail_within(err, "%s", path) : take_fd(&fd);
}

int store_open_file(const char *folder, const char *file, struct label *label, struct error *err)
{
    char name[2 * NAME_MAX];
    snprintf(name, sizeof name, "%s/%s", folder, file);
    AUTO_FREE char *path = paths_cache(name, err);
    return path ? open_labelled(path, true, label, err) : -1;
}

int store_open(const struct image_name *name, struct label *label, struct error *err)
{
    if (!store_is_builtin(name->text)) {
        int fd = store_open_file(STORE_NAMED, name->file, label, err);
        if (fd < 0 && err->code == 0)
            return fail_advise(err, "Pull, import or build it again");
        return fd;
    }
    AUTO_FREE char *path = paths_libexec(name->file, err);
    int fd = path ? open_labelled(path, false, label, err) : -1;
    err->code = 0;
    return path && fd < 0 ? fail_advise(err, "Build or install scant again") : fd;
}

int store_folder(const char *folder, struct error *err)
{
    AUTO_FREE char *path = paths_cache(folder, err);
    return path ? folder_make(AT_FDCWD, path, err) : -1;
}

int store_list(struct strings *names, struct error *err)
{
    AUTO_STRINGS struct strings files = {0};
    AUTO_CLOSE int folder = store_folder(STORE_NAMED, err);
    if (folder < 0 || folder_list(folder, &files, err) < 0)
        return -1;
    strings_sort(&files);
    for (size_t i = 0; i < ARRAY_SIZE(builtins); i++)
        strings_add(names, builtins[i]);
    struct image_name name;
    for (size_t i = 0; i < files.count; i++)
        if (store_name_of_file(files.items[i], &name))
            strings_add(names, name.text);
    return names->failed ? fail_memory(err) : 0;
}

int store_fail_missing(const char *name, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    (void)store_list(&names, err);
    size_t length = strlen(name);
    for (size_t i = 0; i < names.count; i++) {
        const char *known = names.items[i];
        if (text_nearness(name, known) >= 0 ||
            (text_starts_with(known, name) && known[length] == ':'))
            return fail(err, "there is no image named %s. Did you mean %s?", name, known);
    }
    return fail(err, "there is no image named %s. See `scant image ls`", name);
}

struct temporary_name {
    char text[UUID_STR_LEN + 1];
};

static struct temporary_name temporary_name(void)
{
    struct temporary_name name = {"."};
    uuid_t id;
    uuid_generate_random(id);
    uuid_unparse(id, name.text + 1);
    return name;
}

static int create(int folder, const struct temporary_name *name)
{
    return openat(folder, name->text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

int store_scratch(int folder, struct error *err)
{
    int fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EOPNOTSUPP) { /* NFS and FUSE */
        struct temporary_name name = temporary_name();
        if ((fd = create(folder, &name)) >= 0)
            unlinkat(folder, name.text, 0);
    }
    return fd < 0 ? fail_errno(err, "make a file in scant's cache") : fd;
}

/* For a file system on which a file that has no name cannot be given one. */
static int copy_to(int folder, int scratch, const struct temporary_name *name)
{
    AUTO_CLOSE int copy = create(folder, name);
    off_t offset = 0;
    ssize_t sent = copy < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(copy, scratch, &offset, GIB);
    return sent < 0 ? -1 : fdatasync(copy);
}

int store_publish(int folder, int scratch, const char *file, struct error *err)
{
    char link[32];
    struct temporary_name name = temporary_name();
    snprintf(link, sizeof link, "/proc/self/fd/%d", scratch);
    if (fdatasync(scratch) == 0 &&
        (linkat(AT_FDCWD, link, folder, name.text, AT_SYMLINK_FOLLOW) == 0 ||
         copy_to(folder, scratch, &name) == 0) &&
        renameat(folder, name.text, folder, file) == 0)
        return 0;
    error_set_errno(err, "store the image");
    unlinkat(folder, name.text, 0);
    return -1;
}

int store_remove(int folder, const char *file, struct error *err)
{
    /* NFS grants an exclusive lock only on a file that is open for writing. */
    AUTO_CLOSE int fd = openat(folder, file, O_RDWR | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || unlinkat(folder, file, 0) < 0)
        return fail_errno(err, "remove %s", file);
    return 0;
}
