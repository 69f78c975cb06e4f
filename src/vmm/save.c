/* Adds the guest, as it is at one instant, to its chain of snapshots. */
#include <semaphore.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "kvm/state.h"
#include "virtio/fs.h"
#include "vmm/vmm.h"

/* An interrupt controller may be caught in a state that KVM cannot tell. */
#define ATTEMPTS 8

enum {
    FILE_STATE,
    FILE_DISK,
    FILE_PAGEMAP
};

static sem_t resting, going_on, gone_on;

static void on_rest(struct watch *watch, uint32_t events)
{
    (void)events;
    struct device *device = CONTAINER_OF(watch, struct vmm_rester, watch)->device;
    if (device->type->drain)
        device->type->drain(device);
    sem_post(&resting);
    while (sem_wait(&going_on) < 0)
        continue;
    sem_post(&gone_on);
}

int vmm_prepare_to_save(struct vmm_devices *devices, struct error *err)
{
    sem_init(&resting, 0, 0);
    sem_init(&going_on, 0, 0);
    sem_init(&gone_on, 0, 0);
    devices->rest = eventfd(0, EFD_CLOEXEC);
    for (size_t i = 0; i < devices->count; i++) {
        devices->resters[i] = (struct vmm_rester){{devices->rest, on_rest}, devices->list[i]};
        if (loop_watch(&devices->list[i]->loop, &devices->resters[i].watch, EPOLLIN | EPOLLET) < 0)
            return fail_errno(err, "set up the devices");
    }
    return 0;
}

static void await_all(const struct vmm_devices *devices, sem_t *semaphore)
{
    for (size_t left = devices->count; left > 0;)
        left -= sem_wait(semaphore) == 0;
}

static void come_to_rest(struct vmm_devices *devices)
{
    if (devices->vm)
        vm_pause(devices->vm);
    eventfd_write(devices->rest, 1);
    await_all(devices, &resting);
}

static int go_on(struct vmm_devices *devices, struct error *err)
{
    for (size_t i = 0; i < devices->count; i++)
        sem_post(&going_on);
    await_all(devices, &gone_on);
    return devices->vm ? vm_start(devices->vm, err) : 0;
}

/* Returns the disk's frozen file. Until it does, the chain is as it was. */
static int write_link(struct vmm_devices *devices, bool whole, const int *files, struct error *err)
{
    AUTO_BUFFER struct buffer disk = {0};
    struct vm *vm = devices->vm;
    int file = files[FILE_STATE], result = vm ? vm_save_machine(vm, file, err) : 0;
    if (result < 0)
        return result;
    if ((vm && vm_save_memory(vm, files[FILE_PAGEMAP], whole, file, err) < 0) ||
        layer_save(devices->layer, whole, &disk, err) < 0 ||
        saved_put(file, SAVED_DISK, &disk, err) < 0)
        return -1;
    return layer_freeze(devices->layer, whole, files[FILE_DISK], err);
}

static int write_stages(struct fuse_server *server, int file, struct error *err)
{
    AUTO_BUFFER struct buffer stages = {0}, bounds = {0};
    if (fuse_server_save(server, &stages, &bounds, err) < 0 ||
        saved_put(file, SAVED_STAGES, &stages, err) < 0)
        return -1;
    return saved_put(file, SAVED_BOUNDS, &bounds, err);
}

/* The vCPUs go on while the stages are written, and only requests to the mount wait for that. */
int vmm_save(struct vmm_devices *devices, bool whole, struct message_fds *files, struct error *err)
{
    struct error problem = {0};
    int frozen, file = files->fds[FILE_STATE];
    for (int attempt = 1;; attempt++) {
        come_to_rest(devices);
        if ((frozen = write_link(devices, whole, files->fds, &problem)) >= 0)
            break;
        if (go_on(devices, err) < 0)
            return -1;
        if (frozen != VM_STATE_REFUSED || attempt == ATTEMPTS) {
            vmm_report(VMM_NOT_SAVED, "", problem.text);
            return 0;
        }
        clock_sleep(MILLISECOND);
    }
    take_fd(&files->fds[FILE_DISK]);
    struct device *mount = vmm_mount_of(devices);
    struct fuse_server *server = mount ? fs_lock(mount) : NULL;
    if ((devices->vm && vm_map_memory(devices->vm, file, err) < 0) || go_on(devices, err) < 0)
        return -1;
    bool has_stages = !server || write_stages(server, file, &problem) == 0;
    if (mount)
        fs_unlock(mount);
    vmm_report_with(VMM_SAVED, "", has_stages ? "" : problem.text,
                    &(struct message_fds){{frozen}, 1});
    return 0;
}
