#include "image/bundle.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "image/path.h"
#include "image/progress.h"
#include "image/store.h"

#define HASH_CHUNK MIB

static int read_folder_file(struct source *source, const struct node *node, uint64_t offset,
                            void *data, size_t size, struct error *err)
{
    (void)source;
    AUTO_CLOSE int fd = open(node->text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : pread_full(fd, data, size, (off_t)offset);
    if (got < 0)
        return fail_errno(err, "read it");
    return (size_t)got == size ? 0 : fail(err, "it changed while it was being read");
}

int bundle_init(struct bundle *bundle, int spool, const char *source, struct error *err)
{
    *bundle = (struct bundle){
        .folder_source = {read_folder_file}, .wanted = "", .label = cJSON_CreateObject()};
    if (!json_set_text(bundle->label, "source", source))
        return fail_memory(err);
    spool_init(&bundle->spool, spool);
    return tree_init(&bundle->files, err) < 0 ? -1 : tree_init(&bundle->root, err);
}

void bundle_free(struct bundle *bundle)
{
    tree_free(&bundle->files);
    tree_free(&bundle->root);
    buffer_free(&bundle->name);
    cJSON_Delete(bundle->label);
}

/* A folder is all that the jail holds, so no name or symlink leads anywhere else. */
static const struct node *find_file(struct bundle *bundle, const char *name, struct error *err)
{
    struct node *node = bundle->folder ? NULL : tree_find(&bundle->files, name, true);
    struct path path = path_format("%s/%s", bundle->folder ? bundle->folder : "", name);
    struct stat status;
    if (bundle->folder && stat(path.text, &status) == 0 && S_ISREG(status.st_mode)) {
        if (!(node = tree_text_node(&bundle->files, S_IFREG, path.text, err)))
            return NULL;
        node->source = &bundle->folder_source;
        node->size = (uint64_t)status.st_size;
    }
    if (node && S_ISREG(node->mode))
        return node;
    error_set(err, "%.200s is missing, or is not a regular file", name);
    return NULL;
}

static cJSON *read_json(const struct node *file, const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    cJSON *json = file && tree_read_all(file, OCI_DOCUMENT_MAX, &text, err) == 0
                      ? oci_parse(&text, err)
                      : NULL;
    if (file && !json)
        error_prefix(err, "%.200s", name);
    return json;
}

static int verify(const struct node *file, const struct digest *wanted, struct error *err)
{
    AUTO_FREE uint8_t *chunk = malloc(HASH_CHUNK);
    if (!chunk)
        return fail_memory(err);
    struct sha256_ctx hash;
    sha256_init(&hash);
    for (uint64_t offset = 0; offset < file->size; offset += HASH_CHUNK) {
        size_t size = min_u64(HASH_CHUNK, file->size - offset);
        if (tree_read(file, offset, chunk, size, err) < 0)
            return -1;
        sha256_update(&hash, size, chunk);
        progress_update(offset, file->size);
    }
    struct digest found = digest_finish(&hash);
    return oci_check_digest(&found, wanted, err);
}

static const struct node *find_blob(struct bundle *bundle, const struct descriptor *descriptor,
                                    struct error *err)
{
    struct path name = path_format("blobs/sha256/%s", descriptor->digest.hex);
    const struct node *blob = find_file(bundle, name.text, err);
    if (blob && blob->size != descriptor->size) {
        error_set(err, "%s has %ju bytes, not %ju. The image is damaged; get it again", name.text,
                  (uintmax_t)blob->size, (uintmax_t)descriptor->size);
        return NULL;
    }
    return blob && verify(blob, &descriptor->digest, err) == 0 ? blob : NULL;
}

static cJSON *fetch_document(void *bundle, const struct descriptor *descriptor, struct error *err)
{
    return read_json(find_blob(bundle, descriptor, err), descriptor->digest.hex, err);
}

static int take_settings(struct bundle *bundle, const cJSON *configuration, struct error *err)
{
    if (!oci_suits(configuration))
        return oci_fail_platform(configuration, err);
    if (!cJSON_GetObjectItemCaseSensitive(configuration, "rootfs"))
        return fail(err, "it is an artifact of another kind, not a container image");
    const cJSON *settings = cJSON_GetObjectItemCaseSensitive(configuration, "config");
    AUTO_STRINGS struct strings environment = {0}, command = {0};
    label_strings(settings, "Env", &environment);
    label_strings(settings, "Entrypoint", &command);
    if (command.count == 1 && !command.items[0][0]) /* how a Dockerfile clears it */
        strings_free(&command);
    label_strings(settings, "Cmd", &command);
    const char *user = json_text(settings, "User", ""),
               *folder = json_text(settings, "WorkingDir", "");
    struct path whole_folder = path_format("/%s", folder + strspn(folder, "/"));
    if (environment.failed || command.failed ||
        (*user && !json_set_text(bundle->label, "user", user)) ||
        (*folder && !json_set_text(bundle->label, "workdir", whole_folder.text)) ||
        !json_set_strings(bundle->label, "env", &environment) ||
        !json_set_strings(bundle->label, "command", &command))
        return fail_memory(err);
    return 0;
}

static int apply_blob(struct bundle *bundle, const struct node *blob, struct digest *digest,
                      struct error *err)
{
    struct layer layer = {blob, -1, bundle->is_nested, .has_whiteouts = true, .digest = digest};
    return blob ? layer_apply(&bundle->root, &bundle->spool, &layer, err) : -1;
}

int bundle_unpack_manifest(struct bundle *bundle, const struct descriptor *top, struct error *err)
{
    struct descriptor descriptor;
    AUTO_JSON cJSON *manifest = fetch_document(bundle, top, err);
    if (!manifest || oci_descend(&manifest, fetch_document, bundle, err) < 0 ||
        oci_read_descriptor(cJSON_GetObjectItemCaseSensitive(manifest, "config"), &descriptor,
                            err) < 0)
        return -1;
    AUTO_JSON cJSON *configuration = fetch_document(bundle, &descriptor, err);
    if (!configuration || take_settings(bundle, configuration, err) < 0)
        return -1;
    const cJSON *layers = oci_array(manifest, "layers");
    int number = 1;
    for (const cJSON *layer = layers->child; layer; layer = layer->next, number++) {
        progress_begin("unpacking layer %d of %d", number, cJSON_GetArraySize(layers));
        if (oci_read_descriptor(layer, &descriptor, err) < 0 ||
            apply_blob(bundle, find_blob(bundle, &descriptor, err), NULL, err) < 0)
            return fail_within(err, "layer %d", number);
    }
    return 0;
}

/* An entry of Docker's manifest.json, or of an OCI index. The fullest name comes first. */
static void list_names(const cJSON *entry, struct strings *names)
{
    static const char *const keys[] = {"io.containerd.image.name",
                                       "org.opencontainers.image.ref.name"};
    const cJSON *notes = cJSON_GetObjectItemCaseSensitive(entry, "annotations");
    label_strings(entry, "RepoTags", names);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (json_text(notes, keys[i], NULL))
            strings_add(names, json_text(notes, keys[i], NULL));
}

static bool is_named(const struct strings *names, const char *wanted)
{
    struct image_name one, other;
    struct error ignored;
    for (size_t i = 0; i < names->count; i++)
        if (store_parse_name(names->items[i], &one, &ignored) == 0 &&
            store_parse_name(wanted, &other, &ignored) == 0 && strcmp(one.text, other.text) == 0)
            return true;
    return false;
}

static const cJSON *choose_image(struct bundle *bundle, const cJSON *entries, struct error *err)
{
    AUTO_BUFFER struct buffer choices = {0};
    const cJSON *chosen = NULL;
    size_t count = 0;
    for (const cJSON *at = entries->child; at; at = at->next) {
        if (!oci_suits(cJSON_GetObjectItemCaseSensitive(at, "platform")))
            continue;
        AUTO_STRINGS struct strings names = {0};
        list_names(at, &names);
        const char *name = names.count ? names.items[0] : "";
        buffer_resize(&bundle->name, 0);
        buffer_printf(&bundle->name, "%.*s", STORE_NAME_MAX + 1, name);
        if (is_named(&names, bundle->wanted))
            return at;
        buffer_printf(&choices, "%s%.100s", count++ ? ", " : "", *name ? name : "(no name)");
        chosen = at;
    }
    if (count == 1 && !bundle->must_match)
        return chosen;
    if (count == 0)
        oci_fail_platform(entries, err);
    else
        error_set(err, "choose one of its images with --from: %s", buffer_text(&choices));
    return NULL;
}

/* Here the configuration's digest is its file's name, and it holds those of the layers. */
static cJSON *read_docker_configuration(struct bundle *bundle, const char *name, struct error *err)
{
    const struct node *file = find_file(bundle, name, err);
    const char *stem = path_name(name);
    stem += text_starts_with(stem, OCI_DIGEST_PREFIX) ? strlen(OCI_DIGEST_PREFIX) : 0;
    struct path claim = path_format(OCI_DIGEST_PREFIX "%.*s", (int)strcspn(stem, "."), stem);
    struct digest wanted;
    if (file && oci_parse_digest(claim.text, &wanted, err) == 0 && verify(file, &wanted, err) < 0)
        return NULL;
    return read_json(file, name, err);
}

static int unpack_docker(struct bundle *bundle, const cJSON *entry, struct error *err)
{
    AUTO_JSON cJSON *configuration =
        read_docker_configuration(bundle, json_text(entry, "Config", ""), err);
    if (!configuration || take_settings(bundle, configuration, err) < 0)
        return -1;
    AUTO_STRINGS struct strings layers = {0}, digests = {0};
    label_strings(entry, "Layers", &layers);
    label_strings(cJSON_GetObjectItemCaseSensitive(configuration, "rootfs"), "diff_ids", &digests);
    if (layers.count != digests.count)
        return fail(err, "it has %zu layers and digests for %zu", layers.count, digests.count);
    if (layers.count > OCI_LAYERS_MAX)
        return fail(err, "the image has more than the limit of %d layers", OCI_LAYERS_MAX);
    for (size_t i = 0; i < layers.count; i++) {
        struct digest wanted, found;
        progress_begin("unpacking layer %zu of %zu", i + 1, layers.count);
        if (oci_parse_digest(digests.items[i], &wanted, err) < 0 ||
            apply_blob(bundle, find_file(bundle, layers.items[i], err), &found, err) < 0 ||
            oci_check_digest(&found, &wanted, err) < 0)
            return fail_within(err, "layer %zu", i + 1);
    }
    return 0;
}

static bool has_file(struct bundle *bundle, const char *name)
{
    struct error ignored;
    return find_file(bundle, name, &ignored) != NULL;
}

/* A root file system may well have a manifest.json of some other kind. */
bool bundle_holds_image(struct bundle *bundle)
{
    return has_file(bundle, "oci-layout") ||
           (has_file(bundle, "manifest.json") && !tree_find(&bundle->files, "bin", false) &&
            !tree_find(&bundle->files, "usr", false));
}

static int unpack_listed(struct bundle *bundle, const cJSON *entries, bool is_oci,
                         struct error *err)
{
    if (!cJSON_IsArray(entries))
        return fail(err, "its list of images is not in the form of OCI's or of Docker's");
    const cJSON *entry = choose_image(bundle, entries, err);
    struct descriptor descriptor;
    if (!entry)
        return -1;
    if (!is_oci)
        return unpack_docker(bundle, entry, err);
    /* A layout may name an image by no more than its tag, which would make a poor name here. */
    if (!strpbrk(buffer_text(&bundle->name), ":/"))
        buffer_resize(&bundle->name, 0);
    return oci_read_descriptor(entry, &descriptor, err) < 0
               ? -1
               : bundle_unpack_manifest(bundle, &descriptor, err);
}

int bundle_unpack(struct bundle *bundle, struct error *err)
{
    /* Docker now writes both lists, and its own is the one that it has always got right. */
    bool is_oci = !has_file(bundle, "manifest.json");
    const char *name = is_oci ? "index.json" : "manifest.json";
    AUTO_JSON cJSON *list = read_json(find_file(bundle, name, err), name, err);
    return list ? unpack_listed(bundle, is_oci ? oci_array(list, "manifests") : list, is_oci, err)
                : -1;
}
