#include "kvm/probe.h"

#include <linux/kvm.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>

/* The device exists only where Linux runs at EL2, so the CPU itself needs no check. */
const char *kvm_cpu_problem(int kvm)
{
    if (ioctl(kvm, KVM_CHECK_EXTENSION, KVM_CAP_IRQCHIP) != 0)
        return NULL;
    return "the machine has no GIC that KVM can give to a guest";
}

void kvm_cpu_identity(struct buffer *out)
{
    uint64_t facts[] = {getauxval(AT_HWCAP), getauxval(AT_HWCAP2), 0};
    __asm__("mrs %0, cntfrq_el0" : "=r"(facts[2]));
    buffer_add(out, facts, sizeof facts);
    /* Cores may differ in their errata, and a saved guest works around only those it booted on. */
    cpu_set_t cores = {0};
    (void)sched_getaffinity(0, sizeof cores, &cores);
    buffer_add(out, &cores, sizeof cores);
}
