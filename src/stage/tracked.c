#include "stage/tracked.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "stage/glob.h"
#include "stage/host.h"
#include "stage/table.h"

#define POINTER_PREFIX "gitdir: "
#define ENTRY_MODE_AT 24
#define ENTRY_STATUS_SIZE 40
#define FLAG_EXTENDED 0x4000
#define FLAG_NAME_SIZE 0xfff
#define LISTED_NAME_COST 32
#define SHA1_SIZE 20
#define SHA256_SIZE 32

/* Reads a file's first line, which must start with `prefix`, without that. */
static bool read_line(int top, const char *path, const char *prefix, char *out)
{
    char text[PATH_MAX];
    struct stat status;
    AUTO_CLOSE int fd = host_open_file(top, path, &status);
    ssize_t size = fd < 0 ? -1 : read_full(fd, text, sizeof text - 1);
    if (size < 0)
        return false;
    text[size] = '\0';
    text[strcspn(text, "\r\n")] = '\0';
    if (!text_starts_with(text, prefix))
        return false;
    text_copy(out, PATH_MAX, text + strlen(prefix));
    return true;
}

/* Finds where the file `name` in the absolute `folder` points. */
static bool follow_pointer(const char *folder, const char *name, const char *prefix, char *out)
{
    char path[PATH_MAX], pointer[PATH_MAX];
    AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return read_line(fd, name, prefix, pointer) &&
           host_path_join(path, *pointer == '/' ? "" : folder, pointer) == 0 && realpath(path, out);
}

/* A .git file is part of the workspace, and so may lie. One that leads outside is believed only if
 * it leads to a submodule of a repository above, or to a worktree's folder that points back. */
static bool find_git_dir(const char *top, char *out)
{
    char path[PATH_MAX], other[PATH_MAX];
    struct stat status;
    if (host_path_join(path, top, ".git") < 0 || stat(path, &status) < 0 ||
        !(S_ISDIR(status.st_mode) ? realpath(path, out) != NULL
                                  : follow_pointer(top, ".git", POINTER_PREFIX, out)))
        return false;
    const char *modules = strstr(out, "/.git/modules/");
    text_copy(other, modules ? (size_t)(modules - out) + 1 : 1, out);
    return path_is_within(out, top) || (modules && path_is_within(top, other)) ||
           (follow_pointer(out, "gitdir", "", other) && strcmp(other, path) == 0);
}

bool tracked_find_repository(const char *workspace, struct repository_place *out)
{
    text_copy(out->top, sizeof out->top, workspace);
    for (char *slash; (slash = strrchr(out->top, '/')); *slash = '\0') {
        if (!find_git_dir(out->top, out->git_dir))
            continue;
        out->prefix = workspace + strlen(out->top);
        out->prefix += *out->prefix == '/';
        return true;
    }
    return false;
}

int tracked_open_index(const struct repository_place *place)
{
    struct stat status;
    AUTO_CLOSE int folder = open(place->git_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? -1 : host_open_file(folder, "index", &status);
}

int tracked_open_inner_index(int top, const char *folder)
{
    char pointer[PATH_MAX] = ".git", path[PATH_MAX];
    struct stat status;
    if (host_path_join(path, folder, ".git") == 0)
        read_line(top, path, POINTER_PREFIX, pointer);
    if (host_path_follow(path, folder, pointer) < 0 || host_path_join(path, path, "index") < 0)
        return -1;
    return host_open_file(top, path, &status);
}

struct index_reader {
    int fd;
    bool ended;
    uint64_t digest; /* of the modes, objects, flags and names so far */
    off_t position, chunk_start, chunk_end;
    unsigned char chunk[8192];
};

static unsigned next_byte(struct index_reader *reader)
{
    if (reader->position >= reader->chunk_end) {
        ssize_t got = pread_full(reader->fd, reader->chunk, sizeof reader->chunk, reader->position);
        if (got <= 0) {
            reader->ended = true;
            return 0;
        }
        reader->chunk_start = reader->position;
        reader->chunk_end = reader->position + got;
    }
    return reader->chunk[reader->position++ - reader->chunk_start];
}

static uint32_t next_number(struct index_reader *reader, int bytes)
{
    uint32_t number = 0;
    while (bytes-- > 0)
        number = number << 8 | next_byte(reader);
    return number;
}

/* Version 4 gives each name as how much to cut from the one before, and what to add. */
static size_t next_cut(struct index_reader *reader)
{
    unsigned byte = next_byte(reader);
    size_t cut = byte & 0x7f;
    while ((byte & 0x80) && cut < PATH_MAX) {
        byte = next_byte(reader);
        cut = (cut + 1) << 7 | (byte & 0x7f);
    }
    return cut;
}

static uint32_t next_staged(struct index_reader *reader, int bytes)
{
    uint32_t number = next_number(reader, bytes);
    reader->digest = table_hash_number(reader->digest + number);
    return number;
}

static bool next_name(struct index_reader *reader, uint32_t version, int hash_size, char *name)
{
    off_t start = reader->position;
    reader->position += ENTRY_MODE_AT;
    next_staged(reader, 4);
    reader->position = start + ENTRY_STATUS_SIZE;
    for (int i = 0; i < hash_size; i += 4)
        next_staged(reader, 4);
    uint32_t flags = next_staged(reader, 2);
    next_staged(reader, flags & FLAG_EXTENDED ? 2 : 0);
    size_t size = strlen(name), cut = version == 4 ? next_cut(reader) : size;
    if (cut > size)
        return false;
    for (size -= cut; (name[size] = (char)next_byte(reader));)
        if (++size == PATH_MAX)
            return false;
    reader->digest = table_hash_bytes(reader->digest, name, size);
    if (version < 4)
        reader->position += (start - reader->position) & 7;
    return !reader->ended && size > 0 && size == (flags & FLAG_NAME_SIZE);
}

/* Reads as far as `path`, or to the end if that is NULL, adding to `all` unless that is NULL.
 * Returns whether `path` is there, or -1 if the index makes no sense with hashes of this size. */
static int scan_index(int index, int hash_size, const char *path, struct strings *all,
                      uint64_t *digest)
{
    struct index_reader reader = {.fd = index};
    uint32_t signature = next_number(&reader, 4), version = next_number(&reader, 4);
    if (signature != ('D' << 24 | 'I' << 16 | 'R' << 8 | 'C') || version < 2 || version > 4)
        return -1;
    char name[PATH_MAX] = "";
    size_t listed = 0;
    for (uint32_t left = next_number(&reader, 4); left > 0; left--) {
        if (!next_name(&reader, version, hash_size, name))
            return -1;
        int order = path ? strcmp(name, path) : -1;
        if (order >= 0)
            return order == 0;
        if (all && (listed += strlen(name) + LISTED_NAME_COST) > TRACKED_LIST_BYTES_MAX)
            break;
        if (all)
            strings_add(all, name);
    }
    if (digest)
        *digest = reader.digest;
    return 0;
}

bool tracked_in_index(int index, const char *path)
{
    int found = scan_index(index, SHA1_SIZE, path, NULL, NULL);
    return (found < 0 ? scan_index(index, SHA256_SIZE, path, NULL, NULL) : found) > 0;
}

void tracked_list(int index, struct strings *out)
{
    if (scan_index(index, SHA1_SIZE, NULL, out, NULL) == 0)
        return;
    strings_free(out);
    scan_index(index, SHA256_SIZE, NULL, out, NULL);
}

static bool digest_entries(int index, uint64_t *digest)
{
    return scan_index(index, SHA1_SIZE, NULL, NULL, digest) == 0 ||
           scan_index(index, SHA256_SIZE, NULL, NULL, digest) == 0;
}

bool tracked_same_entries(int one, int other)
{
    uint64_t first = 0, second = 0;
    return digest_entries(one, &first) && digest_entries(other, &second) && first == second;
}
