/* Which package a program ran in, going by its folder, and what brought that package in. */
#include <fnmatch.h>
#include <stdio.h>

#include "base/text.h"
#include "guest_protocol.h"
#include "report/draft.h"
#include "report/sections.h"

#define MODULES "node_modules/"
#define PIP_TAG_LENGTH 33 /* an underscore and a random number end the name of pip's folder */

/* The name in the last node_modules of a path, or NULL. */
static const char *npm_name(const char *path, size_t *length)
{
    const char *name = NULL;
    for (const char *at = path; (at = strstr(at, MODULES));)
        name = at += strlen(MODULES);
    if (!name || !*name || *name == '.')
        return NULL;
    *length = strcspn(name, "/");
    if (*name == '@' && name[*length])
        *length += 1 + strcspn(name + *length + 1, "/");
    return name;
}

static const cJSON *find_dependent(const cJSON *lock, const char *name)
{
    EACH (entry, lock, "packages")
        if (member(member(entry, "dependencies"), name) ||
            member(member(entry, "optionalDependencies"), name))
            return entry;
    return NULL;
}

static void add_chain(struct draft *draft, cJSON *row, const char *name)
{
    AUTO_JSON cJSON *lock = files_read_json(draft, MODULES ".package-lock.json");
    cJSON *chain = cJSON_AddArrayToObject(row, "brought_in_by");
    const cJSON *entry;
    size_t length;
    for (int depth = 0; depth < PROGRAMS_CHAIN_MAX && (entry = find_dependent(lock, name)) &&
                        entry->string && (name = npm_name(entry->string, &length));
         depth++) {
        char text[256];
        snprintf(text, sizeof text, "%s@%s", name, json_text(entry, "version", "?"));
        report_add_once(chain, text, PROGRAMS_CHAIN_MAX);
    }
}

static bool name_in_npm(struct draft *draft, cJSON *row, const char *folder)
{
    char path[PATH_MAX];
    size_t length;
    const char *name = npm_name(folder, &length), *inside = path_below(folder, GUEST_WORKSPACE);
    if (!name)
        return false;
    json_set_bytes(row, "package", name, length);
    if (!inside && !(inside = path_below(folder, draft->record->workspace)))
        return true;
    snprintf(path, sizeof path, "%.*s/package.json", (int)(name + length - inside - 1), inside + 1);
    AUTO_JSON cJSON *package = files_read_json(draft, path);
    json_set(row, "package_version", draft_text(json_text(package, "version", ""), 64));
    add_chain(draft, row, json_text(row, "package", ""));
    return true;
}

static const char *after(const char *folder, const char *mark)
{
    const char *at = strstr(folder, mark);
    return at && (at = strchr(at + strlen(mark), '/')) ? at + 1 : NULL;
}

bool packages_name(struct draft *draft, cJSON *row, const char *folder)
{
    const char *name = after(folder, "/pip-install-");
    if (name && strcspn(name, "/") > PIP_TAG_LENGTH)
        return json_set_bytes(row, "package", name, strcspn(name, "/") - PIP_TAG_LENGTH);
    if (!(name = after(folder, "/.cargo/registry/src/")))
        return name_in_npm(draft, row, folder);
    size_t length = 0, end = strcspn(name, "/");
    while (length < end && fnmatch("-+([0-9]).*", name + length, FNM_EXTMATCH) != 0)
        length++;
    json_set_bytes(row, "package_version", name + length + (length < end),
                   end - length - (length < end));
    return json_set_bytes(row, "package", name, length);
}
