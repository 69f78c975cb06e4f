/* The qemu engine: a jailed QEMU emulates the CPU, and scant's VMM serves its devices. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/internal.h"

static int find_qemu(struct engine *engine, struct error *err)
{
    struct utsname system;
    char name[96];
    uname(&system);
    snprintf(name, sizeof name, "qemu-system-%s", system.machine);
    AUTO_FREE char *found = program_find(name);
    engine->qemu = found ? realpath(found, NULL) : NULL;
    if (!engine->qemu)
        return fail(err,
                    "the qemu engine needs %s, which is not on PATH. Install QEMU (on Debian: "
                    "sudo apt install qemu-system)",
                    name);
    return 0;
}

static const char *boundary(const struct engine *engine)
{
    (void)engine;
    return "an emulator is no security boundary, so the jail around QEMU is the only one";
}

/* QEMU gets its ends of the device sockets, and none of the run's files. */
static int spawn(struct guest *guest, struct vmm_files *files, const char *id, struct error *err)
{
    (void)id;
    struct vmm_files qemus = vmm_no_files(VMM_FD_FIRST_PORT, files->fds[STDOUT_FILENO]);
    AUTO_FDS struct message_fds sockets = {0};
    for (int fd = VMM_FD_FIRST_VHOST; fd < VMM_FD_FIRST_PORT; fd++, sockets.count += 2) {
        int *pair = &sockets.fds[sockets.count];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
            return fail_errno(err, "make a socket for QEMU");
        files->fds[fd] = pair[0];
        qemus.fds[fd] = pair[1];
    }
    text_copy(guest->config.qemu, sizeof guest->config.qemu, guest->engine->qemu);
    if (guest_add_vmm(guest, (struct member){.name = "the VMM"}, files, err) < 0)
        return -1;
    return guest_add_vmm(guest, (struct member){.name = "QEMU", .is_machine = true}, &qemus, err);
}

static int release(struct guest *guest, struct error *err)
{
    if (vmm_send_config(guest->members[0].control.fd, &guest->config, NULL, err) < 0)
        return -1;
    guest->config.mode = VMM_QEMU;
    return vmm_send_config(guest->members[1].control.fd, &guest->config, NULL, err);
}

const struct engine_ops engine_qemu = {
    .name = ENGINE_QEMU,
    .mode = VMM_DEVICES,
    .warning = "using the slower qemu engine",
    .open = find_qemu,
    .boundary = boundary,
    .spawn = spawn,
    .release = release,
};
