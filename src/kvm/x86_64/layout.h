/* The x86-64 guest's physical memory, and what the files of this folder share. */
#pragma once

#include "kvm/arch.h"
#include "kvm/x86_64/policy.h"

#define BOOT_INFO_AT UINT64_C(0x6000)
#define MP_TABLE_AT UINT64_C(0xf0000) /* one of the places where the kernel looks */
#define LOW_MEMORY_END UINT64_C(0x9fc00)
#define HIGH_MEMORY_AT UINT64_C(0x100000)
#define HOLE_AT UINT64_C(0xc0000000) /* memory stops here, and goes on at 4 GiB */
#define FIRST_DEVICE_AT UINT64_C(0xd0000000)
#define IOAPIC_AT UINT32_C(0xfec00000)
#define LAPIC_AT UINT32_C(0xfee00000)
#define TSS_AT UINT64_C(0xfffbd000)
#define HOLE_END (UINT64_C(1) << 32)

#define MSR_MISC_ENABLE 0x1a0
#define MSR_MTRR_DEFAULT_TYPE 0x2ff

/* Tells the kernel of its CPUs and interrupt lines, in place of ACPI. */
void mp_table_write(const struct vm *vm);

/* Known once the vCPUs are open, since the jail takes /dev/kvm away. */
const struct msr_names *machine_msrs_to_save(void);
