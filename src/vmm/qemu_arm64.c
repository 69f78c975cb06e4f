#include "kvm/arm64/arguments.h"
#include "vmm/vmm.h"

const char vmm_qemu_loader[] = "/lib/ld-linux-aarch64.so.1";

void vmm_qemu_machine(unsigned cpus, struct strings *options, struct buffer *kernel_arguments)
{
    (void)cpus;
    strings_add(options, "-machine");
    strings_add(options, "virt,gic-version=3,its=off,memory-backend=ram");
    /* Long vectors and the standard cipher for signing pointers are both very slow to emulate. */
    strings_add(options, "-cpu");
    strings_add(options, "max,sve128=on,pauth-impdef=on");
    buffer_add_text(kernel_arguments, ARM64_KERNEL_ARGUMENTS);
}
