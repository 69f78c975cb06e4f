/* A bundle is the files in which an image arrives: an OCI layout, what `docker save` writes, or the
 * blobs of a pull. This turns one into the image's tree and label. It runs only in the jail. */
#pragma once

#include "image/layer.h"
#include "image/oci.h"

struct bundle {
    struct tree files;  /* when they came in an archive or from a registry */
    const char *folder; /* or where they lie */
    bool is_nested;     /* see struct layer */
    struct spool spool;
    struct source folder_source;
    const char *wanted; /* which of several images, or "" */
    bool must_match;    /* even if there is only one */
    struct buffer name; /* what the bundle calls the image */
    struct tree root;
    cJSON *label;
};

int bundle_init(struct bundle *bundle, int spool, const char *source, struct error *err);
void bundle_free(struct bundle *bundle);
#define AUTO_BUNDLE __attribute__((cleanup(bundle_free)))

/* Whether the files are an image's bundle, and not themselves a root file system. */
bool bundle_holds_image(struct bundle *bundle);
int bundle_unpack(struct bundle *bundle, struct error *err);
int bundle_unpack_manifest(struct bundle *bundle, const struct descriptor *manifest,
                           struct error *err);
