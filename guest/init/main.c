/* The guest's PID 1. Up to agent_open it does only what is the same for every run of an image. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent.h"
#include "exec.h"
#include "pressure.h"
#include "system.h"

static int serve(struct error *err)
{
    struct loop loop;
    const char *groups = getenv(GUEST_DISK_GROUPS), *free_bytes = getenv(GUEST_DISK_FREE);
    if (!groups || !free_bytes)
        return fail(err, "the kernel's command line does not give the size of the disk");
    signal(SIGPIPE, SIG_IGN);
    if (system_boot(strtoull(groups, NULL, 10), strtoull(free_bytes, NULL, 10), err) < 0 ||
        loop_open(&loop, err) < 0 || exec_open(&loop, err) < 0 || pressure_watch(&loop, err) < 0 ||
        agent_open(&loop, err) < 0)
        return -1;
    while (loop_step(&loop, -1) >= 0)
        continue;
    return fail_errno(err, "wait for events");
}

int main(void)
{
    struct error err;
    if (getpid() != 1)
        return EXIT_REFUSED;
    serve(&err);
    agent_give_up(&err);
}
