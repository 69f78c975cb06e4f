/* scant fleet report and rm. Results come into a folder that is laid out as an audit's is, with a
 * mark for each that has been taken, so that only new ones are fetched. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/text.h"
#include "fleet/result.h"
#include "fleet/status.h"
#include "report/options.h"

#define TASKS_AT_ONCE 100
#define BYTES_AT_ONCE (32 * MIB)
#define WAIT_STEP (2 * SECOND)

struct fetch {
    struct fleet *fleet;
    const struct status *status;
    int folder;
};

static char *folder_path(const struct status *status, struct error *err)
{
    const char *uid = json_text(status->settings, "uid", "");
    char name[64];
    snprintf(name, sizeof name, "fleets/%.32s", digest_of(uid, strlen(uid)).hex);
    return paths_state(name, err);
}

static struct short_text part_name(size_t number)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, AUDIT_PART, number);
    return name;
}

static struct fleet_text mark_name(const cJSON *head)
{
    const char *hash = json_text(head, "sha256", "");
    struct fleet_text name;
    snprintf(name.text, sizeof name.text, "%.0f.%.16s", json_number(head, "task", 0),
             digest_of(hash, strlen(hash)).hex);
    return name;
}

static bool is_taken(int folder, const cJSON *head)
{
    return faccessat(folder, mark_name(head).text, F_OK, 0) == 0;
}

static uint64_t bytes_to_take(int folder, const struct task_status *task)
{
    const cJSON *head;
    uint64_t bytes = 0;
    cJSON_ArrayForEach (head, task->heads)
        bytes += is_taken(folder, head) ? 0 : 1 + (uint32_t)json_number(head, "size", 0);
    return bytes;
}

/* A task with no result is in the report too, as incomplete. */
static int write_gap(const struct fetch *fetch, size_t number, const char *what, const char *why,
                     struct error *err)
{
    AUTO_JSON cJSON *part = cJSON_CreateObject();
    struct error gap;
    error_set(&gap, "%s%s%.*s", what, *why ? ": " : "", (int)strcspn(why, "\n"), why);
    json_set_words(part, "incomplete", (char *[]){gap.text, NULL});
    return json_write_file(fetch->folder, part_name(number).text, part, err);
}

static int take_task(const struct fetch *fetch, size_t number, const cJSON *pieces,
                     struct error *err)
{
    const struct task_status *task = &fetch->status->tasks[number];
    const cJSON *head;
    cJSON_ArrayForEach (head, task->heads) {
        AUTO_BUFFER struct buffer packed = {0};
        struct short_text part = part_name(number);
        struct error problem;
        if (is_taken(fetch->folder, head))
            continue;
        if (result_join(fetch->fleet, head, pieces, &packed, &problem) == 0 &&
            result_take(fetch->fleet, head, &packed, fetch->folder,
                        head == task->result ? part.text : NULL, &problem) == 0) {
            if (file_replace(fetch->folder, mark_name(head).text, "", 0, err) < 0)
                return -1;
            continue;
        }
        say("what the pod %s stored for task %zu was not taken: %s", json_text(head, "pod", "?"),
            number, problem.text);
        if (head == task->result &&
            write_gap(fetch, number, "Its result was not taken", problem.text, err) < 0)
            return -1;
    }
    return 0;
}

static int keep_piece(void *context, cJSON *piece, struct error *err)
{
    return cJSON_AddItemToArray(context, cJSON_Duplicate(piece, true)) ? 0 : fail_memory(err);
}

/* Takes some of the tasks from `*next` on, in one request. */
static int take_some(const struct fetch *fetch, size_t *next, struct error *err)
{
    AUTO_BUFFER struct buffer query = {0};
    AUTO_JSON cJSON *pieces = cJSON_CreateArray();
    size_t numbers[TASKS_AT_ONCE], count = 0;
    buffer_printf(&query, "%s," LABEL_TASK "%%20in%%20", fleet_query(fetch->fleet, "piece").text);
    for (uint64_t total = 0;
         *next < fetch->status->count && count < TASKS_AT_ONCE && total < BYTES_AT_ONCE; ++*next) {
        uint64_t bytes = bytes_to_take(fetch->folder, &fetch->status->tasks[*next]);
        if (bytes) {
            buffer_printf(&query, "%s%zu", count ? "," : "(", *next);
            numbers[count++] = *next;
        }
        total += bytes;
    }
    buffer_add_text(&query, ")");
    if (count && kube_each(&fetch->fleet->kube, "ConfigMap", buffer_text(&query), keep_piece,
                           pieces, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (take_task(fetch, numbers[i], pieces, err) < 0)
            return -1;
    return 0;
}

static int write_list(const struct fetch *fetch, struct error *err)
{
    const struct status *status = fetch->status;
    AUTO_JSON cJSON *list = cJSON_CreateObject();
    json_set_text(list, "fleet", fetch->fleet->name);
    json_copy(list, status->settings, "lockfile");
    json_copy(list, status->settings, "since");
    cJSON *subjects = cJSON_AddArrayToObject(list, "subjects");
    for (size_t i = 0; i < status->count; i++) {
        const struct task_status *task = &status->tasks[i];
        cJSON *subject = cJSON_CreateObject();
        cJSON_AddItemToArray(subjects, subject);
        json_copy(subject, task->task, "subject");
        json_copy(subject, task->task, "line");
        json_copy(subject, task->task, "hash");
        json_set_number(subject, "task", (double)i);
        json_copy(subject, task->result, "status");
        json_copy(subject, task->result, "node");
        if (!task->result &&
            write_gap(fetch, i, task->has_failed ? "It could not be run" : "It is not done yet",
                      status_trouble(status, task), err) < 0)
            return -1;
    }
    return json_write_file(fetch->folder, AUDIT_LIST, list, err);
}

static int await_end(struct fleet *fleet, struct error *err)
{
    struct error obstacle = {0};
    for (double told = -1;; clock_sleep(WAIT_STEP)) {
        AUTO_JSON cJSON *job = kube_get(&fleet->kube, "Job", fleet_own_name(fleet).text, err);
        if (!job || strcmp(status_of_work(job), "running") != 0)
            return job || err->code == ENOENT ? 0 : -1;
        if (told != kube_number(job, "status.succeeded"))
            say("%.0f of %.0f done", told = kube_number(job, "status.succeeded"),
                kube_number(job, "spec.completions"));
        status_tell_obstacle(fleet, job, &obstacle);
    }
}

int fleet_report(struct fleet *fleet, struct error *err)
{
    const struct arguments *arguments = fleet->arguments;
    AUTO_STATUS struct status status = {0};
    AUTO_STRINGS struct strings argv = {0};
    struct fail_on fail_on;
    if (report_fail_on(arguments, &fail_on, err) < 0 ||
        (arguments_has(arguments, "wait") && await_end(fleet, err) < 0) ||
        status_read(&status, fleet, err) < 0)
        return -1;
    AUTO_FREE char *path = folder_path(&status, err);
    AUTO_CLOSE int folder = path ? folder_make(AT_FDCWD, path, err) : -1;
    struct fetch fetch = {fleet, &status, folder};
    if (folder < 0)
        return -1;
    flock(folder, LOCK_EX);
    for (size_t next = 0; next < status.count;)
        if (take_some(&fetch, &next, err) < 0)
            return fail_advise(err, "The same command goes on from here");
    if (write_list(&fetch, err) < 0)
        return -1;
    strings_add(&argv, REPORT_PROGRAM);
    strings_printf(&argv, "--merge=%s", path);
    for (const struct option_given *given = arguments->options;
         given < arguments->options + arguments->option_count; given++)
        if (fnmatch("@(wait|namespace|context)", given->spec->name, FNM_EXTMATCH) != 0)
            strings_printf(&argv, "--%s%s%s", given->spec->name, given->spec->value ? "=" : "",
                           given->value);
    return argv.failed ? fail_memory(err) : process_become_helper(argv.items, err);
}

/* The Lease goes first, which stops every guest. The settings go last, so that this can be redone.
 */
static int remove_objects(struct fleet *fleet, struct error *err)
{
    static const char *const kinds[] = {"Lease",       "CronJob",   "Job",
                                        "StatefulSet", "DaemonSet", "Service",
                                        "RoleBinding", "Role",      "ServiceAccount"};
    AUTO_BUFFER struct buffer rest = {0};
    buffer_printf(&rest, "%s," LABEL_PART "%%21%%3Dsettings", fleet_query(fleet, NULL).text);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (kube_delete(&fleet->kube, kinds[i], fleet_query(fleet, NULL).text, err) < 0)
            return -1;
    return kube_delete(&fleet->kube, "ConfigMap", buffer_text(&rest), err) < 0
               ? -1
               : kube_delete(&fleet->kube, "ConfigMap", fleet_query(fleet, NULL).text, err);
}

int fleet_rm(struct fleet *fleet, struct error *err)
{
    AUTO_STATUS struct status status = {0};
    bool is_forced = arguments_has(fleet->arguments, "force");
    if (status_read(&status, fleet, err) < 0 && !is_forced) {
        AUTO_JSON cJSON *account =
            err->code == ENOENT
                ? kube_get(&fleet->kube, "Role", fleet_own_name(fleet).text, &(struct error){0})
                : NULL;
        if (!account)
            return -1;
    }
    AUTO_FREE char *path = folder_path(&status, err);
    AUTO_CLOSE int folder = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (!is_forced && strcmp(status_of_work(status.job), "running") == 0)
        return fail(err,
                    "the fleet %s is still running. Wait for it with `scant fleet report %s "
                    "--wait`, or add --force to stop it and lose its results",
                    fleet->name, fleet->name);
    for (size_t i = 0; !is_forced && i < status.count; i++)
        if (bytes_to_take(folder, &status.tasks[i]))
            return fail(err,
                        "it has results that are not on this machine. Fetch them with `scant fleet "
                        "report %s`, or add --force",
                        fleet->name);
    if (!path || remove_objects(fleet, err) < 0)
        return fail_advise(err, "The same command, with --force, goes on from here");
    return tree_remove(AT_FDCWD, path, err);
}
