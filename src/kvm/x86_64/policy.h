/* What a guest is shown of the host's CPU, and which of its MSRs a template carries. These are pure
 * functions of what KVM answered, so they can be tried on the tables of any CPU. */
#pragma once

#include <linux/kvm.h>
#include <stdint.h>

#define MSR_TSC 0x10
#define MSR_TSC_DEADLINE 0x6e0

/* A struct kvm_cpuid2, kvm_msr_list and kvm_msrs, each with room for the most that KVM takes. */
#define CPUID_ENTRIES_MAX 256
struct cpuid_list {
    uint32_t count, padding;
    struct kvm_cpuid_entry2 entries[CPUID_ENTRIES_MAX];
};
#define MSR_NAMES_MAX 1024
struct msr_names {
    uint32_t count, indices[MSR_NAMES_MAX];
};
#define MSRS_MAX 255
struct msr_list {
    uint32_t count, padding;
    struct kvm_msr_entry entries[MSRS_MAX];
};

/* The CPUID of vCPU `index` of `count`, from KVM_GET_SUPPORTED_CPUID. */
void policy_cpuid(const struct cpuid_list *supported, uint32_t index, uint32_t count,
                  struct cpuid_list *shown);
/* The MSRs to save, from KVM_GET_MSR_INDEX_LIST, in the order of restoring. */
void policy_msrs_to_save(const struct msr_names *offered, struct msr_names *wanted);
/* The MSRs to write to a new vCPU, in which those of `saved` read as in `fresh`. All the vCPUs of a
 * guest get the same `tsc`, since KVM keeps their counters in step only then. */
void policy_msrs_to_restore(const struct msr_list *saved, const struct msr_list *fresh,
                            uint64_t tsc, struct msr_list *written);
