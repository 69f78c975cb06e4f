#include "supervisor/host.h"

#include <string.h>

#include "base/memory.h"

#define PIECE_SIZE MIB

int host_send_file(const struct host *host, const char *path, struct guest_file file,
                   const char *data, size_t size, struct error *err)
{
    size_t at = 0;
    do {
        size_t piece = min_u64(size - at, PIECE_SIZE);
        AUTO_BUFFER struct buffer body = {0};
        buffer_add(&body, &file, sizeof file);
        buffer_add(&body, path, strlen(path) + 1);
        buffer_add(&body, data + at, piece);
        if (body.failed)
            return fail_memory(err);
        host->send(host->context, GUEST_FILE, body.data, body.size);
        at += piece;
        file.flags = GUEST_FILE_APPEND;
    } while (at < size);
    return 0;
}

int host_send_text(const struct host *host, const char *path, uint32_t flags, const char *text,
                   struct error *err)
{
    return host_send_file(host, path, (struct guest_file){0644, 0, flags}, text, strlen(text), err);
}
