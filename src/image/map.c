#include "image/map.h"

#include <search.h>
#include <string.h>

#include "base/memory.h"

struct pair {
    const char *key;
    void *value;
};

static int compare_pairs(const void *a, const void *b)
{
    return strcmp(((const struct pair *)a)->key, ((const struct pair *)b)->key);
}

void *map_get(const struct map *map, const char *key)
{
    struct pair **found = tfind(&(struct pair){key}, &map->root, compare_pairs);
    return found ? (*found)->value : NULL;
}

int map_put(struct map *map, const char *key, void *value, struct error *err)
{
    size_t size = strlen(key) + 1;
    struct pair *pair = malloc(sizeof *pair + size);
    if (!pair)
        return fail_memory(err);
    *pair = (struct pair){memcpy(pair + 1, key, size), value};
    struct pair **slot = tsearch(pair, &map->root, compare_pairs);
    if (slot && *slot == pair)
        return 1;
    free(pair);
    return slot ? 0 : fail_memory(err);
}

void map_free(struct map *map)
{
    tdestroy(take_pointer(&map->root), free);
}
