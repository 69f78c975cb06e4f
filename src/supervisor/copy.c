#include "supervisor/copy.h"

#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "protocol/parcel.h"

#define PIECE_SIZE MIB
#define ENTRY_COST (4 * KIB)

struct copying {
    struct run *run;
    const char *destination;
    uint64_t spent;
};

static int send_file(struct run *run, const char *path, struct guest_file file, const char *data,
                     size_t size, struct error *err)
{
    size_t at = 0;
    file.owner = run->plan->root ? 0 : GUEST_UID;
    do {
        size_t piece = min_u64(size - at, PIECE_SIZE);
        AUTO_BUFFER struct buffer body = {0};
        buffer_add(&body, &file, sizeof file);
        if (path[0] == '~')
            buffer_add_text(&body, run->plan->root ? "/root" : GUEST_HOME);
        buffer_printf(&body, "%s%c", path + (path[0] == '~'), '\0');
        buffer_add(&body, data + at, piece);
        if (body.failed)
            return fail_memory(err);
        agent_send(&run->agent, GUEST_FILE, 0, body.data, body.size);
        at += piece;
        file.flags = GUEST_FILE_APPEND;
    } while (at < size);
    return 0;
}

int run_send_setting(struct run *run, const char *path, const char *text, struct error *err)
{
    struct guest_file file = {.mode = 0600, .flags = GUEST_FILE_IF_MISSING};
    return send_file(run, path, file, text, strlen(text), err);
}

static int load_content(const struct parcel_place *place, struct buffer *content, struct error *err)
{
    size_t size = (size_t)place->status->st_size;
    AUTO_CLOSE int fd = parcel_open_file(place, err);
    if (fd < 0)
        return -1;
    char *room = buffer_reserve(content, size);
    ssize_t got = room ? read_full(fd, room, size) : -1;
    if (got < 0)
        return fail_errno(err, "%s", place->path);
    buffer_resize(content, (size_t)got);
    return 0;
}

static int send_place(void *context, const struct parcel_place *place, struct error *err)
{
    struct copying *copying = context;
    if (!place->status)
        return fail_errno(err, "%s", place->path);
    mode_t mode = place->status->st_mode;
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) {
        if (place->depth == 0)
            return fail(err, "%s is neither a file nor a folder", place->path);
        say("--copy leaves out %s, a device, FIFO or socket", place->path);
        return PARCEL_GO_ON;
    }
    copying->spent += ENTRY_COST + (S_ISREG(mode) ? (uint64_t)place->status->st_size : 0);
    if (copying->spent > COPY_BYTES_MAX)
        return fail(err, "the copies take more than %s. Put large inputs in the workspace",
                    text_size(COPY_BYTES_MAX).text);
    char target[PATH_MAX] = "";
    AUTO_BUFFER struct buffer path = {0}, content = {0};
    if ((S_ISREG(mode) && load_content(place, &content, err) < 0) ||
        (S_ISLNK(mode) && parcel_read_link(place, target, err) < 0))
        return -1;
    buffer_add_text(&content, target);
    buffer_printf(&path, "%s%s%s", copying->destination, place->depth ? "/" : "", place->relative);
    if (path.failed || content.failed)
        return fail_memory(err);
    return send_file(copying->run, path.data, (struct guest_file){mode & (S_IFMT | ACCESSPERMS)},
                     buffer_text(&content), content.size, err);
}

int run_send_copies(struct run *run, struct error *err)
{
    const struct strings *pairs = &run->plan->copies;
    struct copying copying = {run};
    for (size_t i = 0; i + 1 < pairs->count; i += 2) {
        copying.destination = pairs->items[i + 1];
        if (parcel_walk(pairs->items[i], send_place, &copying, err) < 0)
            return fail_within(err, "--copy");
    }
    return 0;
}
