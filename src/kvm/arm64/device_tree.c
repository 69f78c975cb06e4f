/* The device tree, from which the guest kernel learns all that it knows of the machine. */
#include <inttypes.h>
#include <libfdt.h>
#include <stdio.h>

#include "base/memory.h"
#include "kvm/arm64/layout.h"

#define GIC_HANDLE 1
#define CELLS_MAX 12

/* The three cells of an interrupt are its kind, its number within the kind, and its trigger. */
enum {
    SHARED = 0,
    PRIVATE = 1,
    RISING_EDGE = 1,
    HIGH_LEVEL = 4
};

/* Keeps libfdt's first error, so that one check at the end is enough. */
struct writer {
    void *tree;
    int status;
};

static void note(struct writer *w, int status)
{
    if (w->status == 0)
        w->status = status;
}

static void begin(struct writer *w, const char *name)
{
    note(w, fdt_begin_node(w->tree, name));
}

static void begin_at(struct writer *w, const char *name, uint64_t address)
{
    char full[64];
    snprintf(full, sizeof full, "%s@%" PRIx64, name, address);
    begin(w, full);
}

static void end(struct writer *w)
{
    note(w, fdt_end_node(w->tree));
}

static void put_text(struct writer *w, const char *name, const char *text)
{
    note(w, fdt_property(w->tree, name, text, (int)strlen(text) + 1));
}

static void put_cells(struct writer *w, const char *name, const uint32_t *values, size_t count)
{
    fdt32_t cells[CELLS_MAX] = {0};
    for (size_t i = 0; i < count; i++)
        cells[i] = cpu_to_fdt32(values[i]);
    note(w, fdt_property(w->tree, name, cells, (int)(count * sizeof *cells)));
}

#define PUT(w, name, ...)                                                                          \
    put_cells(w, name, (uint32_t[]){__VA_ARGS__}, ARRAY_SIZE(((uint32_t[]){__VA_ARGS__})))
#define WIDE(value) (uint32_t)((uint64_t)(value) >> 32), (uint32_t)(value) /* two cells */

static void put_flag(struct writer *w, const char *name)
{
    put_cells(w, name, NULL, 0);
}

static void add_cpus(struct writer *w, const struct vm *vm)
{
    begin(w, "cpus");
    PUT(w, "#address-cells", 1);
    PUT(w, "#size-cells", 0);
    for (unsigned i = 0; i < vm->setup.cpu_count; i++) {
        begin_at(w, "cpu", cpu_affinity(i));
        put_text(w, "device_type", "cpu");
        put_text(w, "compatible", "arm,armv8");
        put_text(w, "enable-method", "psci");
        PUT(w, "reg", cpu_affinity(i));
        end(w);
    }
    end(w);

    begin(w, "psci");
    put_text(w, "compatible", "arm,psci-0.2"); /* the kernel then asks for the true version */
    put_text(w, "method", "hvc");
    end(w);
}

static void add_gic(struct writer *w, const struct vm *vm)
{
    begin_at(w, "interrupt-controller", GIC_DISTRIBUTOR_AT);
    if (gic_is_v3(vm)) {
        put_text(w, "compatible", "arm,gic-v3");
        PUT(w, "reg", WIDE(GIC_DISTRIBUTOR_AT), WIDE(0x10000), WIDE(GIC_REDISTRIBUTORS_AT),
            WIDE(0x20000 * vm->setup.cpu_count));
    } else {
        put_text(w, "compatible", "arm,cortex-a15-gic");
        PUT(w, "reg", WIDE(GIC_DISTRIBUTOR_AT), WIDE(KVM_VGIC_V2_DIST_SIZE),
            WIDE(GIC_CPU_INTERFACE_AT), WIDE(KVM_VGIC_V2_CPU_SIZE));
    }
    put_flag(w, "interrupt-controller");
    PUT(w, "#interrupt-cells", 3);
    PUT(w, "#address-cells", 0);
    PUT(w, "phandle", GIC_HANDLE);
    end(w);
}

/* KVM's default lines for the secure, physical, virtual and hypervisor timers. */
static void add_timer(struct writer *w, const struct vm *vm)
{
    uint32_t cpus = gic_is_v3(vm) ? 0 : (1u << vm->setup.cpu_count) - 1;
    uint32_t flags = cpus << 8 | HIGH_LEVEL;
    begin(w, "timer");
    put_text(w, "compatible", "arm,armv8-timer");
    PUT(w, "interrupts", PRIVATE, 13, flags, PRIVATE, 14, flags, PRIVATE, 11, flags, PRIVATE, 10,
        flags);
    put_flag(w, "always-on");
    end(w);
}

static void add_devices(struct writer *w, const struct vm *vm)
{
    for (unsigned i = 0; i < vm->setup.device_count; i++) {
        uint64_t address = arch_first_device + i * MMIO_SIZE;
        begin_at(w, "virtio", address);
        put_text(w, "compatible", "virtio,mmio");
        PUT(w, "reg", WIDE(address), WIDE(MMIO_SIZE));
        PUT(w, "interrupts", SHARED, arch_first_line + i, RISING_EDGE);
        put_flag(w, "dma-coherent");
        end(w);
    }
}

/* The serial port is left out, so that no driver takes it from the early console. */
int device_tree_write(void *tree, const struct vm *vm, const struct tree_boot *boot,
                      struct error *err)
{
    struct writer *w = &(struct writer){tree, fdt_create(tree, TREE_SIZE_MAX)};
    note(w, fdt_finish_reservemap(tree));
    begin(w, "");
    put_text(w, "compatible", "linux,dummy-virt");
    put_text(w, "model", "scant microVM");
    PUT(w, "#address-cells", 2);
    PUT(w, "#size-cells", 2);
    PUT(w, "interrupt-parent", GIC_HANDLE);

    begin(w, "chosen");
    put_text(w, "bootargs", boot->arguments);
    PUT(w, "linux,initrd-start", WIDE(boot->initramfs_at));
    PUT(w, "linux,initrd-end", WIDE(boot->initramfs_at + boot->initramfs_size));
    end(w);

    begin_at(w, "memory", RAM_AT);
    put_text(w, "device_type", "memory");
    PUT(w, "reg", WIDE(RAM_AT), WIDE(vm->setup.memory_size));
    end(w);

    add_cpus(w, vm);
    add_gic(w, vm);
    add_timer(w, vm);
    add_devices(w, vm);
    end(w);
    note(w, fdt_finish(tree));
    return w->status ? fail(err, "build the device tree: %s", fdt_strerror(w->status)) : 0;
}
