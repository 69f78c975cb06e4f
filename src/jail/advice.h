/* Works out why a host forbids user namespaces or Landlock. */
#pragma once

#include "base/error.h"

/* Adds the remedy to `err`, and returns -1. */
int jail_advise(struct error *err);
/* The same, from the settings under `sysctl` rather than /proc/sys. */
int jail_advise_from(const char *sysctl, struct error *err);
/* Sets `err` from the errno with which Landlock's version was refused, and returns -1. */
int jail_advise_on_landlock(int code, struct error *err);
