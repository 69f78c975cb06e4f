/* This process's own limits, which its children inherit. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

/* Lowers one for good, unless it is lower already. Sets errno. */
int rlimit_lower(int resource, uint64_t most);
/* Lets this process open as many files as its hard limit allows. */
void rlimit_allow_all_files(void);
