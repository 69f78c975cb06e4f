/* The host's folders in the guest: the one mount, and the places at which its shares appear. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "guest_protocol.h"

/* The first waits for no answer from the host, so a template has it done. */
void shares_open(void);
int shares_mount(const struct guest_setup *setup, char *places, size_t size, struct error *err);
/* Has the host stamp files by this clock. */
int shares_tell_time(struct error *err);
void shares_sync(void);
bool shares_have_workspace(void);
/* A path as seen from the workspace, by either way to that; NULL if it is elsewhere. */
const char *shares_in_workspace(const char *path);
