#include "supervisor/snapshot.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "jail/cgroup.h"
#include "record/kept.h"
#include "supervisor/caller.h"

#define SYNC_PATIENCE (30 * SECOND)
#define SAVE_PATIENCE (3600 * SECOND)

struct snapshot_path {
    char text[sizeof RECORD_SNAPSHOTS + PLAN_NAME_MAX + 1];
};

static struct snapshot_path path_of(const struct snapshot *snapshot)
{
    struct snapshot_path path;
    snprintf(path.text, sizeof path.text, RECORD_SNAPSHOTS "/%s", snapshot->name);
    return path;
}

struct snapshot *snapshot_find(const struct run *run, const char *name, struct error *err)
{
    struct snapshot *snapshot = run->snapshots;
    while (snapshot && strcmp(snapshot->name, name) != 0)
        snapshot = snapshot->next;
    if (!snapshot)
        error_set(err, "it has no snapshot called %.100s. `scant snapshot ls` lists them", name);
    return snapshot;
}

void snapshot_drop(struct run *run, struct snapshot *snapshot)
{
    struct snapshot **link = &run->snapshots;
    while (*link != snapshot)
        link = &(*link)->next;
    *link = snapshot->next;
    for (struct caller *caller = run->server->callers; caller; caller = caller->next)
        if (caller->snapshot == snapshot)
            caller->snapshot = NULL;
    unlinkat(snapshot->folder, SNAPSHOT_ABOUT, 0); /* first, for whoever is copying the rest */
    tree_remove(run->record.dir, path_of(snapshot).text, &(struct error){0});
    saved_link_release(&snapshot->link);
    cJSON_Delete(snapshot->about);
    close_fd(&snapshot->folder);
    free(snapshot);
}

void snapshots_drop_all(struct run *run)
{
    while (run->snapshots)
        snapshot_drop(run, run->snapshots);
    if (run->last_snapshot || run->plan->from)
        tree_remove(run->record.dir, RECORD_SNAPSHOTS, &(struct error){0});
}

/* A guest that is to boot on its disk needs that whole. One that does not answer is saved as it is.
 */
static void ask_to_sync(struct run *run)
{
    struct server *server = run->server;
    uint64_t end = clock_now() + SYNC_PATIENCE;
    channel_send(&run->channel, GUEST_SYNC, ++server->last_sync, "", 1);
    channel_flush(&run->channel);
    while (server->last_synced != server->last_sync && !run_is_over(run) && clock_now() < end)
        run_step(run, 1000);
}

static int describe(struct run *run, struct snapshot *snapshot, bool is_kept, struct error *err)
{
    struct digest host = {""};
    cJSON *about = snapshot->about = cJSON_CreateObject();
    if (is_kept && engine_resume_id(&host, err) < 0)
        return -1;
    bool whole = json_set_number(about, "version", SNAPSHOT_VERSION) &&
                 json_set_text(about, "name", *snapshot->name == '.' ? NULL : snapshot->name) &&
                 json_set_text(about, "run", run->record.id) &&
                 json_set_text(about, "hash", run->log.last.hex) &&
                 json_set_text(about, "saved", text_timestamp().text) &&
                 cJSON_AddBoolToObject(about, "memory", engine_facts(run->engine).has_templates) &&
                 json_set_text(about, "host", host.hex) &&
                 json_set_number(about, "last_command", run->last_command) &&
                 json_set_strings(about, "hosts", doors_hosts(run->doors));
    return whole ? 0 : fail_memory(err);
}

/* Its bound is the run as it stands, with the doors that it has now. */
static int store_plan(const struct run *run, int folder, struct error *err)
{
    AUTO_DOOR_LIST struct door_list *open = NULL;
    struct plan now = *run->plan;
    if (doors_list_open(run->doors, &open, NULL, err) < 0)
        return -1;
    now.doors = open;
    return plan_store(&now, folder, err);
}

static int await_frozen(struct run *run, const struct saved_link *link, struct error *err)
{
    for (uint64_t end = clock_now() + SYNC_PATIENCE; link; link = link->below) {
        while (link->disk >= 0 && has_writer(link->disk)) {
            if (run_is_over(run) || clock_now() > end)
                return fail(err, "the VMM can still write to the saved disk");
            clock_sleep(MILLISECOND / 8);
            run_step(run, 0);
        }
    }
    return 0;
}

static int save(struct run *run, struct snapshot *snapshot, bool is_kept, struct error *err)
{
    cJSON *fields = cJSON_CreateObject();
    json_set_text(fields, "name", *snapshot->name == '.' ? NULL : snapshot->name);
    cJSON_AddBoolToObject(fields, "keep", is_kept);
    if (run_log(run, "snapshot", fields) < 0 ||
        (snapshot->folder = folder_make(run->record.dir, path_of(snapshot).text, err)) < 0)
        return -1;
    if (is_kept || !engine_facts(run->engine).has_templates)
        ask_to_sync(run);
    if (run_is_over(run) || cgroup_add_memory(run->plan->memory, err) < 0 ||
        guest_save(run->guest, run->record.dir, is_kept, err) < 0)
        return -1;
    for (uint64_t end = clock_now() + SAVE_PATIENCE;
         guest_is_saving(run->guest) && !run_is_over(run);)
        if (clock_now() < end)
            run_step(run, 1000);
        else
            run_stop(run, TRIGGER_FAILURE, "the VMM did not finish saving a snapshot");
    if (run_is_over(run))
        return -1;
    snapshot->link = saved_link_hold(guest_saved(run->guest, err));
    int result =
        snapshot->link ? stages_share(run, snapshot->link->state, snapshot->folder, err) : -1;
    guest_unpin(run->guest);
    if (result < 0 || await_frozen(run, snapshot->link, err) < 0 ||
        describe(run, snapshot, is_kept, err) < 0 ||
        (run->plan->decoys && decoys_save(&run->watching.decoys, snapshot->folder, err) < 0) ||
        (is_kept && store_plan(run, snapshot->folder, err) < 0))
        return -1;
    return json_write_file(snapshot->folder, SNAPSHOT_ABOUT, snapshot->about, err);
}

static int check_room(const struct run *run, const char *name, struct error *err)
{
    size_t count = 0;
    for (const struct snapshot *other = run->snapshots; other; other = other->next)
        count += *other->name != '.';
    if (plan_check_name(name, err) < 0)
        return -1;
    if (snapshot_find(run, name, err))
        return fail(err,
                    "it has a snapshot called %s already. Choose another name, or remove that one",
                    name);
    return count < SNAPSHOTS_MAX
               ? 0
               : fail(err, "a run has at most %d snapshots. Remove one", SNAPSHOTS_MAX);
}

int snapshot_work(struct run *run, const struct control_message *request,
                  struct control_message *answer, struct error *err)
{
    const char *name = request->words.items[0];
    bool is_kept = request->header.flags & CONTROL_KEEP;
    if (*name && check_room(run, name, err) < 0)
        return -1;
    struct snapshot *snapshot = malloc(sizeof *snapshot);
    if (!snapshot)
        return fail_memory(err);
    *snapshot = (struct snapshot){run->snapshots, .folder = -1};
    snprintf(snapshot->name, sizeof snapshot->name, ".%" PRIu64, ++run->last_snapshot);
    if (*name)
        text_copy(snapshot->name, sizeof snapshot->name, name);
    run->snapshots = snapshot;
    struct server *server = run->server;
    if (save(run, snapshot, is_kept, err) < 0 || !server->worker) {
        snapshot_drop(run, snapshot);
        return run_is_over(run) || !server->worker
                   ? -1
                   : fail_within(err, "no snapshot was saved, and the run goes on");
    }
    server->worker->snapshot = *name ? NULL : snapshot;
    strings_add(&answer->words, snapshot->name);
    answer->header.flags = json_flag(snapshot->about, "memory") ? 0 : CONTROL_NO_MEMORY;
    const int files[] = {snapshot->link->state, snapshot->link->disk, run->image.fd};
    for (size_t i = 0; is_kept && i < ARRAY_SIZE(files); i++)
        answer->fds.fds[answer->fds.count++] = fcntl(files[i], F_DUPFD_CLOEXEC, 0);
    return 0;
}

int snapshot_drop_work(struct run *run, const struct control_message *request,
                       struct control_message *answer, struct error *err)
{
    (void)answer;
    struct snapshot *snapshot = snapshot_find(run, request->words.items[0], err);
    cJSON *fields = snapshot ? cJSON_CreateObject() : NULL;
    json_set_text(fields, "name", request->words.items[0]);
    if (!snapshot || run_log(run, "snapshot_removed", fields) < 0)
        return -1;
    snapshot_drop(run, snapshot);
    return 0;
}
