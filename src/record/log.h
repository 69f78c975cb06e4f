/* A run's log: JSON Lines, append-only, each line holding the hash of the one before. Only the
 * supervisor writes it, from one thread. */
#pragma once

#include <stdint.h>

#include "base/digest.h"
#include "record/record.h"

#define LOG_VERSION 1
#define LOG_NAME "log.jsonl"
#define LOG_LAST_EVENT "end"
#define LOG_LINE_MAX (32u << 20)

struct log {
    int fd;
    uint64_t lines, size, limit;
    struct digest last;
};

int log_create(struct log *log, const struct record *record, uint64_t limit, struct error *err);
/* Appends one event. Takes `fields`, an object or NULL. At the limit it fails with EFBIG. */
int log_append(struct log *log, const char *event, cJSON *fields, struct error *err);
void log_close(struct log *log);

struct log_reader {
    int fd;
    struct buffer held;
    size_t used;
};

int log_reader_open(struct log_reader *reader, const struct record *record, struct error *err);
void log_reader_close(struct log_reader *reader);
#define AUTO_LOG_READER __attribute__((cleanup(log_reader_close)))
/* Returns 1 and the next whole line without its newline, or 0 if there is none so far. */
int log_reader_next(struct log_reader *reader, const char **line, size_t *size, struct error *err);

struct log_summary {
    uint64_t lines;
    struct digest last;
    bool ended; /* the last line is LOG_LAST_EVENT */
    bool torn;  /* a part of a line follows it */
};

/* Checks the chain of all whole lines. The error names the first that is wrong. */
int log_verify(struct log_reader *reader, struct log_summary *found, struct error *err);
