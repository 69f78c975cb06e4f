/* Output that comes after its command has ended, from what that left running. It is always read, so
 * that its writer neither blocks nor gets SIGPIPE, and the start of it goes to GUEST_LATE_OUTPUT.
 */
#pragma once

#include <sys/types.h>

#include "base/loop.h"

/* Takes `stream`, which must not block. */
void late_adopt(struct loop *loop, int stream, uint32_t command, uid_t user);
