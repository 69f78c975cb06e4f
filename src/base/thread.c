#include "base/thread.h"

#include <errno.h>

#define STACK_SIZE (1 << 20)

int thread_start(pthread_t *thread, void *(*work)(void *), void *argument, struct error *err)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int cause = pthread_create(thread, &attributes, work, argument);
    pthread_attr_destroy(&attributes);
    errno = cause;
    return cause ? fail_errno(err, "start a thread") : 0;
}
