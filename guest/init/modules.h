/* init as modprobe: the kernel runs it for a module that it lacks, and so may a program.
 *
 * The modules lie on the disk from GUEST_MODULES_BLOCK on, after an index of 64 KiB that is padded
 * with NULs. That has a line for each, parted by spaces: its name, its offset from the index's
 * start, its size, the names of those that it needs with a comma after each, and patterns for its
 * aliases. */
#pragma once

#include "base/error.h"

#define MODULES_LOADER "/proc/1/exe"

/* Names the loader to the kernel, and makes the device files whose opening loads a module. */
int modules_offer(struct error *err);
/* From now on, the kernel asks for none. */
int modules_bar(struct error *err);
/* Loads all that the words name, but for options. Returns an exit status. */
int modules_main(char **words);
