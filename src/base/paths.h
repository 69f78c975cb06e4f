/* Where scant keeps things. Each returns an absolute path to free, or NULL, and creates nothing. */
#pragma once

#include "base/error.h"

/* $XDG_STATE_HOME/scant and $XDG_CACHE_HOME/scant, followed by `/name` unless it is NULL. */
char *paths_state(const char *name, struct error *err);
char *paths_cache(const char *name, struct error *err);
/* A helper program, the kernel or a built-in image: `name` in the libexec folder, which is found
 * from the running program, so that a build tree or an installation can be moved. */
char *paths_libexec(const char *name, struct error *err);
/* The user's home folder, not to be freed, or NULL. */
const char *paths_home(void);

/* Where the distributions keep their CA roots, and the links by which OpenSSL finds them. The
 * likeliest is first, and NULL is last. */
extern const char *const paths_ca_files[];
/* Those that are bundles, which a guest's clients read when no variable names another. */
extern const char *const paths_ca_bundles[];
