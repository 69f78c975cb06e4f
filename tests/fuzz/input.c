#include "fuzz.h"

struct input input_part(struct input *in, size_t size)
{
    struct input part = {in->data, min_u64(size, in->size)};
    in->data += part.size;
    in->size -= part.size;
    return part;
}

void input_fill(struct input *in, void *to, size_t size)
{
    struct input part = input_part(in, size);
    memcpy(to, part.data, part.size);
    memset((char *)to + part.size, 0, size - part.size);
}

uint64_t input_number(struct input *in, size_t size)
{
    uint64_t number = 0;
    input_fill(in, &number, size);
    return number;
}

unsigned input_choice(struct input *in, unsigned count)
{
    return (unsigned)input_number(in, 1) % count;
}

uint64_t input_edgy(struct input *in)
{
    uint64_t first = input_number(in, 1);
    if (first < 0xe0)
        return first;
    if (first < 0xf0) {
        uint64_t bit = input_choice(in, 65);
        return (bit < 64 ? UINT64_C(1) << bit : 0) + first - 0xe8;
    }
    return input_number(in, first < 0xf8 ? 2 : first < 0xfc ? 4 : 8);
}

struct input input_until(struct input *in, char mark)
{
    const uint8_t *end = memchr(in->data, mark, in->size);
    struct input part = input_part(in, end ? (size_t)(end - in->data) : in->size);
    input_part(in, 1);
    return part;
}

char *input_text(struct input *in, char mark)
{
    struct input part = input_until(in, mark);
    char *text = strndup((const char *)part.data, part.size);
    require(text);
    return text;
}
