/* Tables for people: columns as wide as their widest cell, and every cell escaped. */
#pragma once

#include "base/buffer.h"

struct table {
    size_t columns;
    struct strings cells;
};

static inline void table_free(struct table *table)
{
    strings_free(&table->cells);
}
#define AUTO_TABLE __attribute__((cleanup(table_free)))

/* Adds `columns` cells. */
void table_add_row(struct table *table, const char *const *cells);
int table_print(const struct table *table, struct error *err);
