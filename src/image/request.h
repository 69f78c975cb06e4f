/* How scant asks its image helper for something: `scant-image JOB quiet|lines|bar WORD...`. The
 * helper's stdout is the result, or if its status is not 0, the error. */
#pragma once

#include "base/buffer.h"

#define IMAGE_HELPER "scant-image"
#define REQUEST_FD 3 /* where the helper finds `fd` */

/* `words` ends with NULL. `fd` may be -1, and `result` NULL. */
int image_request(const char *job, bool quiet, const char *const *words, int fd,
                  struct buffer *result, struct error *err);
/* The same exchange with a helper that is in the jail and holds `fds` from REQUEST_FD on. */
int image_request_jailed(const char *job, const char *style, const char *const *words,
                         const int *fds, size_t fd_count, struct buffer *result, struct error *err);
