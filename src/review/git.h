/* libgit2, and the settings of the host's repository. libgit2 runs no hook, filter or program. */
#pragma once

#include <git2.h>

#include "base/error.h"
#include "stage/tracked.h"

/* Call before any other use of the library. Cheap to call again. */
void git_start(void);
/* Like fail_errno, with the library's last error as the cause. */
#define fail_git(err, ...) (error_set(err, __VA_ARGS__), git_add_cause(err), error_result())
void git_add_cause(struct error *err);

#define GIT_CLEANUP(type)                                                                          \
    static inline void type##_cleanup(struct type **object)                                        \
    {                                                                                              \
        type##_free(*object);                                                                      \
    }
GIT_CLEANUP(git_commit)
GIT_CLEANUP(git_config)
GIT_CLEANUP(git_diff)
GIT_CLEANUP(git_object)
GIT_CLEANUP(git_odb)
GIT_CLEANUP(git_odb_object)
GIT_CLEANUP(git_patch)
GIT_CLEANUP(git_reference)
GIT_CLEANUP(git_reflog)
GIT_CLEANUP(git_repository)
GIT_CLEANUP(git_signature)
GIT_CLEANUP(git_tree)
/* Declares a pointer: `AUTO_GIT(git_odb) odb = NULL`. */
#define AUTO_GIT(type) __attribute__((cleanup(type##_cleanup))) struct type *
#define AUTO_GIT_BUF __attribute__((cleanup(git_buf_dispose)))

/* Opens the folder with the objects and the configuration, which linked worktrees share. */
int git_open_shared_folder(const struct repository_place *place);
/* These return a path to free, or NULL. A relative one starts at the top of the work tree. */
char *git_path_setting(const struct repository_place *place, const char *name);
char *git_user_ignore_file(const struct repository_place *place);

/* Prints user.name, a NUL and user.email, as the user's own settings have them for a workspace,
 * which may be NULL. */
void git_print_identity(const char *workspace);

/* Whether git, on some file system, takes this name for ".git". */
bool git_is_own_name(const char *name, size_t size);
