#include "kvm/probe.h"

#include <cpuid.h>

#define VMX_IN_LEAF_1_ECX (1u << 5)
#define SVM_IN_EXTENDED_LEAF_1_ECX (1u << 2)

struct leaf {
    unsigned eax, ebx, ecx, edx;
};

static struct leaf read_leaf(unsigned number)
{
    struct leaf leaf = {0};
    __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

/* Software back ends such as PVM open /dev/kvm too, but emulate a stock kernel until it dies. */
const char *kvm_cpu_problem(int kvm)
{
    (void)kvm;
    if ((read_leaf(1).ecx & VMX_IN_LEAF_1_ECX) ||
        (read_leaf(0x80000001).ecx & SVM_IN_EXTENDED_LEAF_1_ECX))
        return NULL;
    return "the CPU offers neither VT-x nor AMD-V. Turn on nested virtualization for this VM";
}

void kvm_cpu_identity(struct buffer *out)
{
    struct leaf leaves[] = {read_leaf(0), read_leaf(1), read_leaf(7), read_leaf(0xd)};
    leaves[1].ebx = 0; /* names the core that asked */
    buffer_add(out, leaves, sizeof leaves);
}
