/* The presets pypi and conda. */
#include "plan/preset_settings.h"

#include <string.h>

#include "base/paths.h"
#include "base/text.h"

static const char *pip_setting(const struct strings *settings, const char *name, const char *key)
{
    const char *value = settings_variable(name);
    for (int pass = 0; !value && pass < 2; pass++) {
        AUTO_BUFFER struct buffer full = {0};
        buffer_printf(&full, "%s.%s", pass == 0 ? "install" : "global", key);
        value = settings_find(settings, buffer_text(&full));
    }
    return value;
}

/* Mirrors keep their files beside the index's folder, and PyPI keeps them on another host. */
static void add_index(struct preset_sources *found, char *url)
{
    struct strings *urls = &found->urls;
    size_t size = strlen(url);
    while (size > 0 && url[size - 1] == '/')
        url[--size] = '\0';
    bool is_pypi = strcmp(url, PYPI_INDEX) == 0;
    char *last = strrchr(url, '/');
    if (!is_pypi && last && (strcmp(last, "/simple") == 0 || strcmp(last, "/+simple") == 0))
        *last = '\0';
    if (text_starts_with(url, "http") && !strings_has(urls, url))
        strings_add(urls, url);
    if (is_pypi) {
        strings_add(&found->implied, PYPI_JSON); /* for Poetry */
        strings_add(&found->implied, PYPI_FILES);
    }
}

int preset_pypi_sources(struct preset_sources *found, struct error *err)
{
    struct door_guest *guest = found->guest;
    const char *config = settings_variable("XDG_CONFIG_HOME");
    const char *files[][2] = {
        {"/etc/xdg", "/pip/pip.conf"},
        {"/etc", "/pip.conf"},
        {paths_home(), "/.pip/pip.conf"},
        {config ? config : paths_home(), config ? "/pip/pip.conf" : "/.config/pip/pip.conf"},
        {settings_variable("PIP_CONFIG_FILE"), ""},
    };
    AUTO_STRINGS struct strings settings = {0};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (settings_read(files[i][0], files[i][1], &settings, err) < 0)
            return -1;
    const char *index = pip_setting(&settings, "PIP_INDEX_URL", "index-url");
    const char *extra = pip_setting(&settings, "PIP_EXTRA_INDEX_URL", "extra-index-url");
    const char *trusted = pip_setting(&settings, "PIP_TRUSTED_HOST", "trusted-host");
    index = index ? index : settings_variable("UV_DEFAULT_INDEX");
    index = index ? index : PYPI_INDEX;
    settings_export_urls(guest, "PIP_INDEX_URL", index);
    settings_export_urls(guest, "UV_DEFAULT_INDEX", index);
    if (extra) {
        settings_export_urls(guest, "PIP_EXTRA_INDEX_URL", extra);
        settings_export_urls(guest, "UV_INDEX", extra);
    }
    if (trusted) {
        settings_export_urls(guest, "PIP_TRUSTED_HOST", trusted);
        settings_export_urls(guest, "UV_INSECURE_HOST", trusted);
    }
    AUTO_BUFFER struct buffer all = {0};
    buffer_printf(&all, "%s %s", index, extra ? extra : "");
    for (char *rest = all.data, *url; (url = strsep(&rest, GAPS));)
        add_index(found, url);
    return found->urls.count ? 0 : fail(err, "pip's settings name no http or https index");
}

/* A channel's URLs end with a platform, and its door covers all of them. */
static void add_channels(const cJSON *info, struct strings *urls)
{
    const cJSON *channel;
    cJSON_ArrayForEach (channel, cJSON_GetObjectItemCaseSensitive(info, "channels")) {
        char *url = channel->valuestring, *platform = url ? strrchr(url, '/') : NULL;
        if (platform)
            *platform = '\0';
        if (platform && text_starts_with(url, "http") && !strings_has(urls, url))
            strings_add(urls, url);
    }
}

int preset_conda_sources(struct preset_sources *found, struct error *err)
{
    static char *const programs[] = {"conda", "mamba", "micromamba"};
    for (size_t i = 0; found->urls.count == 0 && i < ARRAY_SIZE(programs); i++) {
        AUTO_BUFFER struct buffer answer = {0};
        if (settings_ask((char *[]){programs[i], "info", "--json", NULL}, &answer, err) < 0)
            continue;
        AUTO_JSON cJSON *info = cJSON_Parse(buffer_text(&answer));
        add_channels(info, &found->urls);
    }
    if (found->urls.count == 0)
        return fail(err, "no conda, mamba or micromamba here names a channel. Write conda:URL");
    AUTO_BUFFER struct buffer channels = {0};
    buffer_add_text(&channels, "CONDA_CHANNELS=");
    for (size_t i = 0; i < found->urls.count; i++) {
        buffer_add_text(&channels, i ? "," : "");
        preset_split_login(found->urls.items[i], &channels, NULL);
    }
    strings_set_variable(&found->guest->variables, buffer_text(&channels));
    return 0;
}
