/* The least that any KVM guest costs: makes a VM of that many MiB, runs one instruction, and closes
 * it. It has no interrupt controller. It may stay open for some milliseconds, as any real guest
 * does: some hosts close a VM sooner if they have only just made it. Prints how many milliseconds
 * the closing took. */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define HALT_INSTRUCTION 0xf4

static int must(int result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: floor MIB MILLISECONDS");
    size_t size = strtoul(argv[1], NULL, 10) << 20;
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "reserve memory");
    memory[0] = HALT_INSTRUCTION;
    int kvm = must(open("/dev/kvm", O_RDWR | O_CLOEXEC), "open /dev/kvm");
    int vm = must(ioctl(kvm, KVM_CREATE_VM, 0), "make a VM");
    struct kvm_userspace_memory_region slot = {.memory_size = size,
                                               .userspace_addr = (uintptr_t)memory};
    must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &slot), "give it memory");
    int cpu = must(ioctl(vm, KVM_CREATE_VCPU, 0), "make a vCPU");
    struct kvm_sregs special;
    must(ioctl(cpu, KVM_GET_SREGS, &special), "read its segments");
    special.cs.base = special.cs.selector = 0;
    must(ioctl(cpu, KVM_SET_SREGS, &special), "set its segments");
    must(ioctl(cpu, KVM_SET_REGS, &(struct kvm_regs){.rflags = 2}), "set its registers");
    must(ioctl(cpu, KVM_RUN, 0), "run it");
    if (strtoul(argv[2], NULL, 10) > 0)
        usleep((useconds_t)strtoul(argv[2], NULL, 10) * 1000);

    double began = milliseconds();
    close(cpu);
    close(vm);
    munmap(memory, size);
    printf("%f\n", milliseconds() - began);
    return 0;
}
