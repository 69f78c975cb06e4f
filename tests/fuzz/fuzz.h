/* What the fuzz targets share. A target defines fuzz_one, which must free all that it allocates and
 * close all that it opens. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/memory.h"

/* Used up from the front. Past its end there are zeros, so that any bytes are a valid input. */
struct input {
    const uint8_t *data;
    size_t size;
};

void fuzz_one(struct input *in);
/* Called once, if the target has it. What it opens may stay open. */
__attribute__((weak)) void fuzz_setup(void);
/* Set by a target whose other threads may close descriptors after fuzz_one has returned. */
extern bool fuzz_has_threads;

/* A little-endian number of `size` bytes. */
uint64_t input_number(struct input *in, size_t size);
/* One byte, reduced to less than `count`. */
unsigned input_choice(struct input *in, unsigned count);
/* Small numbers cost one byte and the edges of each integer type two, but any can come. */
uint64_t input_edgy(struct input *in);
void input_fill(struct input *in, void *to, size_t size);
/* Up to `size` bytes. */
struct input input_part(struct input *in, size_t size);
/* All before the next `mark`, which is skipped. */
struct input input_until(struct input *in, char mark);
/* The same as a string, to free. */
char *input_text(struct input *in, char mark);

/* A promise of the code under test. Breaking it counts as a crash. */
#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *text);
/* Valid UTF-8, in which nothing acts on a terminal. */
void require_harmless(const char *data, size_t size);

/* The current folder is a scratch one, and is also HOME. These take paths in it. */
void scratch_write(const char *path, const void *data, size_t size);
void scratch_remove(const char *path);
/* Makes the folder anew, empty, and opens it. */
int scratch_folder(const char *path);
/* Moves into a new folder, since a plan refuses HOME as its workspace. */
void scratch_enter_project(void);
/* A file in memory that holds these bytes, to be read from its start. */
int scratch_file(const void *data, size_t size);

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
