/* The operator's half of result.h. Whoever may make a ConfigMap can forge a result, so none can
 * name a file of this machine's, or take the place of a record. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <nettle/base64.h>
#include <stdio.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "fleet/result.h"
#include "record/log.h"
#include "report/options.h"

#define INCOMING "incoming"

int result_join(const struct fleet *fleet, const cJSON *head, const cJSON *pieces,
                struct buffer *packed, struct error *err)
{
    for (size_t number = 0; (double)packed->size < json_number(head, "size", 0); number++) {
        struct fleet_text name = result_piece_name(fleet, head, number);
        const cJSON *piece = pieces->child;
        while (piece && strcmp(kube_text(piece, "metadata.name"), name.text) != 0)
            piece = piece->next;
        const char *text = kube_text(piece, "binaryData.piece");
        size_t size = BASE64_DECODE_LENGTH(strlen(text));
        char *room = buffer_reserve(packed, size + 1);
        struct base64_decode_ctx context;
        base64_decode_init(&context);
        if (!room)
            return fail_memory(err);
        if (!piece || !base64_decode_update(&context, &size, (uint8_t *)room, strlen(text), text))
            return fail(err, "the ConfigMap %s is missing or damaged", name.text);
        buffer_resize(packed, packed->size + size);
    }
    return member_is(head, "sha256", digest_of(buffer_text(packed), packed->size).hex)
               ? 0
               : fail(err, "its bytes do not have the hash that the pod gave");
}

static bool is_expected(const cJSON *head, const char *path)
{
    char id[RECORD_ID_SIZE];
    snprintf(id, sizeof id, "%s", path);
    if (strlen(path) <= RECORD_ID_SIZE || path[RECORD_ID_SIZE - 1] != '/' || !record_is_id(id) ||
        !member(member(head, "logs"), id))
        return strcmp(path, RESULT_PART) == 0;
    for (const char *const *name = result_files; *name; name++)
        if (strcmp(path + RECORD_ID_SIZE, *name) == 0)
            return true;
    return false;
}

static int unpack_entries(struct archive *archive, const cJSON *head, int into, struct error *err)
{
    struct archive_entry *entry;
    uint64_t room = RESULT_UNPACKED_MAX;
    int result;
    while ((result = archive_read_next_header(archive, &entry)) == ARCHIVE_OK) {
        const char *path = archive_entry_pathname(entry);
        uint64_t size = (uint64_t)archive_entry_size(entry);
        if (!path || !is_expected(head, path) || size > room)
            return fail(err, "it holds '%s', which no result has, or is too large",
                        path ? path : "");
        room -= size;
        AUTO_FREE char *id = strndup(path, RECORD_ID_SIZE - 1);
        AUTO_CLOSE int folder = id && strchr(path, '/') ? folder_make(into, id, err) : -1;
        AUTO_CLOSE int file = open_beneath(into, path, O_WRONLY | O_CREAT | O_EXCL, 0600);
        if (file < 0)
            return fail_errno(err, "write %s", path);
        if (archive_read_data_into_fd(archive, file) != ARCHIVE_OK)
            break;
    }
    return result == ARCHIVE_EOF ? 0 : fail(err, "unpack it: %s", archive_error_string(archive));
}

static int unpack(const cJSON *head, const struct buffer *packed, int into, struct error *err)
{
    struct archive *archive = archive_read_new();
    int result = archive && archive_read_support_format_tar(archive) == ARCHIVE_OK &&
                         archive_read_support_filter_gzip(archive) == ARCHIVE_OK &&
                         archive_read_open_memory(archive, packed->data, packed->size) == ARCHIVE_OK
                     ? unpack_entries(archive, head, into, err)
                     : fail(err, "it is not a gzipped tar");
    archive_read_free(archive);
    return result;
}

/* A run whose supervisor was killed has no last hash, and then only the chain is checked. */
static int check_log(int incoming, const cJSON *entry, struct error *err)
{
    AUTO_CLOSE int dir = record_is_id(entry->string)
                             ? open_beneath(incoming, entry->string, O_RDONLY | O_DIRECTORY, 0)
                             : -1;
    AUTO_LOG_READER struct log_reader reader = {.fd = -1};
    AUTO_JSON cJSON *record = dir < 0 ? NULL : json_read_file(dir, *result_files, 64 * MIB, err);
    struct log_summary found;
    if (!record || !cJSON_IsString(entry))
        return fail(err, "it lacks the record of run %.*s", RECORD_SHORT_ID, entry->string);
    if (log_reader_open(&reader, &(struct record){.path = entry->string, .dir = dir}, err) < 0 ||
        log_verify(&reader, &found, err) < 0)
        return fail_within(err, "the log of run %.*s", RECORD_SHORT_ID, entry->string);
    const char *hash = kube_text(record, "log.hash");
    if (strcmp(hash, entry->valuestring) != 0 ||
        ((*hash || member_is(record, "state", "ended")) && strcmp(hash, found.last.hex) != 0))
        return fail(err, "the log of run %.*s does not end with the hash of its record",
                    RECORD_SHORT_ID, entry->string);
    return 0;
}

int result_take(const struct fleet *fleet, const cJSON *head, const struct buffer *packed,
                int folder, const char *part_name, struct error *err)
{
    AUTO_CLOSE int incoming =
        tree_remove(folder, INCOMING, err) < 0 ? -1 : folder_make(folder, INCOMING, err);
    if (incoming < 0 || unpack(head, packed, incoming, err) < 0)
        return -1;
    if (!cJSON_IsObject(member(head, "logs")))
        return fail(err, "its head lists no logs");
    EACH (entry, head, "logs")
        if (check_log(incoming, entry, err) < 0)
            return -1;
    AUTO_JSON cJSON *part =
        part_name ? json_read_file(incoming, RESULT_PART, AUDIT_FILE_MAX, err) : NULL;
    if (part_name && !part)
        return -1;
    EACH (entry, head, "logs")
        if (record_adopt(incoming, entry->string, fleet->name, json_number(head, "task", 0), err) <
            0)
            return -1;
    if (part_name && renameat(incoming, RESULT_PART, folder, part_name) < 0)
        return fail_errno(err, "keep its report");
    return tree_remove(folder, INCOMING, err);
}
