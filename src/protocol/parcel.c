#include "protocol/parcel.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/walk.h"

#define COPY_STEP 65536

static int take(int from, void *data, size_t size, struct error *err)
{
    ssize_t got = read_full(from, data, size);
    if (got < 0 && errno != ECONNRESET)
        return fail_errno(err, "read");
    if (got == (ssize_t)size)
        return 0;
    error_set(err, "it ended before all of it was read");
    err->code = EPIPE;
    return -1;
}

int parcel_copy(int from, int to, uint64_t size, struct error *err)
{
    char data[COPY_STEP];
    for (size_t step; (step = min_u64(size, sizeof data)) > 0; size -= step) {
        if (take(from, data, step, err) < 0)
            return -1;
        if (write_full(to, data, step) < 0)
            return fail_errno(err, "write");
    }
    return 0;
}

static int write_entry(void *context, const struct walk_place *place, struct error *err)
{
    int to = *(int *)context;
    if (!place->status)
        return fail_errno(err, "%s", place->path);
    mode_t mode = place->status->st_mode;
    char target[PATH_MAX] = "";
    AUTO_CLOSE int file = S_ISREG(mode) ? walk_open_file(place, err) : -1;
    if ((S_ISREG(mode) && file < 0) || (S_ISLNK(mode) && walk_read_link(place, target, err) < 0))
        return -1;
    struct parcel_header header = {mode, (uint32_t)strlen(place->relative),
                                   file >= 0 ? (uint64_t)place->status->st_size : strlen(target)};
    AUTO_BUFFER struct buffer start = {0};
    buffer_add(&start, &header, sizeof header);
    buffer_add_text(&start, place->relative);
    buffer_add_text(&start, target);
    if (start.failed || write_full(to, start.data, start.size) < 0)
        return fail_errno(err, "send %s", place->path);
    if (file >= 0 && parcel_copy(file, to, header.size, err) < 0)
        return fail_within(err, "%s", place->path);
    return WALK_GO_ON;
}

int parcel_write(int to, const char *top, struct error *err)
{
    if (walk_tree(top, write_entry, &to, err) < 0)
        return -1;
    struct parcel_header end = {0};
    return write_full(to, &end, sizeof end) < 0 ? fail_errno(err, "send %s", top) : 0;
}

static int take_text(int from, char text[PATH_MAX], uint64_t size, struct error *err)
{
    if (size >= PATH_MAX)
        return fail(err, "it holds a path of more than %d bytes", PATH_MAX - 1);
    if (take(from, text, size, err) < 0)
        return -1;
    text[size] = '\0';
    return strlen(text) == size ? 0 : fail(err, "it holds a path with a NUL in it");
}

int parcel_next(int from, struct parcel_entry *entry, struct error *err)
{
    struct parcel_header header;
    if (take(from, &header, sizeof header, err) < 0)
        return -1;
    if (header.mode == 0)
        return 0;
    entry->mode = header.mode;
    entry->size = S_ISREG(header.mode) ? header.size : 0;
    if (take_text(from, entry->path, header.path_size, err) < 0 ||
        take_text(from, entry->target, S_ISLNK(header.mode) ? header.size : 0, err) < 0)
        return -1;
    return 1;
}
