#include "drill/schedule.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/process.h"

#define SERVICE "scant-drill.service"
#define TIMER "scant-drill.timer"

/* A timer's drill must find the same QEMU, and store its result where this user's runs look. */
static const char *const inherited[] = {"PATH", "XDG_STATE_HOME", "XDG_CACHE_HOME",
                                        "LIBVIRT_DEFAULT_URI"};

static bool systemctl(const char *verb, const char *option, const char *unit)
{
    AUTO_FREE char *path = program_find("systemctl");
    struct error ignored;
    struct process child;
    struct process_spec spec = {
        .path = path,
        .argv = (char *[]){"systemctl", "--user", (char *)verb, (char *)option, (char *)unit, NULL},
        .fds = (int[]){-1, -1, -1},
        .fd_count = 3};
    return path && process_spawn(&spec, &child, &ignored) == 0 && process_wait(&child) == 0;
}

/* Both read a word in single quotes. Each has its own characters to escape within them. */
static void add_word(struct buffer *line, const char *word, bool for_cron)
{
    buffer_add_text(line, " '");
    for (; *word; word++) {
        if (*word == '\'')
            buffer_add_text(line, for_cron ? "'\\''" : "\\'");
        else if (for_cron && *word == '%')
            buffer_add_text(line, "'\\%'");
        else if (!for_cron && strchr("%$\\", *word))
            buffer_printf(line, "%c%c", *word, *word);
        else
            buffer_add(line, word, 1);
    }
    buffer_add_text(line, "'");
}

static void add_command(struct buffer *line, const struct strings *command, bool for_cron)
{
    buffer_add_text(line, "/usr/bin/env");
    for (size_t i = 0; i < ARRAY_SIZE(inherited); i++) {
        AUTO_BUFFER struct buffer assignment = {0};
        const char *value = getenv(inherited[i]);
        if (!value)
            continue;
        buffer_printf(&assignment, "%s=%s", inherited[i], value);
        add_word(line, buffer_text(&assignment), for_cron);
    }
    for (size_t i = 0; i < command->count; i++)
        add_word(line, command->items[i], for_cron);
}

static int open_unit_folder(struct error *err)
{
    const char *chosen = getenv("XDG_CONFIG_HOME"), *home = paths_home();
    AUTO_BUFFER struct buffer path = {0};
    if (chosen && chosen[0] == '/')
        buffer_printf(&path, "%s/systemd/user", chosen);
    else if (home)
        buffer_printf(&path, "%s/.config/systemd/user", home);
    else
        return fail(err, "there is no home folder to keep the timer in. Set HOME");
    return folder_make(AT_FDCWD, buffer_text(&path), err);
}

static int install_timer(const char *when, const struct strings *command, struct error *err)
{
    AUTO_BUFFER struct buffer service = {0}, timer = {0};
    buffer_add_text(&service, "[Unit]\nDescription=Drill scant's kill switch\n\n"
                              "[Service]\nType=oneshot\nExecStart=");
    add_command(&service, command, false);
    buffer_add_text(&service, "\n");
    buffer_printf(&timer,
                  "[Unit]\nDescription=Drill scant's kill switch %s\n\n"
                  "[Timer]\nOnCalendar=%s\nRandomizedDelaySec=10min\nPersistent=true\n\n"
                  "[Install]\nWantedBy=timers.target\n",
                  when, when);
    if (service.failed || timer.failed)
        return fail_memory(err);
    AUTO_CLOSE int folder = open_unit_folder(err);
    if (folder < 0 || file_replace(folder, SERVICE, service.data, service.size, err) < 0 ||
        file_replace(folder, TIMER, timer.data, timer.size, err) < 0)
        return -1;
    if (!systemctl("daemon-reload", NULL, NULL) || !systemctl("enable", "--now", TIMER))
        return fail(err, "the timer is written, but systemd did not start it. See why with: "
                         "systemctl --user enable --now " TIMER);
    say("the drill will run %s. `journalctl --user -u " SERVICE "` shows its results", when);
    return 0;
}

static int remove_timer(struct error *err)
{
    if (!systemctl("disable", "--now", TIMER)) {
        say("there is no timer for the drill. If cron runs it, remove its line with `crontab -e`");
        return 0;
    }
    AUTO_CLOSE int folder = open_unit_folder(err);
    if (folder < 0 || tree_remove(folder, TIMER, err) < 0 || tree_remove(folder, SERVICE, err) < 0)
        return -1;
    say("the drill is no longer scheduled");
    return 0;
}

int drill_schedule(const char *when, const struct strings *command, struct error *err)
{
    if (strcmp(when, "off") == 0)
        return remove_timer(err);
    if (strcmp(when, "hourly") != 0 && strcmp(when, "daily") != 0 && strcmp(when, "weekly") != 0)
        return fail(err, "--schedule: '%s' is not hourly, daily, weekly or off", when);
    if (systemctl("show-environment", NULL, NULL))
        return install_timer(when, command, err);
    AUTO_BUFFER struct buffer line = {0};
    add_command(&line, command, true);
    if (line.failed)
        return fail_memory(err);
    say("there is no systemd user manager here, so nothing was scheduled. Add this line with "
        "`crontab -e`:");
    printf("@%s %s > /dev/null\n", when, line.data);
    return 0;
}
