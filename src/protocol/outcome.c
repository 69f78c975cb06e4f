#include "protocol/outcome.h"

#include <errno.h>
#include <string.h>

bool run_explain_exit(const struct guest_exit *how, const char *program, struct error *out)
{
    const char *cause = strerror((int)how->start_errno);
    if (how->flags & GUEST_NO_FOLDER)
        error_set(out, "cannot enter the folder to start %s in: %s", program, cause);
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
