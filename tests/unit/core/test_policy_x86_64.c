/* The CPUID and MSR policy, on tables shaped like what KVM offers on several generations of CPU. */
#include "unit.h"

#include <linux/kvm_para.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "kvm/x86_64/policy.h"

#define BIT(number) (UINT32_C(1) << (number))
#define AMX_FEATURES (BIT(22) | BIT(24) | BIT(25))
#define XSAVE BIT(26)

/* Where each state of XSAVE lies, by its number. AMD leaves no gaps. */
static const struct {
    uint32_t size, on_intel, on_amd;
} states[] = {
    [2] = {256, 576, 576},
    [3] = {64, 960},
    [4] = {64, 1024},
    [5] = {64, 1088, 832},
    [6] = {512, 1152, 896},
    [7] = {1024, 1664, 1408},
    [9] = {8, 2688, 2432},
    [11] = {16},
    [12] = {24},
    [17] = {64, 2752},
    [18] = {8192, 2816},
    [19] = {128, 960},
};

static const struct host {
    const char *name;
    bool is_amd;
    uint32_t leaf_1_ecx, leaf_7_ebx, leaf_7_ecx, leaf_7_edx, user_states, supervisor_states;
    uint32_t shown_states, shown_size;
} hosts[] = {
    {"Westmere", false, 0x82ba2223, 0x2, 0x4, 0xac000000},
    {"Haswell", false, 0xf7fa3223, 0x7ab, 0x4, 0xbc000400, 0x7, 0, 0x7, 832},
    {"Skylake-SP", false, 0xf7fab223, 0xd19f4fbb, 0xc, 0xbc000400, 0x2ff, 0, 0x2e7, 2696},
    {"Ice Lake", false, 0xf7fab223, 0xf1bf07af, 0x40415f4e, 0xbc000410, 0x2e7, 0, 0x2e7, 2696},
    /* Without leave for the tiles, these kernels drop their data and keep their configuration. */
    {"Sapphire Rapids, Linux 6.1", false, 0xf7fab223, 0xf1bf07af, 0x5a415f4e, 0xbfc94410, 0x202e7,
     0, 0x2e7, 2696},
    {"Sapphire Rapids, Linux 6.18", false, 0xf7fab223, 0xf1bf07af, 0x5a415fce, 0xbfd94410, 0x602e7,
     0x1800, 0x2e7, 2696},
    {"Diamond Rapids", false, 0xf7fab223, 0xf1bf07af, 0x5a415fce, 0xbfd94410, 0xe02e7, 0x1800,
     0x2e7, 2696},
    {"K10", true, 0x80a02001},
    {"Zen 1", true, 0xf7f83203, 0x209c01ab, 0, 0x20000000, 0x7, 0, 0x7, 832},
    {"Zen 3", true, 0xf7fa3203, 0x219c07ab, 0x40060c, 0xac000010, 0x207, 0, 0x207, 2440},
    {"Zen 5", true, 0xf7fa3203, 0xf1bf07ab, 0x18415fce, 0xbc000110, 0x2e7, 0x1800, 0x2e7, 2440},
};

static struct cpuid_list offered, shown;

static void offer(uint32_t leaf, uint32_t subleaf, uint32_t eax, uint32_t ebx, uint32_t ecx,
                  uint32_t edx)
{
    offered.entries[offered.count++] =
        (struct kvm_cpuid_entry2){leaf, subleaf, 0, eax, ebx, ecx, edx};
}

static void offer_states(const struct host *host)
{
    offer(0xd, 0, host->user_states, 11008, 11008, 0);
    offer(0xd, 1, 0x1f, 0, host->supervisor_states, 0);
    for (uint32_t i = 2; i < ARRAY_SIZE(states); i++)
        if ((host->user_states | host->supervisor_states) & BIT(i))
            offer(0xd, i, states[i].size, host->is_amd ? states[i].on_amd : states[i].on_intel, 0,
                  0);
}

static void show(const struct host *host, uint32_t index, uint32_t count)
{
    print_message("%s\n", host->name);
    offered.count = 0;
    offer(1, 0, 0x806f8, 0x2f800800, host->leaf_1_ecx, 0x0fabfbff);
    offer(4, 0, 0xfc004121, 0x02c0003f, 0x3f, 0);
    offer(7, 0, 1, host->leaf_7_ebx, host->leaf_7_ecx, host->leaf_7_edx);
    offer(0xa, 0, 0x08300802, 0, 0, 0x8603);
    offer(0xb, 0, 1, 2, 0x100, 0x2f);
    if (host->leaf_1_ecx & XSAVE)
        offer_states(host);
    if (host->leaf_7_edx & AMX_FEATURES)
        offer(0x1d, 1, 0x04002000, 0x80040, 0x10, 0);
    offer(KVM_CPUID_FEATURES, 0, 0x01007efb, 0, 0, 0);
    offer(0x80000001, 0, 0, 0, host->is_amd ? 0x00c003f7 : 0x121, 0x2c100800);
    offer(0x80000008, 0, 0x3030, 0, 0x707f, 0);
    policy_cpuid(&offered, index, count, &shown);
}

/* One that is not listed reads as zeros. */
static struct kvm_cpuid_entry2 leaf(uint32_t number, uint32_t subleaf)
{
    for (uint32_t i = 0; i < shown.count; i++)
        if (shown.entries[i].function == number && shown.entries[i].index == subleaf)
            return shown.entries[i];
    return (struct kvm_cpuid_entry2){0};
}

#define EACH_HOST for (const struct host *host = hosts; host < hosts + ARRAY_SIZE(hosts); host++)

TEST(only_states_that_a_guest_may_enable_and_a_template_can_hold_are_shown)
{
    EACH_HOST
    {
        show(host, 0, 1);
        assert_int_equal(leaf(0xd, 0).eax, host->shown_states);
        assert_int_equal(leaf(0xd, 0).ecx, host->shown_size);
        assert_true(leaf(0xd, 0).ecx <= sizeof(struct kvm_xsave));
        assert_int_equal(leaf(0xd, 1).ecx | (leaf(0xd, 1).eax & BIT(4)), 0);
        for (uint32_t i = 2; i < 32; i++)
            assert_int_equal(leaf(0xd, i).eax != 0, (host->shown_states & BIT(i)) != 0);
    }
}

TEST(no_feature_is_shown_without_its_state)
{
    EACH_HOST
    {
        show(host, 0, 1);
        assert_int_equal(leaf(7, 0).edx & (AMX_FEATURES | BIT(20)), 0);
        assert_int_equal(leaf(0x1d, 1).eax | (leaf(7, 0).ebx & BIT(14)), 0);
        assert_int_equal(leaf(7, 0).ecx & BIT(7), 0);
    }
}

TEST(nested_guests_enclaves_and_counters_are_hidden)
{
    EACH_HOST
    {
        show(host, 0, 1);
        assert_int_equal(leaf(1, 0).ecx & (BIT(5) | BIT(15)), 0);
        assert_int_equal(leaf(0x80000001, 0).ecx & (BIT(2) | BIT(23)), 0);
        assert_int_equal((leaf(7, 0).ebx & BIT(2)) | leaf(0xa, 0).eax, 0);
    }
}

TEST(what_programs_and_the_kernel_use_is_kept)
{
    const uint32_t aes_avx_rdrand = BIT(25) | XSAVE | BIT(28) | BIT(30);
    const uint32_t avx2_avx512_sha = BIT(5) | BIT(16) | BIT(29), mitigations = 0xbc000400;
    EACH_HOST
    {
        show(host, 0, 1);
        assert_int_equal(leaf(1, 0).ecx & aes_avx_rdrand, host->leaf_1_ecx & aes_avx_rdrand);
        assert_int_equal(leaf(7, 0).ebx & avx2_avx512_sha, host->leaf_7_ebx & avx2_avx512_sha);
        assert_int_equal(leaf(7, 0).edx & mitigations, host->leaf_7_edx & mitigations);
        assert_true(leaf(KVM_CPUID_FEATURES, 0).eax & BIT(KVM_FEATURE_PV_UNHALT));
    }
}

TEST(the_topology_is_the_guests_own)
{
    EACH_HOST
    {
        show(host, 2, 3);
        assert_int_equal(leaf(1, 0).ebx >> 16, 0x0204);
        assert_int_equal(leaf(4, 0).eax >> 14, 3 << 12);
        assert_int_equal(leaf(0xb, 0).ebx, 0);
        assert_int_equal(leaf(0x80000008, 0).ecx, 0x2002);
    }
}

TEST(msrs_are_those_that_kvm_lists_in_an_order_that_it_takes)
{
    enum {
        SPEC_CTRL = 0x48,
        STAR = 0xc0000081,
        HYPER_V = 0x40000000,
        FUTURE = 0x1234
    };
    static const struct msr_names listed = {9,
                                            {MSR_TSC_DEADLINE, STAR, MSR_KVM_ASYNC_PF_EN,
                                             MSR_KVM_WALL_CLOCK_NEW, MSR_KVM_ASYNC_PF_INT, HYPER_V,
                                             SPEC_CTRL, MSR_TSC, FUTURE}};
    const uint32_t order[] = {MSR_TSC,
                              STAR,
                              MSR_KVM_ASYNC_PF_INT,
                              SPEC_CTRL,
                              FUTURE,
                              MSR_TSC_DEADLINE,
                              MSR_KVM_ASYNC_PF_EN};
    static struct msr_names wanted;
    policy_msrs_to_save(&listed, &wanted);
    assert_int_equal(wanted.count, ARRAY_SIZE(order));
    assert_memory_equal(wanted.indices, order, sizeof order);
}

TEST(a_restored_timer_keeps_its_deadline_or_is_due_at_once)
{
    static struct msr_list fresh = {3}, written;
    static struct msr_list saved = {
        3, 0, {{MSR_TSC, 0, 990}, {0x48, 0, 0}, {MSR_TSC_DEADLINE, 0, 5000}}};
    policy_msrs_to_restore(&saved, &fresh, 1000, &written);
    assert_int_equal(written.count, 2);
    assert_int_equal(written.entries[0].data, 1000);
    assert_int_equal(written.entries[1].data, 5000);
    saved.entries[2].data = 0;
    policy_msrs_to_restore(&saved, &fresh, 1000, &written);
    assert_int_equal(written.entries[1].index, MSR_TSC_DEADLINE);
    assert_int_equal(written.entries[1].data, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_states_that_a_guest_may_enable_and_a_template_can_hold_are_shown),
        cmocka_unit_test(no_feature_is_shown_without_its_state),
        cmocka_unit_test(nested_guests_enclaves_and_counters_are_hidden),
        cmocka_unit_test(what_programs_and_the_kernel_use_is_kept),
        cmocka_unit_test(the_topology_is_the_guests_own),
        cmocka_unit_test(msrs_are_those_that_kvm_lists_in_an_order_that_it_takes),
        cmocka_unit_test(a_restored_timer_keeps_its_deadline_or_is_due_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
