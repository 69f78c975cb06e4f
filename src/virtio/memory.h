/* Guest memory. memory_at is the only way from a guest's address to a host pointer. What it points
 * to can change at any moment: copy, check, then use. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MEMORY_REGIONS_MAX 8

struct memory_region {
    uint64_t address, size;
    char *host;
};

struct guest_memory {
    struct memory_region regions[MEMORY_REGIONS_MAX];
    size_t count;
};

/* NULL unless all `size` bytes lie in one region. */
static inline void *memory_at(const struct guest_memory *memory, uint64_t address, uint64_t size)
{
    for (size_t i = 0; i < memory->count; i++) {
        const struct memory_region *region = &memory->regions[i];
        uint64_t offset = address - region->address;
        if (address >= region->address && offset <= region->size && size <= region->size - offset)
            return region->host + offset;
    }
    return NULL;
}
