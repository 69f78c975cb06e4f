/* The server's one VM at a time, started when a tool first needs it. Any thread may call these. */
#pragma once

#include "plan/plan.h"
#include "scant.h"

#define MACHINE_RESETS_MAX 100

void machine_open(const struct plan *plan);
const struct plan *machine_plan(void);
/* The handle stays good for as long as the process lives. */
struct scant_vm *machine_get(struct error *err);
/* Ends the VM and starts another. That must never get the client round a stop or a limit. */
int machine_reset(struct buffer *report, struct error *err);
/* Adds the next step to the error of a VM that has ended. Returns -1. */
int machine_advise(struct error *err);
void machine_end(void);
