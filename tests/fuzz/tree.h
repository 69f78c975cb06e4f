/* A small workspace, a folder beside it that nothing may touch, and names that lead to both. */
#pragma once

#include <stdbool.h>

#include "fuzz.h"

#define TREE_WORKSPACE "work"
#define TREE_SECRET "the secret" /* is in each file that is hidden or outside */
#define TREE_HIDDEN "hidden"

/* Makes the folder outside, once. Returns an inotify descriptor that tells of any use of it. */
int tree_watch_outside(void);
/* Makes the workspace anew, and opens it. */
int tree_make(void);
/* Has the descriptor tell of changes to the workspace too. */
void tree_watch_workspace(int watcher);
void tree_require_untouched(int watcher);

/* One byte chooses a name, which may be no valid one. */
const char *tree_name(struct input *in);
/* One byte gives a mode of any type. */
uint32_t tree_mode(struct input *in);
