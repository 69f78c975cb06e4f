#include "door/sinkhole.h"

#include <string.h>

static void keep(struct buffer *kept, const char *data, size_t size)
{
    for (size_t i = 0; i < size && kept->size < DOOR_SUNK_MAX && !kept->failed; i++) {
        if (data[i])
            buffer_add(kept, &data[i], 1);
        else
            buffer_add_text(kept, "\\x00");
    }
}

void sunk_open(struct sunk *sunk, const struct request_head *head)
{
    keep(&sunk->method, head->method, strlen(head->method));
    for (size_t i = 0; i < head->field_count; i++) {
        const char *parts[] = {head->fields[i].name, ": ", head->fields[i].value, "\n", NULL};
        for (const char **part = parts; *part; part++)
            keep(&sunk->headers, *part, strlen(*part));
    }
}

void sunk_add(struct sunk *sunk, const char *data, size_t size)
{
    keep(&sunk->body, data, size);
    sunk->body_size += size;
}

void sunk_free(struct sunk *sunk)
{
    buffer_free(&sunk->method);
    buffer_free(&sunk->headers);
    buffer_free(&sunk->body);
}
