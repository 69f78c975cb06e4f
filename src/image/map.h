/* Pointers by text. A map starts as {0}, copies its keys, and does not own its values. */
#pragma once

#include "base/error.h"

struct map {
    void *root;
};

void *map_get(const struct map *map, const char *key);
/* A key that is already there keeps its value. Returns 1 if the key is new, or 0. */
int map_put(struct map *map, const char *key, void *value, struct error *err);
void map_free(struct map *map);
