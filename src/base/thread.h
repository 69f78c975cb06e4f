/* Threads with small stacks: the default of 8 MiB could be backed by huge pages. */
#pragma once

#include <pthread.h>

#include "base/error.h"

int thread_start(pthread_t *thread, void *(*work)(void *), void *argument, struct error *err);
