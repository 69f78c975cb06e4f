#include "record/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uuid.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"
#include "switch/marker.h"

#define FILE_NAME "record.json"
#define FILE_MAX (64 * MIB)
/* Spaces after a running record, so that its end can be written on a full disk. */
#define END_ROOM (2 * KIB)

void record_close(struct record *record)
{
    close_fd(&record->dir);
    free(record->path);
    cJSON_Delete(record->json);
    *record = RECORD_NONE;
}

int record_set_id(struct record *record, const char *id, struct error *err)
{
    char name[64];
    text_copy(record->id, sizeof record->id, id);
    snprintf(name, sizeof name, RECORDS_FOLDER "/%s", record->id);
    return (record->path = paths_state(name, err)) ? 0 : -1;
}

const char *record_state_text(enum record_state state)
{
    static const char *const names[] = {"lost", "running", "ended"};
    return names[state];
}

static void read_members(struct record *record)
{
    const cJSON *json = record->json, *stop = cJSON_GetObjectItemCaseSensitive(json, "stop");
    const cJSON *log = cJSON_GetObjectItemCaseSensitive(json, "log");
    const cJSON *changes = cJSON_GetObjectItemCaseSensitive(json, "changes");
    record->state = RECORD_ENDED;
    while (record->state != RECORD_LOST &&
           strcmp(json_text(json, "state", ""), record_state_text(record->state)) != 0)
        record->state--;
    record->name = json_text(json, "name", NULL);
    record->workspace = json_text(json, "workspace", NULL);
    record->directory = json_text(json, "directory", NULL);
    record->archive = json_text(json, "archive", NULL);
    record->repository = json_text(json, "repository", NULL);
    record->continues = json_text(json, "continues", NULL);
    record->parent = json_text(json, "parent", NULL);
    record->family = json_text(json, "family", NULL);
    record->started = json_text(json, "started", "");
    record->ended = json_text(json, "ended", "");
    record->serves = json_flag(json, "serves");
    double status = json_number(json, "status", -1), lines = json_number(log, "lines", 0);
    record->status = status >= 0 && status <= UINT8_MAX ? (int)status : EXIT_TRIPPED;
    record->stop.trigger = trigger_named(json_text(stop, "reason", ""));
    record->stop.detail = json_text(stop, "detail",
                                    record_is_running(record) ? "its record is still being written"
                                                              : "its supervisor is gone");
    record->stop.at = json_text(stop, "at", "");
    record->log.lines = lines >= 0 && lines < (double)INT64_MAX ? (uint64_t)lines : 0;
    record->log.hash = json_text(log, "hash", "");
    record->changes = cJSON_IsObject(changes) ? changes : NULL;
}

bool record_set_state(struct record *record, enum record_state state)
{
    bool whole = json_set_number(record->json, "version", RECORD_VERSION) &&
                 json_set_text(record->json, "id", record->id) &&
                 json_set_text(record->json, "state", record_state_text(state));
    read_members(record);
    return whole;
}

static void pad_line(struct buffer *text, size_t size)
{
    buffer_printf(text, "%*s\n", size > text->size ? (int)(size - text->size - 1) : 0, "");
}

/* This takes no new block. What can be long is left out, and the log has it if anything does. */
static bool overwrite(const struct record *record)
{
    struct stat status;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON cJSON *brief = cJSON_Duplicate(record->json, true);
    AUTO_CLOSE int fd = openat(record->dir, FILE_NAME, O_WRONLY | O_CLOEXEC);
    if (!brief || fd < 0 || fstat(fd, &status) < 0)
        return false;
    for (enum record_part part = RECORD_DOORS; part <= RECORD_OUTPUT; part++)
        cJSON_DeleteItemFromObjectCaseSensitive(brief, record_part_name(part));
    json_format(&text, brief);
    pad_line(&text, (size_t)status.st_size);
    return !text.failed && text.size == (size_t)status.st_size &&
           write_full(fd, text.data, text.size) == 0;
}

/* A stage is of no use without its record, so one that stands for work waits for the disk. */
static int replace(const struct record *record, const struct buffer *text, struct error *err)
{
    bool leaves_stage = !record_is_running(record) && record_has_stage(record);
    if (!leaves_stage && !record->continues && !record->is_persisted)
        return file_replace(record->dir, FILE_NAME, text->data, text->size, err);
    if (file_replace_synced(record->dir, FILE_NAME, text->data, text->size, err) < 0)
        return -1;
    AUTO_CLOSE int runs = openat(record->dir, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (runs >= 0)
        fsync(runs);
    record_index(record, RECORD_BY_STAGE, leaves_stage ? record->workspace : NULL);
    return 0;
}

int record_save(struct record *record, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    read_members(record);
    json_format(&text, record->json);
    pad_line(&text, record_is_running(record) ? text.size + END_ROOM : 0);
    if (text.failed)
        return fail_memory(err);
    if (replace(record, &text, err) == 0 ||
        (record->state == RECORD_ENDED && means_full_disk(err->code) && overwrite(record)))
        return 0;
    return fail_within(err, "%s", record->path);
}

bool record_is_running(const struct record *record)
{
    return record->state == RECORD_RUNNING;
}

bool record_has_stage_in(const struct record *record, const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/" RECORD_STAGE, record->path, folder);
    return access(path, F_OK) == 0 || errno != ENOENT;
}

bool record_has_stage(const struct record *record)
{
    return record_has_stage_in(record, ".") ||
           (record->repository && record_has_stage_in(record, RECORD_REPOSITORY));
}

bool record_is_half_applied(const struct record *record)
{
    AUTO_CLOSE int folder = open(record->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(folder, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], RECORD_APPLY_PREFIX))
            return true;
    return false;
}

bool record_read_heir(const struct record *record, struct buffer *id)
{
    return file_read(record->dir, RECORD_CONTINUED, RECORD_ID_SIZE, id, &(struct error){0}) == 0;
}

struct history_name record_history_name(const char *guest_path)
{
    struct history_name name;
    snprintf(name.text, sizeof name.text, RECORD_HISTORIES "/%.16s",
             digest_of(guest_path, strlen(guest_path)).hex);
    return name;
}

static int load(struct record *record, struct error *err)
{
    cJSON_Delete(record->json);
    record->json = json_read_file(record->dir, FILE_NAME, FILE_MAX, err);
    read_members(record);
    if (!record->json && err->code != 0)
        return fail_within(err, "%s", record->path);
    if (json_number(record->json, "version", 0) > RECORD_VERSION)
        return fail(err, "run %.*s was recorded by a newer scant. Upgrade to read it",
                    RECORD_SHORT_ID, record->id);
    if (cJSON_IsObject(record->json))
        return 0;
    /* A power cut can leave the file empty. The log and the stage may still be worth reading. */
    cJSON_Delete(record->json);
    record->json = cJSON_CreateObject();
    return record_set_state(record, RECORD_LOST) ? 0 : fail_memory(err);
}

static bool supervisor_lives(const char *id)
{
    AUTO_MARKER struct marker marker = MARKER_NONE;
    struct error err;
    return marker_open(&marker, id, &err) == 0 ? marker_is_held(&marker) : err.code != ENOENT;
}

/* Removes what file_replace leaves when it is killed half way. */
static void remove_leftovers(const struct record *record)
{
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(record->dir, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], FILE_NAME ".") ||
            strcmp(names.items[i], RECORD_SOCKET) == 0)
            unlinkat(record->dir, names.items[i], 0);
    tree_remove(record->dir, RECORD_SNAPSHOTS, &ignored);
    unlinkat(record->dir, RECORD_LINK_DRAFT, 0);
    unlinkat(record->dir, RECORD_STAGE, AT_REMOVEDIR);
}

int record_open(struct record *record, const char *id, struct error *err)
{
    *record = RECORD_NONE;
    if (record_set_id(record, id, err) < 0)
        return -1;
    record->dir = open(record->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (record->dir < 0)
        return fail_errno(err, "open %s", record->path);
    if (load(record, err) < 0)
        return -1;
    if (!record_is_running(record) || supervisor_lives(id))
        return 0;
    /* Read again: the supervisor may have ended in good order between the two checks. */
    if (load(record, err) < 0)
        return -1;
    if (!record_is_running(record))
        return 0;
    if (!record_set_state(record, RECORD_LOST))
        return fail_memory(err);
    /* If the disk is full it is settled again next time; the caller sees "lost" either way. */
    struct error ignored;
    remove_leftovers(record);
    record_save(record, &ignored);
    return 0;
}

int record_remove_unpacked(const char *path, struct error *err)
{
    AUTO_FREE char *runs = paths_state(RECORDS_FOLDER, err),
                   *real = runs ? realpath(runs, NULL) : NULL;
    const char *below = real ? path_below(path, real) : NULL;
    if (!below || below[0] != '/' || strspn(below + 1, "0123456789abcdef-") != RECORD_ID_SIZE - 1 ||
        strcmp(below + RECORD_ID_SIZE, "/" RECORD_UNPACKED) != 0)
        return 0;
    size_t end = (size_t)(below - path) + RECORD_ID_SIZE;
    AUTO_FREE char *folder = strndup(path, end);
    return folder ? tree_remove(AT_FDCWD, folder, err) : fail_memory(err);
}

int record_remove(struct record *record, struct error *err)
{
    if (record->archive && record->workspace && !record->parent &&
        record_remove_unpacked(record->workspace, err) < 0)
        return -1;
    record_unindex(record);
    return tree_remove(AT_FDCWD, record->path, err);
}

int records_settle(struct strings *running, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    if (marker_list(&ids, err) < 0)
        return -1;
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_MARKER struct marker marker = MARKER_NONE;
        AUTO_RECORD struct record record = RECORD_NONE;
        if (marker_open(&marker, ids.items[i], err) < 0) {
            if (err->code != ENOENT)
                return -1;
        } else if (marker_is_held(&marker)) {
            strings_add(running, ids.items[i]);
        } else {
            if (record_open(&record, ids.items[i], err) < 0 && err->code == ENOENT)
                record_remove(&record, err);
            marker_remove(&marker);
        }
    }
    return running->failed ? fail_memory(err) : 0;
}

bool record_is_id(const char *text)
{
    uuid_t raw;
    return uuid_parse(text, raw) == 0;
}

/* Its paths are another machine's, and must not lead a review or a removal to files of this one. */
int record_adopt(int folder, const char *id, const char *fleet, double task, struct error *err)
{
    static const char *const foreign[] = {"name", "workspace", "directory", "repository",
                                          "continues"};
    AUTO_RECORD struct record record = RECORD_NONE;
    AUTO_FREE char *path = paths_state(RECORDS_FOLDER, err);
    AUTO_CLOSE int runs = path ? folder_make(AT_FDCWD, path, err) : -1;
    if (runs < 0 || record_set_id(&record, id, err) < 0 ||
        (record.dir = folder_make(folder, id, err)) < 0 || load(&record, err) < 0)
        return -1;
    json_drop_shadowed(record.json);
    for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(record.json, foreign[i]);
    for (size_t i = 0; i < 3; i++)
        json_set_text(record.json, foreign[i], NULL);
    const cJSON *stream;
    cJSON_ArrayForEach (stream, cJSON_GetObjectItemCaseSensitive(record.json, "output")) {
        AUTO_BUFFER struct buffer kept = {0};
        buffer_printf(&kept, "%s/%s", record.path,
                      text_same(stream->string, "stderr") ? "stderr" : "stdout");
        json_set_text((cJSON *)stream, "path", buffer_text(&kept));
    }
    json_set_text(record.json, "fleet", fleet);
    json_set_number(record.json, "task", task);
    record_set_state(&record, record.state == RECORD_ENDED ? RECORD_ENDED : RECORD_LOST);
    if (record_save(&record, err) < 0)
        return -1;
    return renameat(folder, id, runs, id) < 0 && errno != ENOTEMPTY && errno != EEXIST
               ? fail_errno(err, "make %s", record.path)
               : 0;
}

static int compare_starts(const void *a, const void *b)
{
    return strcmp(((const struct record *)a)->started, ((const struct record *)b)->started);
}

int records_open(struct records *records, const struct strings *ids, struct error *err)
{
    *records = (struct records){0};
    if (!(records->items = calloc(ids->count + 1, sizeof *records->items)))
        return fail_memory(err);
    for (size_t i = 0; i < ids->count; i++) {
        struct record *record = &records->items[records->count];
        if (!record_is_id(ids->items[i]))
            continue;
        if (record_open(record, ids->items[i], err) == 0) {
            close_fd(&record->dir);
            records->count++;
            continue;
        }
        record_close(record);
        /* Runs that are just being made or removed are passed over without a word. */
        if (err->code != ENOENT)
            say("%s", err->text);
    }
    qsort(records->items, records->count, sizeof *records->items, compare_starts);
    return 0;
}

int records_list(struct strings *ids, struct error *err)
{
    AUTO_FREE char *path = paths_state(RECORDS_FOLDER, err);
    AUTO_CLOSE int folder = path ? folder_make(AT_FDCWD, path, err) : -1;
    return folder < 0 ? -1 : folder_list(folder, ids, err);
}

int records_read(struct records *records, struct error *err)
{
    *records = (struct records){0};
    AUTO_STRINGS struct strings running = {0}, ids = {0};
    if (records_settle(&running, err) < 0 || records_list(&ids, err) < 0)
        return -1;
    return records_open(records, &ids, err);
}

void records_free(struct records *records)
{
    for (size_t i = 0; i < records->count; i++)
        record_close(&records->items[i]);
    free(records->items);
    *records = (struct records){0};
}
