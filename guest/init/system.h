/* Makes the guest a working system: its disk, mounts, loopback, clock and entropy. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "guest_protocol.h"

#define SYSTEM_CGROUPS "/sys/fs/cgroup"

int system_boot(uint64_t disk_groups, uint64_t free_bytes, struct error *err);
/* Gives it a seed and a time of its own. */
int system_renew(const struct guest_setup *setup, struct error *err);
/* That, and all else that belongs to one run. */
int system_setup(const struct guest_setup *setup, char *places, size_t size, struct error *err);
/* The workspace's files follow. `time` is in nanoseconds since 1970. */
int system_set_clock(uint64_t time, struct error *err);
int system_write_file(const struct guest_file *file, char *path, const void *content, size_t size,
                      struct error *err);
/* One of the kernel's memory counters, or 0. */
unsigned long system_counter(const char *name);
/* GUEST_OUT_OF_MEMORY and GUEST_OUT_OF_DISK, as far as they explain a command's failure. */
uint32_t system_shortages(void);
