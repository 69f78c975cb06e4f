#include "containers.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/memory.h"
#include "guest_protocol.h"
#include "lister.h"
#include "sudo.h"
#include "system.h"

#define CONTROLLERS "+cpu +cpuset +io +memory +pids"
#define DAEMON_LOG GUEST_RUN_FOLDER "/containers.log"
#define PASSED_SOCKET 3 /* where systemd would put it */

static struct loop *containers_loop;
static struct watch listener;
static struct strings variables;
static char own_id[32] = "LISTEN_PID=";

/* Each takes the socket over. podman's speaks Docker's API, which is enough for compose. */
static _Noreturn void become_daemon(void)
{
    static char *const daemons[][5] = {{"dockerd", "--host=fd://"},
                                       {"podman", "system", "service", "--time=0"}};
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    umask(022);
    setsid();
    int log = open(DAEMON_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    dup2(listener.fd, PASSED_SOCKET);
    snprintf(own_id, sizeof own_id, "LISTEN_PID=%d", getpid());
    variables.items[0] = own_id;
    environ = variables.items;
    for (size_t i = 0; i < ARRAY_SIZE(daemons); i++)
        execvp(daemons[i][0], daemons[i]);
    _exit(EXIT_NOT_FOUND);
}

static void on_first_call(struct watch *watch, uint32_t events)
{
    (void)events;
    lister_hold();
    long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    lister_release();
    if (child == 0)
        become_daemon();
    loop_drop(containers_loop, watch);
}

int containers_setup(struct loop *loop, const char *body, size_t size, struct error *err)
{
    static const struct sockaddr_un address = {AF_UNIX, "/run/docker.sock"};
    if (containers_loop)
        return 0;
    strings_add(&variables, own_id);
    strings_add(&variables, "LISTEN_FDS=1");
    for (const char *at = body; at < body + size; at += strlen(at) + 1)
        strings_add(&variables, at);
    if (variables.failed)
        return fail_memory(err);
    AUTO_CLOSE int control = open(SYSTEM_CGROUPS "/cgroup.subtree_control", O_WRONLY | O_CLOEXEC);
    if (write_full(control, CONTROLLERS, strlen(CONTROLLERS)) < 0)
        return fail_errno(err, "turn the cgroup controllers on");
    sudo_wrap("podman");
    sudo_wrap("buildah");
    containers_loop = loop;
    listener = (struct watch){socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), on_first_call};
    unlink(address.sun_path);
    if (listener.fd < 0 || bind(listener.fd, (const void *)&address, sizeof address) < 0 ||
        listen(listener.fd, SOMAXCONN) < 0 || loop_watch(loop, &listener, EPOLLIN) < 0)
        return fail_errno(err, "listen on %s", address.sun_path);
    return 0;
}
