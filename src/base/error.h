/* Errors travel up as text that names the operation, the object and the cause. A function that can
 * fail takes a `struct error *` last and returns -1 (or NULL). Only a program's main prints it. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#define ERROR_TEXT_MAX 1024
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Exit statuses that scant gives itself. All others are the command's. */
enum {
    EXIT_TRIPPED = 124,
    EXIT_REFUSED = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

struct error {
    int code; /* the errno behind it, or 0 */
    char text[ERROR_TEXT_MAX];
};

void error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_set_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_append(struct error *err, const char *format, ...) PRINTF_LIKE(2);

static inline bool means_full_disk(int code)
{
    return code == ENOSPC || code == EDQUOT;
}

static inline int error_result(void)
{
    return -1;
}

/* Each yields -1. They are macros so that compilers and analyzers can see that. After `fail`, they
 * give "TEXT: cause", "TEXT: inner" and "inner. TEXT". */
#define fail(err, ...) (error_set(err, __VA_ARGS__), error_result())
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), error_result())
#define fail_within(err, ...) (error_prefix(err, __VA_ARGS__), error_result())
#define fail_advise(err, ...) (error_append(err, __VA_ARGS__), error_result())
#define fail_memory(err) fail(err, "out of memory")

/* Writes "scant: TEXT\n" to stderr in one piece, with control characters escaped. */
void say(const char *format, ...) PRINTF_LIKE(1);
/* While it holds, say never waits for a reader. What stderr does not take at once is kept, up to
 * 1 MiB, and written when the hold ends. For one thread only. */
void say_hold(bool hold);
