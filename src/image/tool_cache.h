/* The cache of images with the host's tools in them. An image is named by a fingerprint of the
 * paths, sizes and times of its files, so a change on the host that does not touch them costs a
 * look at the host and no new image. */
#pragma once

#include "image/store.h"

#define TOOL_CACHE_IMAGES_MAX 32
#define TOOL_CACHE_BYTES_MAX (UINT64_C(8) << 30)

/* Makes sure that the image and its stamps exist, and sets `file` to the image's name. */
int tool_cache_fill(const struct image_name *base, const struct strings *tools,
                    const char *workspace, char file[NAME_MAX + 1], struct error *err);
/* Removes images that are not in use, the least recently used first, until the rest are within
 * these bounds. `spared` may be NULL. */
int tool_cache_trim(int folder, size_t images, uint64_t bytes, const char *spared,
                    struct error *err);
