/* The start of the x86-64 guest kernel's command line, on every engine. The early console is the
 * only one. It prints all that came before it unless `quiet` is first, which a verbose run undoes.
 * A reboot is a triple fault, which every engine sees at once. With one vCPU the kernel would
 * rewrite each of its locks, which takes longer than it saves. */
#pragma once

#define X86_64_KERNEL_ARGUMENTS "quiet earlyprintk=serial,0x3f8,keep reboot=t noreplace-smp"
