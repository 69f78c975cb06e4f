/* Sees a shell look for a program that the guest lacks, of which it otherwise tells only stderr. */
#pragma once

#include "base/error.h"

int missing_open(struct error *err);
void missing_read(void);
