/* Whole small files and folders that scant itself owns. `dir` may be AT_FDCWD. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Adds the file to `out`. Fails if it is larger than `limit`. */
int file_read(int dir, const char *path, size_t limit, struct buffer *out, struct error *err);
/* The same for a path that someone else chose: it waits for no pipe and reads no device. */
int file_read_plain(int dir, const char *path, size_t limit, struct buffer *out, struct error *err);
/* Replaces `name` in one step, so that a reader sees the old content or the new. */
int file_replace(int dir, const char *name, const void *data, size_t size, struct error *err);
/* The same holds after a power cut: it returns once the disk has the new. */
int file_replace_synced(int dir, const char *name, const void *data, size_t size,
                        struct error *err);
/* Writes to a file of the kernel's, as in /proc or a cgroup. Sets errno. */
int file_write_setting(int dir, const char *path, const char *text);
/* Opens a folder, making it and its parents, private to the user, if they are missing. */
int folder_make(int dir, const char *path, struct error *err);
/* Adds the names in a folder, but for "." and "..", in no order. */
int folder_list(int dir, struct strings *out, struct error *err);
/* Removes a file or a whole tree, following no symlink. A missing one is no error. */
int tree_remove(int dir, const char *name, struct error *err);
/* Finds an executable file in the absolute folders of PATH. Returns NULL, or a path to free. */
char *program_find(const char *name);
