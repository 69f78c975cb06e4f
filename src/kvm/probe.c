#include "kvm/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "base/fd.h"

#define DEVICE "/dev/kvm"

int kvm_probe(struct error *err)
{
    AUTO_CLOSE int kvm = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (kvm < 0 && (errno == EACCES || errno == EPERM))
        return fail(err, DEVICE ": permission denied. Join the kvm group (sudo usermod -aG kvm "
                                "$USER) and log in again");
    if (kvm < 0 && (errno == ENOENT || errno == ENODEV || errno == ENXIO))
        return fail(err, DEVICE " is missing. Turn on virtualization in the firmware, or pass the "
                                "device into this container or VM");
    if (kvm < 0)
        return fail_errno(err, DEVICE);
    const char *problem = kvm_cpu_problem(kvm);
    if (problem)
        return fail(err, DEVICE " cannot run Linux: %s", problem);
    if (ioctl(kvm, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
        return fail(err, DEVICE " does not answer as KVM does. Load the kvm module");
    return take_fd(&kvm);
}
