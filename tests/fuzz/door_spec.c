/* Door specs. Each line of the input is a --door, or a --publish if it starts with '+'. A line that
 * starts with '$' sets a variable, and one that starts with '>' gives the package managers'
 * settings files, which presets read; '|' stands for a newline there. The variable LISTED is read
 * as a list of hosts, like NO_PROXY. */
#include "fuzz.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "plan/door.h"
#include "plan/reach.h"

#define LINES_MAX 40

static const char *const settings_files[] = {".npmrc", ".config/pip/pip.conf"};

static void write_settings(char *text)
{
    mkdir(".config", 0700);
    mkdir(".config/pip", 0700);
    for (char *at = text; (at = strchr(at, '|'));)
        *at = '\n';
    for (size_t i = 0; i < ARRAY_SIZE(settings_files); i++)
        scratch_write(settings_files[i], text, strlen(text));
}

/* HOME and PATH stay, so that no program and no settings of this machine are found. */
static void set_variable(char *assignment, struct strings *names)
{
    char *name = strsep(&assignment, "=");
    if (assignment && *name && !getenv(name) && setenv(name, assignment, 1) == 0)
        strings_add(names, name);
}

/* A rule is matched against paths in normal form, so it has to be in that form itself. */
static void check_rule(const struct door *door, const struct door_rule *rule)
{
    AUTO_BUFFER struct buffer normal = {0};
    struct error err;
    if (rule->path[0]) {
        require(door_path_normalize(&normal, rule->path, strlen(rule->path), &err) == 0);
        require(strcmp(normal.data, rule->path) == 0);
    }
    require(rule->methods && door_rule_covers(rule, rule));
    AUTO_BUFFER struct buffer text = {0};
    door_format_rule(&text, door, rule);
    require_harmless(text.data, text.size);
}

static void check_list(struct door_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct door_entry *entry = &list->entries[i];
        const struct door *door = &entry->door;
        require(entry->front <= i && door->at.port > 0);
        for (size_t j = 0; j < door->rule_count; j++)
            check_rule(door, &door->rules[j]);
        if (getenv("LISTED"))
            door_host_listed(getenv("LISTED"), door->at.host);
        require(!strpbrk(entry->secret.value, "\r\n") && !strpbrk(door->header, "\r\n: "));
        if (entry->secret.value[0] && door->kind != DOOR_HTTPS)
            require(door_address_of_text(door->to.host) == DOOR_ADDRESS_LOOPBACK);
    }
    struct plan plan = {.doors = list};
    AUTO_JSON cJSON *described = door_list_describe(list), *warnings = cJSON_CreateArray();
    require(described && reach_add_fingerprints(described, &plan));
    require(reach_warn_of_doors(warnings, &plan));
}

void fuzz_one(struct input *in)
{
    struct door_list *list = NULL;
    AUTO_STRINGS struct strings variables = {0};
    bool has_settings = false;
    struct error err;
    for (int i = 0; i < LINES_MAX && in->size > 0; i++) {
        AUTO_FREE char *line = input_text(in, '\n');
        if (line[0] == '$')
            set_variable(line + 1, &variables);
        else if (line[0] == '>')
            has_settings = true, write_settings(line + 1);
        else if (line[0] == '+' ? door_list_publish(&list, line + 1, &err) < 0
                                : door_list_add(&list, line, NULL, &err) < 0)
            break;
    }
    if (list && door_list_finish(list, &err) == 0)
        check_list(list);
    door_list_free(list);
    for (size_t i = 0; i < variables.count; i++)
        unsetenv(variables.items[i]);
    for (size_t i = 0; has_settings && i < ARRAY_SIZE(settings_files); i++)
        unlink(settings_files[i]);
}
