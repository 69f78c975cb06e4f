#include "audit/subject.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/survey.h"
#include "base/text.h"
#include "plan/manifest_text.h"

#define WORD "[A-Za-z0-9_]*([-A-Za-z0-9._~])"
#define RANGE "+([-A-Za-z0-9.+_^~<>=!*|, ])"

static const struct {
    const char *name, *pattern, *example;
} registries[] = {
    {"npm", "?(@+([-A-Za-z0-9._~])/)" WORD "?(@" RANGE ")", "npm:esbuild@0.21.5"},
    {"pypi", WORD "?([[]*([-A-Za-z0-9._, ])[]])?(*( )@([@<>]|[=!~]=)" RANGE ")",
     "pypi:requests==2.32.3"},
    {"crates", WORD "?(@+([-A-Za-z0-9.+]))", "crates:serde@1.0.210"},
};

static int parse_package(struct subject *out, size_t row, const char *rest, struct error *err)
{
    bool is_pypi = strcmp(out->registry = registries[row].name, "pypi") == 0;
    if (strlen(rest) >= sizeof out->version ||
        fnmatch(registries[row].pattern, rest, FNM_EXTMATCH) != 0)
        return fail(err, "%s is not a package's name and version, such as %s", out->text,
                    registries[row].example);
    const char *end = rest + 1 + strcspn(rest + 1, is_pypi ? "@<>=!~ " : "@");
    snprintf(out->name, sizeof out->name, "%.*s",
             (int)min_u64((size_t)(end - rest), strcspn(rest, "[")), rest);
    snprintf(out->spec, sizeof out->spec, "%.*s%s%s", (int)(end - rest), rest,
             is_pypi && *end == '@' ? "==" : "", end + (is_pypi && *end == '@'));
    text_copy(out->version, sizeof out->version, end + strspn(end, "@= "));
    out->kind = SUBJECT_PACKAGE;
    return 0;
}

static int parse_git(struct subject *out, const char *url, struct error *err)
{
    if (fnmatch("http?(s)://+([!/@, ])/+([!@, ])?(@[!-]*)", url, FNM_EXTMATCH) != 0)
        return fail(
            err, "write a repository as git:https://HOST/PATH@REF, with no login. One that needs "
                 "a token also takes --door git:URL,secret=VARIABLE");
    const char *at = strchrnul(url, '@');
    snprintf(out->name, sizeof out->name, "%.*s", (int)(at - url), url);
    out->kind = SUBJECT_GIT;
    return text_store(out->version, sizeof out->version, at + (*at != '\0'), err);
}

int subject_parse(struct subject *out, const char *text, struct error *err)
{
    struct stat status;
    size_t length = strcspn(text, ":");
    *out = (struct subject){.text = text};
    for (size_t i = 0; text[length] && i < ARRAY_SIZE(registries); i++)
        if (length == strlen(registries[i].name) &&
            strncasecmp(text, registries[i].name, length) == 0)
            return parse_package(out, i, text + length + 1, err);
    if (text_starts_with(text, "git:"))
        return parse_git(out, text + length + 1, err);
    if (stat(text, &status) < 0) {
        error_set_errno(err, "%s", text);
        return fail_advise(err, "Name a folder, an archive, npm:NAME, pypi:NAME, crates:NAME or "
                                "git:URL, and put -- before the command if there is one");
    }
    out->kind = S_ISDIR(status.st_mode) ? SUBJECT_FOLDER : SUBJECT_ARCHIVE;
    return 0;
}

static cJSON *read_locked(const char *path, bool may_be_empty, struct error *err)
{
    AUTO_MANIFEST_TEXT struct manifest_text file = {0};
    if (manifest_text_read(&file, path, SURVEY_SIZE_MAX, err) < 0)
        return NULL;
    if (file.text.size == 0 && !may_be_empty) {
        error_set(err, "%s is empty. Check the command that made it", path);
        return NULL;
    }
    bool is_pips = fnmatch("*@(requirements|constraints)*.@(txt|in)", path, FNM_EXTMATCH) == 0;
    cJSON *list = survey(is_pips ? SURVEY_REQUIREMENTS : SURVEY_LOCKFILE, buffer_text(&file.text),
                         file.text.size, err);
    if (!list)
        error_prefix(err, "%s", path);
    return list;
}

static void add_identity(struct strings *list, const cJSON *entry)
{
    strings_printf(list, "%s\n%s\n%s\n%s", json_text(entry, "subject", ""),
                   json_text(entry, "hash", ""), json_text(entry, "content", ""),
                   json_text(entry, "problem", ""));
}

/* The reader may have been taken over, so a subject is never a path of its choosing. */
static cJSON *copy_entry(const cJSON *entry)
{
    struct subject subject;
    const char *text = json_text(entry, "subject", ""),
               *problem = json_text(entry, "problem", NULL);
    if (!problem &&
        (subject_parse(&subject, text, &(struct error){0}) < 0 || subject.kind != SUBJECT_PACKAGE))
        problem = "That is no package's name and version, so it was not audited";
    cJSON *copy = cJSON_CreateObject();
    json_set_text(copy, "subject", text);
    json_set_number(copy, "line", json_number(entry, "line", 1));
    json_set_text(copy, problem ? "problem" : "hash",
                  problem ? problem : json_text(entry, "hash", NULL));
    return copy;
}

cJSON *subjects_of_lockfile(const char *path, const char *since, struct error *err)
{
    AUTO_JSON cJSON *now = read_locked(path, false, err),
                    *old = now && since ? read_locked(since, true, err) : NULL;
    AUTO_STRINGS struct strings known = {0}, fresh = {0};
    const cJSON *entry;
    if (!now || (since && !old))
        return NULL;
    cJSON_ArrayForEach (entry, old)
        add_identity(&known, entry);
    strings_sort(&known);
    AUTO_JSON cJSON *list = cJSON_CreateArray();
    cJSON_ArrayForEach (entry, now) {
        AUTO_STRINGS struct strings own = {0};
        add_identity(&own, entry);
        if (own.failed || fresh.count > SUBJECTS_MAX) {
            error_set(err, "%s has more than the %d packages that one audit takes. Use --since",
                      path, SUBJECTS_MAX);
            return NULL;
        }
        if (strings_find_sorted(&known, *own.items) < known.count ||
            strings_has(&fresh, *own.items))
            continue;
        strings_add(&fresh, *own.items);
        cJSON_AddItemToArray(list, copy_entry(entry));
    }
    return take_pointer(&list);
}
