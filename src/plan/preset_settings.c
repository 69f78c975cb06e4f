#include "plan/preset_settings.h"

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
#include "base/process.h"
#include "base/text.h"

#define ANSWER_WAIT_MS 30000

const char *settings_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int settings_ask(char *const *argv, struct buffer *answer, struct error *err)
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

char *settings_trim(char *text)
{
    text += strspn(text, GAPS "\"'");
    for (size_t size = strlen(text); size > 0 && strchr(GAPS "\"'", text[size - 1]);)
        text[--size] = '\0';
    return text;
}

int settings_read(const char *folder, const char *name, struct strings *settings, struct error *err)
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
        line = settings_trim(line);
        if (!*line || strchr("#;", *line))
            continue;
        if (*line == '[') {
            section = strsep(&line, "]") + 1;
            setting.size = 0;
            continue;
        }
        const char *key = continues ? NULL : settings_trim(strsep(&line, *section ? "=:" : "="));
        if (!line)
            continue;
        if (key) {
            setting.size = 0;
            buffer_printf(&setting, "%s%s%s=", section, *section ? "." : "", key);
            for (size_t i = 0; *section && i < setting.size; i++)
                setting.data[i] = setting.data[i] == '_' ? '-' : setting.data[i];
        }
        buffer_printf(&setting, "%s%s", key ? "" : " ", settings_trim(line));
        strings_set_variable(settings, buffer_text(&setting));
    }
    return setting.failed || settings->failed ? fail_memory(err) : 0;
}

const char *settings_find(const struct strings *settings, const char *key)
{
    size_t length = strlen(key);
    for (size_t i = 0; i < settings->count; i++)
        if (strncmp(settings->items[i], key, length) == 0 && settings->items[i][length] == '=')
            return settings->items[i] + length + 1;
    return NULL;
}

void settings_export_urls(struct door_guest *guest, const char *name, const char *urls)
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
