/* What every image gets, whatever it was made from, so that init has nothing to write at start. */
#pragma once

#include "base/json.h"
#include "image/tree.h"

/* Adds the mount points, the two users, and the files that resolve names. */
int furnish_tree(struct tree *tree, struct error *err);
/* Adds to /etc/passwd or /etc/group each of `lines` whose name and id it does not have yet. */
int furnish_accounts(struct tree *tree, const char *path, const char *lines, struct error *err);
bool furnish_has_shell(struct tree *tree);
/* Furnishes the tree, completes the label with "shell" and a PATH, and writes both to `fd`. */
int furnish_and_write(struct tree *tree, cJSON *label, int fd, struct error *err);
