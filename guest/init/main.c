/* The guest's PID 1. Up to requests_open it does only what is the same for every run of an image.
 * Under other names, this program is modprobe and sudo. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/reboot.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "channel.h"
#include "exec.h"
#include "modules.h"
#include "pressure.h"
#include "requests.h"
#include "sudo.h"
#include "system.h"

/* Left to the kernel, a crash would hang the guest: a lister that waits for the host cannot be
 * killed, so init would never finish dying. */
static void on_crash(int signal_number)
{
    if (getpid() == 1) {
        static const char line[] = "<0>" GUEST_INIT_FAILED "it crashed\n";
        write_full(STDERR_FILENO, line, sizeof line - 1);
        reboot(RB_AUTOBOOT);
    }
    raise(signal_number);
}

static void catch_crashes(void)
{
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
    for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
        sigaction(fatal[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_RESETHAND},
                  NULL);
}

static int serve(struct error *err)
{
    struct loop loop;
    const char *groups = getenv(GUEST_DISK_GROUPS), *free_bytes = getenv(GUEST_DISK_FREE);
    if (!groups || !free_bytes)
        return fail(err, "the kernel's command line does not give the size of the disk");
    signal(SIGPIPE, SIG_IGN);
    catch_crashes();
    if (system_boot(strtoull(groups, NULL, 10), strtoull(free_bytes, NULL, 10), err) < 0 ||
        loop_open(&loop, err) < 0 || exec_open(&loop, err) < 0 || pressure_watch(&loop, err) < 0 ||
        requests_open(&loop, err) < 0)
        return -1;
    while (loop_step(&loop, -1) >= 0)
        continue;
    return fail_errno(err, "wait for events");
}

int main(int argc, char **argv)
{
    struct error err;
    if (argc == 0)
        return EXIT_REFUSED;
    if (strcmp(argv[0], MODULES_LOADER) == 0 ||
        strcmp(program_invocation_short_name, "modprobe") == 0)
        return modules_main(argv + 1);
    if (getpid() != 1 || strcmp(argv[0], "/init") != 0)
        return sudo_main(argv);
    serve(&err);
    channel_give_up(&err);
}
