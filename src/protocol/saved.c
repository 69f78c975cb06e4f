#include "protocol/saved.h"

#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/fd.h"

#define TABLE_BYTES 4096

struct row {
    uint64_t offset, size;
    char digest[2 * SHA256_DIGEST_SIZE];
};

_Static_assert(SAVED_PARTS * sizeof(struct row) <= TABLE_BYTES, "the table fits");

/* It finds a damaged template. The stages can be large, and no template has them. */
static struct digest digest_of_part(enum saved_part part, const struct buffer *data)
{
    return digest_of(buffer_text(data), part == SAVED_STAGES ? 0 : data->size);
}

uint64_t saved_end(int file, uint64_t unit)
{
    struct stat status = {0};
    fstat(file, &status);
    return round_up(max_u64((uint64_t)status.st_size, TABLE_BYTES), unit);
}

int saved_put(int file, enum saved_part part, const struct buffer *data, struct error *err)
{
    if (data->failed || data->size > SAVED_PART_MAX)
        return fail_memory(err);
    struct row row = {saved_end(file, 1), data->size};
    memcpy(row.digest, digest_of_part(part, data).hex, sizeof row.digest);
    if (pwrite_full(file, data->data, data->size, (off_t)row.offset) < 0 ||
        pwrite_full(file, &row, sizeof row, (off_t)(part * sizeof row)) < 0)
        return fail_errno(err, "write the guest's state");
    return 0;
}

int saved_get(int file, enum saved_part part, struct buffer *data, struct error *err)
{
    struct row row = {0};
    uint64_t end = saved_end(file, 1);
    if (pread_full(file, &row, sizeof row, (off_t)(part * sizeof row)) < 0)
        return fail_errno(err, "read the guest's state");
    if (row.size == 0)
        return 0;
    if (row.size > SAVED_PART_MAX || row.offset > end || row.size > end - row.offset)
        return fail(err, "its state is cut short");
    char *room = buffer_reserve(data, row.size);
    if (!room)
        return fail_memory(err);
    ssize_t got = pread_full(file, room, row.size, (off_t)row.offset);
    buffer_resize(data, row.size);
    if (got != (ssize_t)row.size ||
        memcmp(row.digest, digest_of_part(part, data).hex, sizeof row.digest) != 0)
        return fail(err, "its state is damaged");
    return 0;
}
