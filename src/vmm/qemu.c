/* Builds QEMU's command line, enters a jail that holds QEMU and its libraries, and becomes it. */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/paths.h"
#include "base/rlimit.h"
#include "base/text.h"
#include "vmm/vmm.h"

#define MOUNTS_MAX 24
/* Beside the guest's memory: for generated code, libraries and the heap; and for each thread. */
#define OWN_MEMORY GIB
#define STACK_SIZE (8 * MIB)

static const char *const plain_options[][2] = {
    {"-nodefaults"},
    {"-no-user-config"},
    {"-no-reboot"},
    {"-display", "none"},
    {"-accel", "tcg,tb-size=256"},
    {"-serial", "stdio"},
    {"-sandbox", "on,spawn=deny,obsolete=deny"},
    {"-kernel", "/kernel"},
    {"-initrd", "/initramfs"},
};

/* Where the system keeps libraries, and where QEMU's own prefix keeps modules and firmware. */
static const char *const system_folders[] = {"/lib", "/lib64", "/usr/lib", "/usr/lib64"};
static const char *const prefix_folders[] = {"lib", "lib64", "share/qemu", "share/seabios"};

static void build_options(const struct vmm_config *config, struct strings *options)
{
    AUTO_BUFFER struct buffer arguments = {0};
    strings_add(options, config->qemu);
    vmm_qemu_machine(config->cpus, options, &arguments);
    for (size_t i = 0; i < ARRAY_SIZE(plain_options); i++)
        for (size_t j = 0; j < 2 && plain_options[i][j]; j++)
            strings_add(options, plain_options[i][j]);
    strings_add(options, "-smp");
    strings_printf(options, "%u", config->cpus);
    strings_add(options, "-m");
    strings_printf(options, "%" PRIu64 "M", config->memory / MIB);
    strings_add(options, "-object");
    strings_printf(options, "memory-backend-memfd,id=ram,share=on,dump=off,size=%" PRIu64,
                   config->memory);
    vmm_qemu_devices(config, NULL, options);
    strings_add(options, "-append");
    strings_printf(options, "%s %s", buffer_text(&arguments), config->kernel_arguments);
    options->failed |= arguments.failed;
}

static int enter_jail(const char *qemu, const char *kernel, const char *initramfs,
                      struct error *err)
{
    /* Landlock's rules follow files, not names, so the loader may run under any path. */
    struct jail_mount mounts[MOUNTS_MAX] = {
        {qemu, NULL, JAIL_EXECUTE},
        {vmm_qemu_loader, "/loader", JAIL_EXECUTE},
        {kernel, "/kernel", JAIL_READ},
        {initramfs, "/initramfs", JAIL_READ},
        {"/etc/ld.so.cache", NULL, JAIL_READ, true},
    };
    size_t count = 5;
    char prefix[PATH_MAX];
    text_copy(prefix, sizeof prefix, qemu);
    const char *top = dirname(dirname(prefix));
    AUTO_STRINGS struct strings folders = {0};
    for (size_t i = 0; i < ARRAY_SIZE(system_folders); i++)
        strings_add(&folders, system_folders[i]);
    for (size_t i = 0; i < ARRAY_SIZE(prefix_folders); i++) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/%s", top, prefix_folders[i]);
        if (!strings_has(&folders, folder))
            strings_add(&folders, folder);
    }
    if (folders.failed)
        return fail_memory(err);
    for (size_t i = 0; i < folders.count; i++)
        mounts[count++] = (struct jail_mount){folders.items[i], NULL, JAIL_EXECUTE, true};
    return jail_enter(&jail_filter_qemu, mounts, count, err);
}

/* The guest's memory is a file, and the largest that QEMU has. */
static int bound_memory(const struct vmm_config *config, struct error *err)
{
    if (rlimit_lower(RLIMIT_STACK, STACK_SIZE) < 0 ||
        rlimit_lower(RLIMIT_FSIZE, config->memory) < 0 ||
        rlimit_lower(RLIMIT_AS, config->memory + OWN_MEMORY + 2 * STACK_SIZE * config->cpus) < 0)
        return fail_errno(err, "bound QEMU's memory");
    return 0;
}

int vmm_become_qemu(const struct vmm_config *config, struct error *err)
{
    AUTO_STRINGS struct strings options = {0};
    AUTO_FREE char *kernel = paths_libexec(VMM_KERNEL, err);
    AUTO_FREE char *initramfs = paths_libexec(VMM_INITRAMFS, err);
    if (!kernel || !initramfs)
        return -1;
    build_options(config, &options);
    if (options.failed)
        return fail_memory(err);
    if (bound_memory(config, err) < 0 || enter_jail(config->qemu, kernel, initramfs, err) < 0)
        return -1;
    int program = open(config->qemu, O_PATH | O_CLOEXEC);
    fcntl(VMM_FD_CONTROL, F_SETFD, FD_CLOEXEC);
    /* Each further arena would reserve 64 MiB of the bound. */
    execveat(program, "", options.items, (char *[]){"MALLOC_ARENA_MAX=2", NULL}, AT_EMPTY_PATH);
    return fail_errno(err, "run %s", config->qemu);
}
