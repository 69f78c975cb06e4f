#include "virtio/layer.h"

#include <nettle/xts.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"

#define BATCH_BLOCKS 32
#define MAP_WORDS (LAYER_BLOCKS / 64)

struct keys {
    uint8_t secret[2 * AES128_KEY_SIZE];
    struct xts_aes128_key encrypt, decrypt;
};

/* Mapped rather than allocated, so that the parts never used cost nothing. */
struct level {
    struct keys keys;
    struct level *below;
    int file;
    uint64_t written_end;
    uint64_t written[MAP_WORDS];
};

struct layer {
    pthread_mutex_t lock; /* an export comes from another thread than the guest's requests */
    int image, modules;
    uint64_t image_blocks, limit_blocks;
    struct level *top;
    uint8_t batch[BATCH_BLOCKS * LAYER_BLOCK];
};

struct stretch {
    uint64_t first, count;
};

static void close_level(struct level *level)
{
    explicit_bzero(&level->keys, sizeof level->keys);
    munmap(level, sizeof *level);
}

/* With no `secret`, it gets a new one. */
static struct level *open_level(int file, const uint8_t *secret, struct error *err)
{
    struct level *level = mmap(NULL, sizeof *level, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (level == MAP_FAILED) {
        error_set_errno(err, "set up the disk");
        return NULL;
    }
    struct keys *keys = &level->keys;
    madvise(level, sizeof *level, MADV_NOHUGEPAGE);
    /* Where the user may lock no memory at all, the key can reach swap, as guest memory can. */
    mlock(keys, sizeof *keys);
    level->file = file;
    if (secret) {
        memcpy(keys->secret, secret, sizeof keys->secret);
    } else if (getrandom(keys->secret, sizeof keys->secret, 0) != sizeof keys->secret) {
        error_set_errno(err, "make the disk's key");
        close_level(level);
        return NULL;
    }
    xts_aes128_set_encrypt_key(&keys->encrypt, keys->secret);
    xts_aes128_set_decrypt_key(&keys->decrypt, keys->secret);
    return level;
}

struct layer *layer_open(int image, int file, uint64_t limit, struct error *err)
{
    struct stat status;
    AUTO_FREE struct layer *layer = malloc(sizeof *layer);
    if (!layer || fstat(image, &status) < 0) {
        error_set_errno(err, "set up the disk");
        return NULL;
    }
    pthread_mutex_init(&layer->lock, NULL);
    layer->image = image;
    layer->modules = -1;
    layer->limit_blocks = min_u64(limit / LAYER_BLOCK, GUEST_MODULES_BLOCK);
    layer->image_blocks = round_up((uint64_t)status.st_size, LAYER_BLOCK) / LAYER_BLOCK;
    return (layer->top = open_level(file, NULL, err)) ? take_pointer(&layer) : NULL;
}

void layer_offer_modules(struct layer *layer, int modules)
{
    layer->modules = modules;
}

static void close_levels(struct level **link, bool with_files)
{
    for (struct level *level; (level = *link);) {
        *link = level->below;
        if (with_files)
            close_fd(&level->file);
        close_level(level);
    }
}

void layer_close(struct layer *layer)
{
    close_levels(&layer->top, false);
    free(layer);
}

static bool is_written(const struct level *level, uint64_t block)
{
    return block < level->written_end && (level->written[block / 64] >> (block % 64) & 1);
}

static void mark_written(struct level *level, uint64_t block, uint64_t count)
{
    for (uint64_t at = block; at < block + count; at++)
        level->written[at / 64] |= UINT64_C(1) << (at % 64);
    level->written_end = max_u64(level->written_end, block + count);
}

/* The level that has a block, or NULL for the image. */
static struct level *level_of(const struct layer *layer, uint64_t block)
{
    struct level *level = layer->top;
    while (level && !is_written(level, block))
        level = level->below;
    return level;
}

static uint64_t next_written(const struct level *level, uint64_t block)
{
    while (block < level->written_end && !is_written(level, block))
        block = level->written[block / 64] ? block + 1 : round_up(block + 1, 64);
    return block < level->written_end ? block : LAYER_BLOCKS;
}

static void cipher_batch(struct layer *layer, struct keys *keys, uint64_t block, size_t count,
                         bool encrypt)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t tweak[2] = {block + i, 0};
        uint8_t *data = layer->batch + i * LAYER_BLOCK;
        if (encrypt)
            xts_aes128_encrypt_message(&keys->encrypt, (uint8_t *)tweak, LAYER_BLOCK, data, data);
        else
            xts_aes128_decrypt_message(&keys->decrypt, (uint8_t *)tweak, LAYER_BLOCK, data, data);
    }
}

/* Reads straight into the guest's buffers. The image ends early; the rest of the disk is zeros. */
static int read_image(const struct layer *layer, uint64_t block, struct span *data,
                      struct error *err)
{
    int file = block < GUEST_MODULES_BLOCK ? layer->image : layer->modules;
    for (off_t offset = (off_t)(block % GUEST_MODULES_BLOCK * LAYER_BLOCK);
         file >= 0 && data->size > 0;) {
        ssize_t got = preadv(file, data->parts, (int)data->count, offset);
        if (got < 0)
            return fail_errno(err, "read the image");
        if (got == 0)
            break;
        span_skip(data, (size_t)got);
        offset += got;
    }
    for (size_t i = 0; i < data->count; i++)
        memset(data->parts[i].iov_base, 0, data->parts[i].iov_len);
    span_skip(data, data->size);
    return 0;
}

/* Reads one stretch of blocks that all come from the same file, and returns their number. */
static int read_stretch(struct layer *layer, uint64_t block, struct span *data, struct error *err)
{
    struct level *level = level_of(layer, block);
    size_t count = 1, most = min_u64(data->size / LAYER_BLOCK, BATCH_BLOCKS);
    while (count < most && level_of(layer, block + count) == level)
        count++;
    struct iovec whole = {layer->batch, count * LAYER_BLOCK};
    size_t size = whole.iov_len;
    if (!level) {
        if (read_image(layer, block, &(struct span){&whole, 1, size}, err) < 0)
            return -1;
    } else if (pread_full(level->file, layer->batch, size, (off_t)(block * LAYER_BLOCK)) !=
               (ssize_t)size) {
        return fail_errno(err, "read the guest's disk");
    } else {
        cipher_batch(layer, &level->keys, block, count, false);
    }
    span_write(data, layer->batch, size);
    return (int)count;
}

int layer_read(struct layer *layer, uint64_t block, struct span *data, struct error *err)
{
    pthread_mutex_lock(&layer->lock);
    uint64_t end = block + data->size / LAYER_BLOCK, clean = block;
    while (clean < end && !level_of(layer, clean))
        clean++;
    int result = clean == end ? read_image(layer, block, data, err) : 0;
    while (result >= 0 && data->size > 0)
        block += (uint64_t)(result = read_stretch(layer, block, data, err));
    pthread_mutex_unlock(&layer->lock);
    return result < 0 ? -1 : 0;
}

static int write_batch(struct layer *layer, uint64_t block, size_t count, struct span *data,
                       struct error *err)
{
    if (block + count > layer->limit_blocks)
        return fail(err, "the guest wrote past the %s that its file system takes up",
                    text_size(layer->limit_blocks * LAYER_BLOCK).text);
    span_read(data, layer->batch, count * LAYER_BLOCK);
    cipher_batch(layer, &layer->top->keys, block, count, true);
    if (pwrite_full(layer->top->file, layer->batch, count * LAYER_BLOCK,
                    (off_t)(block * LAYER_BLOCK)) < 0) {
        error_set_errno(err, "the host cannot store the guest's disk");
        return fail_advise(err, "Make room in scant's state folder, or lower --disk");
    }
    mark_written(layer->top, block, count);
    return 0;
}

int layer_write(struct layer *layer, uint64_t block, struct span *data, struct error *err)
{
    int result = 0;
    pthread_mutex_lock(&layer->lock);
    for (; result == 0 && data->size > 0; block += BATCH_BLOCKS)
        result =
            write_batch(layer, block, min_u64(data->size / LAYER_BLOCK, BATCH_BLOCKS), data, err);
    pthread_mutex_unlock(&layer->lock);
    return result;
}

/* Brings every block of the lower levels into the top one. */
static int gather(struct layer *layer, struct error *err)
{
    uint8_t data[LAYER_BLOCK];
    for (const struct level *level = layer->top->below; level; level = level->below)
        for (uint64_t block = 0; (block = next_written(level, block)) < LAYER_BLOCKS; block++)
            if (!is_written(layer->top, block) &&
                (layer_read(layer, block, &SPAN_OF(data, sizeof data), err) < 0 ||
                 layer_write(layer, block, &SPAN_OF(data, sizeof data), err) < 0))
                return -1;
    return 0;
}

int layer_export(struct layer *layer, int to, struct error *err)
{
    if (gather(layer, err) < 0)
        return -1;
    for (uint64_t block = 0; block < layer->limit_blocks; block++) {
        /* The last block is always written, to give the file its size. */
        if (block >= layer->image_blocks) {
            pthread_mutex_lock(&layer->lock);
            block = min_u64(next_written(layer->top, block), layer->limit_blocks - 1);
            pthread_mutex_unlock(&layer->lock);
        }
        uint8_t data[LAYER_BLOCK];
        if (layer_read(layer, block, &SPAN_OF(data, sizeof data), err) < 0)
            return -1;
        if (pwrite_full(to, data, sizeof data, (off_t)(block * LAYER_BLOCK)) < 0)
            return fail_errno(err, "save the guest's disk");
    }
    return 0;
}

int layer_save_blocks(struct layer *layer, struct buffer *out, struct error *err)
{
    for (uint64_t block = 0; (block = next_written(layer->top, block)) < LAYER_BLOCKS; block++) {
        char data[LAYER_BLOCK];
        if (layer_read(layer, block, &SPAN_OF(data, sizeof data), err) < 0)
            return -1;
        buffer_add(out, &block, sizeof block);
        buffer_add(out, data, sizeof data);
    }
    return 0;
}

int layer_restore_blocks(struct layer *layer, struct span *in, struct error *err)
{
    for (uint64_t block; in->size > 0;) {
        struct iovec part;
        struct span data;
        if (!span_read(in, &block, sizeof block) || block >= LAYER_BLOCKS ||
            !span_split(in, LAYER_BLOCK, &part, &data))
            return fail(err, "its disk blocks are damaged");
        if (layer_write(layer, block, &data, err) < 0)
            return -1;
    }
    return 0;
}

int layer_save(struct layer *layer, bool whole, struct buffer *out, struct error *err)
{
    const struct level *top = layer->top;
    if (whole && gather(layer, err) < 0)
        return -1;
    buffer_add(out, top->keys.secret, sizeof top->keys.secret);
    for (struct stretch next = {0};
         (next.first = next_written(top, next.first + next.count)) < LAYER_BLOCKS;) {
        for (next.count = 1; is_written(top, next.first + next.count);)
            next.count++;
        buffer_add(out, &next, sizeof next);
    }
    return 0;
}

int layer_freeze(struct layer *layer, bool whole, int file, struct error *err)
{
    struct level *fresh = open_level(file, NULL, err);
    if (!fresh)
        return -1;
    if (whole)
        close_levels(&layer->top->below, true);
    fresh->below = layer->top;
    layer->top = fresh;
    return fresh->below->file;
}

void layer_reopen_frozen(struct layer *layer, int file)
{
    pthread_mutex_lock(&layer->lock);
    close_fd(&layer->top->below->file);
    layer->top->below->file = file;
    pthread_mutex_unlock(&layer->lock);
}

int layer_restore(struct layer *layer, int file, struct span *in, struct error *err)
{
    uint8_t secret[sizeof layer->top->keys.secret];
    if (!span_read(in, secret, sizeof secret))
        return fail(err, "its disk's key is missing");
    struct level *level = open_level(file, secret, err);
    explicit_bzero(secret, sizeof secret);
    if (!level)
        return -1;
    level->below = layer->top->below;
    layer->top->below = level;
    for (struct stretch next; in->size > 0; mark_written(level, next.first, next.count))
        if (!span_read(in, &next, sizeof next) || next.first < level->written_end ||
            next.first > layer->limit_blocks || next.count > layer->limit_blocks - next.first)
            return fail(err, "the list of its disk's blocks is damaged");
    return 0;
}
