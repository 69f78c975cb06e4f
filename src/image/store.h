/* Where finished images are kept. Each is one file, which appears whole or not at all and never
 * changes. Whoever uses one holds a shared lock on it, and removal needs the exclusive lock. */
#pragma once

#include <limits.h>

#include "image/label.h"

#define STORE_NAMED "images" /* folders of the cache */
#define STORE_TOOLS "tools"
#define STORE_SUFFIX ".img"
#define STORE_NAME_MAX 240

/* One name for each image: Docker Hub's host, "library/" and ":latest" are left out. */
struct image_name {
    char text[STORE_NAME_MAX + 1];
    char file[NAME_MAX + 1];
};

int store_parse_name(const char *text, struct image_name *name, struct error *err);
/* Also refuses the names of the built-in images. */
int store_parse_new_name(const char *text, struct image_name *name, struct error *err);
/* The reverse, for a file in STORE_NAMED. False if that is not an image's. */
bool store_name_of_file(const char *file, struct image_name *name);
bool store_is_builtin(const char *name);

/* These return a descriptor and read the label. If there is no such image, err->code is ENOENT. */
int store_open_file(const char *folder, const char *file, struct label *label, struct error *err);
int store_open(const struct image_name *name, struct label *label, struct error *err);

/* Opens a folder of the cache, making it if need be. */
int store_folder(const char *folder, struct error *err);
/* The names of all images, sorted, built-in ones first. */
int store_list(struct strings *names, struct error *err);
/* Explains that there is no image of this name, and suggests a near one. */
int store_fail_missing(const char *name, struct error *err);

/* A new file with no name, which vanishes with its last descriptor. */
int store_scratch(int folder, struct error *err);
/* Gives a finished scratch file a name, in place of any image that had it. */
int store_publish(int folder, int scratch, const char *file, struct error *err);
/* Fails with EWOULDBLOCK if the image is in use. */
int store_remove(int folder, const char *file, struct error *err);
