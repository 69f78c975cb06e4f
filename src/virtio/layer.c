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
    struct xts_aes128_key encrypt, decrypt;
};

/* Mapped rather than allocated, so that the parts never used cost nothing. */
struct layer {
    struct keys keys;
    pthread_mutex_t lock; /* an export comes from another thread than the guest's requests */
    int image, file, modules;
    uint64_t image_blocks, limit_blocks, written_end;
    uint8_t batch[BATCH_BLOCKS * LAYER_BLOCK];
    uint64_t written[MAP_WORDS];
};

static int make_keys(struct keys *keys, struct error *err)
{
    uint8_t key[2 * AES128_KEY_SIZE];
    /* Where the user may lock no memory at all, the key can reach swap, as guest memory can. */
    mlock(keys, sizeof *keys);
    if (getrandom(key, sizeof key, 0) != sizeof key)
        return fail_errno(err, "make the disk's key");
    xts_aes128_set_encrypt_key(&keys->encrypt, key);
    xts_aes128_set_decrypt_key(&keys->decrypt, key);
    explicit_bzero(key, sizeof key);
    return 0;
}

struct layer *layer_open(int image, int file, uint64_t limit, struct error *err)
{
    struct stat status;
    struct layer *layer = mmap(NULL, sizeof *layer, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (layer == MAP_FAILED) {
        error_set_errno(err, "set up the disk");
        return NULL;
    }
    madvise(layer, sizeof *layer, MADV_NOHUGEPAGE);
    pthread_mutex_init(&layer->lock, NULL);
    layer->image = image;
    layer->file = file;
    layer->modules = -1;
    layer->limit_blocks = min_u64(limit / LAYER_BLOCK, GUEST_MODULES_BLOCK);
    if (fstat(image, &status) < 0) {
        error_set_errno(err, "measure the image");
    } else if (make_keys(&layer->keys, err) == 0) {
        layer->image_blocks = round_up((uint64_t)status.st_size, LAYER_BLOCK) / LAYER_BLOCK;
        return layer;
    }
    layer_close(layer);
    return NULL;
}

void layer_offer_modules(struct layer *layer, int modules)
{
    layer->modules = modules;
}

void layer_close(struct layer *layer)
{
    explicit_bzero(&layer->keys, sizeof layer->keys);
    munmap(layer, sizeof *layer);
}

static bool is_written(const struct layer *layer, uint64_t block)
{
    return block < layer->written_end && (layer->written[block / 64] >> (block % 64) & 1);
}

uint64_t layer_next_written(const struct layer *layer, uint64_t block)
{
    while (block < layer->written_end && !is_written(layer, block))
        block = layer->written[block / 64] ? block + 1 : round_up(block + 1, 64);
    return block < layer->written_end ? block : LAYER_BLOCKS;
}

static void cipher_batch(struct layer *layer, uint64_t block, size_t count, bool encrypt)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t tweak[2] = {block + i, 0};
        uint8_t *data = layer->batch + i * LAYER_BLOCK;
        if (encrypt)
            xts_aes128_encrypt_message(&layer->keys.encrypt, (uint8_t *)tweak, LAYER_BLOCK, data,
                                       data);
        else
            xts_aes128_decrypt_message(&layer->keys.decrypt, (uint8_t *)tweak, LAYER_BLOCK, data,
                                       data);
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
    bool written = is_written(layer, block);
    size_t count = 1, most = min_u64(data->size / LAYER_BLOCK, BATCH_BLOCKS);
    while (count < most && is_written(layer, block + count) == written)
        count++;
    struct iovec whole = {layer->batch, count * LAYER_BLOCK};
    size_t size = whole.iov_len;
    if (!written) {
        if (read_image(layer, block, &(struct span){&whole, 1, size}, err) < 0)
            return -1;
    } else if (pread_full(layer->file, layer->batch, size, (off_t)(block * LAYER_BLOCK)) !=
               (ssize_t)size) {
        return fail_errno(err, "read the guest's disk");
    } else {
        cipher_batch(layer, block, count, false);
    }
    span_write(data, layer->batch, size);
    return (int)count;
}

int layer_read(struct layer *layer, uint64_t block, struct span *data, struct error *err)
{
    pthread_mutex_lock(&layer->lock);
    uint64_t end = block + data->size / LAYER_BLOCK, clean = block;
    while (clean < end && !is_written(layer, clean))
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
    cipher_batch(layer, block, count, true);
    if (pwrite_full(layer->file, layer->batch, count * LAYER_BLOCK, (off_t)(block * LAYER_BLOCK)) <
        0) {
        error_set_errno(err, "the host cannot store the guest's disk");
        return fail_advise(err, "Make room in scant's state folder, or lower --disk");
    }
    for (uint64_t at = block; at < block + count; at++)
        layer->written[at / 64] |= UINT64_C(1) << (at % 64);
    layer->written_end = max_u64(layer->written_end, block + count);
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

int layer_export(struct layer *layer, int to, struct error *err)
{
    for (uint64_t block = 0; block < layer->limit_blocks; block++) {
        /* The last block is always written, to give the file its size. */
        if (block >= layer->image_blocks) {
            pthread_mutex_lock(&layer->lock);
            block = min_u64(layer_next_written(layer, block), layer->limit_blocks - 1);
            pthread_mutex_unlock(&layer->lock);
        }
        uint8_t data[LAYER_BLOCK];
        struct iovec part = {data, sizeof data};
        if (layer_read(layer, block, &(struct span){&part, 1, sizeof data}, err) < 0)
            return -1;
        if (pwrite_full(to, data, sizeof data, (off_t)(block * LAYER_BLOCK)) < 0)
            return fail_errno(err, "save the guest's disk");
    }
    return 0;
}
