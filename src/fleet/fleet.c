#include "fleet/fleet.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"

struct fleet_text fleet_own_name(const struct fleet *fleet)
{
    struct fleet_text name;
    snprintf(name.text, sizeof name.text, "scant-%s", fleet->name);
    return name;
}

struct fleet_text fleet_part_name(const struct fleet *fleet, const char *part, size_t number)
{
    struct fleet_text name;
    snprintf(name.text, sizeof name.text, "scant-%s.%s-%zu", fleet->name, part, number);
    return name;
}

struct fleet_text fleet_query(const struct fleet *fleet, const char *part)
{
    struct fleet_text query;
    snprintf(query.text, sizeof query.text, "labelSelector=" LABEL_FLEET "%s%s%s%s",
             *fleet->name ? "%3D" : "", fleet->name, part ? "," LABEL_PART "%3D" : "",
             part ? part : "");
    return query;
}

int fleet_time(const struct fleet *fleet, const char *option, const char *usual, uint64_t *out,
               struct error *err)
{
    const char *text = arguments_value(fleet->arguments, option);
    return text_parse_duration(text ? text : usual, out, err) < 0 ? fail_within(err, "--%s", option)
                                                                  : 0;
}

cJSON *fleet_content(const cJSON *map, struct error *err)
{
    cJSON *content = cJSON_Parse(kube_text(map, "data.json"));
    double version = json_number(content, "version", 0);
    if (version == FLEET_VERSION)
        return content;
    cJSON_Delete(content);
    error_set(err, "the ConfigMap %s %s", kube_text(map, "metadata.name"),
              version > FLEET_VERSION ? "is a newer scant's. Upgrade to read it"
                                      : "is damaged, or is not scant's");
    return NULL;
}

cJSON *fleet_read(struct fleet *fleet, const char *name, struct error *err)
{
    AUTO_JSON cJSON *map = kube_get(&fleet->kube, "ConfigMap", name, err);
    cJSON *content = map ? fleet_content(map, err) : NULL;
    json_set_text(content, "uid", kube_text(map, "metadata.uid"));
    return content;
}

cJSON *fleet_settings(struct fleet *fleet, struct error *err)
{
    cJSON *settings = fleet_read(fleet, fleet_own_name(fleet).text, err);
    double count = json_number(settings, "count", 0);
    if (count >= 1 && count <= FLEET_TASKS_MAX)
        return settings;
    if (settings || err->code == ENOENT) {
        error_set(err,
                  "the namespace %s has no fleet of tasks called %s. `scant fleet ps` lists them",
                  fleet->kube.namespace, fleet->name);
        err->code = ENOENT;
    }
    cJSON_Delete(settings);
    return NULL;
}
