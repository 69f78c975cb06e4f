/* The documents of the OCI image format, and Docker's that match them. All are untrusted. */
#pragma once

#include "base/digest.h"
#include "base/json.h"
#include "base/memory.h"

#define OCI_DOCUMENT_MAX (4 * MIB)
#define OCI_LAYERS_MAX 256
#define OCI_INDEX_DEPTH_MAX 4
#define OCI_DIGEST_PREFIX "sha256:"

struct descriptor {
    struct digest digest;
    uint64_t size;
};

int oci_parse_digest(const char *text, struct digest *digest, struct error *err);
int oci_read_descriptor(const cJSON *json, struct descriptor *descriptor, struct error *err);
int oci_check_digest(const struct digest *found, const struct digest *wanted, struct error *err);
cJSON *oci_parse(const struct buffer *text, struct error *err);
/* The member `key` if it is an array, or NULL. */
const cJSON *oci_array(const cJSON *object, const char *key);

/* Whether an object's "os" and "architecture" suit this machine, or are left out. */
bool oci_suits(const cJSON *platform);
/* Fails with the platforms that `object` offers in place of this machine's. */
int oci_fail_platform(const cJSON *platforms, struct error *err);

/* Gets the document that a descriptor names, verified. */
typedef cJSON *oci_fetch(void *context, const struct descriptor *descriptor, struct error *err);
/* Follows indexes from `*document` down to this machine's manifest, which replaces it. */
int oci_descend(cJSON **document, oci_fetch *fetch, void *context, struct error *err);
