/* Reading, writing and editing one file. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "builtin.h"

#define STEP 65536
#define CONTENT_MAX (64 * MIB) /* of a file that is edited */

/* The lock makes the tools take turns at one file, since a client may call several at once. */
int builtin_open_regular(const char *path, int flags, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, flags | O_NONBLOCK | O_NOCTTY, 0666);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "%s", path);
    if (!S_ISREG(status.st_mode))
        return fail(err, "%s is %s", path,
                    S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    if (flags != O_RDONLY)
        flock(fd, LOCK_EX);
    return take_fd(&fd);
}

static int read_all(int fd, const char *name, struct buffer *out, struct error *err)
{
    for (ssize_t got = STEP; got == STEP;) {
        char *room = buffer_reserve(out, STEP);
        if (!room || (got = read_full(fd, room, STEP)) < 0)
            return fail_errno(err, "read %s", name);
        buffer_resize(out, out->size + (size_t)got);
        if (out->size > CONTENT_MAX)
            return fail(err, "%s is larger than %s. Change it with a program", name,
                        text_size(CONTENT_MAX).text);
    }
    return 0;
}

/* How many bytes make up the next `*count` lines or bytes. Lowers the count by those it passes. */
static size_t span(const char *data, size_t size, bool lines, uint64_t *count)
{
    size_t at = lines ? 0 : min_u64(size, *count);
    *count -= at;
    while (*count > 0 && at < size) {
        const char *end = memchr(data + at, '\n', size - at);
        at = end ? (size_t)(end + 1 - data) : size;
        *count -= end != NULL;
    }
    return at;
}

int builtin_read(char **words, struct error *err)
{
    bool lines = strcmp(words[1], "lines") == 0;
    uint64_t skip = strtoull(words[2], NULL, 10), count = strtoull(words[3], NULL, 10);
    AUTO_CLOSE int fd = builtin_open_regular(words[0], O_RDONLY, err);
    if (fd < 0)
        return -1;
    if (!lines && lseek(fd, (off_t)skip, SEEK_SET) >= 0)
        skip = 0;
    char data[STEP];
    for (ssize_t got; count > 0 && (got = read_full(fd, data, sizeof data)) != 0;) {
        if (got < 0)
            return fail_errno(err, "read %s", words[0]);
        size_t start = span(data, (size_t)got, lines, &skip);
        size_t size = span(data + start, (size_t)got - start, lines, &count);
        if (write_full(STDOUT_FILENO, data + start, size) < 0)
            return fail_errno(err, "write the output");
    }
    return 0;
}

/* In place, so that links and modes stay. The file grows first, so a full disk leaves it whole. */
static int overwrite(int fd, const char *path, const struct buffer *content, struct error *err)
{
    off_t end = lseek(fd, 0, SEEK_END);
    if (end < 0)
        return fail_errno(err, "write %s", path);
    size_t shared = min_u64((uint64_t)end, content->size);
    const char *data = buffer_text(content);
    if (pwrite_full(fd, data + shared, content->size - shared, end) < 0) {
        error_set_errno(err, "write %s", path);
        return ftruncate(fd, end) == 0 ? fail_advise(err, "It is unchanged") : -1;
    }
    if (pwrite_full(fd, data, shared, 0) < 0 || ftruncate(fd, (off_t)content->size) < 0)
        return fail_errno(err, "write %s", path);
    return 0;
}

int builtin_write(char **words, struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};
    if (read_all(STDIN_FILENO, "the content", &content, err) < 0)
        return -1;
    /* A client that is cancelled closes the stream too. */
    if (content.size != strtoull(words[1], NULL, 10))
        return fail(err, "only a part of the content came");
    if (builtin_make_parents(words[0], BUILTIN_SAME_OWNER, err) < 0)
        return -1;
    AUTO_CLOSE int fd = builtin_open_regular(words[0], O_WRONLY | O_CREAT, err);
    return fd < 0 ? -1 : overwrite(fd, words[0], &content, err);
}

static size_t replace(const struct buffer *before, const char *old, const char *new,
                      struct buffer *after)
{
    const char *at = buffer_text(before), *end = at + before->size;
    size_t count = 0, old_size = strlen(old);
    for (const char *found; (found = memmem(at, (size_t)(end - at), old, old_size)); count++) {
        buffer_add(after, at, (size_t)(found - at));
        buffer_add_text(after, new);
        after->failed |= after->size > 2 * CONTENT_MAX;
        at = found + old_size;
    }
    buffer_add(after, at, (size_t)(end - at));
    return count;
}

int builtin_edit(char **words, struct error *err)
{
    AUTO_BUFFER struct buffer texts = {0}, before = {0}, after = {0};
    if (read_all(STDIN_FILENO, "the texts", &texts, err) < 0)
        return -1;
    const char *old = buffer_text(&texts);
    if (strlen(old) + 2 > texts.size || old[texts.size - 1] != '\0')
        return fail(err, "only a part of the texts came");
    if (!old[0])
        return fail(err, "the text to replace is empty");
    AUTO_CLOSE int fd = builtin_open_regular(words[0], O_RDWR, err);
    if (fd < 0 || read_all(fd, words[0], &before, err) < 0)
        return -1;
    size_t count = replace(&before, old, old + strlen(old) + 1, &after);
    if (count == 0)
        return fail(err, "%s does not hold that text. It must match exactly, with its spaces%s",
                    words[0],
                    strstr(buffer_text(&before), "\r\n") ? " and its CRLF line ends" : "");
    if (count > 1 && strcmp(words[1], "all") != 0)
        return fail(err,
                    "%s holds that text %zu times. Give more of what surrounds it, or replace all",
                    words[0], count);
    if (after.failed)
        return fail(err, "%s would become too large. Change it with a program", words[0]);
    if (overwrite(fd, words[0], &after, err) < 0)
        return -1;
    printf("Made %zu replacement%s in %s.", count, count == 1 ? "" : "s", words[0]);
    return 0;
}
