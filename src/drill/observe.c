#include "drill/observe.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/engine.h"
#include "protocol/door.h"
#include "protocol/vmm.h"
#include "switch/warden.h"

static void on_death(struct watch *watch, uint32_t events)
{
    (void)events;
    struct observed *process = CONTAINER_OF(watch, struct observed, watch);
    process->died = clock_now();
    loop_watch(process->observer->loop, watch, 0);
}

static void on_disk(struct watch *watch, uint32_t events)
{
    (void)events;
    struct observer *observer = CONTAINER_OF(watch, struct observer, disk);
    struct inotify_event event;
    if (read(watch->fd, &event, sizeof event) == sizeof event && (event.mask & IN_DELETE_SELF))
        observer->disk_released = clock_now();
    loop_watch(observer->loop, watch, 0);
}

static bool is_observed(const struct observer *observer, pid_t pid)
{
    for (size_t i = 0; i < observer->count; i++)
        if (observer->processes[i].pid == pid && !observer->processes[i].died)
            return true;
    return false;
}

/* Adds the first process, a child of one that is observed, or one that a daemon runs for a run. */
static int consider(struct observer *observer, pid_t pid, const struct strings *ids,
                    struct error *err)
{
    AUTO_CLOSE int pidfd = process_open(pid);
    struct process_facts facts;
    if (pidfd < 0 || is_observed(observer, pid) || process_describe(pid, &facts, err) < 0)
        return 0;
    bool belongs = observer->count == 0 || is_observed(observer, facts.parent);
    for (size_t i = 0; !belongs && i < ids->count; i++)
        belongs = engine_delegated(pid, facts.name, ids->items[i]);
    if (!belongs)
        return 0;
    if (observer->count == OBSERVED_MAX)
        return fail(err, "the run has more than %d processes", OBSERVED_MAX);
    struct observed *process = &observer->processes[observer->count++];
    *process = (struct observed){{take_fd(&pidfd), on_death}, observer, pid};
    text_copy(process->name, sizeof process->name, facts.name);
    if (loop_watch(observer->loop, &process->watch, EPOLLIN) < 0)
        return fail_errno(err, "watch process %d", pid);
    return 0;
}

static struct short_text disk_path(const struct observer *observer)
{
    const struct observed *vmm = observer_find(observer, VMM_PROGRAM);
    struct short_text path;
    snprintf(path.text, sizeof path.text, "/proc/%d/fd/%d", vmm ? vmm->pid : 0, VMM_FD_LAYER);
    return path;
}

int observer_look_again(struct observer *observer, const struct strings *ids, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int all = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder_list(all, &names, err) < 0)
        return -1;
    for (size_t known = 0; known < observer->count;) {
        known = observer->count;
        for (size_t i = 0; i < names.count; i++) {
            pid_t pid = (pid_t)strtol(names.items[i], NULL, 10);
            if (pid > 0 && consider(observer, pid, ids, err) < 0)
                return -1;
        }
    }
    return 0;
}

int observer_open(struct observer *observer, struct loop *loop, pid_t supervisor,
                  const struct strings *ids, struct error *err)
{
    *observer = (struct observer){.loop = loop, .disk = {inotify_init1(IN_CLOEXEC), on_disk}};
    if (consider(observer, supervisor, ids, err) < 0 || observer_look_again(observer, ids, err) < 0)
        return -1;
    if (inotify_add_watch(observer->disk.fd, disk_path(observer).text, IN_DELETE_SELF) < 0 ||
        loop_watch(loop, &observer->disk, EPOLLIN) < 0)
        return fail_errno(err, "watch the guest's disk");
    return 0;
}

void observer_close(struct observer *observer)
{
    if (!observer->loop)
        return;
    for (size_t i = 0; i < observer->count; i++)
        process_signal(observer->processes[i].watch.fd, SIGKILL);
    for (size_t i = 0; i < observer->count; i++) {
        wait_for(observer->processes[i].watch.fd, POLLIN, 10000);
        loop_drop(observer->loop, &observer->processes[i].watch);
    }
    loop_drop(observer->loop, &observer->disk);
}

const struct observed *observer_find(const struct observer *observer, const char *name)
{
    for (size_t i = 1; i < observer->count; i++)
        if (text_starts_with(observer->processes[i].name, name))
            return &observer->processes[i];
    return NULL;
}

uint64_t observer_all_dead(const struct observer *observer, const char *name)
{
    uint64_t last = 1;
    for (size_t i = 0; i < observer->count; i++) {
        if (!text_starts_with(observer->processes[i].name, name))
            continue;
        if (!observer->processes[i].died)
            return 0;
        last = max_u64(last, observer->processes[i].died);
    }
    return last;
}

/* The supervisor, the warden and the doors are not the VM. */
uint64_t observer_vm_cpu_time(const struct observer *observer)
{
    uint64_t used = 0;
    for (size_t i = 1; i < observer->count; i++) {
        const struct observed *process = &observer->processes[i];
        if (strcmp(process->name, WARDEN_NAME) != 0 && strcmp(process->name, DOOR_PROGRAM) != 0)
            used += process_cpu_time(process->pid);
    }
    return used;
}

uint64_t observer_disk_bytes(const struct observer *observer)
{
    struct stat status;
    return stat(disk_path(observer).text, &status) < 0 ? 0 : (uint64_t)status.st_blocks * 512;
}

uint64_t observe_folder(const char *path)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    uint64_t sum = 0;
    folder_list(folder, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (fstatat(folder, names.items[i], &status, 0) == 0)
            sum += (uint64_t)(status.st_size + status.st_mtim.tv_sec + status.st_mtim.tv_nsec);
    }
    return sum;
}
