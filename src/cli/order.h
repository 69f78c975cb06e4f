/* An order of the operator's to a live run. */
#pragma once

#include "client/client.h"
#include "protocol/control.h"

/* Prints what the run says that it did. */
int order_give(const struct record *record, const struct control_message *request,
               struct error *err);

/* Finds a run that is running, as scant_attach finds any. */
struct scant_vm *order_attach(const char *run, struct error *err);
/* Turns the outcome of a call about snapshots into a status, and says if there is no memory. */
int order_tell_outcome(int outcome, const char *what_follows);
