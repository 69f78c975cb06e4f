/* scant-libvirt: holds one transient domain for as long as it lives. See protocol.h. It never asks
 * libvirtd to stop the domain: it exits, and the kernel kills QEMU. */
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "engine/libvirt/helper.h"
#include "vmm/vmm.h"

static _Noreturn void end(uint32_t type, const char *text)
{
    vmm_report(type, "", text);
    _exit(type == VMM_FAILED ? EXIT_REFUSED : 0);
}

static void keep_quiet(void *context, virErrorPtr error)
{
    (void)context, (void)error;
}

/* libvirt's messages can quote several lines of QEMU's. */
static int fail_in_libvirt(struct error *err, const char *action, const char *advice)
{
    error_set(err, "%s: %.700s", action, virGetLastErrorMessage());
    for (char *at = err->text; (at = strchr(at, '\n'));)
        *at = ' ';
    return fail_advise(err, "%s", advice);
}

static void on_close(virConnectPtr connection, int reason, void *context)
{
    (void)connection, (void)reason, (void)context;
    end(LIBVIRT_LOST, "the connection to libvirtd was lost");
}

static int on_lifecycle(virConnectPtr connection, virDomainPtr domain, int event, int detail,
                        void *context)
{
    (void)connection;
    static bool by_signal;
    const struct libvirt_config *config = context;
    char id[VIR_UUID_STRING_BUFLEN];
    if (virDomainGetUUIDString(domain, id) < 0 || strcmp(id, config->id) != 0)
        return 0;
    if (event == VIR_DOMAIN_EVENT_SHUTDOWN)
        by_signal = detail == VIR_DOMAIN_EVENT_SHUTDOWN_HOST;
    if (event != VIR_DOMAIN_EVENT_STOPPED)
        return 0;
    if (detail == VIR_DOMAIN_EVENT_STOPPED_DESTROYED)
        end(LIBVIRT_DESTROYED, "");
    if (detail == VIR_DOMAIN_EVENT_STOPPED_SHUTDOWN && !by_signal)
        end(VMM_STOPPED, "");
    end(LIBVIRT_LOST, "QEMU died; libvirt's log of the domain may say why");
}

static virConnectPtr connect_to_daemon(struct libvirt_config *config, struct error *err)
{
    virSetErrorFunc(NULL, keep_quiet);
    virConnectPtr connection =
        virEventRegisterDefaultImpl() < 0 ? NULL : virConnectOpen(config->uri);
    /* The cast is libvirt's way: it has one entry point for callbacks of many types. */
    if (connection && virConnectRegisterCloseCallback(connection, on_close, NULL, NULL) == 0 &&
        virConnectDomainEventRegisterAny(connection, NULL, VIR_DOMAIN_EVENT_ID_LIFECYCLE,
                                         VIR_DOMAIN_EVENT_CALLBACK(on_lifecycle), config,
                                         NULL) >= 0)
        return connection;
    fail_in_libvirt(err, "connect to libvirt",
                    "Start libvirtd, or set " LIBVIRT_URI_VARIABLE " to one that runs");
    return NULL;
}

/* QEMU does not finish starting until its devices answer, so this cannot wait for libvirt to. */
static void *hand_over(void *sockets)
{
    struct error err;
    int caught = sockets_catch_qemu(sockets, &err);
    if (caught < 0)
        end(VMM_FAILED, err.text);
    if (caught > 0)
        vmm_report_with(LIBVIRT_QEMU_STARTED, "", "", sockets);
    message_fds_close(sockets);
    return NULL;
}

static int start_domain(virConnectPtr connection, const struct libvirt_config *config,
                        struct error *err)
{
    static struct message_fds sockets;
    AUTO_BUFFER struct buffer xml = {0};
    AUTO_FREE char *capabilities = virConnectGetCapabilities(connection);
    if (!capabilities)
        return fail_in_libvirt(err, "ask libvirt what it offers", "Look in libvirtd's log");
    struct qemu_user user = domain_choose_user(capabilities);
    pthread_t thread;
    if (domain_describe(&xml, config, &user, err) < 0 ||
        sockets_listen(&sockets, config, &user, err) < 0 ||
        thread_start(&thread, hand_over, &sockets, err) < 0)
        return -1;
    virDomainPtr domain = virDomainCreateXML(
        connection, xml.data, VIR_DOMAIN_START_PAUSED | VIR_DOMAIN_START_AUTODESTROY);
    if (!domain)
        return fail_in_libvirt(err, "libvirt did not start the guest",
                               "Its QEMU must be able to read scant's kernel and to reach sockets "
                               "in TMPDIR; or use another --engine");
    char go;
    if (message_receive(VMM_FD_CONTROL, &go, 1, NULL, 0) != 1)
        return fail(err, "the supervisor has gone");
    if (virDomainResume(domain) < 0)
        return fail_in_libvirt(err, "libvirt did not resume the guest", "Look in libvirtd's log");
    return 0;
}

int main(void)
{
    static struct libvirt_config config;
    struct error err;
    if (message_receive(VMM_FD_CONTROL, &config, sizeof config, NULL, 0) != sizeof config) {
        say(LIBVIRT_PROGRAM " is started by the scant of its own build, not by hand");
        return EXIT_REFUSED;
    }
    signal(SIGPIPE, SIG_IGN);
    virConnectPtr connection = connect_to_daemon(&config, &err);
    if (!connection || start_domain(connection, &config, &err) < 0)
        end(VMM_FAILED, err.text);
    while (virEventRunDefaultImpl() == 0)
        continue;
    end(LIBVIRT_LOST, "libvirt's event loop failed");
}
