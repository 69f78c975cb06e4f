/* Which program each thread is running. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

int programs_open(struct error *err);
void programs_read(void);
/* An exec that is about to be tried. It counts once the kernel says that it worked. Takes `texts`,
 * which like `flags` are those of its event. */
void programs_expect(pid_t thread, struct buffer *texts, uint16_t flags);
/* The exec that was expected has happened without the kernel, as for an applet of BusyBox's shell.
 */
void programs_confirm(pid_t thread);
/* Whether a thread that is waiting for init runs a file whose path matches. Any thread may ask. */
bool programs_exe_is(pid_t thread, const char *pattern);
uint32_t programs_at(pid_t thread);
pid_t programs_process_of(pid_t thread);
