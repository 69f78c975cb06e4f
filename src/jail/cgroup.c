#include "jail/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define TOP "/sys/fs/cgroup"
#define PREFIX "scant-run-"
#define CPU_PERIOD 100000 /* the kernel's default, in microseconds */

/* The lock on a cgroup says that its run lives. */
static struct {
    int parent, own;
    char name[32];
    uint64_t memory;
} group = {-1, -1};

static int write_number(const char *name, uint64_t number, struct error *err)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, number);
    return file_write_setting(group.own, name, text) < 0 ? fail_errno(err, "set the run's %s", name)
                                                         : 0;
}

static int check_usable(const char *path, struct error *err)
{
    static const char *const wanted[] = {"cpu", "memory", "pids"};
    AUTO_BUFFER struct buffer offered = {0}, members = {0};
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    buffer_add_text(&offered, " ");
    if (folder < 0 || file_read(folder, "cgroup.controllers", 4 * KIB, &offered, err) < 0 ||
        faccessat(folder, "cgroup.procs", W_OK, AT_EACCESS) < 0)
        return fail(err, "it is not a cgroup of version 2 that you can write");
    offered.data[strcspn(offered.data, "\n")] = ' ';
    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
        char word[16];
        snprintf(word, sizeof word, " %s ", wanted[i]);
        if (!memmem(offered.data, offered.size, word, strlen(word)))
            return fail(err, "it was not given the %s controller", wanted[i]);
    }
    if (file_read(folder, "cgroup.procs", MIB, &members, err) < 0 || members.size > 0)
        return fail(err, "it has processes of its own, so it can bound no cgroup below it");
    return 0;
}

int cgroup_find(char path[PATH_MAX], struct error *err)
{
    const char *named = getenv(CGROUP_VARIABLE);
    if (named && *named) {
        text_copy(path, PATH_MAX, named);
        if (check_usable(path, err) == 0)
            return 0;
        error_prefix(err, CGROUP_VARIABLE "=%s", named);
        return fail_advise(err, "Name another, or unset the variable");
    }
    AUTO_BUFFER struct buffer list = {0};
    char own[PATH_MAX - sizeof TOP], mark = 0;
    *path = '\0';
    if (file_read(AT_FDCWD, "/proc/self/cgroup", sizeof own, &list, err) < 0 ||
        !text_starts_with(buffer_text(&list), "0::/"))
        return 0;
    snprintf(own, sizeof own, "%.*s", (int)strcspn(list.data + 3, "\n"), list.data + 3);
    snprintf(path, PATH_MAX, TOP "%s", dirname(own));
    if (getxattr(path, "user.delegate", &mark, 1) != 1 || mark != '1' ||
        check_usable(path, err) < 0)
        *path = '\0';
    return 0;
}

/* A supervisor that was killed leaves its own behind, empty. */
static void sweep(void)
{
    AUTO_STRINGS struct strings names = {0};
    folder_list(group.parent, &names, &(struct error){0});
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int other = text_starts_with(names.items[i], PREFIX)
                                   ? openat(group.parent, names.items[i], O_RDONLY | O_CLOEXEC)
                                   : -1;
        if (other >= 0 && flock(other, LOCK_EX | LOCK_NB) == 0)
            unlinkat(group.parent, names.items[i], AT_REMOVEDIR);
    }
}

static int make(const char *path, struct error *err)
{
    uint64_t number;
    group.parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (group.parent < 0 || getrandom(&number, sizeof number, 0) < 0 ||
        file_write_setting(group.parent, "cgroup.subtree_control", "+cpu +memory +pids") < 0 ||
        flock(group.parent, LOCK_EX) < 0)
        return fail_errno(err, "use the cgroup %s", path);
    sweep();
    snprintf(group.name, sizeof group.name, PREFIX "%016" PRIx64, number);
    if (mkdirat(group.parent, group.name, 0755) < 0 ||
        (group.own = openat(group.parent, group.name, O_RDONLY | O_CLOEXEC)) < 0 ||
        flock(group.own, LOCK_EX) < 0)
        return fail_errno(err, "make a cgroup in %s", path);
    return flock(group.parent, LOCK_UN);
}

int cgroup_open(uint64_t memory, uint64_t processes, uint64_t cpus, struct error *err)
{
    char path[PATH_MAX];
    if (cgroup_find(path, err) < 0)
        return -1;
    if (!*path)
        return 0;
    if (make(path, err) == 0 && cgroup_add_memory(memory, err) == 0 &&
        write_number("pids.max", processes, err) == 0 &&
        write_number("cpu.max", cpus * CPU_PERIOD, err) == 0)
        return 1;
    cgroup_close();
    return -1;
}

int cgroup_add_memory(uint64_t more, struct error *err)
{
    if (group.own < 0)
        return 0;
    group.memory += more;
    /* A kernel may be built without swap. */
    if (write_number("memory.swap.max", group.memory, err) < 0 && err->code != ENOENT)
        return -1;
    return write_number("memory.max", group.memory, err);
}

int cgroup_join(pid_t child, struct error *err)
{
    if (group.own < 0 || write_number("cgroup.procs", (uint64_t)child, err) == 0)
        return 0;
    err->code = 0; /* or it would be taken for a refusal of the namespaces */
    return fail_advise(err, "scant must itself run in the tree of cgroups that was delegated");
}

void cgroup_close(void)
{
    if (group.own >= 0)
        unlinkat(group.parent, group.name, AT_REMOVEDIR);
    close_fd(&group.own);
    close_fd(&group.parent);
    group.memory = 0;
}
