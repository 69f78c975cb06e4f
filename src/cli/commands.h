/* Every command, in the order of --help, and then NULL. The build makes the list. */
#pragma once

#include "cli/command.h"

extern const struct command *const commands[];
/* For each command, the heading of the group that it starts, or NULL. */
extern const char *const command_headings[];
