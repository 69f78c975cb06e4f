/* Threads that nobody waits for: a door ends only by being killed. */
#pragma once

#include <pthread.h>

#define THREAD_STACK_SIZE (512u << 10)

static inline int thread_start(void *(*run)(void *context), void *context)
{
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) != 0)
        return -1;
    int failed = pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE) ||
                 pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) ||
                 pthread_create(&thread, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    return failed ? -1 : 0;
}
