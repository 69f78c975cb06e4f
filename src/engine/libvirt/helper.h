/* The parts of scant-libvirt. */
#pragma once

#include "base/buffer.h"
#include "base/message.h"
#include "engine/libvirt/protocol.h"

/* Whom QEMU is to run as. */
struct qemu_user {
    uid_t uid;
    gid_t gid;
    bool is_chosen; /* false if the daemon can only run it as itself */
};

/* domain.c */
struct qemu_user domain_choose_user(const char *capabilities);
int domain_describe(struct buffer *xml, const struct libvirt_config *config,
                    const struct qemu_user *user, struct error *err);

/* sockets.c: in the order of LIBVIRT_FD_*, with a place left for the pidfd. */
int sockets_listen(struct message_fds *sockets, const struct libvirt_config *config,
                   const struct qemu_user *user, struct error *err);
/* Turns them into QEMU's connections, and returns 1. From then on, the kernel kills QEMU when this
 * process ends. Returns 0 if QEMU has died already. */
int sockets_catch_qemu(struct message_fds *sockets, struct error *err);

/* machine_ARCH.c: all that depends on the architecture. */
struct domain_machine {
    const char *arch, *type; /* as libvirt names them */
    const char *properties;  /* of the machine, that libvirt has no words for */
};
extern const struct domain_machine domain_machine;
void domain_kernel_arguments(const struct libvirt_config *config, struct buffer *arguments);
