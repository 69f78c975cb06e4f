/* An intrusive hash table. It starts as {0}, owns only its buckets, and compares only hashes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct table_link {
    struct table_link *next;
    uint64_t hash;
};

struct table {
    struct table_link **buckets;
    struct table_link *only_bucket; /* until there are buckets, so that adding cannot fail */
    size_t size, count;
};

/* Distinct numbers have distinct hashes. */
uint64_t table_hash_number(uint64_t number);
uint64_t table_hash_bytes(uint64_t seed, const void *data, size_t size);
/* A seed that whoever chooses the keys cannot know. */
uint64_t table_seed(void);

void table_add(struct table *table, struct table_link *link, uint64_t hash);
void table_remove(struct table *table, struct table_link *link);
/* The next link with this hash; the first if `after` is NULL. */
struct table_link *table_find(struct table *table, uint64_t hash, const struct table_link *after);
/* `visit` may not change the table. */
void table_visit(struct table *table, void (*visit)(void *context, struct table_link *link),
                 void *context);
/* Hands every link to `release` and leaves the table empty. */
void table_clear(struct table *table, void (*release)(struct table_link *link));
