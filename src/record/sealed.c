#include "record/sealed.h"

#include <errno.h>
#include <nettle/memops.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"

#define PIECE_MAX MIB

/* A piece is the size of its data, and then this and the data, encrypted, and their tag. */
struct head {
    char name[SEALED_NAME_SIZE];
    uint64_t file_size, modified, offset;
};

struct piece {
    uint64_t size;
    struct head head;
    uint8_t data[PIECE_MAX + GCM_DIGEST_SIZE];
};

void sealed_open(struct sealed *stream, const uint8_t key[SEALED_KEY_SIZE], int file)
{
    *stream = (struct sealed){.file = file};
    gcm_aes256_set_key(&stream->cipher, key);
}

/* A key serves one stream, so a piece's number is a nonce, and keeps the pieces in order. */
static void cipher(struct sealed *stream, struct piece *piece, bool encrypt, uint8_t *tag_out)
{
    uint8_t nonce[GCM_IV_SIZE] = {0}, tag[GCM_DIGEST_SIZE];
    uint8_t *text = (uint8_t *)piece + offsetof(struct piece, head);
    memcpy(nonce, &stream->pieces, sizeof stream->pieces);
    stream->pieces++;
    gcm_aes256_set_iv(&stream->cipher, sizeof nonce, nonce);
    (encrypt ? gcm_aes256_encrypt
             : gcm_aes256_decrypt)(&stream->cipher, sizeof piece->head + piece->size, text, text);
    DIGEST_RAW(gcm_aes256_digest, &stream->cipher, tag);
    memcpy(tag_out, tag, sizeof tag);
}

static size_t stored_size(const struct piece *piece)
{
    return offsetof(struct piece, data) + piece->size + GCM_DIGEST_SIZE;
}

static int put(struct sealed *stream, struct piece *piece, struct head head)
{
    piece->head = head;
    cipher(stream, piece, true, piece->data + piece->size);
    return write_full(stream->file, piece, stored_size(piece));
}

static int put_data(struct sealed *stream, struct piece *piece, struct head head, int file)
{
    for (off_t at = 0, end; (at = lseek(file, at, SEEK_DATA)) >= 0 && (uint64_t)at < head.file_size;
         at += (off_t)piece->size) {
        if ((end = lseek(file, at, SEEK_HOLE)) <= at)
            return -1;
        piece->size = min_u64((uint64_t)(end - at), PIECE_MAX);
        head.offset = (uint64_t)at;
        if (pread_full(file, piece->data, piece->size, at) != (ssize_t)piece->size)
            return -1;
        bool is_zeros =
            !piece->data[0] && memcmp(piece->data, piece->data + 1, piece->size - 1) == 0;
        if (!is_zeros && put(stream, piece, head) < 0)
            return -1;
    }
    return errno == ENXIO ? 0 : -1;
}

/* Each file starts with a piece that has no data. */
int sealed_add(struct sealed *stream, const char *name, int file, struct error *err)
{
    struct stat status = {0};
    AUTO_FREE struct piece *piece = malloc(sizeof *piece);
    if (!piece || (*name && fstat(file, &status) < 0))
        return fail_errno(err, "read the snapshot's %s", name);
    struct head head = {"", (uint64_t)status.st_size,
                        (uint64_t)status.st_mtim.tv_sec * SECOND +
                            (uint64_t)status.st_mtim.tv_nsec};
    piece->size = 0;
    if (text_store(head.name, sizeof head.name, name, err) < 0)
        return -1;
    if (put(stream, piece, head) < 0 || (*name && put_data(stream, piece, head, file) < 0))
        return fail_errno(err, "write the snapshot");
    return 0;
}

static bool take(struct sealed *stream, struct piece *piece)
{
    uint8_t tag[GCM_DIGEST_SIZE];
    if (read_full(stream->file, &piece->size, sizeof piece->size) != sizeof piece->size ||
        piece->size > PIECE_MAX)
        return false;
    size_t rest = stored_size(piece) - sizeof piece->size;
    if (read_full(stream->file, (char *)piece + sizeof piece->size, rest) != (ssize_t)rest)
        return false;
    cipher(stream, piece, false, tag);
    return memeql_sec(tag, piece->data + piece->size, sizeof tag) &&
           !piece->head.name[SEALED_NAME_SIZE - 1];
}

int sealed_unpack(struct sealed *stream, int (*create)(void *context, const char *name),
                  void *context, struct error *err)
{
    AUTO_FREE struct piece *piece = malloc(sizeof *piece);
    AUTO_CLOSE int file = -1;
    if (!piece)
        return fail_memory(err);
    while (take(stream, piece)) {
        const struct head *head = &piece->head;
        if (!*head->name)
            return 0;
        if (piece->size == 0) {
            close_fd(&file);
            file = create(context, head->name);
        }
        struct timespec modified = clock_timespec(head->modified);
        if (file < 0 ||
            (piece->size ? pwrite_full(file, piece->data, piece->size, (off_t)head->offset)
                         : ftruncate(file, (off_t)head->file_size)) < 0 ||
            futimens(file, (struct timespec[]){modified, modified}) < 0)
            return fail_errno(err, "unpack the snapshot's %s", head->name);
    }
    return fail(err, "its data is damaged, or its key is not its own");
}
