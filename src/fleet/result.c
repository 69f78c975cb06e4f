/* The pod's half of result.h. */
#include "fleet/result.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <nettle/base64.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/objects.h"
#include "record/log.h"

#define PIECE_SIZE (768 * KIB) /* a ConfigMap holds 1 MiB */

const char *const result_files[] = {
    "record.json",       LOG_NAME, RECORD_AUDIT, RECORD_DIFF, RECORD_DIFF "-stat",
    RECORD_DIFF "-json", "stdout", "stderr",     NULL};

/* What is left out if a result is too large: all but so many of the files. */
static const struct {
    size_t files;
    const char *lost;
} cuts[] = {
    {ARRAY_SIZE(result_files) - 1}, {3, "its patch and output were"}, {0, "its records were"}};

struct packing {
    struct archive *archive;
    struct buffer packed;
    uint64_t limit, unpacked;
};

static la_ssize_t take_bytes(struct archive *archive, void *context, const void *data, size_t size)
{
    struct packing *packing = context;
    (void)archive;
    buffer_add(&packing->packed, data, size);
    return packing->packed.failed || packing->packed.size > packing->limit ? -1 : (la_ssize_t)size;
}

static bool begin_file(struct packing *packing, const char *folder, const char *name, uint64_t size)
{
    char path[128];
    struct archive_entry *entry = archive_entry_new();
    if (!entry)
        return false;
    snprintf(path, sizeof path, "%s%s%s", folder, *folder ? "/" : "", name);
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, S_IFREG | 0600);
    archive_entry_set_size(entry, (la_int64_t)size);
    bool fits = (packing->unpacked += size) <= RESULT_UNPACKED_MAX &&
                archive_write_header(packing->archive, entry) == ARCHIVE_OK;
    archive_entry_free(entry);
    return fits;
}

static bool add_file(struct packing *packing, const struct record *record, const char *name)
{
    char path[PATH_MAX], chunk[64 * KIB];
    struct stat status;
    snprintf(path, sizeof path, "%s/%s", record->path, name);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0)
        return errno == ENOENT;
    if (fstat(file, &status) < 0 ||
        !begin_file(packing, record->id, name, (uint64_t)status.st_size))
        return false;
    ssize_t got;
    while ((got = read_full(file, chunk, sizeof chunk)) > 0)
        if (archive_write_data(packing->archive, chunk, (size_t)got) < 0)
            return false;
    return got == 0;
}

static bool pack(struct packing *packing, const struct records *records, size_t files,
                 const cJSON *part)
{
    AUTO_BUFFER struct buffer text = {0};
    struct archive *archive = packing->archive = archive_write_new();
    if (part)
        json_format(&text, part);
    bool fits = archive && archive_write_set_format_ustar(archive) == ARCHIVE_OK &&
                archive_write_add_filter_gzip(archive) == ARCHIVE_OK &&
                archive_write_set_bytes_in_last_block(archive, 1) == ARCHIVE_OK &&
                archive_write_open(archive, packing, NULL, take_bytes, NULL) == ARCHIVE_OK &&
                !text.failed && begin_file(packing, "", RESULT_PART, text.size) &&
                archive_write_data(archive, buffer_text(&text), text.size) >= 0;
    for (size_t i = 0; fits && i < records->count * files; i++)
        fits = add_file(packing, &records->items[i / files], result_files[i % files]);
    fits = archive && archive_write_close(archive) == ARCHIVE_OK && fits;
    archive_write_free(archive);
    return fits;
}

struct fleet_text result_piece_name(const struct fleet *fleet, const cJSON *head, size_t number)
{
    char part[64];
    snprintf(part, sizeof part, "piece-%.0f-%.16s", json_number(head, "task", 0),
             json_text(head, "sha256", ""));
    return fleet_part_name(fleet, part, number);
}

/* An answer can be lost, and another pod can be quicker. */
static int create_once(struct fleet *fleet, cJSON *given, size_t task, struct error *err)
{
    AUTO_JSON cJSON *map = given;
    char number[32];
    snprintf(number, sizeof number, "%zu", task);
    json_set_text(kube_at(map, "metadata.labels"), LABEL_TASK, number);
    return kube_create(&fleet->kube, map, false, err) < 0 && err->code != EEXIST
               ? fail_within(err, "store the result")
               : 0;
}

static int send_all(struct fleet *fleet, cJSON *head, const struct buffer *packed,
                    struct error *err)
{
    size_t task = (size_t)json_number(head, "task", 0), count = 0;
    json_set_text(head, "sha256", digest_of(packed->data, packed->size).hex);
    json_set_number(head, "size", (double)packed->size);
    for (size_t at = 0; at < packed->size; at += PIECE_SIZE) {
        size_t size = min_u64(PIECE_SIZE, packed->size - at);
        AUTO_FREE char *text = calloc(BASE64_ENCODE_RAW_LENGTH(size) + 1, 1);
        if (!text)
            return fail_memory(err);
        base64_encode_raw(text, size, (const uint8_t *)packed->data + at);
        cJSON *map =
            objects_add(NULL, fleet, "ConfigMap", result_piece_name(fleet, head, count++).text,
                        "piece", "{'immutable': true}");
        json_set_text(cJSON_AddObjectToObject(map, "binaryData"), "piece", text);
        if (create_once(fleet, map, task, err) < 0)
            return -1;
    }
    char part[32] = "result";
    if (member(head, "error"))
        snprintf(part, sizeof part, "attempt-%.8s", record_new_id().text);
    return create_once(
        fleet,
        objects_add_map(NULL, fleet, fleet_part_name(fleet, part, task).text, "result", head), task,
        err);
}

bool result_exists(struct fleet *fleet, size_t task)
{
    struct error err;
    AUTO_JSON cJSON *map = kube_object("ConfigMap", fleet_part_name(fleet, "result", task).text);
    return kube_create(&fleet->kube, map, true, &err) < 0 && err.code == EEXIST;
}

int result_store(struct fleet *fleet, cJSON *head, cJSON *part, uint64_t limit, struct error *err)
{
    AUTO_RECORDS struct records records = {0};
    if (records_read(&records, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(cuts); i++) {
        struct packing packing = {.limit = cuts[i].files ? limit : UINT64_MAX};
        AUTO_JSON cJSON *told = cJSON_Duplicate(part, true);
        struct error gap;
        cJSON *logs = cJSON_CreateObject();
        for (size_t j = 0; cuts[i].files && j < records.count; j++)
            json_set_text(logs, records.items[j].id, records.items[j].log.hash);
        json_set(head, "logs", logs);
        if (cuts[i].lost) {
            error_set(&gap, "The result was larger than --result-size, so %s left out",
                      cuts[i].lost);
            json_set_text(head, "cut", gap.text);
            cJSON_AddItemToArray(member(told, "incomplete"), cJSON_CreateString(gap.text));
        }
        bool fits = pack(&packing, &records, cuts[i].files, told);
        AUTO_BUFFER struct buffer packed = packing.packed;
        if (fits)
            return send_all(fleet, head, &packed, err);
    }
    return fail_memory(err);
}
