#include "serve/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "client/client.h"
#include "switch/switch.h"

#define ID_LENGTH 20

struct keeper keeper = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

bool entry_is(const cJSON *entry, const char *key, const char *text)
{
    return strcmp(json_text(entry, key, ""), text) == 0;
}

bool entry_is_busy(const cJSON *entry)
{
    return entry->valueint;
}

void entry_set_busy(cJSON *entry, bool is_busy)
{
    entry->valueint = is_busy;
    pthread_cond_broadcast(&keeper.changed);
}

const struct template *entry_template(const cJSON *entry)
{
    for (size_t i = 0; i < keeper.settings->template_count; i++)
        if (entry_is(entry, "template", keeper.settings->templates[i].name))
            return &keeper.settings->templates[i];
    return NULL;
}

int entry_check_room(const struct template *template, struct error *err)
{
    uint64_t count = 1, memory = template->plan->memory;
    EACH_ENTRY (entry) {
        const struct template *other = entry_template(entry);
        bool has_guest = entry_is(entry, "state", RUNNING) || entry_is(entry, "state", POOLED);
        count += has_guest;
        memory += has_guest && other ? other->plan->memory : 0;
    }
    if (keeper.is_draining)
        return refuse(err, 503, "the server is shutting down");
    if (count > keeper.settings->sandboxes || memory > keeper.settings->memory)
        return refuse(err, 429,
                      "the server runs at most %" PRIu64
                      " sandboxes, with %s of memory. Kill or pause one",
                      keeper.settings->sandboxes, text_size(keeper.settings->memory).text);
    return 0;
}

static bool set_random(cJSON *entry, const char *key, const char *prefix, int length)
{
    uint8_t bytes[32];
    char text[sizeof(struct digest) + 8];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return false;
    snprintf(text, sizeof text, "%s%.*s", prefix, length, digest_of(bytes, sizeof bytes).hex);
    return json_set_text(entry, key, text);
}

cJSON *entry_add(const cJSON *like, const char *template, const char *state, struct error *err)
{
    AUTO_JSON cJSON *entry = like ? cJSON_Duplicate(like, true) : cJSON_CreateObject();
    bool is_snapshot = strcmp(state, SNAPSHOT) == 0;
    if (!json_set_number(entry, "version", ENTRY_VERSION) ||
        !json_set_text(entry, "template", template) || !json_set_text(entry, "state", state) ||
        !json_set_text(entry, "run", NULL) || !json_set_text(entry, "idempotency", NULL) ||
        !json_set_text(entry, "name", NULL) || !json_set_text(entry, "family", NULL) ||
        !json_set_text(entry, "started", text_timestamp().text) ||
        !set_random(entry, "id", is_snapshot ? "snap" : "sbx", ID_LENGTH) ||
        !set_random(entry, "token", "", 2 * SHA256_DIGEST_SIZE) ||
        !set_random(entry, "port_token", "", 2 * SHA256_DIGEST_SIZE)) {
        error_set(err, "out of memory");
        return NULL;
    }
    if (!entry_template(entry))
        (void)refuse(err, 404,
                     "there is no template or snapshot '%.100s'. The server's operator names "
                     "templates with --template",
                     template);
    else if (is_snapshot || entry_check_room(entry_template(entry), err) == 0) {
        entry_set_busy(entry, cJSON_AddItemToArray(keeper.entries, entry));
        return take_pointer(&entry);
    }
    return NULL;
}

int entry_store(const cJSON *entry, struct error *err)
{
    return json_write_file(keeper.folder, json_text(entry, "id", ""), entry, err);
}

void entry_remove(cJSON *entry)
{
    AUTO_JSON cJSON *gone = cJSON_DetachItemViaPointer(keeper.entries, entry);
    AUTO_VM struct scant_vm *vm = NULL;
    const char *id = json_text(gone, "id", ""), *run = json_text(gone, "run", NULL);
    struct error ignored;
    keeper.leaving++;
    pthread_mutex_unlock(&keeper.lock);
    if (run)
        switch_trip_run(run, TRIGGER_KILL, &ignored);
    if (run && entry_is(gone, "state", POOLED) && (vm = scant_attach(run, NULL))) {
        wait_for(vm->supervisor, POLLIN, vm->supervisor < 0 ? 0 : 60000);
        record_remove(&vm->record, &ignored);
    }
    scant_snapshot_remove(NULL, id, NULL);
    unlinkat(keeper.folder, id, 0);
    pthread_mutex_lock(&keeper.lock);
    keeper.leaving--;
    pthread_cond_broadcast(&keeper.changed);
}

static uint64_t lease_left(const char *run)
{
    AUTO_MARKER struct marker marker = MARKER_NONE;
    struct marker_content content;
    struct error ignored;
    uint64_t now = clock_now();
    if (marker_open(&marker, run, &ignored) < 0 || !marker_is_held(&marker) ||
        marker_read(&marker, &content, &ignored) < 0 || content.stop.time)
        return 0;
    return !content.lease ? UINT64_MAX : content.lease_end > now ? content.lease_end - now : 0;
}

/* "limit" is when the template's timeout ends it. */
static uint64_t time_allowed(const cJSON *entry)
{
    double left =
        json_number(entry, "limit", 0) - (double)clock_read(CLOCK_REALTIME) / (double)SECOND;
    return left > 0 ? (uint64_t)(left * (double)SECOND) : 0;
}

uint64_t entry_time_left(const cJSON *entry)
{
    const char *run = json_text(entry, "run", NULL), *family = json_text(entry, "family", NULL);
    uint64_t left = run ? min_u64(lease_left(run), family ? lease_left(family) : UINT64_MAX) : 0;
    return min_u64(left, max_u64(time_allowed(entry), 1));
}

int entry_set_timeout(const cJSON *entry, uint64_t timeout, struct error *err)
{
    AUTO_MARKER struct marker marker = MARKER_NONE;
    if (!entry_time_left(entry) || marker_open(&marker, json_text(entry, "run", ""), err) < 0)
        return refuse(err, 404, CALL_GONE);
    return marker_start_lease(&marker, max_u64(timeout, 1), err);
}

int entry_start(cJSON *entry, const char *from, struct error *err)
{
    AUTO_STRINGS struct strings hosts = {0};
    const struct plan *whole = entry_template(entry)->plan;
    const cJSON *host, *list = cJSON_GetObjectItem(entry, "hosts");
    cJSON_ArrayForEach (host, list)
        strings_add(&hosts, host->valuestring);
    AUTO_PLAN const struct plan *plan = plan_for_sandbox(
        whole,
        text_starts_with(json_text(entry, "id", ""), "sbx") ? json_text(entry, "id", "") : NULL,
        cJSON_IsArray(list) ? &hosts : NULL, KEEPER_LEASE, from, err);
    json_set_number(entry, "limit",
                    (double)(clock_read(CLOCK_REALTIME) + whole->timeout) / (double)SECOND);
    pthread_mutex_unlock(&keeper.lock);
    AUTO_VM struct scant_vm *vm = plan ? client_start(plan, (struct guest_window){0}, err) : NULL;
    pthread_mutex_lock(&keeper.lock);
    if (!vm)
        say("a sandbox did not start: %s", err->text);
    json_set_text(entry, "family", NULL);
    return vm && json_set_text(entry, "run", scant_id(vm))
               ? 0
               : fail_within(err, "the sandbox did not start");
}

int entries_load(struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    char name[48];
    snprintf(name, sizeof name, "served/%.16s", keeper.settings->identity.hex);
    AUTO_FREE char *path = paths_state(name, err);
    AUTO_CLOSE int made = path ? folder_make(AT_FDCWD, path, err) : -1;
    if (made < 0)
        return -1;
    keeper.folder = openat(made, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(keeper.folder, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? fail(err,
                          "another server has this key file. Stop that one, or use another file")
                   : fail_errno(err, "lock %s", path);
    if (!(keeper.entries = cJSON_CreateArray()) || folder_list(keeper.folder, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_JSON cJSON *entry =
            json_read_file(keeper.folder, names.items[i], 16 * CALL_KEPT_MAX, err);
        if (json_number(entry, "version", 0) == ENTRY_VERSION &&
            entry_is(entry, "id", names.items[i]))
            cJSON_AddItemToArray(keeper.entries, take_pointer(&entry));
        else
            say("passing over %s/%s, which is damaged or is of a newer scant", path,
                names.items[i]);
    }
    return 0;
}
