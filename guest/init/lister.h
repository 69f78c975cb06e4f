/* Lists the workspace's folders when the host says that their names are about to be looked up,
 * which fills the kernel's caches in few requests. Nothing depends on it but speed. */
#pragma once

/* Keeps using `workspace`, from threads of its own. */
void lister_start(int workspace);
/* Between these no thread is in malloc, so that a child made by a raw clone can use it. */
void lister_hold(void);
void lister_release(void);
