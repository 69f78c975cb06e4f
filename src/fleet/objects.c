#include "fleet/objects.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/manifest.h"
#include "plan/manifest_text.h"

#define KVM_RESOURCE "devices.kubevirt.io/kvm"
#define POD_LEASE_LEAST (5 * SECOND)
#define LEASE_MOST (SECOND * 3600 * 24 * 365)
/* Beside the guests' own: for scant and the making of an image, and for each VMM or emulator. */
#define POD_MEMORY (256 * MIB)
#define VMM_MEMORY (64 * MIB)
#define EMULATOR_MEMORY (256 * MIB)
#define POD_DISK (8 * GIB)

/* Objects merge by key. Items of lists merge by their "name", and others are added. */
static void merge(cJSON *into, const cJSON *patch)
{
    for (const cJSON *item = patch ? patch->child : NULL; item; item = item->next) {
        cJSON *old = item->string ? member(into, item->string) : into->child;
        while (!item->string && old &&
               !text_same(json_text(old, "name", NULL), json_text(item, "name", "")))
            old = old->next;
        if (old && old->type == item->type && (cJSON_IsObject(old) || cJSON_IsArray(old)))
            merge(old, item);
        else if (!item->string)
            cJSON_AddItemToArray(into, cJSON_Duplicate(item, true));
        else if (cJSON_IsNull(item))
            cJSON_DeleteItemFromObjectCaseSensitive(into, item->string);
        else
            json_set(into, item->string, cJSON_Duplicate(item, true));
    }
}

/* These texts have single quotes for double ones, to be readable here. */
static void merge_text(cJSON *into, const char *text)
{
    AUTO_FREE char *copy = text ? strdup(text) : NULL;
    for (char *at = copy; at && (at = strchr(at, '\''));)
        *at = '"';
    AUTO_JSON cJSON *patch = cJSON_Parse(copy);
    if (into)
        merge(into, patch);
}

cJSON *objects_add(cJSON *list, const struct fleet *fleet, const char *kind, const char *name,
                   const char *part, const char *format, ...)
{
    cJSON *object = kube_object(kind, name);
    const char *namespace = arguments_value(fleet->arguments, "namespace");
    char *text;
    va_list values;
    va_start(values, format);
    int size = vasprintf(&text, format, values);
    va_end(values);
    if (size >= 0) {
        merge_text(object, text);
        free(text);
    }
    json_set_text(kube_at(object, "metadata.labels"), LABEL_FLEET,
                  *fleet->name ? fleet->name : FLEET_ALL);
    json_set_text(kube_at(object, "metadata.labels"), LABEL_PART, part);
    if (namespace)
        json_set_text(member(object, "metadata"), "namespace", namespace);
    cJSON_AddItemToArray(list, object);
    return object;
}

cJSON *objects_add_map(cJSON *list, const struct fleet *fleet, const char *name, const char *part,
                       cJSON *content)
{
    AUTO_BUFFER struct buffer text = {0};
    cJSON *map = objects_add(list, fleet, "ConfigMap", name, part, "{'immutable': true}");
    json_set_number(content, "version", FLEET_VERSION);
    json_format(&text, content);
    json_set_text(cJSON_AddObjectToObject(map, "data"), "json", buffer_text(&text));
    return map;
}

cJSON *objects_add_account(cJSON *list, const struct fleet *fleet, const char *name)
{
    objects_add(list, fleet, "ServiceAccount", name, "account", "{}");
    cJSON *role = objects_add(list, fleet, "Role", name, "account", "{'rules': []}");
    objects_add(
        list, fleet, "RoleBinding", name, "account",
        "{'roleRef': {'apiGroup': 'rbac.authorization.k8s.io', 'kind': 'Role', 'name': '%s'},"
        " 'subjects': [{'kind': 'ServiceAccount', 'name': '%s'}]}",
        name, name);
    return member(role, "rules");
}

cJSON *objects_add_rule(cJSON *rules, const char *group, const char *resources, const char *verbs)
{
    AUTO_BUFFER struct buffer text = {0};
    cJSON *rule = cJSON_CreateObject();
    buffer_printf(&text, "{'apiGroups': ['%s'], 'resources': [%s], 'verbs': [%s]}", group,
                  resources, verbs);
    merge_text(rule, text.data);
    cJSON_AddItemToArray(rules, rule);
    return rule;
}

cJSON *objects_add_switch(cJSON *list, const struct fleet *fleet, struct error *err)
{
    uint64_t lease;
    if (fleet_time(fleet, "lease", "0", &lease, err) < 0)
        return NULL;
    if (arguments_has(fleet->arguments, "lease") &&
        (lease < POD_LEASE_LEAST || lease > LEASE_MOST)) {
        error_set(err, "a fleet's --lease is from 5s to 365d");
        return NULL;
    }
    cJSON *own =
        objects_add(list, fleet, "Lease", fleet_own_name(fleet).text, "lease", "{'spec': {}}");
    if (lease)
        json_set_number(member(own, "spec"), "leaseDurationSeconds", (int)(lease / SECOND));
    if (!arguments_has(fleet->arguments, "dry-run"))
        json_set_text(member(own, "spec"), "renewTime", text_timestamp().text);
    cJSON *rules = objects_add_account(list, fleet, fleet_own_name(fleet).text);
    objects_add_rule(rules, "coordination.k8s.io", "'leases'", "'list', 'watch'");
    return rules;
}

void objects_add_word(struct strings *words, const char *start, const char *text)
{
    AUTO_BUFFER struct buffer word = {0};
    buffer_add_text(&word, start);
    for (; *text; text++)
        buffer_printf(&word, "%c%s", *text, *text == '$' ? "$" : "");
    strings_add(words, buffer_text(&word));
    words->failed |= word.failed;
}

const char *objects_engine(const struct fleet *fleet)
{
    return arguments_has(fleet->arguments, "emulator") ? "--engine=auto" : "--engine=kvm";
}

static const char *kvm_resource(const struct fleet *fleet)
{
    const char *named = arguments_value(fleet->arguments, "kvm-resource");
    return named ? named : arguments_has(fleet->arguments, "emulator") ? NULL : KVM_RESOURCE;
}

static void set_resources(cJSON *container, const struct fleet *fleet, const struct pod *pod)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t each = arguments_has(fleet->arguments, "emulator") ? EMULATOR_MEMORY : VMM_MEMORY;
    uint64_t memory = (pod->memory + pod->guests * each + POD_MEMORY) / MIB;
    buffer_printf(&text,
                  "{'resources': {'requests': {'cpu': '%" PRIu64 "', 'memory': '%" PRIu64 "Mi', "
                  "'ephemeral-storage': '1Gi'}, 'limits': {'cpu': '%" PRIu64
                  "', 'memory': '%" PRIu64 "Mi', 'ephemeral-storage': '%" PRIu64 "Mi'}}}",
                  pod->cpus, memory, pod->cpus * pod->guests + 1, memory,
                  (pod->disk + POD_DISK) / MIB);
    merge_text(container, text.data);
    if (kvm_resource(fleet))
        json_set_text(kube_at(container, "resources.limits"), kvm_resource(fleet), "1");
}

static int set_command(cJSON *container, const struct fleet *fleet, const struct pod *pod,
                       struct error *err)
{
    AUTO_STRINGS struct strings words = {0};
    uint64_t lease;
    if (fleet_time(fleet, "pod-lease", POD_LEASE, &lease, err) < 0)
        return -1;
    if (lease < POD_LEASE_LEAST || lease > LEASE_MOST)
        return fail(err, "--pod-lease is from 5s to 365d");
    strings_add(&words, "scant");
    strings_add(&words, "fleet");
    strings_add(&words, "keep");
    strings_printf(&words, "--name=%s", fleet->name);
    strings_printf(&words, "--pod-lease=%" PRIu64 "s", lease / SECOND);
    if (pod->drain)
        strings_printf(&words, "--drain=%" PRIu64 "s", pod->drain / SECOND);
    strings_add(&words, "--");
    for (const char *const *word = pod->command; *word; word++)
        strings_add(&words, *word);
    return words.failed || !json_set_strings(container, "command", &words) ? fail_memory(err) : 0;
}

cJSON *objects_pod_patch(const struct fleet *fleet, struct error *err)
{
    AUTO_MANIFEST_TEXT struct manifest_text file = {0};
    const char *given = arguments_value(fleet->arguments, "pod"), *stop = NULL;
    if (!given || *given == '{')
        buffer_add_text(&file.text, given ? given : "{}");
    else if (manifest_text_read(&file, given, MANIFEST_SIZE_MAX, err) < 0)
        return NULL;
    if (file.text.data)
        json_blank_extras(file.text.data);
    AUTO_JSON cJSON *patch = cJSON_ParseWithOpts(buffer_text(&file.text), &stop, true);
    if (cJSON_IsObject(patch) && !member(patch, "spec"))
        return take_pointer(&patch);
    error_set(err, "--pod takes a JSON object with members of a pod's spec, such as "
                   "{\"nodeSelector\": {\"kvm\": \"yes\"}}");
    if (file.path && stop)
        manifest_text_blame(&file, patch ? buffer_text(&file.text) : stop, err);
    return NULL;
}

static const char pod_text[] =
    "{'spec': {'enableServiceLinks': false,"
    " 'securityContext': {'runAsNonRoot': true, 'runAsUser': 1000, 'runAsGroup': 1000,"
    "   'seccompProfile': {'type': 'Localhost', 'localhostProfile': 'scant.json'}},"
    " 'volumes': [{'name': 'home', 'emptyDir': {}}, {'name': 'tmp', 'emptyDir': {}}],"
    " 'containers': [{'name': 'scant', 'terminationMessagePolicy': 'FallbackToLogsOnError',"
    "   'securityContext': {'allowPrivilegeEscalation': false, 'readOnlyRootFilesystem': true,"
    "     'capabilities': {'drop': ['ALL']}},"
    "   'volumeMounts': [{'name': 'home', 'mountPath': '" POD_HOME "'},"
    "     {'name': 'tmp', 'mountPath': '/tmp'}],"
    "   'env': [{'name': 'HOME', 'value': '" POD_HOME "'},"
    "     {'name': 'SCANT_NAMESPACE', 'valueFrom': {'fieldRef': {'fieldPath': "
    "'metadata.namespace'}}},"
    "     {'name': 'SCANT_POD', 'valueFrom': {'fieldRef': {'fieldPath': 'metadata.name'}}},"
    "     {'name': 'SCANT_NODE', 'valueFrom': {'fieldRef': {'fieldPath': 'spec.nodeName'}}}]}]}}";

cJSON *objects_pod(const struct fleet *fleet, const struct pod *pod, struct error *err)
{
    const struct arguments *arguments = fleet->arguments;
    AUTO_JSON cJSON *template = cJSON_CreateObject();
    if (!arguments_has(arguments, "pod-image")) {
        error_set(err, "name scant's container image with --pod-image. images/container makes it");
        return NULL;
    }
    cJSON *labels =
        cJSON_AddObjectToObject(cJSON_AddObjectToObject(template, "metadata"), "labels");
    json_set_text(labels, LABEL_FLEET, fleet->name);
    json_set_text(labels, LABEL_PART, "pod");
    merge_text(template, pod_text);
    cJSON *spec = member(template, "spec"), *container = first_of(spec, "containers");
    json_set_text(spec, "serviceAccountName", fleet_own_name(fleet).text);
    json_set_number(spec, "terminationGracePeriodSeconds",
                    POD_GRACE_SECONDS + (int)(pod->drain / SECOND));
    json_set_text(container, "image", arguments_value(arguments, "pod-image"));
    set_resources(container, fleet, pod);
    for (size_t i = 0; i < arguments->option_count; i++) {
        if (strcmp(arguments->options[i].spec->name, "secret") != 0)
            continue;
        merge_text(container, "{'envFrom': [{'secretRef': {}}]}");
        json_set_text(member(first_of(container, "envFrom")->prev, "secretRef"), "name",
                      arguments->options[i].value);
    }
    if (set_command(container, fleet, pod, err) < 0)
        return NULL;
    merge_text(spec, pod->more);
    merge(spec, fleet->pod_patch);
    return take_pointer(&template);
}

struct search {
    const char *resource;
    size_t nodes, offers;
};

static int look_at_node(void *context, cJSON *node, struct error *err)
{
    struct search *search = context;
    (void)err;
    search->nodes++;
    search->offers +=
        strcmp(json_text(kube_at(node, "status.allocatable"), search->resource, "0"), "0") != 0;
    return 0;
}

/* Not everyone may list nodes, and a cluster may add them only on demand. */
int objects_check_cluster(struct fleet *fleet, struct error *err)
{
    struct search search = {kvm_resource(fleet)};
    if (arguments_has(fleet->arguments, "dry-run"))
        return 0;
    if (search.resource && !arguments_has(fleet->arguments, "kvm-resource") &&
        kube_each(&fleet->kube, "Node", "", look_at_node, &search, err) == 0 && search.nodes > 0 &&
        search.offers == 0)
        return fail(err,
                    "no node offers %s. Install a device plugin for /dev/kvm, name its resource "
                    "with --kvm-resource, or allow the slower and weaker --emulator",
                    search.resource);
    return fleet_check_not_halted(fleet, err);
}

int objects_send(struct fleet *fleet, cJSON *list, struct error *err)
{
    cJSON *object;
    if (arguments_has(fleet->arguments, "dry-run")) {
        AUTO_JSON cJSON *whole = cJSON_Parse("{\"apiVersion\": \"v1\", \"kind\": \"List\"}");
        cJSON_AddItemReferenceToObject(whole, "items", list);
        return json_print_document(whole, err);
    }
    cJSON_ArrayForEach (object, list)
        if (kube_put(&fleet->kube, object, err) < 0)
            return fail_within(err, "make the %s %s", kube_text(object, "kind"),
                               kube_text(object, "metadata.name"));
    return 0;
}
