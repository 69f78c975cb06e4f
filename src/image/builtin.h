/* The two images that are made when scant is built. */
#pragma once

#include "base/error.h"

/* Writes `base` from a static BusyBox and a file with its `--list-full`, or `nothing` if `busybox`
 * is NULL. */
int builtin_write(const char *output, const char *busybox, const char *applet_list,
                  struct error *err);
