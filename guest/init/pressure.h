/* Turns thrashing into an out-of-memory kill. With no swap, a guest whose memory is all but used up
 * can go on for hours evicting the code that it is running and reading it again, because the kernel
 * counts each eviction as progress. */
#pragma once

#include "base/loop.h"

int pressure_watch(struct loop *loop, struct error *err);
