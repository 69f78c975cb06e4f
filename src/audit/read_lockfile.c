/* Which format a lockfile has, and those of npm, pnpm and Yarn from version 2 on. */
#include <fnmatch.h>
#include <regex.h>
#include <string.h>

#include "audit/read.h"
#include "base/memory.h"
#include "base/text.h"

#define MODULES "node_modules/"
#define HASH "sha(1|256|384|512)-[A-Za-z0-9+/]+=*"

static bool has_line(const char *text, const char *pattern)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

void read_add_locked(cJSON *list, struct locked entry)
{
    AUTO_BUFFER struct buffer subject = {0};
    buffer_printf(&subject, "%s:%s%s", entry.kind, entry.name, entry.version);
    cJSON *item = cJSON_CreateObject();
    json_set_text(item, "subject", buffer_text(&subject));
    json_set_number(item, "line", entry.line);
    json_set_text(item, "hash", entry.hash);
    json_set_text(item, "content", entry.content);
    json_set_text(item, "problem", entry.problem);
    cJSON_AddItemToArray(list, item);
}

/* npm takes a file that has any of the strongest hashes, and passes over one that it cannot read.
 * So only a single sound one pins a package. Returns that, or NULL. */
static char *find_pin(const char *hashes)
{
    static const char *const kinds[] = {"sha512-", "sha384-", "sha256-", "sha1-"};
    if (strchr(hashes, '\n') || !has_line(hashes, "^" HASH "( " HASH ")*$"))
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const char *at = strstr(hashes, kinds[i]);
        if (at)
            return strstr(at + 1, kinds[i]) ? NULL : strndup(at, strcspn(at, " "));
    }
    return NULL;
}

/* With a hash, it does not matter which mirror the file names. */
void read_add_npm(cJSON *list, const char *name, const char *version, int line, const char *hash,
                  const char *url)
{
    AUTO_BUFFER struct buffer at = {0};
    AUTO_FREE char *pin = hash ? find_pin(hash) : NULL;
    buffer_printf(&at, "@%s", version);
    const char *problem = NULL;
    if (strpbrk(version, ":/") ||
        (url && fnmatch("http?(s)://*/@(-|download)/*", url, FNM_EXTMATCH) != 0))
        problem = READ_ELSEWHERE;
    else if (hash && *hash && !pin)
        problem = "The lockfile's hash does not pin it to one file, so it was not audited";
    else if (url && !pin)
        problem = "The lockfile has an address for it and no hash, so it was not audited";
    read_add_locked(
        list, (struct locked){"npm", name, buffer_text(&at), line, pin, pin ? NULL : url, problem});
}

/* Splits NAME@REST. */
static char *split_name(char *text)
{
    char *at = *text ? strchrnul(text + 1, '@') : text;
    if (*at)
        *at++ = '\0';
    return at;
}

/* In version 1, npm passes over "link" and "name". */
static void add_npm_entry(cJSON *list, const char *name, const cJSON *entry, bool is_old)
{
    AUTO_FREE char *alias = NULL;
    const char *version = json_text(entry, "version", ""),
               *url = json_text(entry, "resolved", NULL);
    const char *hash = json_text(entry, "integrity", NULL);
    /* One that is marked as bundled is listed too: npm fetches it if that is not true. */
    if ((!is_old && strcmp(json_text(entry, "link", ""), "true") == 0) ||
        (text_starts_with(version, "file:") && !hash && (!url || text_starts_with(url, "file:"))))
        return;
    if (text_starts_with(version, "npm:") && (alias = strdup(version + strlen("npm:")))) {
        name = alias;
        version = split_name(alias);
    }
    read_add_npm(list, is_old ? name : json_text(entry, "name", name), version, entry->valueint,
                 hash, url && strcmp(url, "false") != 0 ? url : NULL);
}

static void add_npm_tree(cJSON *list, const cJSON *parent)
{
    const cJSON *entry;
    cJSON_ArrayForEach (entry, read_member(parent, "dependencies")) {
        if (entry->string)
            add_npm_entry(list, entry->string, entry, true);
        add_npm_tree(list, entry);
    }
}

static void add_npm(cJSON *list, const cJSON *top)
{
    const cJSON *entry;
    if (!read_member(top, "packages"))
        add_npm_tree(list, top);
    cJSON_ArrayForEach (entry, read_member(top, "packages")) {
        const char *name = read_member(entry, "resolved") ? entry->string : NULL;
        for (const char *at = entry->string; at && (at = strstr(at, MODULES));)
            name = at += strlen(MODULES);
        if (name)
            add_npm_entry(list, name, entry, false);
    }
}

/* A key is NAME@VERSION(PEERS), after a slash in version 6, and /NAME/VERSION_PEERS before that. */
static void add_pnpm(cJSON *list, const cJSON *top)
{
    bool is_old = strtod(json_text(top, "lockfileVersion", ""), NULL) < 6;
    cJSON *entry;
    cJSON_ArrayForEach (entry, read_member(top, "packages")) {
        const cJSON *resolution = read_member(entry, "resolution");
        char *name = entry->string, *slash;
        if (!name || read_member(resolution, "directory"))
            continue;
        name += *name == '/';
        name[strcspn(name, "(")] = '\0';
        if (is_old && (slash = strrchr(name, '/'))) {
            *slash = '@';
            slash[strcspn(slash, "_")] = '\0';
        }
        const char *version = split_name(name);
        read_add_npm(list, name, version, entry->valueint, json_text(resolution, "integrity", NULL),
                     json_text(resolution, "tarball", json_text(resolution, "repo", NULL)));
    }
}

static void add_yarn(cJSON *list, const cJSON *top)
{
    const cJSON *entry;
    cJSON_ArrayForEach (entry, top) {
        char *name = cJSON_GetStringValue(read_member(entry, "resolution"));
        char *source = name ? split_name(name) : NULL;
        if (!source ||
            fnmatch("@(@(workspace|link|portal):*|patch:*builtin<*)", source, FNM_EXTMATCH) == 0)
            continue;
        bool is_plain = text_starts_with(source, "npm:") && !strchr(source + strlen("npm:"), ':');
        AUTO_BUFFER struct buffer version = {0};
        buffer_printf(&version, "@%s", source + (is_plain ? strlen("npm:") : 0));
        read_add_locked(list, (struct locked){"npm", name, buffer_text(&version), entry->valueint,
                                              NULL, json_text(entry, "checksum", NULL),
                                              is_plain ? NULL : READ_ELSEWHERE});
    }
}

/* JSON is YAML too, and each tool passes over the others' keys. So a file must have the marks of
 * just one of them. */
static int read_tree(const char *text, bool is_json, cJSON *list, struct error *err)
{
    AUTO_JSON cJSON *top = read_yaml(text, err);
    if (!top)
        return -1;
    const char *version = json_text(top, "lockfileVersion", NULL);
    const cJSON *packages = read_member(top, "packages"), *entry;
    bool is_yarn = read_member(top, "__metadata"), is_pnpm = read_member(top, "importers");
    cJSON_ArrayForEach (entry, packages)
        is_pnpm |= read_member(entry, "resolution") != NULL;
    if ((!is_yarn && !version) || read_member(top, "workspaces"))
        return fail(err, "it is no lockfile that scant knows. For npm, name package-lock.json");
    if (is_yarn ? is_json || read_member(top, "lockfileVersion") || packages
                : is_json && (is_pnpm || (packages && !cJSON_IsObject(packages))))
        return fail(err, "it is not as its tool writes it. Have the tool write the file again");
    (is_yarn ? add_yarn : is_json ? add_npm : add_pnpm)(list, top);
    return 0;
}

/* By its content, since an older version has any name, or comes through a pipe. But pip takes lines
 * that would make its file pass for another kind, so there the name counts. */
static int read_any(char *text, bool is_pips, cJSON *list, struct error *err)
{
    if (read_check_encoding(text, err) < 0)
        return -1;
    for (char *at = text; (at = strchr(at, '\r')); at++)
        *at = at[1] == '\n' ? '\r' : '\n';
    bool is_json = text[strspn(text, " \t\r\n")] == '{';
    if (has_line(text, "^(<<<<<<<|>>>>>>>) "))
        return fail(err, "it has the marks of a merge conflict. Settle that first");
    if (is_pips && !is_json)
        return read_requirements(text, list, err);
    if (is_json || has_line(text, "^ *['\"]?(lockfileVersion|__metadata)['\"]? *:"))
        return read_tree(text, is_json, list, err);
    if (has_line(text, "^[ \t]*(\\[|version *= *[0-9])"))
        return read_toml_lock(text, list, err);
    return has_line(text, "^(# yarn lockfile|[ \t]+version \")")
               ? read_old_yarn(text, list, err)
               : read_requirements(text, list, err);
}

cJSON *read_lockfile(char *text, bool is_pips, struct error *err)
{
    AUTO_JSON cJSON *list = cJSON_CreateArray();
    return read_any(text, is_pips, list, err) < 0 ? NULL : take_pointer(&list);
}
