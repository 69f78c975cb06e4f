#include "record/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"

#define READ_STEP 65536

/* What the first line names as the one before it. */
static struct digest no_line(void)
{
    struct digest zeros = {0};
    memset(zeros.hex, '0', sizeof zeros.hex - 1);
    return zeros;
}

int log_create(struct log *log, const struct record *record, uint64_t limit, struct error *err)
{
    *log = (struct log){.limit = limit, .last = no_line()};
    log->fd =
        openat(record->dir, LOG_NAME, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    return log->fd < 0 ? fail_errno(err, "create the log in %s", record->path) : 0;
}

/* The log's own members come first and win over any field of the same name. */
static void format_line(struct buffer *out, const struct log *log, const char *event, cJSON *fields)
{
    AUTO_JSON cJSON *line = cJSON_CreateObject();
    bool whole = json_set_number(line, "line", (double)log->lines + 1) &&
                 json_set_text(line, "previous", log->last.hex) &&
                 json_set_text(line, "time", text_timestamp().text) &&
                 json_set_text(line, "event", event) &&
                 (log->lines > 0 || json_set_number(line, "version", LOG_VERSION));
    while (whole && fields && fields->child) {
        AUTO_JSON cJSON *field = cJSON_DetachItemViaPointer(fields, fields->child);
        if (field->string && !cJSON_GetObjectItemCaseSensitive(line, field->string)) {
            AUTO_FREE char *key = strdup(field->string);
            whole = key && json_set(line, key, take_pointer(&field));
        }
    }
    json_format(out, line);
    buffer_add_text(out, "\n");
    out->failed = out->failed || !whole;
}

int log_append(struct log *log, const char *event, cJSON *fields, struct error *err)
{
    AUTO_JSON cJSON *owned = fields;
    AUTO_BUFFER struct buffer line = {0};
    format_line(&line, log, event, owned);
    if (line.failed)
        return fail_memory(err);
    if (line.size > LOG_LINE_MAX || log->size + line.size > log->limit) {
        error_set(err, "the log reached its limit of %s. Raise it with --log-size",
                  text_size(log->limit).text);
        err->code = EFBIG;
        return -1;
    }
    if (write_full(log->fd, line.data, line.size) < 0) {
        error_set_errno(err, "write the log");
        /* Take back a part of a line, so that the lines before it still verify. */
        if (ftruncate(log->fd, (off_t)log->size) < 0)
            close_fd(&log->fd);
        return -1;
    }
    log->last = digest_of(line.data, line.size - 1);
    log->size += line.size;
    log->lines++;
    return 0;
}

void log_close(struct log *log)
{
    close_fd(&log->fd);
}

int log_reader_next(struct log_reader *reader, const char **line, size_t *size, struct error *err)
{
    struct buffer *held = &reader->held;
    for (;;) {
        *line = buffer_text(held) + reader->used;
        const char *end = memchr(*line, '\n', held->size - reader->used);
        if (end) {
            *size = (size_t)(end - *line);
            reader->used += *size + 1;
            return 1;
        }
        buffer_drop_front(held, reader->used);
        reader->used = 0;
        if (held->size > LOG_LINE_MAX)
            return fail(err, "the log has a line of more than %u bytes", LOG_LINE_MAX);
        char *room = buffer_reserve(held, READ_STEP);
        ssize_t got = room ? read_full(reader->fd, room, READ_STEP) : -1;
        if (got <= 0)
            return got < 0 ? fail_errno(err, "read the log") : 0;
        buffer_resize(held, held->size + (size_t)got);
    }
}

int log_reader_open(struct log_reader *reader, const struct record *record, struct error *err)
{
    *reader = (struct log_reader){.fd = openat(record->dir, LOG_NAME, O_RDONLY | O_CLOEXEC)};
    return reader->fd < 0 ? fail_errno(err, "open %s/" LOG_NAME, record->path) : 0;
}

void log_reader_close(struct log_reader *reader)
{
    close_fd(&reader->fd);
    buffer_free(&reader->held);
}

static int verify_line(struct log_summary *found, const char *line, size_t size, struct error *err)
{
    AUTO_JSON cJSON *json = cJSON_ParseWithLength(line, size);
    uint64_t number = found->lines + 1;
    if (!cJSON_IsObject(json))
        return fail(err, "line %" PRIu64 " is not a JSON object: it was edited", number);
    if (number == 1 && json_number(json, "version", 0) > LOG_VERSION)
        return fail(err, "a newer scant wrote it. Upgrade to verify it");
    if (json_number(json, "line", 0) != (double)number)
        return fail(err,
                    "line %" PRIu64 " says that it is line %.0f: lines were removed, added or "
                    "reordered",
                    number, json_number(json, "line", 0));
    if (strcmp(json_text(json, "previous", ""), found->last.hex) != 0)
        return fail(err,
                    "line %" PRIu64 " does not hold the hash of the line before: one of the "
                    "two was edited",
                    number);
    found->lines = number;
    found->last = digest_of(line, size);
    found->ended = strcmp(json_text(json, "event", ""), LOG_LAST_EVENT) == 0;
    return 0;
}

int log_verify(struct log_reader *reader, struct log_summary *found, struct error *err)
{
    *found = (struct log_summary){.last = no_line()};
    const char *line;
    size_t size;
    int more;
    while ((more = log_reader_next(reader, &line, &size, err)) > 0)
        if (verify_line(found, line, size, err) < 0)
            return -1;
    found->torn = reader->held.size > 0;
    return more;
}
