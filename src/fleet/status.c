#include "fleet/status.h"

#include <errno.h>

#include "base/memory.h"
#include "base/text.h"

static const cJSON *condition(const cJSON *object, const char *type, const char *value)
{
    EACH (item, member(object, "status"), "conditions")
        if (member_is(item, "type", type) && member_is(item, "status", value))
            return item;
    return NULL;
}

const char *status_of_work(const cJSON *work)
{
    if (condition(work, "Complete", "True"))
        return "done";
    if (!work || condition(work, "Failed", "True"))
        return "failed";
    return json_flag(member(work, "spec"), "suspend") ||
                   json_number(member(work, "spec"), "replicas", 1) == 0
               ? "halted"
               : "running";
}

const cJSON *status_of_container(const cJSON *pod)
{
    EACH (container, member(pod, "status"), "containerStatuses")
        if (member_is(container, "name", "scant"))
            return container;
    return NULL;
}

const char *status_of_pod(const cJSON *pod)
{
    const cJSON *container = status_of_container(pod);
    const char *texts[] = {json_text(condition(pod, "PodScheduled", "False"), "message", ""),
                           kube_text(pod, "status.message"),
                           kube_text(container, "state.terminated.message"),
                           kube_text(container, "lastState.terminated.message"),
                           kube_text(container, "state.waiting.message"),
                           kube_number(container, "state.terminated.exitCode") != 0
                               ? kube_text(container, "state.terminated.reason")
                               : ""};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        if (*texts[i])
            return texts[i];
    return "";
}

/* A pod that a quota or an admission rule refuses leaves no trace but an event. */
static void find_refusal(struct kube *kube, const cJSON *work, struct error *why)
{
    AUTO_BUFFER struct buffer query = {0};
    buffer_printf(&query, "fieldSelector=reason%%3DFailedCreate,involvedObject.uid%%3D%s",
                  kube_text(work, "metadata.uid"));
    AUTO_JSON cJSON *events = kube_list(kube, "Event", buffer_text(&query), &(struct error){0});
    const cJSON *latest = NULL;
    EACH (event, events, "items")
        if (strcmp(kube_text(event, "lastTimestamp"), kube_text(latest, "lastTimestamp")) >= 0)
            latest = event;
    if (latest)
        error_set(why, "the cluster refused a pod at %s: %s", kube_text(latest, "lastTimestamp"),
                  kube_text(latest, "message"));
}

void status_tell_obstacle(struct fleet *fleet, const cJSON *work, struct error *told)
{
    /* A drill's DaemonSet has neither count, and needs all of its pods. */
    if (strcmp(status_of_work(work), "running") != 0 || kube_number(work, "status.ready") > 0 ||
        kube_number(work, "status.readyReplicas") > 0)
        return;
    struct fleet whose = {0};
    struct error why = {0};
    AUTO_BUFFER struct buffer query = {0};
    text_copy(whose.name, sizeof whose.name, kube_text(work, "metadata.labels." LABEL_FLEET));
    buffer_printf(&query, "%s&fieldSelector=status.phase%%3DPending&limit=10",
                  fleet_query(&whose, "pod").text);
    AUTO_JSON cJSON *pods = kube_list(&fleet->kube, "Pod", buffer_text(&query), &(struct error){0});
    EACH (pod, pods, "items")
        if (*status_of_pod(pod))
            error_set(&why, "a pod cannot start: %s", status_of_pod(pod));
    if (!first_of(pods, "items"))
        find_refusal(&fleet->kube, work, &why);
    if (*why.text && strcmp(why.text, told->text) != 0) {
        say("%s is waiting, since %s", whose.name, why.text);
        *told = why;
    }
}

const char *status_of_task(const struct task_status *task)
{
    return task->result                               ? "done"
           : member_is(task->pod, "phase", "Running") ? "running"
           : task->has_failed                         ? "failed"
                                                      : "waiting";
}

const char *status_trouble(const struct status *status, const struct task_status *task)
{
    bool is_latest = member_is(task->attempt, "pod", json_text(task->pod, "name", ""));
    if (task->result)
        return json_text(task->result, "cut", "");
    if (!is_latest && *json_text(task->pod, "trouble", ""))
        return json_text(task->pod, "trouble", "");
    if (task->attempt)
        return json_text(task->attempt, "error", "");
    return task->has_failed ? json_text(condition(status->job, "Failed", "True"), "message", "")
                            : "";
}

static struct task_status *task_at(const struct status *status, double number)
{
    return number >= 0 && number < (double)status->count ? &status->tasks[(size_t)number] : NULL;
}

static int take_sheet(void *context, cJSON *map, struct error *err)
{
    struct status *status = context;
    const char *number = strrchr(kube_text(map, "metadata.name"), '-');
    cJSON *sheet = fleet_content(map, err);
    if (!cJSON_AddItemToArray(status->sheets, sheet))
        return -1;
    double at = cJSON_GetNumberValue(cJSON_GetArrayItem(
        member(status->settings, "sheets"), number ? (int)strtol(number + 1, NULL, 10) : -1));
    EACH (task, sheet, "tasks")
        if (task_at(status, at++))
            task_at(status, at - 1)->task = task;
    return 0;
}

/* One that cannot be read is as if it were not there, so that it hides no other. */
static int take_head(void *context, cJSON *map, struct error *err)
{
    AUTO_JSON cJSON *head = fleet_content(map, err);
    struct task_status *task = task_at(context, json_number(head, "task", -1));
    if (!head)
        say("%s", err->text);
    if (!task)
        return 0;
    if (!task->heads)
        task->heads = cJSON_CreateArray();
    if (!cJSON_AddItemToArray(task->heads, head))
        return fail_memory(err);
    if (!member(head, "error"))
        task->result = task->result ? task->result : head;
    else if (strcmp(json_text(head, "ended", ""), json_text(task->attempt, "ended", "")) >= 0)
        task->attempt = head;
    take_pointer(&head);
    return 0;
}

static int take_pod(void *context, cJSON *pod, struct error *err)
{
    const char *created = kube_text(pod, "metadata.creationTimestamp");
    struct task_status *task =
        task_at(context, strtod(json_text(kube_at(pod, "metadata.annotations"),
                                          "batch.kubernetes.io/job-completion-index", "-1"),
                                NULL));
    if (!task || strcmp(created, json_text(task->pod, "created", "")) < 0)
        return 0;
    cJSON_Delete(task->pod);
    task->pod = cJSON_CreateObject();
    json_set_text(task->pod, "name", kube_text(pod, "metadata.name"));
    json_set_text(task->pod, "node", kube_text(pod, "spec.nodeName"));
    json_set_text(task->pod, "phase", kube_text(pod, "status.phase"));
    json_set_text(task->pod, "created", created);
    return json_set_text(task->pod, "trouble", status_of_pod(pod)) ? 0 : fail_memory(err);
}

/* They are listed as in "1,3-5". Once the Job has ended, no task will get a result. */
static void mark_failed(struct status *status)
{
    const char *state = status_of_work(status->job);
    char *at = (char *)kube_text(status->job, "status.failedIndexes");
    while (*at >= '0' && *at <= '9') {
        size_t first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (; first <= last && first < status->count; first++)
            status->tasks[first].has_failed = true;
        at += *at == ',';
    }
    for (size_t i = 0; i < status->count; i++)
        status->tasks[i].has_failed |= strcmp(state, "done") == 0 || strcmp(state, "failed") == 0;
}

/* The Job is read first, so that a task that it calls done has its result here. */
int status_read(struct status *status, struct fleet *fleet, struct error *err)
{
    struct kube *kube = &fleet->kube;
    AUTO_BUFFER struct buffer pods = {0};
    buffer_printf(&pods, "%s&fieldSelector=status.phase%%21%%3DSucceeded",
                  fleet_query(fleet, "pod").text);
    if (!(status->settings = fleet_settings(fleet, err)) ||
        (!(status->job = kube_get(kube, "Job", fleet_own_name(fleet).text, err)) &&
         err->code != ENOENT))
        return -1;
    size_t count = (size_t)json_number(status->settings, "count", 0);
    if (!(status->sheets = cJSON_CreateArray()) || pods.failed ||
        !(status->tasks = calloc(count, sizeof *status->tasks)))
        return fail_memory(err);
    status->count = count;
    mark_failed(status);
    if (kube_each(kube, "ConfigMap", fleet_query(fleet, "tasks").text, take_sheet, status, err) <
            0 ||
        kube_each(kube, "Pod", pods.data, take_pod, status, err) < 0)
        return -1;
    return kube_each(kube, "ConfigMap", fleet_query(fleet, "result").text, take_head, status, err);
}

void status_free(struct status *status)
{
    for (size_t i = 0; i < status->count; i++) {
        cJSON_Delete(status->tasks[i].heads);
        cJSON_Delete(status->tasks[i].pod);
    }
    free(status->tasks);
    cJSON_Delete(status->settings);
    cJSON_Delete(status->job);
    cJSON_Delete(status->sheets);
}
