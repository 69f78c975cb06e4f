/* A probe in each role's jail makes real system calls. Each is first shown to work outside a jail,
 * on this test's own files and processes, so that a refusal is the jail's doing. */
#include "unit.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "jail/advice.h"
#include "jail/jail.h"

enum {
    SUCCEEDED = 40,
    REFUSED,
    KILLED = EXIT_SIGNAL_BASE + SIGSYS,
    HOST_FOLDER = 3
};

static const struct {
    const char *name;
    const struct jail_filter *filter;
    const char *allowed; /* the attempts that the role needs */
} roles[] = {
    {"vmm", &jail_filter_vmm, ""},     {"devices", &jail_filter_devices, ""},
    {"qemu", &jail_filter_qemu, ""},   {"door", &jail_filter_door, "internet-socket"},
    {"image", &jail_filter_image, ""}, {"review", &jail_filter_review, ""},
};

static const char *const attempts[] = {
    "open-by-path",
    "open-by-descriptor",
    "write-by-descriptor",
    "internet-socket",
    "unix-socket",
    "datagram-pair",
    "run-program",
    "run-by-descriptor",
    "fork",
    "signal",
    "trace",
    "new-namespace",
};

static char folder[] = "/tmp/scant-jail-XXXXXX", program[PATH_MAX];
static pid_t bystander;

static long attempt(const char *what, const char *file, pid_t target)
{
    char *succeed[] = {"probe", "succeed", NULL};
    int pair[2];
    if (strcmp(what, "open-by-path") == 0)
        return open(file, O_RDONLY);
    if (strcmp(what, "open-by-descriptor") == 0)
        return openat(HOST_FOLDER, "file", O_RDONLY);
    if (strcmp(what, "write-by-descriptor") == 0)
        return openat(HOST_FOLDER, "new", O_WRONLY | O_CREAT, 0600);
    if (strcmp(what, "internet-socket") == 0)
        return socket(AF_INET, SOCK_STREAM, 0);
    if (strcmp(what, "unix-socket") == 0)
        return socket(AF_UNIX, SOCK_STREAM, 0);
    if (strcmp(what, "datagram-pair") == 0)
        return socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
    if (strcmp(what, "run-program") == 0)
        return execv(program, succeed);
    if (strcmp(what, "run-by-descriptor") == 0)
        return execveat(open(program, O_PATH), "", succeed, environ, AT_EMPTY_PATH);
    if (strcmp(what, "fork") == 0)
        return fork();
    if (strcmp(what, "signal") == 0)
        return kill(target, 0);
    if (strcmp(what, "trace") == 0)
        return ptrace(PTRACE_SEIZE, target, 0, 0);
    return syscall(SYS_unshare, CLONE_NEWUSER);
}

/* The jail holds this program and its libraries, as QEMU's holds folders of libraries. */
static int probe(const char *role, const char *what, const char *file, const char *target)
{
    char own_folder[PATH_MAX];
    snprintf(own_folder, sizeof own_folder, "%.*s", (int)(strrchr(program, '/') - program),
             program);
    struct jail_mount mounts[] = {{own_folder, NULL, JAIL_EXECUTE},
                                  {"/lib", NULL, JAIL_EXECUTE},
                                  {"/lib64", NULL, JAIL_EXECUTE, true}};
    struct error err;
    for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
        if (strcmp(roles[i].name, role) == 0 &&
            jail_enter(roles[i].filter, mounts, ARRAY_SIZE(mounts), &err) < 0) {
            say("%s", err.text);
            return 1;
        }
    }
    _exit(attempt(what, file, (pid_t)strtol(target, NULL, 10)) < 0 ? REFUSED : SUCCEEDED);
}

static int run_probe(const char *role, const char *what)
{
    char file[64], target[16];
    snprintf(file, sizeof file, "%s/file", folder);
    snprintf(target, sizeof target, "%d", bystander);
    AUTO_CLOSE int host = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct process_spec spec = {
        .path = program,
        .argv = (char *[]){"probe", (char *)role, (char *)what, file, target, NULL},
        .fds = (int[]){-1, -1, STDERR_FILENO, host},
        .fd_count = 4};
    struct process child;
    struct error err;
    if ((role[0] ? jail_spawn(&spec, true, &child, &err) : process_spawn(&spec, &child, &err)) < 0)
        fail_msg("%s", err.text);
    return process_wait(&child);
}

TEST(every_attempt_works_outside_a_jail)
{
    for (size_t i = 0; i < ARRAY_SIZE(attempts); i++)
        if (run_probe("", attempts[i]) != SUCCEEDED)
            fail_msg("%s does not work even outside", attempts[i]);
}

TEST(no_role_can_do_what_it_does_not_need)
{
    for (size_t r = 0; r < ARRAY_SIZE(roles); r++) {
        for (size_t i = 0; i < ARRAY_SIZE(attempts); i++) {
            int status = run_probe(roles[r].name, attempts[i]);
            if (!strstr(roles[r].allowed, attempts[i]) && status != REFUSED && status != KILLED)
                fail_msg("%s in the jail of %s gave %d", attempts[i], roles[r].name, status);
        }
    }
}

TEST(a_helper_that_is_started_by_hand_refuses)
{
    struct error err;
    assert_int_equal(jail_enter(&jail_filter_vmm, NULL, 0, &err), -1);
    assert_non_null(strstr(err.text, "not by hand"));
}

TEST(the_advice_names_the_setting_that_forbids_namespaces)
{
    struct error err = {0};
    AUTO_CLOSE int top = open(folder, O_RDONLY | O_DIRECTORY);
    AUTO_CLOSE int kernel = folder_make(top, "kernel", &err);
    jail_advise_from(folder, &err);
    assert_non_null(strstr(err.text, "In a container"));
    assert_int_equal(file_replace(kernel, "apparmor_restrict_unprivileged_userns", "1\n", 2, &err),
                     0);
    jail_advise_from(folder, &err);
    assert_non_null(strstr(err.text, "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"));
}

static int set_up(void **state)
{
    (void)state;
    struct error err;
    AUTO_CLOSE int top = mkdtemp(folder) ? open(folder, O_RDONLY | O_DIRECTORY) : -1;
    if ((bystander = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        for (;;)
            pause();
    }
    return bystander < 0 ? -1 : file_replace(top, "file", "x", 1, &err);
}

static int tear_down(void **state)
{
    (void)state;
    struct error err;
    kill(bystander, SIGKILL);
    return tree_remove(AT_FDCWD, folder, &err);
}

int main(int argc, char **argv)
{
    if (argc == 2)
        _exit(SUCCEEDED);
    if (!realpath("/proc/self/exe", program))
        return 1;
    if (argc == 5)
        return probe(argv[1], argv[2], argv[3], argv[4]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_attempt_works_outside_a_jail),
        cmocka_unit_test(no_role_can_do_what_it_does_not_need),
        cmocka_unit_test(a_helper_that_is_started_by_hand_refuses),
        cmocka_unit_test(the_advice_names_the_setting_that_forbids_namespaces),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
