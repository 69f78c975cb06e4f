/* Lays files of the host over a tree, each at the path that it has on the host. The host's own
 * files are trusted; the workspace is not, and is never read. No program is ever run. */
#pragma once

#include "image/map.h"
#include "image/path.h"
#include "image/stamps.h"
#include "image/tree.h"

struct host {
    struct tree *tree;
    const char *workspace; /* or NULL */
    cJSON *stamps;
    struct dpkg *dpkg;              /* NULL on other hosts */
    struct strings search;          /* folders to put ahead of the image's PATH */
    struct strings left_out;        /* packages' settings that have been changed on this host */
    struct strings library_folders; /* where the host's loader looks */
    struct path loader_folder;      /* where the guest's will, with no ld.so.cache */
    struct map done;                /* what needs doing only once */
    struct map hard_links;
    const struct node *busybox, *busybox_extra; /* the image's */
    bool replaced_applet, needs_roots;
    bool in_folder; /* a whole folder is being copied, whose files are too many to stamp */
    struct source source;
    uint64_t bytes;
    struct path last_folder, last_real_folder;
};

enum {
    HOST_REPLACE = 1 << 0, /* even if the image has a file there */
    HOST_PRIVATE = 1 << 1, /* even if not everyone may read it */
};

void host_init(struct host *host, struct tree *tree, const char *workspace);
void host_free(struct host *host);

/* Returns 1 the first time that it is asked about this kind and subject, then 0. */
int host_once(struct host *host, const char *kind, const char *subject, struct error *err);
/* Fails if `path`, whose folders are real, is in the workspace. */
int host_check_outside(const struct host *host, const char *path, struct error *err);
/* Reads a small settings file and stamps it. False if it is missing or in the workspace. */
bool host_read_setting(struct host *host, const char *path, struct buffer *out);
bool host_is_applet(struct host *host, const char *path);

/* Copies one file, symlink or empty folder, with the folders and symlinks that lead to it. Sets
 * `real`, unless it is NULL, to the path with its folders resolved. Returns 1, or 0 if there is
 * nothing there that may be copied. */
int host_copy(struct host *host, const char *path, unsigned flags, struct path *real,
              struct error *err);
/* Copies, and follows symlinks to their end, which becomes `real`. Returns as host_copy does. */
int host_copy_chain(struct host *host, const char *path, unsigned flags, struct path *real,
                    struct error *err);

/* In installation.c. Copies a whole folder and the libraries that its contents load. */
int installation_add_folder(struct host *host, const char *folder, struct error *err);
/* Adds the installation or the data folders of `program`, which no package owns. */
int installation_add_for(struct host *host, const char *program, struct error *err);

/* In libraries.c. Adds the loader and libraries of `real`, if it is an ELF file. With `required`,
 * one that is missing is an error. */
int libraries_add(struct host *host, const char *real, bool required, struct error *err);

/* In shims.c. Finds the program that `name`, or an absolute path, runs on the host, seeing through
 * version managers. Returns 1, or 0 if there is none. */
int shims_find(struct host *host, const char *name, struct path *program, struct error *err);

/* In everyday.c: names, parted by spaces. They are looked for in the system's own folders. */
extern const char everyday_programs[];
#define EVERYDAY_ALSO_ON_PATH "jq rg"

/* In tools.c. Adds the tools, and sets "env" and "shell_for" in the label. */
int tools_add(struct host *host, const struct strings *tools, cJSON *label, struct error *err);
