#include "image/tool_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "image/ext4.h"
#include "image/furnish.h"
#include "image/host.h"
#include "image/progress.h"
#include "image/request.h"

#define LOCK_FILE "lock"

static void hash_text(struct sha256_ctx *hash, const char *text)
{
    sha256_update(hash, strlen(text) + 1, (const uint8_t *)text);
}

/* What came from the base image is covered by its digest, which is in the hash already. */
static int hash_tree(struct sha256_ctx *hash, const struct node *root, struct error *err)
{
    AUTO_BUFFER struct buffer queue = {0};
    buffer_add(&queue, &root, sizeof(struct node *));
    for (size_t i = 0; i < queue.size / sizeof(struct node *); i++) {
        AUTO_FREE struct tree_entry **entries =
            tree_list(((struct node **)(void *)queue.data)[i], NULL, err);
        if (!entries)
            return -1;
        for (struct tree_entry **at = entries; *at; at++) {
            const struct node *node = (*at)->node;
            uint64_t facts[] = {i, node->mode, node->size, (uint64_t)node->modified.tv_sec,
                                (uint64_t)node->modified.tv_nsec};
            sha256_update(hash, sizeof facts, (const uint8_t *)facts);
            hash_text(hash, (*at)->name);
            hash_text(hash, node->text && !node->source ? node->text : "");
            if (S_ISDIR(node->mode))
                buffer_add(&queue, &node, sizeof(struct node *));
        }
    }
    return queue.failed ? fail_memory(err) : 0;
}

static int name_image(struct tree *tree, const struct label *label, char file[NAME_MAX + 1],
                      struct error *err)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(label->json);
    if (!text)
        return fail_memory(err);
    struct sha256_ctx hash;
    sha256_init(&hash);
    hash_text(&hash, label->digest.hex);
    hash_text(&hash, text);
    if (hash_tree(&hash, tree->root, err) < 0)
        return -1;
    snprintf(file, NAME_MAX + 1, "%s" STORE_SUFFIX, digest_finish(&hash).hex);
    return 0;
}

/* Builders of one image take turns on one byte of the lock file; builders of others do not wait. */
static int take_turn(int folder, const char *file, struct error *err)
{
    AUTO_CLOSE int fd = openat(folder, LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct flock byte = {.l_type = F_WRLCK, .l_len = 1};
    byte.l_start = strtol(path_format("%.7s", file).text, NULL, 16);
    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &byte) == 0)
        return take_fd(&fd);
    if (fd >= 0 && errno == EAGAIN && !progress_is_quiet())
        say("waiting for another scant, which is building the same image");
    if (fd < 0 || fcntl(fd, F_OFD_SETLKW, &byte) < 0)
        return fail_errno(err, "lock the cache of tools");
    return take_fd(&fd);
}

static void tell_of_left_out(const struct strings *files)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < files->count; i++)
        buffer_printf(&list, " %s", files->items[i]);
    if (list.size > 0 && !progress_is_quiet())
        say("these settings were changed on this host, so the guest does not get them:%s",
            list.data);
}

static int build_once(int folder, const char *file, const struct host *host, cJSON *label,
                      struct error *err)
{
    AUTO_CLOSE int turn = take_turn(folder, file, err);
    if (turn < 0)
        return -1;
    AUTO_LABEL struct label existing = {0};
    AUTO_CLOSE int image = store_open_file(STORE_TOOLS, file, &existing, err);
    if (image >= 0)
        return 0;
    tell_of_left_out(&host->left_out);
    if ((image = store_scratch(folder, err)) < 0 ||
        furnish_and_write(host->tree, label, image, err) < 0 ||
        store_publish(folder, image, file, err) < 0)
        return -1;
    return tool_cache_trim(folder, TOOL_CACHE_IMAGES_MAX, TOOL_CACHE_BYTES_MAX, file, err);
}

static int write_stamps(int folder, const struct tool_request *request, cJSON *stamps,
                        const char *file, struct error *err)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    if (!json_set_number(json, "version", STAMPS_VERSION) || !json_set_text(json, "image", file) ||
        !cJSON_AddItemReferenceToObject(json, "stamps", stamps))
        return fail_memory(err);
    return json_write_file(folder, stamps_file(request).name, json, err);
}

static int describe_source(cJSON *label, const char *base, const struct strings *tools,
                           struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, base);
    for (size_t i = 0; i < tools->count; i++)
        buffer_printf(&text, " + %s", tools->items[i]);
    progress_begin("building the image %s", buffer_text(&text));
    return text.failed || !json_set_text(label, "source", text.data) ? fail_memory(err) : 0;
}

int tool_cache_fill(const struct image_name *base, const struct strings *tools,
                    const char *workspace, char file[NAME_MAX + 1], struct error *err)
{
    AUTO_LABEL struct label label = {0};
    AUTO_TREE struct tree tree = {0};
    AUTO_READER struct ext4_reader reader = {0};
    AUTO_CLOSE int image = store_open(base, &label, err);
    AUTO_CLOSE int folder = image < 0 ? -1 : store_folder(STORE_TOOLS, err);
    AUTO_FREE char *helper = folder < 0 ? NULL : paths_libexec(IMAGE_HELPER, err);
    if (!helper || tree_init(&tree, err) < 0 || ext4_read(&reader, image, &tree, err) < 0 ||
        describe_source(label.json, base->text, tools, err) < 0)
        return -1;
    __attribute__((cleanup(host_free))) struct host host;
    host_init(&host, &tree, workspace);
    stamps_add_file(host.stamps, helper); /* a newer scant may choose other files */
    if (tools_add(&host, tools, label.json, err) < 0 || name_image(&tree, &label, file, err) < 0 ||
        build_once(folder, file, &host, label.json, err) < 0)
        return -1;
    struct tool_request request = {tools, workspace, label.digest};
    return write_stamps(folder, &request, host.stamps, file, err);
}

struct cached {
    const char *file;
    struct stat status;
};

static int compare_last_use(const void *a, const void *b)
{
    time_t one = ((const struct cached *)a)->status.st_mtime;
    time_t other = ((const struct cached *)b)->status.st_mtime;
    return one < other ? -1 : one > other;
}

static void drop_stale_stamps(int folder, const struct strings *files)
{
    for (size_t i = 0; i < files->count; i++) {
        struct error ignored;
        if (fnmatch("*" STAMPS_SUFFIX, files->items[i], 0) != 0)
            continue;
        AUTO_JSON cJSON *json = json_read_file(folder, files->items[i], STAMPS_FILE_MAX, &ignored);
        if (faccessat(folder, json_text(json, "image", ""), F_OK, 0) < 0)
            unlinkat(folder, files->items[i], 0);
    }
}

int tool_cache_trim(int folder, size_t images, uint64_t bytes, const char *spared,
                    struct error *err)
{
    AUTO_STRINGS struct strings files = {0};
    if (folder_list(folder, &files, err) < 0)
        return -1;
    AUTO_FREE struct cached *list = calloc(files.count + 1, sizeof *list);
    if (!list)
        return fail_memory(err);
    size_t count = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < files.count; i++) {
        list[count].file = files.items[i];
        if (fnmatch("*" STORE_SUFFIX, files.items[i], 0) == 0 &&
            fstatat(folder, files.items[i], &list[count].status, 0) == 0)
            total += (uint64_t)list[count++].status.st_size;
    }
    qsort(list, count, sizeof *list, compare_last_use);
    for (size_t i = 0, left = count; i < count && (left > images || total > bytes); i++) {
        struct error in_use;
        if ((spared && strcmp(list[i].file, spared) == 0) ||
            store_remove(folder, list[i].file, &in_use) < 0)
            continue;
        left--;
        total -= (uint64_t)list[i].status.st_size;
    }
    drop_stale_stamps(folder, &files);
    return 0;
}
