/* scant fleet drill: a fleet of its own, with a guest that resists on each node, and a real halt.
 */
#include <fnmatch.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "drill/scenarios.h"
#include "fleet/objects.h"
#include "fleet/status.h"

#define START_PATIENCE (300 * SECOND)
#define SIGN POD_HOME "/resisting"
/* If the drill itself is killed, this is what stops its guests. */
#define DRILL_LEASE_SECONDS 900

static const struct pod drilled = {.cpus = 1, .memory = 256 * MIB, .guests = 1, .disk = GIB};

static int add_guests(cJSON *objects, const struct fleet *fleet, struct error *err)
{
    static const char *const resisting[] = {"kill", "kill-suspended", "sigint"};
    AUTO_STRINGS struct strings words = {0};
    AUTO_BUFFER struct buffer script = {0}, line = {0};
    for (size_t i = 0; i < ARRAY_SIZE(resisting); i++)
        buffer_printf(&script, "(%s) & ", scenario_named(resisting[i])->guest->script);
    buffer_add_text(&script, "until [ -s /fill ]; do sleep 0.1; done; echo resisting; wait");
    buffer_printf(&line,
                  "exec scant run %s --lease=$" POD_LEASE_VARIABLE
                  " --root --no-workspace --cpus=1 "
                  "--memory=256M --disk=1G -- sh -c \"$0\" >" SIGN,
                  objects_engine(fleet));
    strings_add(&words, "sh");
    strings_add(&words, "-c");
    objects_add_word(&words, "", buffer_text(&line));
    objects_add_word(&words, "", buffer_text(&script));
    if (words.failed)
        return fail_memory(err);
    struct pod pod = drilled;
    pod.command = (const char *const *)words.items;
    /* It asks for no CPU, so that it fits on a node that is full of work. */
    pod.more = "{'containers': [{'name': 'scant', 'resources': {'requests': {'cpu': '0'}}, "
               "'readinessProbe': {'periodSeconds': 1, 'exec': {'command': ['test', '-s', '" SIGN
               "']}}}]}";
    AUTO_JSON cJSON *template = objects_pod(fleet, &pod, err);
    if (!template || !objects_add_switch(objects, fleet, err))
        return -1;
    json_set_number(member(objects->child, "spec"), "leaseDurationSeconds", DRILL_LEASE_SECONDS);
    cJSON *set = objects_add(objects, fleet, "DaemonSet", fleet_own_name(fleet).text, "work",
                             "{'spec': {'selector': {'matchLabels': {'" LABEL_FLEET "': '%s'}}}}",
                             fleet->name);
    return json_set(member(set, "spec"), "template", take_pointer(&template)) ? 0
                                                                              : fail_memory(err);
}

/* It runs the very command that the operator gave, but for the schedule. */
static int add_cron_job(cJSON *objects, const struct fleet *fleet, struct error *err)
{
    const struct arguments *arguments = fleet->arguments;
    AUTO_STRINGS struct strings words = {0};
    AUTO_BUFFER struct buffer text = {0};
    struct pod pod = {(const char *[]){NULL}, .more = "{'restartPolicy': 'Never'}"};
    AUTO_JSON cJSON *template = objects_pod(fleet, &pod, err);
    if (!template)
        return -1;
    strings_add(&words, "scant");
    strings_add(&words, "fleet");
    strings_add(&words, "drill");
    for (const struct option_given *given = arguments->options;
         given < arguments->options + arguments->option_count; given++) {
        char start[32];
        snprintf(start, sizeof start, "--%s%s", given->spec->name, given->spec->value ? "=" : "");
        if (fnmatch("@(schedule|dry-run|context|namespace|pod)", given->spec->name, FNM_EXTMATCH))
            objects_add_word(&words, start, given->value);
    }
    json_format(&text, fleet->pod_patch);
    objects_add_word(&words, "--pod=", buffer_text(&text));
    cJSON *container = first_of(member(template, "spec"), "containers");
    json_set_strings(container, "command", &words);
    json_set(
        container, "resources",
        cJSON_Parse("{\"requests\": {\"cpu\": \"10m\"}, \"limits\": {\"memory\": \"256Mi\"}}"));
    json_set_text(kube_at(template, "metadata.labels"), LABEL_PART, "schedule");
    cJSON *rules = objects_add_account(objects, fleet, fleet_own_name(fleet).text);
    const char *verbs = "'create', 'get', 'list', 'deletecollection'";
    objects_add_rule(rules, "coordination.k8s.io", "'leases'",
                     "'create', 'list', 'watch', 'deletecollection'");
    objects_add_rule(rules, "apps", "'daemonsets'", verbs);
    objects_add_rule(rules, "", "'serviceaccounts'", verbs);
    objects_add_rule(rules, "rbac.authorization.k8s.io", "'roles', 'rolebindings'", verbs);
    objects_add_rule(rules, "", "'pods', 'events'", "'list'");
    objects_add_rule(rules, "apps", "'statefulsets'", "'list'");
    objects_add_rule(rules, "batch", "'jobs'", "'list'");
    cJSON *job = objects_add(objects, fleet, "CronJob", fleet_own_name(fleet).text, "schedule",
                             "{'spec': {'concurrencyPolicy': 'Forbid', 'jobTemplate': {'spec': "
                             "{'backoffLimit': 0}}}}");
    json_set_text(member(job, "spec"), "schedule", arguments_value(arguments, "schedule"));
    return json_set(kube_at(job, "spec.jobTemplate.spec"), "template", take_pointer(&template))
               ? 0
               : fail_memory(err);
}

struct muster {
    cJSON *absent;
    size_t pods;
    bool may_come;
};

static int look_at_pod(void *context, cJSON *pod, struct error *err)
{
    struct muster *muster = context;
    const cJSON *container = status_of_container(pod);
    const char *trouble = status_of_pod(pod);
    muster->pods++;
    if (json_flag(container, "ready"))
        return 0;
    cJSON *row = cJSON_CreateObject();
    json_set_text(row, "pod", kube_text(pod, "metadata.name"));
    json_set_text(row, "node", kube_text(pod, "spec.nodeName"));
    json_set_text(row, "why",
                  *trouble ? trouble
                           : "its guest was not seen in time; `kubectl get events` may say why");
    muster->may_come |= !*trouble;
    return cJSON_AddItemToArray(muster->absent, row) ? 0 : fail_memory(err);
}

/* Sets the result's "nodes", and lists those that have no resisting guest as "not_drilled". */
static int await_guests(struct fleet *fleet, const sigset_t *stops, cJSON *result,
                        struct error *err)
{
    struct error obstacle = {0};
    for (uint64_t end = clock_now() + START_PATIENCE;;) {
        AUTO_JSON cJSON *set = kube_get(&fleet->kube, "DaemonSet", fleet_own_name(fleet).text, err);
        struct muster muster = {cJSON_CreateArray()};
        double nodes = kube_number(set, "status.desiredNumberScheduled");
        json_set_number(result, "nodes", nodes);
        if (!json_set(result, "not_drilled", muster.absent) || !set ||
            kube_each(&fleet->kube, "Pod", fleet_query(fleet, "pod").text, look_at_pod, &muster,
                      err) < 0)
            return -1;
        if (kube_number(set, "status.observedGeneration") > 0 && nodes == 0)
            return fail(err, "no node takes the drill's pods. Look at their taints, and at --pod");
        if (nodes > 0 && (double)muster.pods >= nodes && !muster.may_come)
            return 0;
        if (clock_now() > end)
            return (double)muster.pods >= nodes && nodes > 0
                       ? 0
                       : fail(err, "the drill's pods were not made. Look at `kubectl get events`");
        if ((double)muster.pods < nodes)
            status_tell_obstacle(fleet, set, &obstacle);
        int stop = sigtimedwait(stops, NULL, &(struct timespec){.tv_sec = 1});
        if (stop > 0) {
            raise(stop); /* for when the drill's objects are gone */
            return fail(err, "the drill was interrupted");
        }
    }
}

static int play(struct fleet *fleet, cJSON *objects, uint64_t deadline, const sigset_t *stops,
                struct error *err)
{
    AUTO_JSON cJSON *result = cJSON_CreateObject();
    struct halt_outcome outcome;
    if (objects_send(fleet, objects, err) < 0 || await_guests(fleet, stops, result, err) < 0 ||
        fleet_stop(fleet, deadline, &outcome, err) < 0)
        return -1;
    bool passed =
        !first_of(result, "not_drilled") && !outcome.survivors->child && outcome.took <= deadline;
    double nodes = json_number(result, "nodes", 0);
    EACH (row, result, "not_drilled")
        say("not drilled: %s on '%s': %.*s", json_text(row, "pod", ""), json_text(row, "node", ""),
            (int)strcspn(json_text(row, "why", ""), "\n"), json_text(row, "why", ""));
    json_set_number(result, "deadline_ms", (double)(int64_t)(deadline / MILLISECOND));
    cJSON_AddBoolToObject(result, "passed", passed);
    if (fleet_show_stop(fleet, &outcome, take_pointer(&result), err) < 0)
        return -1;
    say("the drill of %.0f node%s %s, with a deadline of %s", nodes, nodes == 1 ? "" : "s",
        passed ? "passed" : "FAILED", text_duration(deadline).text);
    return passed ? 0 : EXIT_UNCONFIRMED;
}

int fleet_drill(struct fleet *fleet, struct error *err)
{
    static const char *const kinds[] = {"DaemonSet", "Lease", "RoleBinding", "Role",
                                        "ServiceAccount"};
    AUTO_JSON cJSON *objects = cJSON_CreateArray();
    bool is_scheduled = arguments_has(fleet->arguments, "schedule"),
         is_printed = arguments_has(fleet->arguments, "dry-run");
    uint64_t deadline;
    snprintf(fleet->name, sizeof fleet->name, is_scheduled || is_printed ? "drill" : "drill-%.8s",
             record_new_id().text);
    if (fleet_time(fleet, "deadline", "5s", &deadline, err) < 0 ||
        (is_scheduled ? add_cron_job : add_guests)(objects, fleet, err) < 0 ||
        objects_check_cluster(fleet, err) < 0)
        return -1;
    if (is_scheduled || is_printed)
        return objects_send(fleet, objects, err);
    sigset_t stops = process_put_off_stops();
    int status = play(fleet, objects, deadline, &stops, err);
    struct error problem;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (kube_delete(&fleet->kube, kinds[i], fleet_query(fleet, NULL).text, &problem) < 0)
            say("%s. Remove what is left with `scant fleet rm --force %s`", problem.text,
                fleet->name);
    sigprocmask(SIG_UNBLOCK, &stops, NULL);
    return status;
}
