#include "terminal/table.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define COLUMNS_MAX 12

void table_add_row(struct table *table, const char *const *cells)
{
    for (size_t i = 0; i < table->columns; i++) {
        AUTO_BUFFER struct buffer cell = {0};
        text_escape(&cell, cells[i], strlen(cells[i]));
        strings_add(&table->cells, buffer_text(&cell));
    }
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

int table_print(const struct table *table, struct error *err)
{
    size_t widths[COLUMNS_MAX] = {0}, columns = table->columns;
    if (table->cells.failed || columns == 0 || columns > COLUMNS_MAX)
        return fail_memory(err);
    for (size_t i = 0; i < table->cells.count; i++)
        widths[i % columns] = max_u64(widths[i % columns], count_characters(table->cells.items[i]));
    for (size_t i = 0; i < table->cells.count; i++) {
        const char *cell = table->cells.items[i];
        if (i % columns == columns - 1)
            puts(cell);
        else
            printf("%s%*s", cell, (int)(widths[i % columns] - count_characters(cell) + 2), "");
    }
    return 0;
}
