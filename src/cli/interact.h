/* Joins this process's streams, signals and keys to a command in another process's run. */
#pragma once

#include "client/client.h"

/* All zero if the command's streams and its connection came to their end. */
struct interaction {
    int signal_number; /* that told scant to stop */
    bool killed, left; /* by the keys */
};

/* `flags` are the command's GUEST_EXEC_TERMINAL*. After a signal, or if it is left, it is
 * cancelled. */
int interact(struct scant_vm *vm, struct scant_process *process, uint32_t flags, bool may_leave,
             struct interaction *how, struct error *err);
