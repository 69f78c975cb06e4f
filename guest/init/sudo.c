#include "sudo.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "builtin.h"
#include "guest_protocol.h"

#define SUDO GUEST_HELPERS "/sudo"
#define ROOT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define USAGE "usage: sudo [-u USER] [-g GROUP] [-D DIR] [-b] [-i|-s] [NAME=VALUE...] COMMAND"

struct request {
    const char *user, *group, *folder;
    bool shell, login, background, only_checks;
};

/* A login shell sets its own PATH, so there are links where that looks. Each gives way to a file of
 * the image's, and leads nowhere in a run without --sudo. */
static void link_to_sudo(const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct error ignored;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (builtin_make_parents(path, 0, &ignored) == 0 && symlink(SUDO, path) < 0)
        return;
}

int sudo_install(struct error *err)
{
    char path[] = SUDO;
    if (builtin_make_parents(path, 0, err) < 0)
        return -1;
    AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int copy = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 04755);
    ssize_t sent = -1;
    while (copy >= 0 && (sent = sendfile(copy, self, NULL, INT_MAX)) > 0)
        continue;
    if (sent < 0)
        return fail_errno(err, "install sudo");
    link_to_sudo(GUEST_HELPERS, "modprobe");
    link_to_sudo("/usr/local/bin", "sudo");
    link_to_sudo("/usr/bin", "sudo");
    return 0;
}

void sudo_wrap(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/usr/bin/%s", name);
    if (access(path, X_OK) == 0)
        link_to_sudo("/usr/local/bin", name);
}

static bool is_called(const char *wanted, const char *name, unsigned id)
{
    char number[16];
    snprintf(number, sizeof number, "#%u", id);
    return strcmp(wanted, name) == 0 || strcmp(wanted, number) == 0;
}

/* A static program has no name service, so these read the files. */
static const struct passwd *find_user(const char *wanted)
{
    FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *user = NULL;
    while (file && (user = fgetpwent(file)) && !is_called(wanted, user->pw_name, user->pw_uid))
        continue;
    if (file)
        fclose(file);
    return user;
}

static int join_groups(const struct passwd *user, const char *wanted, struct error *err)
{
    gid_t groups[GUEST_USER_GROUPS_MAX] = {user->pw_gid}, first = user->pw_gid;
    size_t count = 1;
    bool found = !wanted;
    FILE *file = fopen("/etc/group", "re");
    for (const struct group *group; file && (group = fgetgrent(file));) {
        if (!found && (found = is_called(wanted, group->gr_name, group->gr_gid)))
            first = group->gr_gid;
        for (char **member = group->gr_mem; *member && count < ARRAY_SIZE(groups); member++)
            if (strcmp(*member, user->pw_name) == 0)
                groups[count++] = group->gr_gid;
    }
    if (file)
        fclose(file);
    if (!found)
        return fail(err, "unknown group %s", wanted);
    return setgroups(count, groups) < 0 || setgid(first) < 0 ? fail_errno(err, "set the groups")
                                                             : 0;
}

static void set_number(const char *name, unsigned number)
{
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    setenv(name, text, 1);
}

/* The variables stay, as with sudo -E: the doors need theirs. */
static int become(const struct request *request, struct error *err)
{
    const struct passwd *user = find_user(request->user);
    if (!user)
        return fail(err, "unknown user %s", request->user);
    AUTO_BUFFER struct buffer search = {0};
    const char *caller = getenv("USER"), *old_search = getenv("PATH");
    buffer_printf(&search, "%s:" ROOT_PATH, old_search ? old_search : GUEST_HELPERS);
    setenv("PATH", buffer_text(&search), 1);
    setenv("SUDO_USER", caller ? caller : GUEST_USER, 1);
    set_number("SUDO_UID", getuid());
    set_number("SUDO_GID", getgid());
    if (user->pw_uid != getuid())
        unsetenv("NPM_CONFIG_PREFIX");
    setenv("HOME", user->pw_dir, 1);
    setenv("USER", user->pw_name, 1);
    setenv("LOGNAME", user->pw_name, 1);
    if (request->login || !getenv("SHELL"))
        setenv("SHELL", access(user->pw_shell, X_OK) == 0 ? user->pw_shell : "/bin/sh", 1);
    if (join_groups(user, request->group, err) < 0)
        return -1;
    if (setuid(user->pw_uid) < 0)
        return fail_errno(err, "become %s", user->pw_name);
    const char *folder = request->folder ? request->folder : request->login ? user->pw_dir : ".";
    return chdir(folder) < 0 && request->folder ? fail_errno(err, "enter %s", folder) : 0;
}

/* Options that are about passwords, or ask for what happens anyway, are taken and ignored. */
static int read_options(struct request *request, char **arguments, struct error *err)
{
    static const struct option options[] = {
        {"user", required_argument, NULL, 'u'},
        {"group", required_argument, NULL, 'g'},
        {"chdir", required_argument, NULL, 'D'},
        {"prompt", required_argument, NULL, 'p'},
        {"preserve-env", optional_argument, NULL, 'E'},
        {"set-home", no_argument, NULL, 'H'},
        {"non-interactive", no_argument, NULL, 'n'},
        {"stdin", no_argument, NULL, 'S'},
        {"background", no_argument, NULL, 'b'},
        {"login", no_argument, NULL, 'i'},
        {"shell", no_argument, NULL, 's'},
        {"list", no_argument, NULL, 'l'},
        {"validate", no_argument, NULL, 'v'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    int count = 0;
    while (arguments[count])
        count++;
    for (int letter;
         (letter = getopt_long(count, arguments, "+u:g:D:p:AEHPSnbisklvKV", options, NULL)) >= 0;) {
        if (letter == '?')
            return fail(err, USAGE);
        request->user = letter == 'u' ? optarg : request->user;
        request->group = letter == 'g' ? optarg : request->group;
        request->folder = letter == 'D' ? optarg : request->folder;
        request->login |= letter == 'i';
        request->shell |= letter == 'i' || letter == 's';
        request->background |= letter == 'b';
        request->only_checks |= strchr("lvKV", letter) || (letter == 'k' && optind == count);
    }
    return 0;
}

static void run_in_shell(char **words, bool login)
{
    AUTO_BUFFER struct buffer line = {0};
    for (; *words; words++) {
        text_add_shell_word(&line, *words);
        buffer_add_text(&line, " ");
    }
    const char *shell = getenv("SHELL");
    if (shell)
        execl(shell, login ? "-sh" : shell, line.size ? "-c" : NULL, line.data, NULL);
}

static int run(char **arguments, struct error *err)
{
    struct request request = {.user = "#0"};
    static char wrapped[PATH_MAX];
    char **words = arguments;
    if (strcmp(program_invocation_short_name, "sudo") != 0) {
        snprintf(wrapped, sizeof wrapped, "/usr/bin/%s", program_invocation_short_name);
        words[0] = wrapped;
    } else if (read_options(&request, arguments, err) < 0) {
        return -1;
    } else {
        words += optind;
    }
    if (request.only_checks)
        return 0;
    if (become(&request, err) < 0)
        return -1;
    for (; *words && **words != '/' && strchr(*words, '='); words++)
        putenv(*words);
    if (!*words && !request.shell)
        return fail(err, USAGE);
    if (request.background && fork() > 0)
        return 0;
    if (request.shell)
        run_in_shell(words, request.login);
    else
        execvp(words[0], words);
    const char *program = request.shell ? "the shell" : words[0];
    return errno == ENOENT ? fail(err, "%s: command not found", program)
                           : fail_errno(err, "%s", program);
}

int sudo_main(char **arguments)
{
    struct error err;
    if (run(arguments, &err) == 0)
        return 0;
    fprintf(stderr, "sudo: %s\n", err.text);
    return 1;
}
