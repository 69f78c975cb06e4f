/* What passes between the supervisor and scant-libvirt, the one program that links libvirt. It
 * talks only to libvirtd, and reads nothing that comes from the guest or from QEMU's sockets.
 *
 * It waits for a struct libvirt_config on VMM_FD_CONTROL, and answers with struct vmm_event. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "protocol/vmm.h"

#define LIBVIRT_PROGRAM "scant-libvirt"
#define LIBVIRT_URI_VARIABLE "LIBVIRT_DEFAULT_URI"
#define LIBVIRT_URI_MAX 1024
#define LIBVIRT_CONSOLE_SOCKET "log" /* beside the devices', which are named by their number */
#define LIBVIRT_FOLDER_MAX                                                                         \
    (sizeof((struct sockaddr_un *)0)->sun_path - sizeof LIBVIRT_CONSOLE_SOCKET)

struct libvirt_config {
    struct vmm_config guest;
    bool uses_kvm;
    char id[40]; /* the run's UUID */
    char uri[LIBVIRT_URI_MAX];
    char folder[LIBVIRT_FOLDER_MAX]; /* empty and the user's own, for QEMU's sockets */
};

enum libvirt_event_type {
    LIBVIRT_QEMU_STARTED = VMM_ENGINES_OWN,
    LIBVIRT_DESTROYED, /* someone had libvirt end the domain */
    LIBVIRT_LOST,      /* `text` says how QEMU or libvirtd went */
};

/* The descriptors that come with LIBVIRT_QEMU_STARTED. The domain stays paused until the supervisor
 * has answered that event with one byte. */
enum {
    LIBVIRT_FD_QEMU, /* a pidfd */
    LIBVIRT_FD_CONSOLE,
    LIBVIRT_FD_FIRST_VHOST,
};

/* The process that made a connection: 0 if it is outside this PID namespace, or -1. */
static inline pid_t libvirt_peer(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ? -1 : peer.pid;
}
