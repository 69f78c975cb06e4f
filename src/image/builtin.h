/* The two images that are made when scant is built. */
#pragma once

#include "base/error.h"

#define BUILTIN_BUSYBOX "/usr/bin/busybox"
#define BUILTIN_BUSYBOX_EXTRA "/usr/bin/busybox-extra" /* has applets that the first lacks */

/* `boxes` has up to two pairs of a static BusyBox and a file with its `--list-full`, and ends with
 * NULL. With none, the image is `nothing`. */
int builtin_write(const char *output, char **boxes, struct error *err);
