/* Decoys: fake credentials that are planted in a guest. Each holds one random value, which means
 * nothing anywhere, and which is searched for in all that leaves the guest; see scan.h. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

#define DECOY_COUNT 13
#define DECOY_VALUE_LENGTH 40
#define DECOYS_VERSION 1
#define DECOYS_NAME "decoys.json" /* in the record's folder */

struct decoy_kind {
    const char *place;   /* "~/PATH" or "$VARIABLE"; it names the decoy in logs and reports */
    const char *content; /* see decoy_add_content */
    const char *readers; /* the programs whose own file it is, each between spaces; or NULL */
};

/* Files come before variables. */
extern const struct decoy_kind decoy_kinds[DECOY_COUNT];

/* Plain data, so that it can be copied to a door. A value is letters and digits, or "". */
struct decoys {
    char values[DECOY_COUNT][DECOY_VALUE_LENGTH + 1];
};

int decoys_make(struct decoys *decoys, struct error *err);
int decoys_save(const struct decoys *decoys, int record, struct error *err);
/* Returns 1, or 0 if the run had no decoys. */
int decoys_load(struct decoys *decoys, int record, struct error *err);

static inline bool decoy_is_file(size_t decoy)
{
    return decoy_kinds[decoy].place[0] == '~';
}

/* Honest builds print and store the environment, so such a copy means less than any other. */
static inline bool decoy_is_plain_variable(const char *place, const char *encoding)
{
    return place[0] == '$' && strcmp(encoding, "plain") == 0;
}

/* Adds the text of the file or the variable. */
void decoy_add_content(struct buffer *out, const struct decoys *decoys, size_t decoy);
/* The name of a program, or of the script that an interpreter runs; NULL if the guest's user could
 * have written it. `script` is its first argument, or "". */
const char *decoy_installed_tool(const char *path, const char *script);
/* One bit for each decoy that such a tool opens in its ordinary work. */
uint32_t decoys_read_by(const char *path, const char *script);
