/* A run's log: JSON Lines, append-only, each line holding the hash of the one before. Only the
 * supervisor writes it, from one thread. */
#pragma once

#include <stdint.h>

#include "base/digest.h"
#include "record/record.h"

#define LOG_VERSION 1
#define LOG_NAME "log.jsonl"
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
