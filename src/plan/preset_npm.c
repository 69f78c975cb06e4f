/* The preset npm, for npm, pnpm, both Yarns and corepack. */
#include "plan/preset_settings.h"

#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "guest_protocol.h"

#define NPMRC GUEST_RUN_FOLDER "/npmrc"
#define SCOPE_KEY ":registry="
#define YARN_REGISTRY "https://registry.yarnpkg.com" /* a second name of the public one */
#define GITHUB_REGISTRY "https://npm.pkg.github.com"
#define GITHUB_FILES "https://pkg-npm.githubusercontent.com"

struct files {
    struct buffer npm, yarn, berry, plain_hosts;
};

static void add_registry(struct preset_sources *found, struct files *files, const char *scope,
                         const char *url)
{
    AUTO_BUFFER struct buffer bare = {0}, quoted = {0};
    preset_split_login(url, &bare, NULL);
    while (bare.size > 0 && bare.data[bare.size - 1] == '/')
        buffer_resize(&bare, bare.size - 1);
    AUTO_JSON cJSON *text = cJSON_CreateString(buffer_text(&bare));
    json_format(&quoted, text);
    const char *value = buffer_text(&quoted), *colon = *scope ? ":" : "";
    buffer_printf(&files->npm, "%s%sregistry=%s/\n", scope, colon, buffer_text(&bare));
    buffer_printf(&files->yarn, "\"%s%sregistry\" %s\n", scope, colon, value);
    if (*scope)
        buffer_printf(&files->berry, "  \"%s\": {npmRegistryServer: %s},\n", scope + 1, value);
    else
        buffer_printf(&files->berry, "npmRegistryServer: %s\nnpmScopes: {\n", value);
    const char *host = text_starts_with(url, "http://") ? bare.data + strlen("http://") : NULL;
    if (host)
        buffer_printf(&files->plain_hosts, "\"%.*s\", ", (int)strcspn(host, ":/"), host);
    if (!*scope)
        strings_printf(&found->guest->variables, "COREPACK_NPM_REGISTRY=%s", buffer_text(&bare));
    if (text_starts_with(url, GITHUB_REGISTRY))
        strings_add(&found->implied, GITHUB_FILES);
    if (!strings_has(&found->urls, url))
        strings_add(&found->urls, url);
}

/* No variable can name a scope's registry, since shells drop a name with a colon. The later Yarn
 * refuses the variables of the first, and looks for its file in each folder above the project. */
static int write_files(struct preset_sources *found, const struct strings *settings,
                       const char *url, struct error *err)
{
    struct files files = {0};
    struct strings *out = &found->guest->files;
    add_registry(found, &files, "", url);
    for (size_t i = 0; i < settings->count; i++) {
        char *setting = settings->items[i], *key = strstr(setting, SCOPE_KEY);
        AUTO_FREE char *scope =
            setting[0] == '@' && key ? strndup(setting, (size_t)(key - setting)) : NULL;
        if (scope)
            add_registry(found, &files, scope, key + strlen(SCOPE_KEY));
    }
    strings_printf(out, NPMRC "=%s", buffer_text(&files.npm));
    strings_printf(out, "~/.config/pnpm/auth.ini=%s", buffer_text(&files.npm));
    strings_printf(out, "~/.yarnrc=%sdisable-self-update-check true\n", buffer_text(&files.yarn));
    strings_printf(out, "/.yarnrc.yml=%s}\nunsafeHttpWhitelist: [%s]\nenableTelemetry: false\n",
                   buffer_text(&files.berry), buffer_text(&files.plain_hosts));
    strings_add(&found->guest->variables, "NPM_CONFIG_GLOBALCONFIG=" NPMRC);
    struct buffer *all[] = {&files.npm, &files.yarn, &files.berry, &files.plain_hosts};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        out->failed |= all[i]->failed;
        buffer_free(all[i]);
    }
    return out->failed ? fail_memory(err) : 0;
}

/* npm keeps a login under its registry's URL with no scheme. Only that key is read. */
static void find_logins(struct preset_sources *found, const struct strings *settings)
{
    for (size_t i = 0; i < settings->count; i++) {
        const char *setting = settings->items[i];
        if (!text_starts_with(setting, "//") || !strstr(setting, ":_"))
            continue;
        AUTO_FREE char *host = strndup(setting + 2, strcspn(setting + 2, "/"));
        if (host && !strings_has(&found->with_login, host))
            strings_add(&found->with_login, host);
    }
}

/* npm lists each default, and makes a comment of one that is overridden. It is slow to start, and a
 * fleet has thousands of plans, so it is asked once. */
static const char *ask_npm(struct buffer *answer, bool *is_default)
{
    static const char key[] = "\nregistry = ";
    static struct buffer said;
    static int result = 1;
    if (result > 0)
        result =
            settings_ask((char *[]){"npm", "config", "ls", "-l", NULL}, &said, &(struct error){0});
    if (result < 0)
        return NULL;
    buffer_add_text(answer, buffer_text(&said));
    char *line = answer->data ? strstr(answer->data, key) : NULL;
    *is_default = line && !strstr(answer->data, "\n; registry = ");
    line = line ? line + strlen(key) : NULL;
    return line ? settings_trim(strsep(&line, "\n")) : NULL;
}

int preset_npm_sources(struct preset_sources *found, struct error *err)
{
    AUTO_STRINGS struct strings settings = {0};
    AUTO_BUFFER struct buffer answer = {0};
    const char *file = settings_variable("NPM_CONFIG_USERCONFIG");
    if (settings_read(file ? file : paths_home(), file ? "" : "/.npmrc", &settings, err) < 0)
        return -1;
    /* For npm, a comment may follow a value. */
    for (size_t i = 0; i < settings.count; i++) {
        settings.items[i][strcspn(settings.items[i], "#;")] = '\0';
        settings_trim(settings.items[i]);
    }
    const char *url = settings_variable("NPM_CONFIG_REGISTRY");
    /* Inside `npm run`, the lower-case variable can come from the project's own .npmrc. */
    if (settings_variable("npm_lifecycle_event"))
        unsetenv("npm_config_registry");
    url = url ? url : settings_variable("npm_config_registry");
    url = url ? url : settings_find(&settings, "registry");
    bool is_named = url != NULL, is_default = false;
    if (!url || strstr(url, "${"))
        url = ask_npm(&answer, &is_default);
    if (!url && is_named)
        return fail(err, "only npm can fill in the registry of ~/.npmrc. Set NPM_CONFIG_REGISTRY");
    found->is_guess = !url;
    url = url ? url : YARN_REGISTRY;
    /* Lock files of Yarn's have that name in each URL. */
    if (is_default)
        strings_add(&found->implied, YARN_REGISTRY);
    settings_export_urls(found->guest, "NPM_CONFIG_REGISTRY", url);
    settings_export_urls(found->guest, "pnpm_config_registry", url);
    find_logins(found, &settings);
    return write_files(found, &settings, url, err);
}
