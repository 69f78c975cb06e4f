/* The server's one VM at a time, started when a tool first needs it, and its forks. Any thread may
 * call these. */
#pragma once

#include "plan/plan.h"
#include "scant.h"

#define MACHINE_RESETS_MAX 100
#define MACHINE_FORKS_MAX 1024 /* in all */
#define MACHINE_FORKS_AT_ONCE 16

void machine_open(const struct plan *plan);
const struct plan *machine_plan(void);
/* The VM, or the fork that has this id. The handle stays good for as long as the process lives. */
struct scant_vm *machine_get(const char *fork, struct error *err);
/* As scant_fork. */
int machine_fork(struct scant_vm *vm, const char *snapshot, struct scant_vm **forks, size_t count,
                 struct error *err);
/* Ends the VM and starts another. That must never get the client round a stop or a limit. */
int machine_reset(struct buffer *report, struct error *err);
/* Adds the next step to the error of a VM that has ended. Returns -1. */
int machine_advise(struct error *err);
void machine_end(void);
