/* scant fleet serve: the objects for `scant serve`. A sandbox lives in one pod, and a Service
 * cannot tell which, so there is never a second pod. One that drains stays behind the Service. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/needs.h"
#include "fleet/objects.h"
#include "plan/manifest.h"

#define PORT "49982"
#define MOUNTS "/etc/scant/"
#define GUEST_MEMORY (512 * MIB) /* of the usual sandbox */
#define GUEST_DISK (8 * GIB)

/* `manifest`, unless it is NULL, gets the same needs as one. */
static int check_needs(const cJSON *flags, cJSON **manifest, struct error *err)
{
    AUTO_NEEDS struct needs needs = {0};
    if (needs_parse(&needs, flags, NULL, err) < 0)
        return -1;
    AUTO_PLAN const struct plan *plan = plan_resolve(
        &(struct plan_sources){
            .arguments = &needs.arguments, .names_workspace = true, .is_bound = true},
        err);
    if (manifest)
        *manifest = manifest_from_arguments(&needs.arguments);
    return plan ? needs_check_files(plan, err) : -1;
}

static int add_template(cJSON *files, struct strings *words, const char *spec, struct error *err)
{
    const char *sign = strchr(spec, '=');
    AUTO_FREE char *name = sign ? strndup(spec, (size_t)(sign - spec)) : NULL;
    AUTO_JSON cJSON *flags = cJSON_CreateArray(), *manifest = NULL;
    AUTO_BUFFER struct buffer text = {0};
    if (!name)
        return fail(err, "write --template NAME=MANIFEST");
    if (plan_check_name(name, err) < 0 || needs_add_file(flags, sign + 1, err) < 0 ||
        check_needs(flags, &manifest, err) < 0)
        return fail_within(err, "the template %s", name);
    json_format(&text, manifest);
    strings_printf(words, "--template=%s=" MOUNTS "templates/%s", name, name);
    return json_set_text(files, name, buffer_text(&text)) ? 0 : fail_memory(err);
}

static int add_given(const struct fleet *fleet, cJSON *files, struct strings *words,
                     struct error *err)
{
    const struct arguments *arguments = fleet->arguments;
    AUTO_JSON cJSON *flags = cJSON_CreateArray();
    const cJSON *flag;
    uint64_t pool;
    for (const struct option_given *given = arguments->options;
         given < arguments->options + arguments->option_count; given++) {
        const char *name = given->spec->name;
        if (strcmp(name, "template") == 0 && add_template(files, words, given->value, err) < 0)
            return -1;
        if (strcmp(name, "pool") == 0 && text_parse_count(given->value, 0, 256, &pool, err) < 0)
            return fail_within(err, "--pool");
        if (strcmp(name, "pool") == 0 || strcmp(name, "host") == 0)
            objects_add_word(words, *name == 'p' ? "--pool=" : "--host=", given->value);
    }
    if (needs_add_given(flags, arguments, err) < 0 || check_needs(flags, NULL, err) < 0)
        return -1;
    cJSON_ArrayForEach (flag, flags)
        objects_add_word(words, "", flag->valuestring);
    return 0;
}

static int make_command(const struct fleet *fleet, const struct pod *pod, cJSON *files,
                        struct strings *words, struct error *err)
{
    static const char *const domains[] = {"", ".$(SCANT_NAMESPACE)", ".$(SCANT_NAMESPACE).svc",
                                          ".$(SCANT_NAMESPACE).svc.cluster.local"};
    strings_add(words, "scant");
    strings_add(words, "serve");
    strings_add(words, "--listen=0.0.0.0:" PORT);
    strings_add(words, "--key-file=" MOUNTS "keys/keys");
    if (arguments_has(fleet->arguments, "tls")) {
        strings_add(words, "--tls-cert=" MOUNTS "tls/tls.crt");
        strings_add(words, "--tls-key=" MOUNTS "tls/tls.key");
    } else {
        strings_add(words, "--no-tls");
    }
    strings_printf(words, "--total-memory=%" PRIu64 "M", pod->memory / MIB);
    strings_printf(words, "--drain=%" PRIu64 "s", pod->drain / SECOND);
    if (add_given(fleet, files, words, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(domains); i++)
        strings_printf(words, "--host=%s%s", fleet_own_name(fleet).text, domains[i]);
    strings_add(words, objects_engine(fleet));
    return words->failed ? fail_memory(err) : 0;
}

static void add_volume(struct buffer *volumes, struct buffer *mounts, const char *name,
                       const char *kind, const char *source)
{
    buffer_printf(volumes, "%s{'name': '%s', '%s': {'%s': '%s'}}", volumes->size ? ", " : "", name,
                  kind, *kind == 's' ? "secretName" : "name", source);
    buffer_printf(mounts, "%s{'name': '%s', 'mountPath': '" MOUNTS "%s', 'readOnly': true}",
                  mounts->size ? ", " : "", name, name);
}

static int describe_rest(const struct fleet *fleet, struct buffer *more, struct error *err)
{
    AUTO_BUFFER struct buffer volumes = {0}, mounts = {0};
    const char *keys = arguments_value(fleet->arguments, "keys"),
               *tls = arguments_value(fleet->arguments, "tls");
    if (!keys || fnmatch("+([-.a-z0-9])", keys, FNM_EXTMATCH) != 0 ||
        (tls && fnmatch("+([-.a-z0-9])", tls, FNM_EXTMATCH) != 0))
        return fail(err,
                    "--keys, which is needed, and --tls each name a Secret. Make the first with: "
                    "kubectl create secret generic NAME --from-file=keys=FILE");
    add_volume(&volumes, &mounts, "keys", "secret", keys);
    add_volume(&volumes, &mounts, "templates", "configMap", fleet_own_name(fleet).text);
    if (tls)
        add_volume(&volumes, &mounts, "tls", "secret", tls);
    buffer_printf(
        more,
        "{'volumes': [%s], 'containers': [{'name': 'scant', 'volumeMounts': [%s], "
        "'ports': [{'name': 'e2b', 'containerPort': " PORT "}], "
        "'startupProbe': {'tcpSocket': {'port': 'e2b'}, 'periodSeconds': 1, "
        "'failureThreshold': 300}, 'livenessProbe': {'tcpSocket': {'port': 'e2b'}}, "
        "'readinessProbe': {'httpGet': {'port': 'e2b', 'path': '/health', 'scheme': '%s'}, "
        "'periodSeconds': 2}}]}",
        buffer_text(&volumes), buffer_text(&mounts), tls ? "HTTPS" : "HTTP");
    return more->failed ? fail_memory(err) : 0;
}

static int add_objects(cJSON *objects, const struct fleet *fleet, struct error *err)
{
    const char *memory = arguments_value(fleet->arguments, "total-memory");
    struct fleet_text name = fleet_own_name(fleet);
    AUTO_STRINGS struct strings words = {0};
    AUTO_BUFFER struct buffer more = {0}, text = {0};
    struct pod pod = {.cpus = 1};
    if (text_parse_size(memory ? memory : "8G", &pod.memory, err) < 0)
        return fail_within(err, "--total-memory");
    if (fleet_time(fleet, "drain", "10m", &pod.drain, err) < 0)
        return -1;
    pod.drain = max_u64(pod.drain, SECOND);
    pod.guests = round_up(pod.memory, GUEST_MEMORY) / GUEST_MEMORY;
    pod.disk = pod.guests * GUEST_DISK;
    cJSON *files = member(
        objects_add(objects, fleet, "ConfigMap", name.text, "templates", "{'data': {}}"), "data");
    if (make_command(fleet, &pod, files, &words, err) < 0 || describe_rest(fleet, &more, err) < 0)
        return -1;
    pod.command = (const char *const *)words.items;
    pod.more = more.data;
    AUTO_JSON cJSON *template = objects_pod(fleet, &pod, err);
    if (!template || !objects_add_switch(objects, fleet, err))
        return -1;
    /* So that new templates make a new pod. */
    json_format(&text, files);
    json_set_text(cJSON_AddObjectToObject(member(template, "metadata"), "annotations"),
                  "scant/templates", digest_of(buffer_text(&text), text.size).hex);
    objects_add(objects, fleet, "Service", name.text, "work",
                "{'spec': {'selector': {'" LABEL_FLEET
                "': '%s'}, 'publishNotReadyAddresses': true, "
                "'ports': [{'name': 'e2b', 'port': " PORT "}]}}",
                fleet->name);
    cJSON *set = objects_add(objects, fleet, "StatefulSet", name.text, "work",
                             "{'spec': {'replicas': 1, 'serviceName': '%s', 'podManagementPolicy': "
                             "'Parallel', 'selector': {'matchLabels': {'" LABEL_FLEET "': '%s'}}}}",
                             name.text, fleet->name);
    return json_set(member(set, "spec"), "template", take_pointer(&template)) ? 0
                                                                              : fail_memory(err);
}

int fleet_serve(struct fleet *fleet, struct error *err)
{
    AUTO_JSON cJSON *objects = cJSON_CreateArray();
    if (!*fleet->name)
        text_copy(fleet->name, sizeof fleet->name, "serve");
    if (add_objects(objects, fleet, err) < 0 || objects_check_cluster(fleet, err) < 0)
        return -1;
    if (arguments_has(fleet->arguments, "dry-run"))
        return objects_send(fleet, objects, err);
    AUTO_JSON cJSON *tasks = fleet_settings(fleet, err);
    if (tasks)
        return fail(err, "there is a fleet of tasks called %s. Choose another --name", fleet->name);
    if (objects_send(fleet, objects, err) < 0)
        return -1;
    printf("http%s://%s.%s.svc:" PORT "\n", arguments_has(fleet->arguments, "tls") ? "s" : "",
           fleet_own_name(fleet).text, fleet->kube.namespace);
    return 0;
}
