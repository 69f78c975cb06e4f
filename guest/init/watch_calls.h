/* The watch on system calls, through seccomp. */
#pragma once

#include <sys/types.h>

#include "base/loop.h"

void calls_open(struct loop *loop);
/* In a command's process, while it is root: submits it and all that it starts to the watch, and
 * writes to `handover` what calls_adopt needs. Reports through errno. */
int calls_submit(int handover);
/* In init. A command that cannot be watched is killed. */
void calls_adopt(pid_t command, int handover);
/* As doors_on_lookup. Does nothing unless watching is on. */
void calls_note_lookup(uint16_t port, const char *name, bool declared);
