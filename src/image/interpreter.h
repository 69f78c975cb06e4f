/* What a program in the workspace needs of the host. This is only ever advice, since the workspace
 * must not choose what the guest is given. */
#pragma once

#include "base/buffer.h"

/* Follows the program's symlinks and #! lines until they leave the workspace, and adds the flags
 * that would make it run, each after a space. Adds nothing if it needs none that can be told. */
void interpreter_advise(struct buffer *flags, const char *workspace, const char *program,
                        bool lacks_same_path);
