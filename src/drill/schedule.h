/* Has the drill run by itself: a systemd user timer where there is a user manager, else a cron
 * line. */
#pragma once

#include "base/buffer.h"

/* `when` is hourly, daily, weekly or off. `command` is the drill's whole command line. */
int drill_schedule(const char *when, const struct strings *command, struct error *err);
