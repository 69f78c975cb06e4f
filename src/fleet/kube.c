#include "fleet/kube.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define PAGE "500"
#define RBAC "rbac.authorization.k8s.io/v1"

static const struct kind {
    const char *name, *version, *plural;
} kinds[] = {
    {"ConfigMap", "v1", "configmaps"},
    {"CronJob", "batch/v1", "cronjobs"},
    {"DaemonSet", "apps/v1", "daemonsets"},
    {"Event", "v1", "events"},
    {"Job", "batch/v1", "jobs"},
    {"Lease", "coordination.k8s.io/v1", "leases"},
    {"Node", "v1", "nodes"},
    {"Pod", "v1", "pods"},
    {"Role", RBAC, "roles"},
    {"RoleBinding", RBAC, "rolebindings"},
    {"Service", "v1", "services"},
    {"ServiceAccount", "v1", "serviceaccounts"},
    {"StatefulSet", "apps/v1", "statefulsets"},
};

static const struct kind *kind_named(const char *name)
{
    const struct kind *kind = kinds;
    while (kind + 1 < kinds + ARRAY_SIZE(kinds) && strcmp(kind->name, name) != 0)
        kind++;
    return kind;
}

bool kube_is_label(const char *name, size_t most)
{
    return strlen(name) <= most &&
           fnmatch("[a-z0-9]?(*([-a-z0-9])[a-z0-9])", name, FNM_EXTMATCH) == 0;
}

int kube_open(struct kube *kube, const char *namespace, const char *context, bool must_be_inside,
              struct error *err)
{
    AUTO_FREE char *kubectl = must_be_inside ? NULL : program_find("kubectl");
    *kube = (struct kube){.context = context, .timeout = 60 * SECOND, .retries = 2};
    text_copy(kube->namespace, sizeof kube->namespace, namespace ? namespace : "");
    if (kubectl)
        return kube_outside_open(kube, err);
    if (getenv("KUBERNETES_SERVICE_HOST"))
        return kube_inside_open(kube, err);
    return must_be_inside ? fail(err, "this action is for scant's pods, and not to be run by hand")
                          : fail(err, "kubectl is not on PATH. Install it, or use --dry-run");
}

cJSON *kube_object(const char *kind, const char *name)
{
    cJSON *object = cJSON_CreateObject();
    json_set_text(object, "apiVersion", kind_named(kind)->version);
    json_set_text(object, "kind", kind);
    cJSON *metadata = cJSON_AddObjectToObject(object, "metadata");
    json_set_text(metadata, "name", name);
    cJSON_AddObjectToObject(metadata, "labels");
    return object;
}

cJSON *kube_at(const cJSON *object, const char *path)
{
    char key[64];
    size_t length = strcspn(path, ".");
    text_copy(key, min_u64(sizeof key, length + 1), path);
    cJSON *found = cJSON_GetObjectItemCaseSensitive(object, key);
    return path[length] ? kube_at(found, path + length + 1) : found;
}

const char *kube_text(const cJSON *object, const char *path)
{
    const char *text = cJSON_GetStringValue(kube_at(object, path));
    return text ? text : "";
}

double kube_number(const cJSON *object, const char *path)
{
    const cJSON *number = kube_at(object, path);
    return cJSON_IsNumber(number) ? number->valuedouble : 0;
}

static void add_path(struct buffer *path, const struct kube *kube, const char *kind_name)
{
    const struct kind *kind = kind_named(kind_name);
    buffer_printf(path, "/api%s/%s", strchr(kind->version, '/') ? "s" : "", kind->version);
    if (strcmp(kind_name, "Node") != 0)
        buffer_printf(path, "/namespaces/%s", kube->namespace);
    buffer_printf(path, "/%s", kind->plural);
}

/* `rest` is three texts that follow the kind's path. */
static cJSON *call(struct kube *kube, const char *method, const char *kind,
                   const char *const rest[3], const cJSON *object, struct error *err)
{
    AUTO_BUFFER struct buffer path = {0}, body = {0};
    add_path(&path, kube, kind);
    for (size_t i = 0; i < 3 && rest[i]; i++)
        buffer_add_text(&path, rest[i]);
    if (object)
        json_format(&body, object);
    for (unsigned tries = 0; !path.failed && !body.failed; tries++) {
        AUTO_BUFFER struct buffer answer = {0};
        struct kube_request request = {method, path.data, object ? &body : NULL, &answer};
        if ((kube->inside ? kube_inside_send : kube_outside_send)(kube, &request, err) == 0) {
            cJSON *json = cJSON_Parse(buffer_text(&answer));
            if (!json)
                error_set(err, "the cluster's answer for %s is not JSON", path.data);
            return json;
        }
        if (err->code != EAGAIN || tries == kube->retries)
            return NULL;
        /* The clock's last digits keep many pods from coming back together. */
        clock_sleep((SECOND / 4 + clock_now() % (SECOND / 4)) << tries);
    }
    error_set(err, "out of memory");
    return NULL;
}

static int order(struct kube *kube, const char *method, const char *kind, const char *const rest[3],
                 const cJSON *object, struct error *err)
{
    AUTO_JSON cJSON *answer = call(kube, method, kind, rest, object, err);
    return answer ? 0 : -1;
}

cJSON *kube_get(struct kube *kube, const char *kind, const char *name, struct error *err)
{
    return call(kube, "GET", kind, (const char *[3]){"/", name}, NULL, err);
}

int kube_create(struct kube *kube, const cJSON *object, bool is_trial, struct error *err)
{
    return order(kube, "POST", kube_text(object, "kind"),
                 (const char *[3]){"?fieldValidation=Strict", is_trial ? "&dryRun=All" : NULL},
                 object, err);
}

int kube_replace(struct kube *kube, const cJSON *object, struct error *err)
{
    return order(
        kube, "PUT", kube_text(object, "kind"),
        (const char *[3]){"/", kube_text(object, "metadata.name"), "?fieldValidation=Strict"},
        object, err);
}

int kube_put(struct kube *kube, cJSON *object, struct error *err)
{
    if (kube_create(kube, object, false, err) == 0)
        return 0;
    AUTO_JSON cJSON *old = err->code == EEXIST ? kube_get(kube, kube_text(object, "kind"),
                                                          kube_text(object, "metadata.name"), err)
                                               : NULL;
    if (!old)
        return -1;
    json_set_text(kube_at(object, "metadata"), "resourceVersion",
                  kube_text(old, "metadata.resourceVersion"));
    return kube_replace(kube, object, err);
}

cJSON *kube_list(struct kube *kube, const char *kind, const char *query, struct error *err)
{
    return call(kube, "GET", kind, (const char *[3]){"?", query}, NULL, err);
}

int kube_delete(struct kube *kube, const char *kind, const char *query, struct error *err)
{
    return order(kube, "DELETE", kind, (const char *[3]){"?propagationPolicy=Background&", query},
                 NULL, err);
}

int kube_each(struct kube *kube, const char *kind, const char *query, kube_visitor *visit,
              void *context, struct error *err)
{
    AUTO_BUFFER struct buffer next = {0};
    do {
        AUTO_JSON cJSON *page = call(
            kube, "GET", kind, (const char *[3]){"?limit=" PAGE "&", query, next.data}, NULL, err);
        cJSON *item;
        if (!page)
            return -1;
        cJSON_ArrayForEach (item, kube_at(page, "items")) {
            json_set_text(item, "apiVersion", kind_named(kind)->version);
            json_set_text(item, "kind", kind);
            if (visit(context, item, err) < 0)
                return -1;
        }
        buffer_free(&next);
        if (*kube_text(page, "metadata.continue"))
            buffer_printf(&next, "&continue=%s", kube_text(page, "metadata.continue"));
    } while (next.size > 0);
    return next.failed ? fail_memory(err) : 0;
}

int kube_watch(struct kube *kube, const char *kind, const char *query, const cJSON *list,
               unsigned seconds, struct error *err)
{
    AUTO_BUFFER struct buffer path = {0};
    add_path(&path, kube, kind);
    buffer_printf(&path, "?watch=1&timeoutSeconds=%u&resourceVersion=%s&%s", seconds,
                  kube_text(list, "metadata.resourceVersion"), query);
    return kube_inside_send(kube, &(struct kube_request){"GET", buffer_text(&path)}, err);
}
