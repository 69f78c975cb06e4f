/* What an ELF file needs in order to load, read without running anything. */
#pragma once

#include "base/buffer.h"

struct elf_needs {
    char *interpreter;        /* or NULL */
    struct strings libraries; /* as the file names them */
    struct strings folders;   /* its own search path, with $ORIGIN filled in */
};

/* False for anything but a program or library for this machine. `path` has no symlink in it. */
bool elf_read(const char *path, struct elf_needs *needs);
void elf_free(struct elf_needs *needs);
#define AUTO_ELF __attribute__((cleanup(elf_free)))
