/* The start of the arm64 guest kernel's command line, on every engine. The early console is the
 * only one, and no device needs bounce buffers. */
#pragma once

#define ARM64_KERNEL_ARGUMENTS                                                                     \
    "quiet earlycon=pl011,0x9000000 keep_bootcon console=null mitigations=off swiotlb=noforce"
