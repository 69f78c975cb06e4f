/* The watch on files, through fanotify. */
#pragma once

#include <sys/types.h>

#include "base/loop.h"

int files_open(struct loop *loop, const char *home, struct error *err);
/* Writes a decoy and watches it, unless a file is there already. */
int files_plant(uint32_t number, uid_t user, char *path, const char *content, struct error *err);
/* Starts on the startup files and the workspace, once the decoys are written. */
int files_guard(uid_t user, bool has_decoys, struct error *err);
void files_read(void);
