#include "stage/journal.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "stage/table.h"

#define MAGIC "scant stage"
#define NUMBER_COUNT 10
#define BODY_MAX (NUMBER_COUNT * sizeof(uint64_t) + 2 * PATH_MAX)
#define SECTOR 512
#define READ_STEP (64 * KIB)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are stored little-endian");

/* The header has a checksum of its own, so that a damaged size is not taken for a cut-off end. */
struct header {
    uint16_t type, size;
    uint32_t present; /* a bit for each number that is stored */
    uint32_t body_check, header_check;
};

static uint32_t checksum(const void *data, size_t size)
{
    return (uint32_t)table_hash_bytes(0, data, size);
}

struct content_name journal_content_name(uint64_t number)
{
    struct content_name name;
    snprintf(name.text, sizeof name.text, "%" PRIu64, number);
    return name;
}

void journal_encode(struct buffer *out, const struct journal_record *record)
{
    const struct host_state *state = &record->state;
    const uint64_t numbers[NUMBER_COUNT] = {
        record->node, record->folder, record->number,  record->other_node, record->other_folder,
        state->inode, state->size,    state->modified, state->changed,     state->mode,
    };
    struct header header = {.type = record->type};
    char body[BODY_MAX], *end = body;
    for (unsigned i = 0; i < NUMBER_COUNT; i++) {
        if (numbers[i]) {
            header.present |= 1u << i;
            end = mempcpy(end, &numbers[i], sizeof numbers[i]);
        }
    }
    const char *texts[] = {record->text, record->other_text};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (texts[i])
            end = mempcpy(end, texts[i], strnlen(texts[i], PATH_MAX - 1));
        *end++ = '\0';
    }
    header.size = (uint16_t)(end - body);
    header.body_check = checksum(body, header.size);
    header.header_check = checksum(&header, offsetof(struct header, header_check));
    buffer_add(out, &header, sizeof header);
    buffer_add(out, body, header.size);
}

void journal_encode_start(struct buffer *out)
{
    journal_encode(out, &(struct journal_record){
                            .type = JOURNAL_START, .number = JOURNAL_VERSION, .text = MAGIC});
}

static bool decode(const struct header *header, const char *body, struct journal_record *record)
{
    const char *end = body + header->size;
    uint64_t numbers[NUMBER_COUNT] = {0};
    if (header->body_check != checksum(body, header->size) || header->present >> NUMBER_COUNT)
        return false;
    for (unsigned i = 0; i < NUMBER_COUNT; i++) {
        if (!(header->present & 1u << i))
            continue;
        if ((size_t)(end - body) < sizeof numbers[i])
            return false;
        memcpy(&numbers[i], body, sizeof numbers[i]);
        body += sizeof numbers[i];
    }
    const char *texts[2];
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        texts[i] = body;
        if (!(body = memchr(body, '\0', min_u64((size_t)(end - body), PATH_MAX))))
            return false;
        body++;
    }
    struct host_state state = {numbers[5], numbers[6], numbers[7], numbers[8],
                               (uint32_t)numbers[9]};
    *record = (struct journal_record){header->type, numbers[0], numbers[1], numbers[2], numbers[3],
                                      numbers[4],   state,      texts[0],   texts[1]};
    return body == end;
}

/* Returns the record's size, 0 if it is not all there, or -1 if it is damaged. */
static ssize_t take_record(const char *data, size_t size, struct journal_record *record)
{
    struct header header;
    if (size < sizeof header)
        return 0;
    memcpy(&header, data, sizeof header);
    if (header.header_check != checksum(&header, offsetof(struct header, header_check)) ||
        header.size > BODY_MAX)
        return -1;
    if (size - sizeof header < header.size)
        return 0;
    return decode(&header, data + sizeof header, record) ? (ssize_t)sizeof header + header.size
                                                         : -1;
}

/* What a power cut kept from the disk reads as zeros, from the end of what was there before to the
 * end of a sector. `at` is where a damaged record starts. */
static bool was_never_written(int fd, off_t at)
{
    static const char zeros[SECTOR];
    char data[sizeof(struct header) + BODY_MAX + SECTOR];
    ssize_t got = pread_full(fd, data, sizeof data, at);
    for (ssize_t from = 0, to; from < got; from = to) {
        to = (ssize_t)min_u64(round_up((uint64_t)(at + from) + 1, SECTOR) - (uint64_t)at, got);
        if (to - from >= (ssize_t)sizeof(struct header) &&
            memcmp(data + from, zeros, (size_t)(to - from)) == 0)
            return true;
    }
    return false;
}

static int check_start(const struct journal_record *record, struct error *err)
{
    if (record->type != JOURNAL_START || strcmp(record->text, MAGIC) != 0)
        return fail(err, "it does not start as a stage does");
    if (record->number < 1 || record->number > JOURNAL_VERSION)
        return fail(err,
                    "it has format %" PRIu64 ", and this version of scant reads formats up to %d",
                    record->number, JOURNAL_VERSION);
    return 0;
}

int journal_read(int fd, int (*visit)(void *context, const struct journal_record *, struct error *),
                 void *context, struct error *err)
{
    AUTO_FREE char *chunk = malloc(READ_STEP);
    if (!chunk)
        return fail_memory(err);
    for (off_t start = 0;;) {
        ssize_t got = pread_full(fd, chunk, READ_STEP, start), at = 0, size;
        if (got < 0)
            return fail_errno(err, "read the journal");
        struct journal_record record;
        for (; (size = take_record(chunk + at, (size_t)(got - at), &record)) > 0; at += size)
            if ((start + at ? visit(context, &record, err) : check_start(&record, err)) < 0)
                return fail_within(err, "at byte %jd", (intmax_t)(start + at));
        if (size < 0 && was_never_written(fd, start + at))
            return 0;
        if (size < 0)
            return fail(err, "the record at byte %jd is damaged", (intmax_t)(start + at));
        if (got < (ssize_t)READ_STEP)
            return 0;
        start += at;
    }
}
