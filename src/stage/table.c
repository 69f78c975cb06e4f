#include "stage/table.h"

#include <stdlib.h>
#include <sys/random.h>

#include "base/clock.h"

#define FIRST_SIZE 64

uint64_t table_hash_number(uint64_t number)
{
    number = (number ^ (number >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    number = (number ^ (number >> 27)) * UINT64_C(0x94d049bb133111eb);
    return number ^ (number >> 31);
}

uint64_t table_hash_bytes(uint64_t seed, const void *data, size_t size)
{
    uint64_t hash = table_hash_number(seed + 1);
    for (const unsigned char *at = data; size > 0; size--)
        hash = (hash ^ *at++) * UINT64_C(0x100000001b3);
    return table_hash_number(hash);
}

uint64_t table_seed(void)
{
    uint64_t seed;
    return getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed ? seed : clock_now();
}

static struct table_link **bucket_of(struct table *table, uint64_t hash)
{
    return table->size ? &table->buckets[hash & (table->size - 1)] : &table->only_bucket;
}

/* Unhooks every link, and returns them as one chain. */
static struct table_link *take_all(struct table *table)
{
    struct table_link *all = NULL;
    for (size_t i = 0; i == 0 || i < table->size; i++) {
        for (struct table_link **bucket = bucket_of(table, i), *link; (link = *bucket);) {
            *bucket = link->next;
            link->next = all;
            all = link;
        }
    }
    free(table->buckets);
    *table = (struct table){0};
    return all;
}

static void insert(struct table *table, struct table_link *link)
{
    struct table_link **bucket = bucket_of(table, link->hash);
    link->next = *bucket;
    *bucket = link;
    table->count++;
}

static void grow(struct table *table)
{
    size_t size = table->size ? 2 * table->size : FIRST_SIZE;
    struct table_link **buckets = calloc(size, sizeof(struct table_link *));
    if (!buckets)
        return;
    struct table_link *all = take_all(table);
    *table = (struct table){.buckets = buckets, .size = size};
    for (struct table_link *next; all; all = next) {
        next = all->next;
        insert(table, all);
    }
}

void table_add(struct table *table, struct table_link *link, uint64_t hash)
{
    if (table->count >= table->size)
        grow(table);
    link->hash = hash;
    insert(table, link);
}

void table_remove(struct table *table, struct table_link *link)
{
    struct table_link **at = bucket_of(table, link->hash);
    while (*at != link)
        at = &(*at)->next;
    *at = link->next;
    table->count--;
}

struct table_link *table_find(struct table *table, uint64_t hash, const struct table_link *after)
{
    struct table_link *link = after ? after->next : *bucket_of(table, hash);
    while (link && link->hash != hash)
        link = link->next;
    return link;
}

void table_visit(struct table *table, void (*visit)(void *context, struct table_link *link),
                 void *context)
{
    for (size_t i = 0; i < (table->size ? table->size : 1); i++)
        for (struct table_link *link = *bucket_of(table, i); link; link = link->next)
            visit(context, link);
}

void table_clear(struct table *table, void (*release)(struct table_link *link))
{
    for (struct table_link *all = take_all(table), *next; all; all = next) {
        next = all->next;
        release(all);
    }
}
