/* A build step: prints C source that holds each role's table as a BPF program. */
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "jail/role.h"

#define API_WITH_KILL_PROCESS 3

static const struct {
    const char *name;
    const struct jail_role *role;
} roles[] = {
    {"vmm", &jail_role_vmm},     {"devices", &jail_role_devices}, {"qemu", &jail_role_qemu},
    {"door", &jail_role_door},   {"image", &jail_role_image},     {"review", &jail_role_review},
    {"serve", &jail_role_serve},
};

static int add_rule(scmp_filter_ctx filter, const struct jail_rule *rule)
{
    int call = seccomp_syscall_resolve_name(rule->call);
    if (call == __NR_SCMP_ERROR)
        return -ENOSYS;
    if (call < 0)
        return 0;
    struct scmp_arg_cmp checks[] = {
        {rule->argument, SCMP_CMP_MASKED_EQ, rule->mask, rule->value},
        {rule->second_argument, SCMP_CMP_MASKED_EQ, rule->second_mask, rule->second_value},
    };
    unsigned count = rule->second_mask ? 2 : rule->mask ? 1 : 0;
    return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, count, checks);
}

static int add_role(scmp_filter_ctx filter, const struct jail_role *role)
{
    for (size_t i = 0; i < ARRAY_SIZE(role->tables) && role->tables[i]; i++) {
        for (const struct jail_rule *rule = role->tables[i]; rule->call; rule++) {
            int result = add_rule(filter, rule);
            if (result < 0) {
                fprintf(stderr, "cannot allow %s: %s\n", rule->call, strerror(-result));
                return -1;
            }
        }
    }
    /* A filter cannot read clone3's flags. ENOSYS makes libc use clone, whose flags it can. */
    if (role->refusal != ENOSYS)
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    return 0;
}

static void print_program(const char *name, FILE *program)
{
    struct sock_filter step;
    size_t length = 0;
    printf("\nstatic const struct sock_filter %s_code[] = {\n", name);
    for (rewind(program); fread(&step, sizeof step, 1, program) == 1; length++)
        printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    printf("};\nconst struct jail_filter jail_filter_%s = {%s_code, %zu};\n", name, name, length);
}

static int compile_role(const char *name, const struct jail_role *role)
{
    scmp_filter_ctx filter =
        seccomp_init(role->refusal ? SCMP_ACT_ERRNO(role->refusal) : SCMP_ACT_KILL_PROCESS);
    FILE *program = tmpfile();
    int result = -1;
    if (filter && program &&
        seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0 &&
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2) == 0 && add_role(filter, role) == 0 &&
        seccomp_export_bpf(filter, fileno(program)) == 0) {
        print_program(name, program);
        result = 0;
    }
    if (program)
        fclose(program);
    seccomp_release(filter);
    return result;
}

int main(void)
{
    /* Otherwise libseccomp asks the kernel what it can do, and an emulator would say nothing. */
    seccomp_api_set(API_WITH_KILL_PROCESS);
    printf("#include \"jail/role.h\"\n");
    for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
        if (compile_role(roles[i].name, roles[i].role) < 0) {
            fprintf(stderr, "cannot compile the seccomp table of the role %s\n", roles[i].name);
            return 1;
        }
    }
    return fflush(stdout) != 0;
}
