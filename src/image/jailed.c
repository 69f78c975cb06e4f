#include "image/jailed.h"

#include <stdio.h>
#include <string.h>

#include "base/paths.h"
#include "base/rlimit.h"
#include "base/text.h"
#include "guest_protocol.h"
#include "image/bundle.h"
#include "image/ext4.h"
#include "image/furnish.h"
#include "image/path.h"
#include "image/progress.h"
#include "jail/jail.h"

#define INPUT_FOLDER "/input"
#define BUNDLE_MAX (16 * MIB)

static int shut_in(const char *folder, struct error *err)
{
#ifndef __SANITIZE_ADDRESS__ /* which reserves terabytes of addresses */
    if (rlimit_lower(RLIMIT_AS, JAILED_MEMORY_MAX) < 0)
        return fail_errno(err, "limit the image helper's memory");
#endif
    if (rlimit_lower(RLIMIT_CPU, JAILED_CPU_SECONDS_MAX) < 0)
        return fail_errno(err, "limit the image helper's time");
    struct jail_mount input = {folder, INPUT_FOLDER, JAIL_READ};
    return jail_enter(&jail_filter_image, &input, folder ? 1 : 0, err);
}

static int write_image(struct tree *tree, cJSON *label, struct error *err)
{
    progress_begin("writing the image");
    return furnish_and_write(tree, label, JAILED_OUTPUT, err);
}

/* Any archive is first read as if it were a root file system, which it may turn out to be. */
int jailed_import(char **words, struct error *err)
{
    const char *folder = *words[1] ? words[1] : NULL;
    AUTO_BUNDLE struct bundle bundle = {0};
    if (shut_in(folder, err) < 0 || bundle_init(&bundle, JAILED_SPOOL, words[0], err) < 0)
        return -1;
    bundle.folder = folder ? INPUT_FOLDER : NULL;
    bundle.is_nested = !folder;
    bundle.wanted = words[2];
    bundle.must_match = strcmp(words[3], "strict") == 0;
    progress_begin("reading the archive");
    struct layer archive = {.fd = JAILED_INPUT};
    if (!folder && layer_apply(&bundle.files, &bundle.spool, &archive, err) < 0)
        return -1;
    if (bundle_holds_image(&bundle)) {
        if (bundle_unpack(&bundle, err) < 0 || write_image(&bundle.root, bundle.label, err) < 0)
            return -1;
        return fputs(buffer_text(&bundle.name), stdout) < 0 ? fail_errno(err, "give the name") : 0;
    }
    if (folder)
        return fail(err, "this folder is not an OCI layout. For a root file system, use "
                         "`tar -C FOLDER -c . | scant image import - --name NAME`");
    if (bundle.must_match)
        return fail(err, "it is a plain root file system, so --from has nothing to choose from");
    return write_image(&bundle.files, bundle.label, err);
}

static int add_blob(struct bundle *bundle, char *word, struct descriptor *blob, struct error *err)
{
    char *size = strrchr(word, ':');
    if (!size)
        return fail(err, "%s is not DIGEST:SIZE", word);
    *size++ = '\0';
    struct node *node = tree_node(&bundle->files, S_IFREG, err);
    if (!node || oci_parse_digest(word, &blob->digest, err) < 0 ||
        text_parse_count(size, 0, TREE_CONTENT_MAX, &blob->size, err) < 0)
        return -1;
    node->source = &bundle->spool.source;
    node->place = bundle->spool.size;
    node->size = blob->size;
    bundle->spool.size += blob->size;
    return tree_put(&bundle->files, path_format("blobs/sha256/%s", blob->digest.hex).text, node,
                    err);
}

int jailed_unpack(char **words, struct error *err)
{
    AUTO_BUNDLE struct bundle bundle = {0};
    struct descriptor manifest, other;
    if (shut_in(NULL, err) < 0 || bundle_init(&bundle, JAILED_SPOOL, words[0], err) < 0)
        return -1;
    if (add_blob(&bundle, words[1], &manifest, err) < 0)
        return -1;
    for (char **word = words + 2; *word; word++)
        if (add_blob(&bundle, *word, &other, err) < 0)
            return -1;
    if (bundle_unpack_manifest(&bundle, &manifest, err) < 0)
        return -1;
    return write_image(&bundle.root, bundle.label, err);
}

static int drop_authority(struct tree *tree, struct error *err)
{
    static const char last[] = "-----END CERTIFICATE-----\n";
    AUTO_BUFFER struct buffer own = {0};
    const struct node *file = tree_find(tree, GUEST_CAS, true);
    if (!file || !S_ISREG(file->mode) || tree_read_all(file, BUNDLE_MAX, &own, err) < 0 ||
        !strstr(buffer_text(&own), last))
        return 0;
    size_t size = (size_t)(strstr(own.data, last) - own.data) + strlen(last);
    for (const char *const *path = paths_ca_bundles; *path; path++) {
        AUTO_BUFFER struct buffer text = {0};
        struct node *bundle = tree_find(tree, *path, true);
        char *found =
            bundle && S_ISREG(bundle->mode) && tree_read_all(bundle, BUNDLE_MAX, &text, err) == 0
                ? memmem(buffer_text(&text), text.size, own.data, size)
                : NULL;
        if (!found)
            continue;
        memmove(found, found + size, text.size - (size_t)(found - text.data) - size);
        bundle->source = NULL;
        bundle->size = text.size - size;
        if (!(bundle->text = tree_keep(tree, text.data, bundle->size, err)))
            return -1;
    }
    return 0;
}

/* What belonged to the one run goes, its CA among it. If one of these is a symlink, the run's files
 * are where it leads. */
static void drop_run_files(struct tree *tree)
{
    static const char *const folders[] = {"run", "tmp", "dev", "proc", "sys", &GUEST_WORKSPACE[1]};
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        struct node *folder = tree_find(tree, folders[i], true);
        if (folder && S_ISDIR(folder->mode) && folder != tree->root)
            tree_empty(folder);
    }
}

static int take_layout(cJSON *label, const char *path, struct error *err)
{
    AUTO_BUNDLE struct bundle bundle = {0};
    AUTO_READER struct ext4_reader reader = {0};
    if (bundle_init(&bundle, JAILED_SPOOL, json_text(label, "source", ""), err) < 0 ||
        ext4_read(&reader, JAILED_INPUT, &bundle.files, err) < 0)
        return fail_within(err, "the guest's disk");
    struct node *layout = tree_find(&bundle.files, path, true), *top = bundle.files.root;
    if (!layout || !S_ISDIR(layout->mode))
        return fail(err, "the build left no image");
    bundle.files.root = layout;
    int result = bundle_unpack(&bundle, err);
    bundle.files.root = top;
    return result < 0 ? -1 : write_image(&bundle.root, bundle.label, err);
}

int jailed_copy(char **words, struct error *err)
{
    AUTO_TREE struct tree tree = {0};
    AUTO_READER struct ext4_reader reader = {0};
    AUTO_JSON cJSON *label = cJSON_Parse(words[0]);
    if (!label)
        return fail_memory(err);
    if (shut_in(NULL, err) < 0 || tree_init(&tree, err) < 0)
        return -1;
    if (words[1])
        return take_layout(label, words[1], err);
    if (ext4_read(&reader, JAILED_INPUT, &tree, err) < 0)
        return fail_within(err, "the guest's disk");
    if (drop_authority(&tree, err) < 0)
        return -1;
    drop_run_files(&tree);
    return write_image(&tree, label, err);
}
