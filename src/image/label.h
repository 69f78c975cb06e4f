/* An image's label: what scant needs to know of it without reading its file system. A fixed header
 * lies in the first kilobyte, which ext4 leaves alone, and points at a JSON object, whose members
 * docs/images.md lists. Only scant writes images, but the values come from strangers. */
#pragma once

#include <stdint.h>

#include "base/digest.h"
#include "base/json.h"

#define LABEL_MAGIC "scantimg"
#define LABEL_VERSION 1
#define LABEL_JSON_MAX (1u << 20)
#define LABEL_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Numbers are little-endian. */
struct label_header {
    char magic[8];
    uint32_t version, json_size;
    uint64_t json_offset, image_size;
    char digest[2 * SHA256_DIGEST_SIZE];
};

struct label {
    struct digest digest;
    cJSON *json;
};

int label_read(int image, struct label *label, struct error *err);
/* Adds the strings of the array `key` of any object. */
void label_strings(const cJSON *object, const char *key, struct strings *out);
void label_free(struct label *label);
#define AUTO_LABEL __attribute__((cleanup(label_free)))
