/* scant fleet run: checks every task, and only then makes the Job. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/digest.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/needs.h"
#include "fleet/objects.h"
#include "fleet/status.h"
#include "fleet/tasks.h"
#include "plan/door.h"

/* So that a pod reads little, and `kubectl apply` can keep its copy in an annotation. */
#define SHEET_SIZE (96 * KIB)
#define DOOR_MEMORY (16 * MIB)
#define REFUSALS_SHOWN 10

struct launch {
    struct fleet *fleet;
    cJSON *tasks, *settings, *objects;
    struct pod pod;
    uint64_t count, jobs, retries;
};

static int read_count(const struct launch *launch, const char *option, uint64_t least,
                      uint64_t most, uint64_t *value, struct error *err)
{
    const char *text = arguments_value(launch->fleet->arguments, option);
    return text && text_parse_count(text, least, most, value, err) < 0
               ? fail_within(err, "--%s", option)
               : 0;
}

static int read_settings(struct launch *launch, struct error *err)
{
    const struct arguments *arguments = launch->fleet->arguments;
    const char *policy = arguments_value(arguments, "policy"),
               *size = arguments_value(arguments, "result-size");
    cJSON *settings = launch->settings, *needs = cJSON_AddArrayToObject(settings, "needs");
    uint64_t bytes;
    if (!policy)
        return fail(err, "name the manifest that every task must be within, with --policy. `scant "
                         "reach --emit` writes one from flags");
    if (text_parse_size(size ? size : "8M", &bytes, err) < 0 || bytes < 64 * KIB ||
        bytes > 256 * MIB)
        return fail(err, "--result-size is a size from 64K to 256M");
    if (read_count(launch, "jobs", 1, FLEET_TASKS_MAX, &launch->jobs, err) < 0 ||
        read_count(launch, "retries", 0, 100, &launch->retries, err) < 0 ||
        needs_add_file(cJSON_AddArrayToObject(settings, "policy"), policy, err) < 0)
        return -1;
    needs_add_inherited(needs, member(settings, "policy"));
    json_set_number(settings, "result_bytes", (double)bytes);
    if (arguments_has(arguments, "lockfile")) {
        json_set_text(settings, "lockfile", arguments_value(arguments, "lockfile"));
        json_set_text(settings, "since", arguments_value(arguments, "since"));
    }
    return needs_add_given(needs, arguments, err);
}

/* A Job has one size of pod. An audit is a run and its fork, and a repository is kept twice. */
static void make_room(struct pod *pod, const struct plan *plan, const cJSON *task)
{
    uint64_t guests = member(task, "command") ? 1 : 2, doors = plan->doors ? plan->doors->count : 0;
    pod->guests = max_u64(pod->guests, guests);
    pod->cpus = max_u64(pod->cpus, plan->cpus);
    pod->memory = max_u64(pod->memory, guests * (plan->memory + (doors + 2) * DOOR_MEMORY));
    pod->disk = max_u64(pod->disk,
                        guests * (plan->disk + plan->stage_bytes + plan->log_bytes) + plan->disk);
}

static int check_tasks(struct launch *launch, struct error *err)
{
    AUTO_PLAN const struct plan *policy = needs_policy(launch->settings, err);
    size_t refused = 0;
    cJSON *task;
    if (!policy)
        return -1;
    cJSON_ArrayForEach (task, launch->tasks) {
        AUTO_JSON cJSON *place = cJSON_DetachItemFromObjectCaseSensitive(task, "at");
        AUTO_PLAN const struct plan *plan = needs_check(launch->settings, policy, task, err);
        AUTO_BUFFER struct buffer text = {0};
        json_format(&text, task);
        launch->count++;
        if (text.size > TASK_SIZE_MAX)
            error_set(err, "it takes more than %s. Put long inputs in its repository",
                      text_size(TASK_SIZE_MAX).text);
        if (plan && text.size <= TASK_SIZE_MAX)
            make_room(&launch->pod, plan, task);
        else if (refused++ < REFUSALS_SHOWN)
            say("%s%s%s: %s", place ? place->valuestring : "", place ? ": " : "",
                json_text(task, "subject", ""), err->text);
    }
    return refused ? fail(err, "%zu of %" PRIu64 " tasks were refused, so nothing was started",
                          refused, launch->count)
                   : 0;
}

/* The same work has the same name, so that the command can be given again. */
static void name_fleet(struct launch *launch)
{
    AUTO_BUFFER struct buffer facts = {0};
    struct fleet *fleet = launch->fleet;
    json_format(&facts, launch->settings);
    json_format(&facts, launch->tasks);
    struct digest digest = digest_of(buffer_text(&facts), facts.size);
    json_set_text(launch->settings, "digest", digest.hex);
    json_set_number(launch->settings, "count", (double)launch->count);
    if (!*fleet->name)
        snprintf(fleet->name, sizeof fleet->name, "%.8s", digest.hex);
}

/* The settings get the number of each sheet's first task. */
static void add_sheets(struct launch *launch, cJSON *readable)
{
    cJSON *starts = cJSON_AddArrayToObject(launch->settings, "sheets");
    for (size_t number = 0, done = 0; launch->tasks->child; number++) {
        AUTO_JSON cJSON *sheet = cJSON_CreateObject();
        cJSON *list = cJSON_AddArrayToObject(sheet, "tasks");
        AUTO_BUFFER struct buffer text = {0};
        cJSON_AddItemToArray(starts, cJSON_CreateNumber((double)done));
        for (cJSON *task; (task = launch->tasks->child); done++) {
            json_format(&text, task);
            if (text.size > SHEET_SIZE)
                break;
            cJSON_AddItemToArray(list, cJSON_DetachItemViaPointer(launch->tasks, task));
        }
        struct fleet_text name = fleet_part_name(launch->fleet, "tasks", number);
        objects_add_map(launch->objects, launch->fleet, name.text, "tasks", sheet);
        cJSON_AddItemToArray(readable, cJSON_CreateString(name.text));
    }
}

static int make_objects(struct launch *launch, struct error *err)
{
    struct fleet *fleet = launch->fleet;
    struct fleet_text name = fleet_own_name(fleet);
    AUTO_BUFFER struct buffer named = {0};
    buffer_printf(&named, "--name=%s", fleet->name);
    struct pod pod = launch->pod;
    pod.command =
        (const char *[]){"scant", "fleet", "task", named.data, objects_engine(fleet), NULL};
    pod.more = "{'restartPolicy': 'Never'}";
    AUTO_JSON cJSON *template = objects_pod(fleet, &pod, err);
    cJSON *rules = template ? objects_add_switch(launch->objects, fleet, err) : NULL;
    if (!rules)
        return -1;
    objects_add_rule(rules, "", "'configmaps'", "'create'");
    cJSON *readable = cJSON_AddArrayToObject(objects_add_rule(rules, "", "'configmaps'", "'get'"),
                                             "resourceNames");
    cJSON_AddItemToArray(readable, cJSON_CreateString(name.text));
    add_sheets(launch, readable);
    /* First, since it says whose the name is. */
    cJSON_InsertItemInArray(launch->objects, 0,
                            objects_add_map(NULL, fleet, name.text, "settings", launch->settings));
    cJSON *job = objects_add(
        launch->objects, fleet, "Job", name.text, "work",
        "{'spec': {'completionMode': 'Indexed', 'completions': %" PRIu64 ", 'parallelism': %" PRIu64
        ", 'backoffLimitPerIndex': %" PRIu64 ", 'podFailurePolicy': {'rules': ["
        "{'action': 'Ignore', 'onPodConditions': [{'type': 'DisruptionTarget', 'status': 'True'}]},"
        "{'action': 'Ignore', 'onExitCodes': {'operator': 'In', 'values': [%d]}},"
        "{'action': 'FailJob', 'onExitCodes': {'operator': 'In', 'values': [%d]}}]}}}",
        launch->count, min_u64(launch->jobs, launch->count), launch->retries, EXIT_POD_AGAIN,
        EXIT_POD_LAPSED);
    return json_set(member(job, "spec"), "template", take_pointer(&template)) ? 0
                                                                              : fail_memory(err);
}

/* Returns 1 if there is nothing to do. A Job that failed makes way for a new one. */
static int settle_earlier(struct launch *launch, struct error *err)
{
    struct fleet *fleet = launch->fleet;
    AUTO_JSON cJSON *earlier = fleet_read(fleet, fleet_own_name(fleet).text, err);
    if (!earlier)
        return err->code == ENOENT ? 0 : -1;
    if (!member_is(earlier, "digest", json_text(launch->settings, "digest", "")))
        return fail(err,
                    "there is a fleet called %s, with other work. Choose another --name, or remove "
                    "it with `scant fleet rm %s`",
                    fleet->name, fleet->name);
    AUTO_JSON cJSON *job = kube_get(&fleet->kube, "Job", fleet_own_name(fleet).text, err);
    if (!job)
        return err->code == ENOENT ? 0 : -1;
    if (strcmp(status_of_work(job), "failed") != 0) {
        say("this very fleet is %s already. To run it afresh, first: scant fleet rm %s",
            status_of_work(job), fleet->name);
        return 1;
    }
    say("this fleet had failed, and goes on with the tasks that have no result");
    return kube_delete(&fleet->kube, "Job", fleet_query(fleet, NULL).text, err);
}

int fleet_run(struct fleet *fleet, struct error *err)
{
    AUTO_JSON cJSON *settings = cJSON_CreateObject(), *objects = cJSON_CreateArray(), *tasks = NULL;
    struct launch launch = {fleet, NULL, settings, objects, .jobs = 10, .retries = 3};
    if (read_settings(&launch, err) < 0 ||
        !(launch.tasks = tasks = tasks_read(fleet->arguments, err)) ||
        check_tasks(&launch, err) < 0)
        return -1;
    name_fleet(&launch);
    if (make_objects(&launch, err) < 0 || objects_check_cluster(fleet, err) < 0)
        return -1;
    if (arguments_has(fleet->arguments, "dry-run"))
        return objects_send(fleet, objects, err);
    int is_there = settle_earlier(&launch, err);
    if (is_there < 0 ||
        (!is_there && kube_create(&fleet->kube, objects->child->prev, true, err) < 0 &&
         err->code != EEXIST) ||
        (!is_there && objects_send(fleet, objects, err) < 0))
        return -1;
    puts(fleet->name);
    return 0;
}
