/* The root disk. Every image is formatted at the largest size with its content at the start, so
 * sizing it for a run is a matter of two numbers in the superblock. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define DISK_DEVICE "/dev/vda"

int disk_mount(const char *target, uint64_t groups, struct error *err);
/* Holds back all but `free_bytes` of the mounted root, from root as well. Needs /sys. */
int disk_limit(uint64_t free_bytes, struct error *err);
