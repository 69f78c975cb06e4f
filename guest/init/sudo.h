/* init as sudo. A run with --sudo has a set-id copy of it, which needs nothing of the image and
 * asks for no password. */
#pragma once

#include "base/error.h"

/* Makes the copy, and its other names. */
int sudo_install(struct error *err);
/* If the image has this program in /usr/bin, its name comes to mean `sudo NAME`. */
void sudo_wrap(const char *name);
/* Under another name than sudo, it runs that program as root. Returns only with an exit status. */
int sudo_main(char **arguments);
