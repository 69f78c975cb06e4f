#include "image/stamps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "image/path.h"

#define FILE_KEY "file "
#define VARIABLE_KEY "variable "
#define PROGRAM_KEY "program "

static bool leads_into(const char *path, const char *folder)
{
    char real[PATH_MAX];
    return folder && (!realpath(path, real) || path_is_within(real, folder));
}

static void find_program(const char *name, unsigned long skip, const char *workspace,
                         char found[PATH_MAX])
{
    const char *search = getenv("PATH");
    for (const char *at = search ? search : "/usr/bin:/bin"; *at; at += strspn(at, ":")) {
        char folder[PATH_MAX];
        struct stat status;
        int length = (int)strcspn(at, ":");
        snprintf(folder, sizeof folder, "%.*s", length, at);
        at += length;
        if (folder[0] == '/' && snprintf(found, PATH_MAX, "%s/%s", folder, name) < PATH_MAX &&
            stat(found, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0111) &&
            !path_is_within(folder, workspace) && !leads_into(folder, workspace) && skip-- == 0)
            return;
    }
    found[0] = '\0';
}

/* The present value of a stamp; "" for something that is missing. */
static void observe(const char *key, const char *workspace, char value[PATH_MAX])
{
    struct stat status;
    value[0] = '\0';
    if (text_starts_with(key, FILE_KEY) && stat(key + strlen(FILE_KEY), &status) == 0) {
        snprintf(value, PATH_MAX, "%lld %lld.%09ld", (long long)status.st_size,
                 (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    } else if (text_starts_with(key, VARIABLE_KEY)) {
        const char *set = getenv(key + strlen(VARIABLE_KEY));
        text_copy(value, PATH_MAX, set ? set : "");
    } else if (text_starts_with(key, PROGRAM_KEY)) {
        char *name;
        unsigned long skip = strtoul(key + strlen(PROGRAM_KEY), &name, 10);
        find_program(name + (*name == ' '), skip, workspace, value);
    }
}

/* The first look counts, so that a change during the build shows afterwards. */
static const char *add(cJSON *stamps, const char *kind, const char *subject, const char *workspace)
{
    char key[2 * PATH_MAX], value[PATH_MAX];
    snprintf(key, sizeof key, "%s%s", kind, subject);
    if (!cJSON_GetObjectItemCaseSensitive(stamps, key)) {
        observe(key, workspace, value);
        cJSON_AddStringToObject(stamps, key, value);
    }
    const char *noted = json_text(stamps, key, "");
    return *noted ? noted : NULL;
}

void stamps_add_file(cJSON *stamps, const char *path)
{
    add(stamps, FILE_KEY, path, NULL);
}

const char *stamps_add_variable(cJSON *stamps, const char *name)
{
    return add(stamps, VARIABLE_KEY, name, NULL);
}

const char *stamps_add_program(cJSON *stamps, const char *name, unsigned skip,
                               const char *workspace)
{
    char kind[32];
    snprintf(kind, sizeof kind, PROGRAM_KEY "%u ", skip);
    return add(stamps, kind, name, workspace);
}

bool stamps_hold(const cJSON *stamps, const char *workspace)
{
    if (!cJSON_IsObject(stamps))
        return false;
    for (const cJSON *stamp = stamps->child; stamp; stamp = stamp->next) {
        char value[PATH_MAX];
        observe(stamp->string, workspace, value);
        if (!cJSON_IsString(stamp) || strcmp(value, stamp->valuestring) != 0)
            return false;
    }
    return true;
}

struct stamps_file stamps_file(const struct tool_request *request)
{
    struct sha256_ctx hash;
    sha256_init(&hash);
    sha256_update(&hash, sizeof request->base.hex, (const uint8_t *)request->base.hex);
    for (size_t i = 0; i < request->tools->count; i++) {
        const char *tool = request->tools->items[i];
        sha256_update(&hash, strlen(tool) + 1, (const uint8_t *)tool);
    }
    struct stamps_file file;
    snprintf(file.name, sizeof file.name, "%s" STAMPS_SUFFIX, digest_finish(&hash).hex);
    return file;
}
