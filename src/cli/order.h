/* An order of the operator's to a live run. */
#pragma once

#include "protocol/control.h"

/* Prints what the run says that it did. */
int order_give(const struct record *record, const struct control_message *request,
               struct error *err);
