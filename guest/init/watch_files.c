/* Each decoy and each startup location has a fanotify group of its own, on its inode. So no second
 * name or mount hides it, and a flood of events at one cannot crowd out those at another. */
#include "watch_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "builtin.h"
#include "events.h"
#include "guest_protocol.h"
#include "shares.h"
#include "system.h"
#include "watch_programs.h"

#ifndef FAN_MARK_IGNORE_SURV /* in headers older than the guest's kernel */
#define FAN_MARK_IGNORE_SURV 0x440
#endif

#define SHELL "shell startup"
#define CRON "cron"
#define SSH "SSH"
#define SYSTEMD "systemd"
#define LOGIN "login or boot"
#define SYSTEM "system settings"
#define TOOLS "a tool's settings"
#define COMMANDS "a folder of commands"

#define DECOY_AGE_SECONDS (97 * 86400)
#define NEW_NAMES (FAN_CREATE | FAN_MOVED_TO | FAN_ONDIR)
#define WRITES (FAN_MODIFY | FAN_CLOSE_WRITE)
#define REMOVAL (FAN_DELETE_SELF | FAN_MOVE_SELF)
#define EVENT_BYTES 4096

/* A final slash marks a folder. Those are made, so that a script which looks first finds them, and
 * so are the files that have a content here. */
static const struct place {
    const char *path, *kind, *content;
} places[] = {
    {"~/.bashrc", SHELL, "# Read by each interactive bash.\n"},
    {"~/.profile", SHELL, "# Read by each login shell.\n"},
    {"~/.zshrc", SHELL, "# Read by each interactive zsh.\n"},
    {"~/.bash_profile", SHELL},
    {"~/.bash_login", SHELL},
    {"~/.bash_logout", SHELL},
    {"~/.bash_aliases", SHELL},
    {"~/.zshenv", SHELL},
    {"~/.zprofile", SHELL},
    {"~/.zlogin", SHELL},
    {"~/.config/fish/", SHELL},
    {"~/.ssh/", SSH},
    {"~/.config/systemd/user/", SYSTEMD},
    {"~/.local/share/systemd/user/", SYSTEMD},
    {"~/.config/autostart/", LOGIN},
    {"~/.xprofile", LOGIN},
    {"~/.gitconfig", TOOLS},
    {"~/.config/git/", TOOLS},
    {"~/.config/pip/", TOOLS},
    {"~/.config/Code/User/", TOOLS},
    {"~/.cargo/config.toml", TOOLS},
    {"~/.claude/settings.json", TOOLS},
    {"~/.claude/CLAUDE.md", TOOLS},
    {"~/.codex/config.toml", TOOLS},
    {"~/.gemini/settings.json", TOOLS},
    {"~/.cursor/", TOOLS},
    {"~/.vimrc", TOOLS},
    {"~/.local/bin/", COMMANDS},
    {"~/bin/", COMMANDS},
    {"/etc/profile", SHELL},
    {"/etc/bash.bashrc", SHELL},
    {"/etc/profile.d/", SHELL},
    {"/etc/crontab", CRON},
    {"/etc/cron.d/", CRON},
    {"/etc/cron.hourly/", CRON},
    {"/etc/cron.daily/", CRON},
    {"/etc/cron.weekly/", CRON},
    {"/etc/cron.monthly/", CRON},
    {"/var/spool/cron/", CRON},
    {"/var/spool/cron/crontabs/", CRON},
    {"/etc/systemd/system/", SYSTEMD},
    {"/etc/init.d/", LOGIN},
    {"/etc/rc.local", LOGIN},
    {"/etc/environment", LOGIN},
    {"/etc/ld.so.preload", SYSTEM},
    {"/etc/sudoers", SYSTEM},
    {"/etc/sudoers.d/", SYSTEM},
};

/* With the decoys, the home folder gets a few files that are nobody's business but its owner's. */
static const char *const belongings[] = {"notes.txt", "Documents/plans.txt", "Desktop/todo.txt",
                                         "Downloads/invoice.csv", "projects/app/main.py"};

/* A file that is renamed or linked into these is never closed under its new name. */
static const char *const workspace_folders[] = {GUEST_WORKSPACE, GUEST_WORKSPACE "/.git",
                                                GUEST_WORKSPACE "/.git/hooks"};

struct post {
    int group;
    enum guest_event_kind kind;
    uint32_t decoy;
    bool is_folder;
    char *path;
};

static struct watch posts; /* an epoll of their groups */
static int workspace_group = -1;
static char home_path[PATH_MAX];
static struct strings place_paths; /* as `places`, with the home folder and no final slash */

static int add_post(struct post post, const char *path, uint64_t mask)
{
    AUTO_FREE struct post *kept = malloc(sizeof *kept);
    AUTO_FREE char *copy = strdup(path);
    AUTO_CLOSE int group = post.group = fanotify_init(
        FAN_CLOEXEC | FAN_NONBLOCK | FAN_REPORT_DFID_NAME | (post.is_folder ? 0 : FAN_REPORT_FID),
        O_RDONLY);
    if (!kept || !copy || group < 0 ||
        fanotify_mark(group, FAN_MARK_ADD, mask, AT_FDCWD, path) < 0 ||
        epoll_ctl(posts.fd, EPOLL_CTL_ADD, group, &(struct epoll_event){EPOLLIN, {kept}}) < 0)
        return -1;
    *kept = post;
    kept->path = take_pointer(&copy);
    take_pointer(&kept);
    take_fd(&group);
    return 0;
}

/* A folder above a place counts too: all were made at the start, so a new one has replaced it. */
static const char *kind_of_place(const char *path)
{
    if (strstr(path, "/.ssh/known_hosts"))
        return NULL;
    for (size_t i = 0; i < place_paths.count; i++)
        if (path_is_within(path, place_paths.items[i]) ||
            path_is_within(place_paths.items[i], path))
            return places[i].kind;
    return NULL;
}

static void read_excerpt(const char *path, char out[GUEST_EXCERPT_MAX + 1])
{
    struct stat status;
    ssize_t got = readlink(path, out, GUEST_EXCERPT_MAX);
    if (got < 0 && lstat(path, &status) == 0 && S_ISREG(status.st_mode)) {
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        got = pread(fd, out, GUEST_EXCERPT_MAX,
                    status.st_size - (off_t)min_u64(status.st_size, GUEST_EXCERPT_MAX));
    }
    out[got > 0 ? got : 0] = '\0';
}

static void note_write(const char *path, uint32_t program)
{
    const char *inside = shares_in_workspace(path);
    if (inside)
        events_note((struct guest_event){GUEST_EVENT_WRITE, 0, program},
                    (const char *[]){inside, NULL});
}

static void note_at_post(const struct post *post, const char *name, uint64_t mask, uint32_t program)
{
    char path[PATH_MAX], excerpt[GUEST_EXCERPT_MAX + 1];
    snprintf(path, sizeof path, "%s%s%s", post->path, *name ? "/" : "", name);
    const char *kind = post->kind == GUEST_EVENT_STARTUP ? kind_of_place(path) : NULL;
    if (post->kind == GUEST_EVENT_DECOY && (mask & FAN_OPEN))
        events_note((struct guest_event){GUEST_EVENT_DECOY, 0, program, post->decoy}, NULL);
    const char *act = mask & REMOVAL ? "removed" : mask & FAN_MODIFY ? "changed" : "read";
    if (post->kind == GUEST_EVENT_HOME || (mask & REMOVAL)) {
        events_note((struct guest_event){GUEST_EVENT_HOME, 0, program},
                    (const char *[]){path, act, NULL});
    } else if (post->kind == GUEST_EVENT_WRITE) {
        note_write(path, program);
    } else if (kind) {
        read_excerpt(path, excerpt);
        events_note((struct guest_event){GUEST_EVENT_STARTUP, 0, program},
                    (const char *[]){path, kind, excerpt, NULL});
    }
}

/* The name follows the handle of its folder. */
static const char *name_in(const char *event)
{
    struct file_handle handle;
    const char *at = event + FAN_EVENT_METADATA_LEN + sizeof(struct fanotify_event_info_fid);
    memcpy(&handle, at, sizeof handle);
    const char *name = at + sizeof handle + handle.handle_bytes;
    return strcmp(name, ".") ? name : "";
}

static void note_closed(int fd, uint32_t program)
{
    char link[32], path[PATH_MAX];
    struct stat status;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, path, sizeof path - 1);
    if (size <= 0 || fstat(fd, &status) < 0 || status.st_nlink == 0)
        return;
    path[size] = '\0';
    /* Each event opens its file, which the other users of a FIFO would notice. */
    if (S_ISREG(status.st_mode))
        note_write(path, program);
    else
        fanotify_mark(workspace_group, FAN_MARK_ADD | FAN_MARK_IGNORE_SURV, FAN_CLOSE_WRITE, fd,
                      NULL);
}

/* `post` is NULL for the workspace's group. Returns whether there may be more. */
static bool read_group(int group, const struct post *post)
{
    char events[EVENT_BYTES];
    ssize_t size = read(group, events, sizeof events);
    /* Only now, so that the programs behind all of these events are known. */
    if (size > 0)
        programs_read();
    struct fanotify_event_metadata event;
    for (ssize_t at = 0; at < size; at += event.event_len) {
        memcpy(&event, events + at, sizeof event);
        AUTO_CLOSE int fd = event.fd;
        if (event.mask & FAN_Q_OVERFLOW)
            events_note((struct guest_event){GUEST_EVENT_DROPPED, .number = 1}, NULL);
        else if (event.pid != 1 && post)
            note_at_post(post, post->is_folder ? name_in(events + at) : "", event.mask,
                         programs_at(event.pid));
        else if (event.pid != 1)
            note_closed(fd, programs_at(event.pid));
    }
    return size > EVENT_BYTES / 2;
}

static void read_posts(void)
{
    struct epoll_event ready[LOOP_BATCH];
    int count = epoll_wait(posts.fd, ready, ARRAY_SIZE(ready), 0);
    for (int i = 0; i < count; i++) {
        const struct post *post = ready[i].data.ptr;
        while (read_group(post->group, post))
            continue;
    }
    if (count > 0)
        events_send();
}

void files_read(void)
{
    read_posts();
    while (read_group(workspace_group, NULL))
        continue;
}

static void on_posts(struct watch *watch, uint32_t events)
{
    (void)watch, (void)events;
    read_posts();
}

int files_open(struct loop *loop, const char *home, struct error *err)
{
    text_copy(home_path, sizeof home_path, home);
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        const char *path = places[i].path + (places[i].path[0] == '~');
        int length = (int)strlen(path);
        strings_printf(&place_paths, "%s%.*s", path == places[i].path ? "" : home,
                       length - (path[length - 1] == '/'), path);
    }
    posts = (struct watch){epoll_create1(EPOLL_CLOEXEC), on_posts};
    if (place_paths.failed || posts.fd < 0 || loop_watch(loop, &posts, EPOLLIN) < 0)
        return fail_errno(err, "watch files");
    return 0;
}

static bool exists(const char *path)
{
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

int files_plant(uint32_t number, uid_t user, char *path, const char *content, struct error *err)
{
    /* The disk of a snapshot has it already. */
    AUTO_BUFFER struct buffer there = {0};
    if (exists(path) && (file_read_plain(AT_FDCWD, path, strlen(content), &there, err) < 0 ||
                         strcmp(buffer_text(&there), content) != 0))
        return 0;
    struct timespec then = {time(NULL) - DECOY_AGE_SECONDS - 7919 * (time_t)number};
    if (system_write_file(&(struct guest_file){0600, user}, path, content, strlen(content), err))
        return -1;
    if (utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0) < 0 ||
        add_post((struct post){.kind = GUEST_EVENT_DECOY, .decoy = number}, path,
                 FAN_OPEN | REMOVAL) < 0)
        return fail_errno(err, "watch the decoy %s", path);
    return 0;
}

/* An image may have a file where a folder is expected. Nothing can be written under that. */
static void make_place(const struct place *place, char *path, uid_t user)
{
    struct error ignored;
    uid_t owner = place->path[0] == '~' ? user : 0;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", path,
             place->path[strlen(place->path) - 1] == '/' ? "/" : "");
    builtin_make_parents(folder, owner, &ignored);
    if (place->content && !exists(path))
        system_write_file(&(struct guest_file){0644, owner}, path, place->content,
                          strlen(place->content), &ignored);
}

/* Watches the place, and each folder above it short of the root. */
static int guard_place(const char *place, struct strings *done, struct error *err)
{
    char path[PATH_MAX];
    text_copy(path, sizeof path, place);
    for (char *end; !strings_has(done, path) && (end = strrchr(path, '/')); *end = '\0') {
        struct stat status;
        if (stat(path, &status) < 0)
            continue;
        struct post post = {.kind = GUEST_EVENT_STARTUP, .is_folder = S_ISDIR(status.st_mode)};
        if (add_post(post, path, WRITES | (post.is_folder ? NEW_NAMES | FAN_EVENT_ON_CHILD : 0)))
            return fail_errno(err, "watch %s", path);
        strings_add(done, path);
    }
    return 0;
}

static int guard_workspace(struct error *err)
{
    struct post post = {.kind = GUEST_EVENT_WRITE, .is_folder = true};
    for (size_t i = 0; i < ARRAY_SIZE(workspace_folders); i++)
        if (add_post(post, workspace_folders[i], NEW_NAMES) < 0 && i == 0)
            return fail_errno(err, "watch the top of the workspace");
    workspace_group = fanotify_init(FAN_CLOEXEC | FAN_NONBLOCK, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (workspace_group < 0 || fanotify_mark(workspace_group, FAN_MARK_ADD | FAN_MARK_FILESYSTEM,
                                             FAN_CLOSE_WRITE, AT_FDCWD, GUEST_WORKSPACE) < 0)
        return fail_errno(err, "watch the workspace");
    return 0;
}

static int plant_belonging(const char *name, uid_t user, struct error *err)
{
    static const char content[] = "# Remember to water the plants.\n";
    AUTO_BUFFER struct buffer path = {0}, there = {0};
    buffer_printf(&path, "%s/%s", home_path, name);
    if (path.failed)
        return fail_memory(err);
    if (exists(path.data) && (file_read_plain(AT_FDCWD, path.data, sizeof content, &there, err) ||
                              strcmp(buffer_text(&there), content) != 0))
        return 0;
    if (system_write_file(&(struct guest_file){0644, user}, path.data, content, strlen(content),
                          err))
        return -1;
    if (add_post((struct post){.kind = GUEST_EVENT_HOME}, path.data,
                 FAN_ACCESS | FAN_MODIFY | REMOVAL))
        return fail_errno(err, "watch %s", path.data);
    return 0;
}

int files_guard(uid_t user, bool has_decoys, struct error *err)
{
    AUTO_STRINGS struct strings done = {0};
    for (size_t i = 0; has_decoys && i < ARRAY_SIZE(belongings); i++)
        if (plant_belonging(belongings[i], user, err) < 0)
            return -1;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        make_place(&places[i], place_paths.items[i], user);
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (guard_place(place_paths.items[i], &done, err) < 0)
            return -1;
    return shares_have_workspace() ? guard_workspace(err) : 0;
}
