/* The door's open connections. Each has a slot, which names it to the supervisor, and a deadline by
 * which the guest must do its next part. Any thread may use these. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SLOT_NONE SIZE_MAX

/* Returns SLOT_NONE if the door is full. `fd` must stay open until the slot is closed. */
size_t slot_open(int fd);
void slot_close(size_t slot);
/* Gives the guest this many nanoseconds from now, or all the time it likes with 0. */
void slot_allow(size_t slot, uint64_t span);
/* Cuts off the connections whose time is up. */
void slots_sweep(void);
