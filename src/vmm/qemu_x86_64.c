#include <inttypes.h>
#include <x86intrin.h>

#include "base/clock.h"
#include "kvm/x86_64/arguments.h"
#include "vmm/vmm.h"

#define CALIBRATION_TIME MILLISECOND
#define SAMPLE_TRIES 8

const char vmm_qemu_loader[] = "/lib64/ld-linux-x86-64.so.2";

struct sample {
    uint64_t time, ticks;
};

/* Keeps the tightest of a few tries, in case this process was preempted within one. */
static struct sample take_sample(void)
{
    struct sample best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < SAMPLE_TRIES; i++) {
        uint64_t before = __rdtsc(), time = clock_read(CLOCK_MONOTONIC), after = __rdtsc();
        if (after - before < tightest) {
            tightest = after - before;
            best = (struct sample){time, before + tightest / 2};
        }
    }
    return best;
}

/* The emulator passes the host's counter through, and the guest cannot time it reliably. */
static uint64_t counter_khz(void)
{
    struct sample first = take_sample();
    clock_sleep(CALIBRATION_TIME);
    struct sample second = take_sample();
    return (second.ticks - first.ticks) * MILLISECOND / (second.time - first.time);
}

void vmm_qemu_machine(unsigned cpus, struct strings *options, struct buffer *kernel_arguments)
{
    /* Without a real-time clock, the kernel waits over a second for one. */
    strings_add(options, "-machine");
    strings_add(options, "microvm,acpi=off,rtc=on,memory-backend=ram");
    strings_add(options, "-cpu");
    strings_add(options, "max");
    buffer_printf(kernel_arguments,
                  X86_64_KERNEL_ARGUMENTS " tsc=reliable no_timer_check step_without_watchpoints "
                                          "tsc_early_khz=%" PRIu64,
                  counter_khz());
    /* One CPU can do without the APIC's timer, which takes 100 ms to calibrate. */
    if (cpus == 1)
        buffer_add_text(kernel_arguments, " noapictimer");
}
