#include "image/pull.h"

#include "base/fd.h"
#include "base/text.h"
#include "image/oci.h"
#include "image/path.h"
#include "image/progress.h"
#include "image/registry.h"
#include "image/tree.h"

#define MANIFEST_TYPES                                                                             \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "        \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                  \
    "application/vnd.docker.distribution.manifest.v2+json"

struct pull {
    struct registry *registry;
    struct buffer manifest; /* the latest that was fetched */
    int spool;
    uint64_t start, size, reached; /* of the blob that is on its way */
    uint64_t total;
};

static cJSON *fetch_manifest(struct pull *pull, const char *tag, const struct digest *wanted,
                             struct error *err)
{
    struct path path = wanted->hex[0]
                           ? path_format("manifests/" OCI_DIGEST_PREFIX "%s", wanted->hex)
                           : path_format("manifests/%s", tag);
    buffer_free(&pull->manifest);
    if (registry_get(pull->registry, path.text, MANIFEST_TYPES, registry_take_document,
                     &pull->manifest, err) < 0)
        return NULL;
    struct digest found = digest_of(buffer_text(&pull->manifest), pull->manifest.size);
    cJSON *json = !wanted->hex[0] || oci_check_digest(&found, wanted, err) == 0
                      ? oci_parse(&pull->manifest, err)
                      : NULL;
    if (!json)
        error_prefix(err, "the manifest");
    return json;
}

static cJSON *fetch_listed(void *pull, const struct descriptor *descriptor, struct error *err)
{
    return fetch_manifest(pull, "", &descriptor->digest, err);
}

static int take_blob(void *context, uint64_t offset, const char *data, size_t size,
                     struct error *err)
{
    struct pull *pull = context;
    if (offset + size > pull->size)
        return fail(err, "the registry sends more than the %ju bytes that the manifest declares",
                    (uintmax_t)pull->size);
    if (pwrite_full(pull->spool, data, size, (off_t)(pull->start + offset)) < 0)
        return fail_errno(err, "write a scratch file in scant's cache");
    pull->reached = offset + size;
    progress_update(pull->start + pull->reached, pull->total);
    return 0;
}

static int fetch_blob(struct pull *pull, const struct descriptor *blob, struct strings *blobs,
                      struct error *err)
{
    struct path name =
        path_format(OCI_DIGEST_PREFIX "%s:%ju", blob->digest.hex, (uintmax_t)blob->size);
    if (strings_has(blobs, name.text))
        return 0;
    strings_add(blobs, name.text);
    pull->start += pull->size;
    pull->size = blob->size;
    pull->reached = 0;
    struct path path = path_format("blobs/" OCI_DIGEST_PREFIX "%s", blob->digest.hex);
    if (registry_get(pull->registry, path.text, NULL, take_blob, pull, err) < 0)
        return fail_within(err, "blob %.12s", blob->digest.hex);
    if (pull->reached != blob->size)
        return fail(err, "blob %.12s: the registry sent %ju bytes, not %ju", blob->digest.hex,
                    (uintmax_t)pull->reached, (uintmax_t)blob->size);
    return 0;
}

static int fetch_all(struct pull *pull, struct strings *blobs, struct error *err)
{
    const struct reference *reference = &pull->registry->reference;
    AUTO_JSON cJSON *manifest = fetch_manifest(pull, reference->tag, &reference->digest, err);
    if (!manifest || oci_descend(&manifest, fetch_listed, pull, err) < 0)
        return -1;
    struct descriptor parts[1 + OCI_LAYERS_MAX];
    int count = 1 + cJSON_GetArraySize(oci_array(manifest, "layers"));
    pull->total = pull->size = pull->manifest.size;
    for (int i = 0; i < count; i++) {
        const cJSON *part = i == 0 ? cJSON_GetObjectItemCaseSensitive(manifest, "config")
                                   : cJSON_GetArrayItem(oci_array(manifest, "layers"), i - 1);
        if (oci_read_descriptor(part, &parts[i], err) < 0)
            return -1;
        pull->total += parts[i].size;
    }
    if (pull->total > TREE_CONTENT_MAX)
        return fail(err, "its layers pass the limit of %s", text_size(TREE_CONTENT_MAX).text);
    strings_printf(blobs, OCI_DIGEST_PREFIX "%s:%zu",
                   digest_of(pull->manifest.data, pull->size).hex, pull->manifest.size);
    if (take_blob(pull, 0, pull->manifest.data, pull->size, err) < 0)
        return -1;
    for (int i = 0; i < count; i++)
        if (fetch_blob(pull, &parts[i], blobs, err) < 0)
            return -1;
    return blobs->failed ? fail_memory(err) : 0;
}

int pull_download(const char *reference, int spool, struct strings *blobs, struct error *err)
{
    AUTO_REGISTRY struct registry registry = {0};
    struct pull pull = {&registry, .spool = spool};
    progress_begin("pulling %s", reference);
    int result = registry_open(&registry, reference, err) < 0 ? -1 : fetch_all(&pull, blobs, err);
    buffer_free(&pull.manifest);
    return result;
}
