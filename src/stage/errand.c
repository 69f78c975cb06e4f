#include "stage/errand.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/thread.h"
#include "stage/host.h"

#define READ_STEP (64 * KIB)

static int read_through(int fd, uint64_t offset, uint64_t size)
{
    char scratch[READ_STEP];
    for (uint64_t done = 0; done < size; done += sizeof scratch)
        if (pread_full(fd, scratch, min_u64(sizeof scratch, size - done), (off_t)(offset + done)) <
            0)
            return -1;
    return 0;
}

static void *run(void *argument)
{
    struct errand *errand = argument;
    int result = errand->to < 0 ? read_through(errand->from, errand->offset, errand->size)
                                : host_copy(errand->from, errand->to, errand->size);
    errand->result = result < 0 ? -errno : 0;
    errand->done = true;
    eventfd_write(errand->bell, 1);
    return NULL;
}

bool errand_start(struct errand *errand)
{
    struct error ignored;
    return thread_start(&errand->thread, run, errand, &ignored) == 0;
}

int errand_join(struct errand *errand)
{
    pthread_join(errand->thread, NULL);
    return errand->result;
}
