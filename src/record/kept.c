#include "record/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "record/sealed.h"

#define KEY "key"
#define DATA "data"
#define IMAGE "image"
#define STATE "state"
#define DISK "disk"
#define ABOUT_MAX MIB
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY)
#define NEW_FILE (O_WRONLY | O_CREAT | O_EXCL)

static int open_store(struct error *err)
{
    AUTO_FREE char *path = paths_state(FROM_FOLDER, err);
    return path ? folder_make(AT_FDCWD, path, err) : -1;
}

static int refuse_taken(const char *name, struct error *err)
{
    return fail(err,
                "a snapshot called %s is kept already. Choose another name, or remove it with: "
                "scant snapshot rm %s",
                name, name);
}

int kept_check_free(const char *name, struct error *err)
{
    AUTO_CLOSE int store = plan_check_name(name, err) < 0 ? -1 : open_store(err);
    return store < 0                                                ? -1
           : faccessat(store, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? refuse_taken(name, err)
                                                                    : 0;
}

static int copy_whole(int from, int folder, const char *name)
{
    AUTO_CLOSE int to = open_beneath(folder, name, NEW_FILE, 0400);
    ssize_t sent = -1;
    for (off_t at = 0; from >= 0 && to >= 0 && (sent = sendfile(to, from, &at, GIB)) > 0;)
        continue;
    return sent < 0 ? -1 : fsync(to);
}

/* Its top has a few files, and a folder for each stage. */
static int add_folder(struct sealed *stream, int top, const char *path, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int folder = open_beneath(top, path, FOLDER_FLAGS, 0);
    if (folder_list(folder, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        char inner[PATH_MAX];
        snprintf(inner, sizeof inner, "%s/%s", path, names.items[i]);
        AUTO_CLOSE int file = open_beneath(top, inner, O_RDONLY, 0);
        struct stat status;
        if (file < 0 || fstat(file, &status) < 0)
            return fail_errno(err, "read the snapshot's %s", inner);
        if ((S_ISDIR(status.st_mode) ? add_folder(stream, top, inner, err)
                                     : sealed_add(stream, inner, file, err)) < 0)
            return -1;
    }
    return 0;
}

/* The key is written last, so what a kill leaves cannot be read. */
static int fill(int to, int from, struct kept_files files, struct error *err)
{
    uint8_t key[SEALED_KEY_SIZE];
    struct sealed stream;
    AUTO_CLOSE int data = open_beneath(to, DATA, NEW_FILE, 0400);
    AUTO_CLOSE int about = open_beneath(from, SNAPSHOT_ABOUT, O_RDONLY, 0);
    AUTO_CLOSE int plan = open_beneath(from, FROM_PLAN, O_RDONLY, 0);
    if (data < 0 || getrandom(key, sizeof key, 0) != sizeof key ||
        copy_whole(about, to, SNAPSHOT_ABOUT) < 0 || copy_whole(plan, to, FROM_PLAN) < 0 ||
        (link_nameless(files.image, to, IMAGE) < 0 && copy_whole(files.image, to, IMAGE) < 0))
        return fail_errno(err, "write the snapshot");
    sealed_open(&stream, key, data);
    if (sealed_add(&stream, STATE, files.state, err) < 0 ||
        sealed_add(&stream, DISK, files.disk, err) < 0 || add_folder(&stream, from, ".", err) < 0 ||
        sealed_add(&stream, "", -1, err) < 0)
        return -1;
    AUTO_CLOSE int key_file = fsync(data) < 0 ? -1 : open_beneath(to, KEY, NEW_FILE, 0600);
    if (key_file < 0 || write_full(key_file, key, sizeof key) < 0 || fsync(key_file) < 0 ||
        fsync(to) < 0)
        return fail_errno(err, "write the snapshot");
    return 0;
}

static bool is_same_folder(int folder, int store, const char *name)
{
    struct stat one, other;
    return fstat(folder, &one) == 0 && fstatat(store, name, &other, 0) == 0 &&
           one.st_ino == other.st_ino;
}

/* It is made among the run's own snapshots, so that whatever a kill leaves goes with those. */
int kept_save(const struct record *record, const char *name, struct kept_files files,
              bool (*still_lives)(void *context), void *context, struct error *err)
{
    char draft[PLAN_NAME_MAX + 16];
    snprintf(draft, sizeof draft, ".kept-%s", name);
    AUTO_CLOSE int live = open_beneath(record->dir, RECORD_SNAPSHOTS, FOLDER_FLAGS, 0);
    AUTO_CLOSE int from = live < 0 ? -1 : open_beneath(live, name, FOLDER_FLAGS, 0);
    if (from < 0)
        return fail_errno(err, "open the snapshot");
    AUTO_CLOSE int store = open_store(err);
    AUTO_CLOSE int to =
        store < 0 || tree_remove(live, draft, err) < 0 ? -1 : folder_make(live, draft, err);
    int result = to < 0 ? -1 : fill(to, from, files, err);
    if (faccessat(from, SNAPSHOT_ABOUT, F_OK, 0) < 0)
        result = fail(err, "the snapshot was removed before its copy was whole");
    else if (result < 0 && means_full_disk(err->code))
        error_append(err, "Make room in scant's state folder");
    if (result == 0 && still_lives(context) &&
        (renameat2(live, draft, store, name, RENAME_NOREPLACE) < 0 || fsync(store) < 0))
        result = errno == EEXIST ? refuse_taken(name, err) : fail_errno(err, "store the snapshot");
    /* A run that ends sweeps its drafts, and may have begun on this one. */
    if (!still_lives(context)) {
        if (result == 0 && is_same_folder(to, store, name))
            kept_remove(name, err);
        result = fail(err, "the run ended before its snapshot was whole");
    }
    tree_remove(live, draft, &(struct error){0});
    return result;
}

int kept_open(const char *name, cJSON **about, struct error *err)
{
    AUTO_CLOSE int kept = plan_open_from(name, err);
    if (kept < 0)
        return -1;
    if (!(*about = json_read_file(kept, SNAPSHOT_ABOUT, ABOUT_MAX, err)))
        return fail_within(err, "the snapshot %s", name);
    if (json_number(*about, "version", 0) > SNAPSHOT_VERSION)
        return fail(err, "the snapshot %s was kept by a newer scant. Upgrade to start from it",
                    name);
    return take_fd(&kept);
}

int kept_open_image(int kept, struct error *err)
{
    int image = open_beneath(kept, IMAGE, O_RDONLY, 0);
    return image < 0 ? fail_errno(err, "open the snapshot's image") : image;
}

struct unpacking {
    int folder, *state, *disk;
};

static int create(void *context, const char *name)
{
    const struct unpacking *to = context;
    if (strcmp(name, STATE) == 0 || strcmp(name, DISK) == 0)
        return fcntl(strcmp(name, STATE) == 0 ? *to->state : *to->disk, F_DUPFD_CLOEXEC, 0);
    if (strncmp(name, "./", 2) == 0 && name[2] && name[3] == '/')
        mkdirat(to->folder, (char[]){name[2], '\0'}, 0700);
    return open_beneath(to->folder, name, NEW_FILE, 0400);
}

int kept_unpack(int kept, int folder, int *state, int *disk, struct error *err)
{
    AUTO_BUFFER struct buffer key = {0};
    AUTO_CLOSE int data = open_beneath(kept, DATA, O_RDONLY, 0);
    struct sealed stream;
    if (data < 0 ||
        (*state = memfd_create("scant-snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING)) < 0 ||
        (*disk = openat(folder, ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600)) < 0)
        return fail_errno(err, "open its data");
    if (file_read(kept, KEY, SEALED_KEY_SIZE, &key, err) < 0)
        return -1;
    if (key.size != SEALED_KEY_SIZE)
        return fail(err, "its key is damaged");
    sealed_open(&stream, (const uint8_t *)key.data, data);
    return sealed_unpack(&stream, create, &(struct unpacking){folder, state, disk}, err);
}

int kept_remove(const char *name, struct error *err)
{
    static const uint8_t zeros[SEALED_KEY_SIZE];
    AUTO_CLOSE int kept = plan_open_from(name, err);
    AUTO_CLOSE int store = kept < 0 ? -1 : open_store(err);
    AUTO_CLOSE int key = store < 0 ? -1 : open_beneath(kept, KEY, O_WRONLY, 0);
    if (store < 0)
        return -1;
    if (key >= 0 && (write_full(key, zeros, sizeof zeros) < 0 || fsync(key) < 0))
        return fail_errno(err, "destroy the key of the snapshot %s", name);
    return tree_remove(store, name, err);
}

int snapshots_list(const struct record *record, cJSON *list, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int all =
        record ? open_beneath(record->dir, RECORD_SNAPSHOTS, FOLDER_FLAGS, 0) : open_store(err);
    if (all < 0 || folder_list(all, &names, err) < 0)
        return record && all < 0 ? 0 : -1;
    strings_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int folder =
            *names.items[i] == '.' ? -1 : open_beneath(all, names.items[i], FOLDER_FLAGS, 0);
        AUTO_JSON cJSON *about =
            folder < 0 ? NULL : json_read_file(folder, SNAPSHOT_ABOUT, ABOUT_MAX, err);
        if (folder < 0 || (record && !about))
            continue;
        cJSON *item = cJSON_CreateObject();
        if (!cJSON_AddItemToArray(list, item) || !json_set_text(item, "name", names.items[i]) ||
            !json_set_text(item, "run", json_text(about, "run", NULL)) ||
            !json_set_text(item, "saved", json_text(about, "saved", NULL)) ||
            !cJSON_AddBoolToObject(item, "memory", json_flag(about, "memory")) ||
            !cJSON_AddBoolToObject(item, "kept", !record))
            return fail_memory(err);
    }
    return 0;
}
