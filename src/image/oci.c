#include "image/oci.h"

#include <string.h>

#include "base/text.h"
#include "image/tree.h"

int oci_parse_digest(const char *text, struct digest *digest, struct error *err)
{
    size_t length = sizeof digest->hex - 1;
    const char *hex = text_starts_with(text, OCI_DIGEST_PREFIX) ? strchr(text, ':') + 1 : "";
    if (strspn(hex, "0123456789abcdef") != length || hex[length])
        return fail(err, "\"%.100s\" is not " OCI_DIGEST_PREFIX " and 64 hexadecimal digits", text);
    text_copy(digest->hex, sizeof digest->hex, hex);
    return 0;
}

int oci_read_descriptor(const cJSON *json, struct descriptor *descriptor, struct error *err)
{
    double size = json_number(json, "size", -1);
    if (oci_parse_digest(json_text(json, "digest", ""), &descriptor->digest, err) < 0)
        return fail_within(err, "a digest in the image");
    if (!(size >= 0 && size <= (double)TREE_CONTENT_MAX))
        return fail(err, "the blob %.12s has no size within the limit of %s",
                    descriptor->digest.hex, text_size(TREE_CONTENT_MAX).text);
    descriptor->size = (uint64_t)size;
    return 0;
}

int oci_check_digest(const struct digest *found, const struct digest *wanted, struct error *err)
{
    if (strcmp(found->hex, wanted->hex) == 0)
        return 0;
    return fail(err,
                "wrong digest: the content has sha256:%s, not sha256:%s. The image is damaged or "
                "has been tampered with; get it again",
                found->hex, wanted->hex);
}

cJSON *oci_parse(const struct buffer *text, struct error *err)
{
    cJSON *json = cJSON_ParseWithOpts(buffer_text(text), NULL, true);
    if (!json)
        error_set(err, "not valid JSON");
    return json;
}

const cJSON *oci_array(const cJSON *object, const char *key)
{
    const cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsArray(member) ? member : NULL;
}

bool oci_suits(const cJSON *platform)
{
    const char *system = json_text(platform, "os", "");
    const char *architecture = json_text(platform, "architecture", "");
    return (!*system || strcmp(system, "linux") == 0) &&
           (!*architecture || strcmp(architecture, SCANT_OCI_ARCH) == 0);
}

static void add_platform(struct buffer *list, const cJSON *platform)
{
    buffer_printf(list, "%s%.20s/%.20s", list->size ? ", " : "", json_text(platform, "os", "?"),
                  json_text(platform, "architecture", "?"));
}

int oci_fail_platform(const cJSON *platforms, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    if (!cJSON_IsArray(platforms))
        add_platform(&list, platforms);
    for (const cJSON *at = cJSON_IsArray(platforms) ? platforms->child : NULL; at; at = at->next)
        add_platform(&list, cJSON_GetObjectItemCaseSensitive(at, "platform"));
    return fail(err, "this machine needs an image for linux/" SCANT_OCI_ARCH ", and this is for %s",
                list.size ? list.data : "no platform");
}

/* Variants such as amd64/v3 ask more of the processor, so the lowest wins. */
static const cJSON *choose_platform(const cJSON *manifests)
{
    const cJSON *chosen = NULL;
    const char *lowest = NULL;
    for (const cJSON *at = manifests->child; at; at = at->next) {
        const cJSON *platform = cJSON_GetObjectItemCaseSensitive(at, "platform");
        const char *variant = platform ? json_text(platform, "variant", "") : "~";
        if (oci_suits(platform) && (!chosen || strcmp(variant, lowest) < 0)) {
            chosen = at;
            lowest = variant;
        }
    }
    return chosen;
}

int oci_descend(cJSON **document, oci_fetch *fetch, void *context, struct error *err)
{
    const cJSON *manifests;
    for (int depth = 0; (manifests = oci_array(*document, "manifests")); depth++) {
        if (depth == OCI_INDEX_DEPTH_MAX)
            return fail(err, "indexes are nested deeper than the limit of %d", OCI_INDEX_DEPTH_MAX);
        const cJSON *chosen = choose_platform(manifests);
        struct descriptor descriptor;
        if (!chosen)
            return oci_fail_platform(manifests, err);
        if (oci_read_descriptor(chosen, &descriptor, err) < 0)
            return -1;
        cJSON_Delete(*document);
        if (!(*document = fetch(context, &descriptor, err)))
            return -1;
    }
    const cJSON *layers = oci_array(*document, "layers");
    if (!layers)
        return fail(err, "the manifest lists no layers. Docker's schema 1 is not supported");
    if (cJSON_GetArraySize(layers) > OCI_LAYERS_MAX)
        return fail(err, "the image has more than the limit of %d layers", OCI_LAYERS_MAX);
    return 0;
}
