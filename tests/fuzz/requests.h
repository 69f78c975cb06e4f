/* A guest's requests to the mount, through the virtio-fs device, over the tree of tree.h. */
#pragma once

#include "driver.h"

/* Makes the tree, and returns the workspace. */
int requests_setup(void);
/* Sends those of the input, and waits for the replies. In bunches, they meet those set aside. */
void requests_play(struct driver *driver, struct input *in, bool in_bunches);
void requests_check_tree(void);
