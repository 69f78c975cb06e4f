/* Threads that wait on the host's word about the mount. They list folders whose names are about to
 * be looked up, which fills the kernel's caches in few requests, and they hand the host's own
 * changes to the kernel. */
#pragma once

/* Keeps using `workspace`, from threads of its own. */
void lister_start(int workspace);
/* Between these no thread is in malloc, so that a child made by a raw clone can use it. */
void lister_hold(void);
void lister_release(void);
