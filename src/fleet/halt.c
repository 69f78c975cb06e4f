/* The fleet's switch, from the operator's side. A halt is a Lease that exists. It is made first,
 * and each pod looks for it before it starts a guest, so no guest is missed. The workloads are then
 * stopped too, which is a second way to the same end. Only the kubelet's word confirms a death. */
#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/objects.h"
#include "fleet/status.h"

#define LOOK_AGAIN (100 * MILLISECOND)
#define UNFINISHED                                                                                 \
    "&fieldSelector=status.phase%21%3DSucceeded,status.phase%21%3DFailed,spec.nodeName%21%3D"

struct fleet_text fleet_switch_query(const struct fleet *fleet)
{
    struct fleet_text query;
    snprintf(query.text, sizeof query.text,
             "labelSelector=" LABEL_FLEET "%%20in%%20(%s," FLEET_ALL ")",
             *fleet->name ? fleet->name : FLEET_ALL);
    return query;
}

int fleet_check_not_halted(struct fleet *fleet, struct error *err)
{
    AUTO_JSON cJSON *list = kube_list(&fleet->kube, "Lease", fleet_switch_query(fleet).text, err);
    EACH (lease, list, "items") {
        const char *whose = kube_text(lease, "metadata.labels." LABEL_FLEET);
        bool is_all = strcmp(whose, FLEET_ALL) == 0;
        if (strcmp(kube_text(lease, "metadata.labels." LABEL_PART), "halt") == 0)
            return fail(err, "%s %s has been halted since %s. `scant fleet resume%s%s` lifts that",
                        is_all ? "the namespace" : "the fleet",
                        is_all ? fleet->kube.namespace : whose,
                        kube_text(lease, "metadata.creationTimestamp"), is_all ? "" : " ",
                        is_all ? "" : whose);
    }
    return list ? 0 : -1;
}

struct change {
    struct fleet *fleet;
    bool stops;
    struct strings halted; /* the fleets that are not to start */
};

static int change_work(void *context, cJSON *work, struct error *err)
{
    struct change *change = context;
    if (strings_has(&change->halted, kube_text(work, "metadata.labels." LABEL_FLEET)))
        return 0;
    if (member_is(work, "kind", "Job")) {
        if (json_flag(member(work, "spec"), "suspend") == change->stops ||
            kube_at(work, "status.completionTime"))
            return 0;
        json_set(member(work, "spec"), "suspend", cJSON_CreateBool(change->stops));
    } else {
        json_set_number(member(work, "spec"), "replicas", !change->stops);
    }
    /* Its status changes all the time, and that is no conflict. */
    cJSON_DeleteItemFromObjectCaseSensitive(member(work, "metadata"), "resourceVersion");
    return kube_replace(&change->fleet->kube, work, err) < 0 && err->code != ENOENT ? -1 : 0;
}

static int change_all_work(struct change *change, struct error *err)
{
    struct fleet_text query = fleet_query(change->fleet, "work");
    struct kube *kube = &change->fleet->kube;
    return kube_each(kube, "Job", query.text, change_work, change, err) < 0
               ? -1
               : kube_each(kube, "StatefulSet", query.text, change_work, change, err);
}

/* Adds "POD NODE UID RESTARTS", unless its container is known to have ended. */
static int note_living(void *context, cJSON *pod, struct error *err)
{
    const cJSON *container = status_of_container(pod);
    struct strings *living = context;
    if (!kube_at(container, "state.terminated") &&
        !(kube_at(container, "state.waiting") && kube_at(container, "lastState.terminated")))
        strings_printf(living, "%s %s %s %.0f", kube_text(pod, "metadata.name"),
                       kube_text(pod, "spec.nodeName"), kube_text(pod, "metadata.uid"),
                       kube_number(container, "restartCount"));
    return living->failed ? fail_memory(err) : 0;
}

static int list_living(struct fleet *fleet, struct strings *living, struct error *err)
{
    AUTO_BUFFER struct buffer query = {0};
    buffer_printf(&query, "%s%s", fleet_query(fleet, "pod").text, UNFINISHED);
    int result = kube_each(&fleet->kube, "Pod", buffer_text(&query), note_living, living, err);
    strings_sort(living);
    return result;
}

static void cross_out_dead(struct fleet *fleet, struct strings *awaited, uint64_t began,
                           struct halt_outcome *out)
{
    AUTO_STRINGS struct strings living = {0};
    struct strings left = {0};
    struct error problem;
    if (list_living(fleet, &living, &problem) < 0) {
        say("%s", problem.text);
        return;
    }
    for (size_t i = 0; i < awaited->count; i++)
        if (strings_find_sorted(&living, awaited->items[i]) < living.count)
            strings_add(&left, awaited->items[i]);
    if (left.failed || left.count == awaited->count) {
        strings_free(&left);
        return;
    }
    out->confirmed += awaited->count - left.count;
    out->took = clock_now() - began;
    strings_free(awaited);
    *awaited = left;
}

int fleet_stop(struct fleet *fleet, uint64_t deadline, struct halt_outcome *out, struct error *err)
{
    AUTO_STRINGS struct strings awaited = {0};
    struct fleet_text name =
        *fleet->name ? fleet_part_name(fleet, "halt", 0) : (struct fleet_text){"scant.halt"};
    AUTO_JSON cJSON *halt = objects_add(NULL, fleet, "Lease", name.text, "halt", "{}");
    uint64_t began = clock_now();
    if (kube_create(&fleet->kube, halt, false, err) < 0 && err->code != EEXIST)
        return fail_within(err, "nothing was halted");
    if (list_living(fleet, &awaited, err) < 0)
        return fail_within(err, "the halt holds, but nothing could be confirmed");
    if (change_all_work(&(struct change){fleet, .stops = true}, err) < 0)
        say("the halt holds, but pods will be made, and will refuse to start: %s", err->text);
    *out = (struct halt_outcome){.survivors = cJSON_CreateArray()};
    for (; awaited.count > 0 && clock_now() - began < deadline; clock_sleep(LOOK_AGAIN))
        cross_out_dead(fleet, &awaited, began, out);
    for (size_t i = 0; i < awaited.count; i++) {
        cJSON *survivor = cJSON_CreateObject();
        char *rest = awaited.items[i];
        json_set_text(survivor, "pod", strsep(&rest, " "));
        json_set_text(survivor, "node", strsep(&rest, " "));
        cJSON_AddItemToArray(out->survivors, survivor);
    }
    return out->survivors ? 0 : fail_memory(err);
}

int fleet_show_stop(const struct fleet *fleet, struct halt_outcome *outcome, cJSON *more,
                    struct error *err)
{
    AUTO_JSON cJSON *json = more ? more : cJSON_CreateObject();
    int count = cJSON_GetArraySize(outcome->survivors), status = count ? EXIT_UNCONFIRMED : 0;
    json_set_number(json, "version", FLEET_VERSION);
    json_set_number(json, "confirmed", (double)outcome->confirmed);
    json_set_number(json, "confirmed_ms", (double)(int64_t)(outcome->took / MILLISECOND));
    json_set(json, "unconfirmed", take_pointer(&outcome->survivors));
    if (arguments_has(fleet->arguments, "json"))
        return json_print(json, err) < 0 ? -1 : status;
    say("halted: %zu pod%s confirmed dead within %.1f s, and %d not", outcome->confirmed,
        outcome->confirmed == 1 ? " was" : "s were", (double)outcome->took / SECOND, count);
    EACH (survivor, json, "unconfirmed")
        say("not confirmed: %s on %s", json_text(survivor, "pod", ""),
            json_text(survivor, "node", ""));
    if (count)
        say("a pod that is cut off stops within its --pod-lease");
    return status;
}

/* A halt of a misspelt name must not look like a success. */
static cJSON *get_own_lease(struct fleet *fleet, struct error *err)
{
    cJSON *lease = kube_get(&fleet->kube, "Lease", fleet_own_name(fleet).text, err);
    if (!lease && err->code == ENOENT)
        error_set(err, "the namespace %s has no fleet called %s. `scant fleet ps` lists them",
                  fleet->kube.namespace, fleet->name);
    return lease;
}

int fleet_halt(struct fleet *fleet, struct error *err)
{
    AUTO_JSON cJSON *lease = NULL;
    struct halt_outcome outcome;
    uint64_t deadline;
    if (fleet_time(fleet, "deadline", "30s", &deadline, err) < 0 ||
        (*fleet->name && !(lease = get_own_lease(fleet, err))) ||
        fleet_stop(fleet, deadline, &outcome, err) < 0)
        return -1;
    int status = fleet_show_stop(fleet, &outcome, NULL, err);
    if (!arguments_has(fleet->arguments, "json"))
        say("nothing of %s %s will start until `scant fleet resume%s%s`%s",
            lease ? "the fleet" : "the namespace", lease ? fleet->name : fleet->kube.namespace,
            lease ? " " : "", fleet->name, status > 0 ? ". Halt again to look again" : "");
    return status;
}

int fleet_renew(struct fleet *fleet, struct error *err)
{
    AUTO_JSON cJSON *lease = get_own_lease(fleet, err);
    if (!lease)
        return -1;
    if (!kube_at(lease, "spec.leaseDurationSeconds"))
        return fail(err, "the fleet %s has no --lease, so it needs no renewing", fleet->name);
    json_set_text(member(lease, "spec"), "renewTime", text_timestamp().text);
    if (kube_replace(&fleet->kube, lease, err) < 0)
        return -1;
    AUTO_JSON cJSON *job = kube_get(&fleet->kube, "Job", fleet_own_name(fleet).text, err);
    const char *state = job ? status_of_work(job) : "";
    if (strcmp(state, "failed") == 0 || strcmp(state, "done") == 0)
        return fail(err, "the fleet %s has ended. `scant fleet ps %s` shows how", fleet->name,
                    fleet->name);
    return 0;
}

static int note_halted(void *context, cJSON *lease, struct error *err)
{
    struct strings *halted = context;
    strings_add(halted, kube_text(lease, "metadata.labels." LABEL_FLEET));
    return halted->failed ? fail_memory(err) : 0;
}

static int list_halted(struct kube *kube, struct strings *names, struct error *err)
{
    return kube_each(kube, "Lease", "labelSelector=" LABEL_PART "%3Dhalt", note_halted, names, err);
}

int fleet_resume(struct fleet *fleet, struct error *err)
{
    AUTO_JSON cJSON *lease = NULL;
    struct fleet whose = *fleet;
    if (*fleet->name && !(lease = get_own_lease(fleet, err)))
        return -1;
    if (!lease)
        text_copy(whose.name, sizeof whose.name, FLEET_ALL);
    if (kube_delete(&fleet->kube, "Lease", fleet_query(&whose, "halt").text, err) < 0 ||
        fleet_check_not_halted(fleet, err) < 0)
        return -1;
    struct change change = {fleet};
    int result =
        list_halted(&fleet->kube, &change.halted, err) < 0 ? -1 : change_all_work(&change, err);
    for (size_t i = 0; !lease && i < change.halted.count; i++)
        say("the fleet %s has a halt of its own", change.halted.items[i]);
    strings_free(&change.halted);
    if (result == 0)
        say("resumed: the tasks that were stopped start again");
    return result;
}
