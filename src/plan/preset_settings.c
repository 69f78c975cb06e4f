/* Finds the registries that the user's own package managers use. Programs that are asked run in /,
 * so that no project's settings reach them. */
#include "plan/preset.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/text.h"

#define SETTINGS_MAX (4 * MIB)
#define ANSWER_WAIT_MS 30000
#define APT_SOURCES "/run/scant/sources.list" /* where `--tool apt` looks */
#define GAPS " \t\r\n"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int ask_program(char *const *argv, struct buffer *answer, struct error *err)
{
    AUTO_FREE char *path = program_find(argv[0]);
    int ends[2];
    if (!path)
        return fail(err, "%s is not installed", argv[0]);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "start %s", argv[0]);
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    struct process_spec spec = {
        .path = path, .argv = argv, .fds = (int[]){-1, writer, -1}, .fd_count = 3};
    struct process child;
    if (process_spawn(&spec, &child, err) < 0)
        return -1;
    close_fd(&writer);
    char chunk[4096];
    ssize_t got = -1;
    while (answer->size < SETTINGS_MAX && wait_for(reader, POLLIN, ANSWER_WAIT_MS) &&
           (got = read(reader, chunk, sizeof chunk)) > 0)
        buffer_add(answer, chunk, (size_t)got);
    if (got != 0)
        process_signal(child.pidfd, SIGKILL);
    if (process_wait(&child) != 0 || answer->failed)
        return fail(err, "`%s %s` failed", argv[0], argv[1]);
    return 0;
}

static char *trim(char *text)
{
    text += strspn(text, GAPS "\"'");
    for (size_t size = strlen(text); size > 0 && strchr(GAPS "\"'", text[size - 1]);)
        text[--size] = '\0';
    return text;
}

/* Adds each setting of an INI file as SECTION.KEY=VALUE, replacing earlier ones. In a file with
 * sections, an indented line continues the value before it. A file that is missing or forbidden
 * adds nothing, since pip and npm pass over it too. */
static int read_settings(const char *folder, const char *name, struct strings *settings,
                         struct error *err)
{
    AUTO_BUFFER struct buffer path = {0}, text = {0}, setting = {0};
    if (!folder)
        return 0;
    buffer_printf(&path, "%s%s", folder, name);
    if (file_read(AT_FDCWD, buffer_text(&path), SETTINGS_MAX, &text, err) < 0)
        return err->code == ENOENT || err->code == ENOTDIR || err->code == EACCES ? 0 : -1;
    const char *section = "";
    char *rest =
        text.data && text_starts_with(text.data, "\xef\xbb\xbf") ? text.data + 3 : text.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        bool continues = *section && setting.size && isblank((unsigned char)*line);
        line = trim(line);
        if (!*line || strchr("#;", *line))
            continue;
        if (*line == '[') {
            section = strsep(&line, "]") + 1;
            setting.size = 0;
            continue;
        }
        const char *key = continues ? NULL : trim(strsep(&line, *section ? "=:" : "="));
        if (!line)
            continue;
        if (key) {
            setting.size = 0;
            buffer_printf(&setting, "%s%s%s=", section, *section ? "." : "", key);
            for (size_t i = 0; *section && i < setting.size; i++)
                setting.data[i] = setting.data[i] == '_' ? '-' : setting.data[i];
        }
        buffer_printf(&setting, "%s%s", key ? "" : " ", trim(line));
        strings_set_variable(settings, buffer_text(&setting));
    }
    return setting.failed || settings->failed ? fail_memory(err) : 0;
}

static const char *find_setting(const struct strings *settings, const char *key)
{
    size_t length = strlen(key);
    for (size_t i = 0; i < settings->count; i++)
        if (strncmp(settings->items[i], key, length) == 0 && settings->items[i][length] == '=')
            return settings->items[i] + length + 1;
    return NULL;
}

/* Sets a variable of the guest to a list of URLs, without their passwords. */
static void export_urls(struct door_guest *guest, const char *name, const char *urls)
{
    AUTO_BUFFER struct buffer assignment = {0};
    AUTO_FREE char *copy = strdup(urls);
    buffer_printf(&assignment, "%s=", name);
    size_t empty = assignment.size;
    for (char *rest = copy, *url; (url = strsep(&rest, GAPS));) {
        if (*url && assignment.size > empty)
            buffer_add_text(&assignment, " ");
        preset_split_login(url, &assignment, NULL);
    }
    strings_set_variable(&guest->variables, buffer_text(&assignment));
}

static void add_npm_scopes(const struct strings *settings, struct strings *urls,
                           struct door_guest *guest)
{
    for (size_t i = 0; i < settings->count; i++) {
        const char *setting = settings->items[i], *key = strstr(setting, ":registry=");
        if (setting[0] != '@' || !key)
            continue;
        const char *url = key + strlen(":registry=");
        AUTO_BUFFER struct buffer name = {0};
        buffer_printf(&name, "npm_config_%.*s:registry", (int)(key - setting), setting);
        export_urls(guest, buffer_text(&name), url);
        if (!strings_has(urls, url))
            strings_add(urls, url);
    }
}

int preset_npm_sources(struct strings *urls, struct door_guest *guest, struct error *err)
{
    AUTO_STRINGS struct strings settings = {0};
    AUTO_BUFFER struct buffer answer = {0};
    const char *file = variable("NPM_CONFIG_USERCONFIG");
    if (read_settings(file ? file : paths_home(), file ? "" : "/.npmrc", &settings, err) < 0)
        return -1;
    const char *url = variable("NPM_CONFIG_REGISTRY");
    /* Inside `npm run`, the lower-case variable can come from the project's own .npmrc. */
    if (variable("npm_lifecycle_event"))
        unsetenv("npm_config_registry");
    url = url ? url : variable("npm_config_registry");
    url = url ? url : find_setting(&settings, "registry");
    if (!url || strstr(url, "${")) {
        if (ask_program((char *[]){"npm", "config", "get", "registry", NULL}, &answer, err) < 0)
            return fail_advise(err, "Name the registry in ~/.npmrc or in NPM_CONFIG_REGISTRY");
        url = answer.data ? trim(answer.data) : "";
    }
    strings_add(urls, url);
    export_urls(guest, "NPM_CONFIG_REGISTRY", url);
    add_npm_scopes(&settings, urls, guest);
    return 0;
}

static const char *pip_setting(const struct strings *settings, const char *name, const char *key)
{
    const char *value = variable(name);
    for (int pass = 0; !value && pass < 2; pass++) {
        AUTO_BUFFER struct buffer full = {0};
        buffer_printf(&full, "%s.%s", pass == 0 ? "install" : "global", key);
        value = find_setting(settings, buffer_text(&full));
    }
    return value;
}

/* Mirrors keep their files beside the index's folder, and PyPI keeps them on another host. */
static void add_index(struct strings *urls, char *url)
{
    size_t size = strlen(url);
    while (size > 0 && url[size - 1] == '/')
        url[--size] = '\0';
    bool is_pypi = strcmp(url, PYPI_INDEX) == 0;
    char *last = strrchr(url, '/');
    if (!is_pypi && last && (strcmp(last, "/simple") == 0 || strcmp(last, "/+simple") == 0))
        *last = '\0';
    if (text_starts_with(url, "http") && !strings_has(urls, url))
        strings_add(urls, url);
    if (is_pypi)
        strings_add(urls, PYPI_FILES);
}

int preset_pypi_sources(struct strings *urls, struct door_guest *guest, struct error *err)
{
    const char *config = variable("XDG_CONFIG_HOME");
    const char *files[][2] = {
        {"/etc/xdg", "/pip/pip.conf"},
        {"/etc", "/pip.conf"},
        {paths_home(), "/.pip/pip.conf"},
        {config ? config : paths_home(), config ? "/pip/pip.conf" : "/.config/pip/pip.conf"},
        {variable("PIP_CONFIG_FILE"), ""},
    };
    AUTO_STRINGS struct strings settings = {0};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (read_settings(files[i][0], files[i][1], &settings, err) < 0)
            return -1;
    const char *index = pip_setting(&settings, "PIP_INDEX_URL", "index-url");
    const char *extra = pip_setting(&settings, "PIP_EXTRA_INDEX_URL", "extra-index-url");
    const char *trusted = pip_setting(&settings, "PIP_TRUSTED_HOST", "trusted-host");
    index = index ? index : PYPI_INDEX;
    export_urls(guest, "PIP_INDEX_URL", index);
    export_urls(guest, "UV_DEFAULT_INDEX", index);
    if (extra)
        export_urls(guest, "PIP_EXTRA_INDEX_URL", extra);
    if (trusted)
        export_urls(guest, "PIP_TRUSTED_HOST", trusted);
    AUTO_BUFFER struct buffer all = {0};
    buffer_printf(&all, "%s %s", index, extra ? extra : "");
    for (char *rest = all.data, *url; (url = strsep(&rest, GAPS));)
        add_index(urls, url);
    return urls->count ? 0 : fail(err, "pip's settings name no http or https index");
}

/* `line` is "URL SUITE COMPONENT". apt leaves the field's name in it where there is no component.
 */
static void add_apt_source(char *line, struct strings *urls, struct strings *sources)
{
    const char *url = strsep(&line, " ");
    if (!line || (!text_starts_with(url, "http://") && !text_starts_with(url, "https://")))
        return;
    if (!strings_has(urls, url))
        strings_add(urls, url);
    AUTO_BUFFER struct buffer source = {0};
    buffer_add_text(&source, "deb ");
    preset_split_login(url, &source, NULL);
    buffer_printf(&source, " %.*s\n", (int)strcspn(line, "$"), line);
    if (!strings_has(sources, buffer_text(&source)))
        strings_add(sources, buffer_text(&source));
}

int preset_apt_sources(struct strings *urls, struct door_guest *guest, struct error *err)
{
    AUTO_BUFFER struct buffer answer = {0}, file = {0};
    AUTO_STRINGS struct strings sources = {0};
    char *argv[] = {"apt-get",
                    "indextargets",
                    "--no-release-info",
                    "--format",
                    "$(REPO_URI) $(RELEASE) $(COMPONENT)",
                    "Created-By: Packages",
                    NULL};
    if (ask_program(argv, &answer, err) < 0)
        return fail_advise(err, "Name the mirror yourself, with --door URL");
    for (char *rest = answer.data, *line; (line = strsep(&rest, "\n"));)
        add_apt_source(line, urls, &sources);
    if (urls->count == 0)
        return fail(err, "this host's apt has no http or https source. Use --door URL");
    buffer_add_text(&file, APT_SOURCES "=");
    for (size_t i = 0; i < sources.count; i++)
        buffer_add_text(&file, sources.items[i]);
    strings_set_variable(&guest->files, buffer_text(&file));
    return file.failed || sources.failed ? fail_memory(err) : 0;
}
