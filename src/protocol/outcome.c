#include "protocol/outcome.h"
#include "base/memory.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

static const char *machine_name(uint32_t machine)
{
    static const struct {
        uint32_t machine;
        const char *name;
    } known[] = {{EM_386, "32-bit x86"}, {EM_X86_64, "x86-64"}, {EM_ARM, "32-bit Arm"},
                 {EM_AARCH64, "arm64"},  {EM_RISCV, "RISC-V"},  {EM_MIPS, "MIPS"},
                 {EM_PPC, "PowerPC"},    {EM_PPC64, "POWER"},   {EM_S390, "IBM Z"}};
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (known[i].machine == machine)
            return known[i].name;
    return "an unknown one";
}

bool run_explain_exit(const struct guest_exit *how, const char *program, struct error *out)
{
    const char *cause = strerror((int)how->start_errno);
    uint32_t machine = how->flags >> GUEST_MACHINE_SHIFT;
    if (how->flags & GUEST_NO_FOLDER)
        error_set(out, "cannot enter the folder to start %s in: %s", program, cause);
    else if (machine && machine != SCANT_ELF_MACHINE && how->start_errno == ENOEXEC)
        error_set(
            out,
            "%s: it is built for another architecture, %s, and this guest is %s. Run it in an "
            "emulator, as with --tool qemu-user",
            program, machine_name(machine), machine_name(SCANT_ELF_MACHINE));
    else if (machine && how->start_errno == ENOEXEC)
        error_set(out, "%s: it is an ELF file, but is damaged or is no program", program);
    else if (machine == EM_386 && (how->flags & GUEST_NO_INTERPRETER))
        error_set(out,
                  "%s: it is a 32-bit program, whose loader is not in the guest. Add that with "
                  "--tool libc6-i386",
                  program);
    else if (how->flags & GUEST_NO_INTERPRETER)
        error_set(out, "%s: its interpreter is not in the guest. Add that with --tool", program);
    else if (how->start_errno == ENOENT && strchr(program, ' '))
        error_set(out, "%s: no such program in the guest. For a shell's line, use: sh -c 'LINE'",
                  program);
    else if (how->start_errno == ENOENT && !strchr(program, '/'))
        error_set(out, "%s: command not found in the guest. Add the host's with --tool %s", program,
                  program);
    else if (how->start_errno == ENOENT)
        error_set(out, "%s: no such file in the guest, where the workspace is " GUEST_WORKSPACE,
                  program);
    else if (how->start_errno == E2BIG)
        error_set(out,
                  "%s: cannot be run, since Linux takes no argument or variable over 128 KiB. Pass "
                  "the data in a file or on stdin",
                  program);
    else if (how->start_errno)
        error_set(out, "%s: cannot be run: %s. Check its mode and its #! line", program, cause);
    else if (how->flags & GUEST_OUT_OF_MEMORY)
        error_set(out, "the guest ran out of memory and killed a process (guest-reported). Raise "
                       "--memory");
    else if (how->flags & GUEST_OUT_OF_DISK)
        error_set(out, "the guest's disk is full (guest-reported). Raise --disk");
    else
        return false;
    return true;
}
