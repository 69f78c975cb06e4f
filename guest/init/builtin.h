/* init's file tools, so that a guest with no programs can still be worked in. Each runs in a child
 * of init, as the command's user and on its streams; guest_protocol.h lists them. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define BUILTIN_SAME_OWNER ((uid_t)-1)

_Noreturn void builtin_run(char **arguments, char **variables);
int builtin_open_regular(const char *path, int flags, struct error *err);
int builtin_make_parents(char *path, uid_t owner, struct error *err);

/* Each gets the words after its name. */
int builtin_read(char **words, struct error *err);
int builtin_write(char **words, struct error *err);
int builtin_edit(char **words, struct error *err);
int builtin_list(char **words, struct error *err);
int builtin_search(char **words, struct error *err);
int builtin_pack(char **words, struct error *err);
int builtin_unpack(char **words, struct error *err);
int builtin_status(char **words, struct error *err);
int builtin_folder(char **words, struct error *err);
int builtin_move(char **words, struct error *err);
int builtin_remove(char **words, struct error *err);
int builtin_give(char **words, struct error *err);
int builtin_take(char **words, struct error *err);
int builtin_watch(char **words, struct error *err);
int builtin_connect(char **words, struct error *err);
int builtin_usage(char **words, struct error *err);
