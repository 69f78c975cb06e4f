/* The supervisor's side of the libvirt engine, which links nothing of libvirt. */
#pragma once

#include "base/message.h"
#include "engine/engine.h"

int managed_choose(struct engine *engine, struct error *err);
const char *managed_boundary(const struct engine *engine);
/* Adds scant-libvirt to the guest's processes. */
int managed_spawn(struct guest *guest, const struct engine *engine, const char *id, int console,
                  struct error *err);
/* Has libvirt start QEMU. */
int managed_start(struct guest *guest, struct error *err);
/* Takes what came with VMM_QEMU_STARTED. */
void managed_take_qemu(struct guest *guest, struct message_fds *fds);
/* Gives the VMM its configuration and QEMU's connections, and has the domain resumed. */
int managed_resume(struct guest *guest, struct error *err);
void managed_close(struct guest *guest);
