#include "base/shared.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

void *shared_map(int *fd, size_t size, struct error *err)
{
    bool is_there =
        *fd >= 0 || ((*fd = memfd_create("scant-shared", MFD_CLOEXEC | MFD_ALLOW_SEALING)) >= 0 &&
                     ftruncate(*fd, (off_t)size) == 0 &&
                     fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0);
    void *memory =
        is_there ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0) : MAP_FAILED;
    if (memory != MAP_FAILED)
        return memory;
    error_set_errno(err, "share memory between scant's processes");
    return NULL;
}
