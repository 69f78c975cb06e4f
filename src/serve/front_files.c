/* Files. init's tools do the work, so no path here is ever opened on the host. */
#include "serve/front.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/clock.h"
#include "base/text.h"

#define STEP (64 * KIB)
#define ENTRIES_MAX 100000
#define UPLOAD_FILES_MAX 10000
#define GZIP_ONLY (16 + MAX_WBITS)

struct upload {
    struct MHD_PostProcessor *parts; /* NULL if the body is the one file */
    z_stream zip;
    bool is_zipped, is_unzipped;
    struct command command;
    char *path; /* of the file in hand, or NULL */
    uint64_t written;
    size_t count;
};

/* Takes an entry off the front of init's output, or returns NULL. */
static cJSON *take_entry(const char **at, const char *end)
{
    const char *texts[3];
    unsigned long long numbers[6];
    for (size_t i = 0; i < ARRAY_SIZE(texts); *at += strlen(*at) + 1)
        if ((texts[i++] = *at) >= end)
            return NULL;
    char *next = (char *)texts[0], permissions[] = "-rwxrwxrwx", size[24];
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        numbers[i] = strtoull(next, &next, 10);
    mode_t mode = (mode_t)numbers[0];
    for (int bit = 0; bit < 9; bit++)
        permissions[9 - bit] = (char)(mode >> bit & 1 ? permissions[9 - bit] : '-');
    *permissions = S_ISDIR(mode) ? 'd' : S_ISLNK(mode) ? 'L' : '-';
    snprintf(size, sizeof size, "%llu", numbers[1] & INT64_MAX);
    const char *slash = strrchr(texts[1], '/'), *name = slash ? slash + 1 : texts[1];
    cJSON *entry = cJSON_CreateObject();
    json_set(entry, "name", json_bytes(name, strlen(name)));
    json_set(entry, "path", json_bytes(texts[1], strlen(texts[1])));
    json_set_text(entry, "type",
                  S_ISDIR(mode)   ? "FILE_TYPE_DIRECTORY"
                  : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK"
                                  : "FILE_TYPE_FILE");
    json_set_text(entry, "size", size);
    json_set_number(entry, "mode", mode & ACCESSPERMS);
    json_set_text(entry, "permissions", permissions);
    json_set_text(entry, "owner", numbers[4] ? "user" : "root");
    json_set_text(entry, "group", numbers[5] ? "user" : "root");
    json_set_text(entry, "modifiedTime",
                  text_time(min_u64(numbers[2], UINT32_MAX) * SECOND + numbers[3] % SECOND).text);
    if (S_ISLNK(mode))
        json_set(entry, "symlinkTarget", json_bytes(texts[2], strlen(texts[2])));
    return entry;
}

/* The answer has the tool's entries under `key`: a list, or the first. */
static int ask(struct exchange *exchange, const char *const *words, const char *key,
               struct error *err)
{
    AUTO_COMMAND struct command command = COMMAND_NONE;
    AUTO_BUFFER struct buffer output = {0};
    if (command_start_tool(exchange, words, &command, err) < 0 ||
        command_finish_tool(&command, &output, err) < 0)
        return -1;
    const char *at = buffer_text(&output), *end = at + output.size;
    exchange->result = cJSON_CreateObject();
    cJSON *list = text_same(key, "entries") ? cJSON_AddArrayToObject(exchange->result, key) : NULL;
    size_t count = 0;
    for (cJSON *entry; list && (entry = take_entry(&at, end));) {
        cJSON_AddItemToArray(list, entry);
        if (++count > ENTRIES_MAX)
            return refuse(err, 400, "a listing has at most %d entries. Give a smaller depth",
                          ENTRIES_MAX);
    }
    return list || !key || json_set(exchange->result, key, take_entry(&at, end))
               ? 0
               : fail(err, "the sandbox gave no entry");
}

static const char *path_of(const struct exchange *exchange)
{
    return json_text(exchange->json, "path", "");
}

static int status(struct exchange *exchange, struct error *err)
{
    return ask(exchange, (const char *[]){"status", path_of(exchange), "0", NULL}, "entry", err);
}

static int list(struct exchange *exchange, struct error *err)
{
    uint64_t depth = 1;
    char text[24];
    if (front_number(exchange->json, "depth", UINT32_MAX, &depth, err) < 0)
        return -1;
    snprintf(text, sizeof text, "%u", (unsigned)max_u64(depth, 1));
    return ask(exchange, (const char *[]){"status", path_of(exchange), text, NULL}, "entries", err);
}

static int make_folder(struct exchange *exchange, struct error *err)
{
    return ask(exchange, (const char *[]){"folder", path_of(exchange), NULL}, "entry", err);
}

static int move(struct exchange *exchange, struct error *err)
{
    return ask(exchange,
               (const char *[]){"move", json_text(exchange->json, "source", ""),
                                json_text(exchange->json, "destination", ""), NULL},
               "entry", err);
}

static int remove_it(struct exchange *exchange, struct error *err)
{
    return ask(exchange, (const char *[]){"remove", path_of(exchange), NULL}, NULL, err);
}

static int download(struct exchange *exchange, struct error *err)
{
    AUTO_COMMAND struct command command = COMMAND_NONE;
    char first;
    if (command_start_tool(exchange, (const char *[]){"give", front_query(exchange, "path"), NULL},
                           &command, err) < 0 ||
        front_await(exchange, command.streams[1], err) < 0)
        return -1;
    if (recv(command.streams[1], &first, 1, MSG_PEEK | MSG_DONTWAIT) == 1)
        return front_stream(exchange, &command, &(struct buffer){0}, "application/octet-stream",
                            err);
    exchange->status = 200;
    return command_finish_tool(&command, NULL, err);
}

static int end_file(struct exchange *exchange, struct error *err)
{
    struct upload *upload = exchange->upload;
    AUTO_BUFFER struct buffer output = {0};
    AUTO_FREE char *path = take_pointer(&upload->path);
    int result = path ? command_finish_tool(&upload->command, &output, err) : 0;
    const char *at = buffer_text(&output);
    AUTO_JSON cJSON *entry = take_entry(&at, at + output.size);
    command_close(&upload->command);
    bool is_sound = entry && strlen(json_text(entry, "path", "")) < 4 * PATH_MAX; /* escaped */
    cJSON *written = is_sound ? cJSON_CreateObject() : NULL;
    json_set_text(written, "name", json_text(entry, "name", ""));
    json_set_text(written, "type", "file");
    json_set_text(written, "path", json_text(entry, "path", ""));
    cJSON_AddItemToArray(exchange->result, written);
    return result;
}

static int begin_file(struct exchange *exchange, const char *path, struct error *err)
{
    struct upload *upload = exchange->upload;
    if (end_file(exchange, err) < 0)
        return -1;
    if (!*path || upload->count++ == UPLOAD_FILES_MAX)
        return refuse(err, 400, "each file needs a path, and a request has at most %d",
                      UPLOAD_FILES_MAX);
    upload->written = 0;
    if (command_start_tool(exchange, (const char *[]){"take", path, NULL}, &upload->command, err) <
        0)
        return -1;
    return (upload->path = strdup(path)) ? 0 : fail_memory(err);
}

/* If the guest has stopped reading, its tool says why. */
static int add_to_file(struct exchange *exchange, const char *data, size_t size, struct error *err)
{
    exchange->upload->written += size;
    if (command_send(exchange->upload->command.streams[0], data, size, err) == 0)
        return 0;
    if (err->code == 400)
        end_file(exchange, err);
    return -1;
}

static enum MHD_Result on_part(void *context, enum MHD_ValueKind kind, const char *key,
                               const char *filename, const char *type, const char *encoding,
                               const char *data, uint64_t offset, size_t size)
{
    (void)kind, (void)key, (void)type, (void)encoding;
    struct exchange *exchange = context;
    const struct upload *upload = exchange->upload;
    const char *path = *front_query(exchange, "path") ? front_query(exchange, "path")
                       : filename                     ? filename
                                                      : "";
    bool is_new = offset == 0 && (upload->written > 0 || !text_same(path, upload->path));
    exchange->has_failed = exchange->has_failed ||
                           (is_new && begin_file(exchange, path, &exchange->problem) < 0) ||
                           add_to_file(exchange, data, size, &exchange->problem) < 0;
    return exchange->has_failed ? MHD_NO : MHD_YES;
}

static int begin_upload(struct exchange *exchange, struct error *err)
{
    const char *encoding = front_header(exchange, "Content-Encoding");
    struct upload *upload = exchange->upload = malloc(sizeof *upload);
    if (!upload)
        return fail_memory(err);
    *upload = (struct upload){.command = COMMAND_NONE};
    exchange->result = cJSON_CreateArray();
    if (*encoding && strcmp(encoding, "identity") != 0 &&
        !(upload->is_zipped =
              strcmp(encoding, "gzip") == 0 && inflateInit2(&upload->zip, GZIP_ONLY) == Z_OK))
        return refuse(err, 400, "an upload is plain, or compressed with gzip");
    if (strncasecmp(front_header(exchange, "Content-Type"), "multipart/", strlen("multipart/")) !=
        0)
        return begin_file(exchange, front_query(exchange, "path"), err);
    upload->parts = MHD_create_post_processor(exchange->connection, STEP, on_part, exchange);
    return upload->parts ? 0 : refuse(err, 400, "the form has no boundary");
}

static int take_plain(struct exchange *exchange, const char *data, size_t size, struct error *err)
{
    if (!exchange->upload->parts)
        return add_to_file(exchange, data, size, err);
    if (MHD_post_process(exchange->upload->parts, data, size) == MHD_YES)
        return 0;
    return exchange->has_failed ? -1 : refuse(err, 400, "the form cannot be read");
}

static int take_upload(struct exchange *exchange, const char *data, size_t size, struct error *err)
{
    if (!exchange->upload && begin_upload(exchange, err) < 0)
        return -1;
    z_stream *zip = &exchange->upload->zip;
    if (!exchange->upload->is_zipped)
        return take_plain(exchange, data, size, err);
    zip->next_in = (const Bytef *)data;
    zip->avail_in = (uInt)size;
    do {
        char plain[STEP];
        zip->next_out = (Bytef *)plain;
        zip->avail_out = sizeof plain;
        int state = inflate(zip, Z_NO_FLUSH);
        if ((state != Z_OK && state != Z_STREAM_END && state != Z_BUF_ERROR) ||
            (state == Z_STREAM_END && zip->avail_in > 0))
            return refuse(err, 400, "the body is not one stream of gzip");
        exchange->upload->is_unzipped = state == Z_STREAM_END;
        if (take_plain(exchange, plain, sizeof plain - zip->avail_out, err) < 0)
            return -1;
    } while (zip->avail_out == 0);
    return 0;
}

static int end_upload(struct exchange *exchange, struct error *err)
{
    if (!exchange->upload && begin_upload(exchange, err) < 0)
        return -1;
    struct upload *upload = exchange->upload;
    if ((upload->parts && MHD_destroy_post_processor(take_pointer(&upload->parts)) != MHD_YES) ||
        upload->is_zipped != upload->is_unzipped)
        return exchange->has_failed ? -1 : refuse(err, 400, "the body ends too early");
    return end_file(exchange, err);
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    if (upload->parts)
        MHD_destroy_post_processor(upload->parts);
    if (upload->is_zipped)
        inflateEnd(&upload->zip);
    command_close(&upload->command);
    free(upload->path);
    free(upload);
}

/* To be admitted, a sandbox must be running. */
static int health(struct exchange *exchange, struct error *err)
{
    (void)exchange, (void)err;
    return 0;
}

const struct route file_routes[] = {
    {"GET", "/health", FORM_FILES, health},
    {"GET", "/files", FORM_FILES, download},
    {"POST", "/files", FORM_FILES, end_upload, NULL, take_upload},
    {"POST", "/filesystem.Filesystem/Stat", FORM_UNARY, status, " path "},
    {"POST", "/filesystem.Filesystem/ListDir", FORM_UNARY, list, " path depth "},
    {"POST", "/filesystem.Filesystem/MakeDir", FORM_UNARY, make_folder, " path "},
    {"POST", "/filesystem.Filesystem/Move", FORM_UNARY, move, " source destination "},
    {"POST", "/filesystem.Filesystem/Remove", FORM_UNARY, remove_it, " path "},
    {0},
};
