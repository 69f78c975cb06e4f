#include "review/git.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"
#include "stage/host.h"

#define SETTINGS_SECONDS 3

void git_start(void)
{
    static bool started;
    if (started)
        return;
    started = true;
    git_libgit2_init();
    /* That check is for programs that obey a repository's configuration. */
    git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
    const char *harmless[] = {"worktreeconfig", "partialclone", "preciousobjects"};
    git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, harmless, sizeof harmless / sizeof *harmless);
}

void git_add_cause(struct error *err)
{
    const git_error *cause = git_error_last();
    struct error outer = *err;
    error_set(err, "%s: %s", outer.text, cause ? cause->message : "unknown error");
}

static void find_shared_folder(const struct repository_place *place, char *out)
{
    AUTO_BUFFER struct buffer pointer = {0};
    struct error missing;
    if (host_path_join(out, place->git_dir, "commondir") == 0 &&
        file_read_plain(AT_FDCWD, out, PATH_MAX, &pointer, &missing) == 0 && pointer.size > 0) {
        pointer.data[strcspn(pointer.data, "\r\n")] = '\0';
        if (host_path_join(out, *pointer.data == '/' ? "" : place->git_dir, pointer.data) == 0)
            return;
    }
    text_copy(out, PATH_MAX, place->git_dir);
}

int git_open_shared_folder(const struct repository_place *place)
{
    char path[PATH_MAX];
    find_shared_folder(place, path);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void interrupt(int signal_number)
{
    (void)signal_number;
}

/* A repository's settings, or a file that they include, may be a FIFO, and libgit2 would wait for
 * its writer. */
static struct sigaction limit_waiting(void)
{
    struct sigaction before;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &before);
    setitimer(ITIMER_REAL, &(struct itimerval){{SETTINGS_SECONDS}, {SETTINGS_SECONDS}}, NULL);
    return before;
}

static void stop_limiting(const struct sigaction *before)
{
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigaction(SIGALRM, before, NULL);
}

static void add_local_settings(git_config *config, const char *path)
{
    struct sigaction before = limit_waiting();
    git_config_add_file_ondisk(config, path, GIT_CONFIG_LEVEL_LOCAL, NULL, false);
    stop_limiting(&before);
}

/* The repository is not opened, because libgit2 refuses some that git can use. */
char *git_path_setting(const struct repository_place *place, const char *name)
{
    git_start();
    AUTO_GIT(git_config) config = NULL;
    AUTO_GIT_BUF git_buf value = {0};
    char path[PATH_MAX];
    find_shared_folder(place, path);
    if (git_config_open_default(&config) < 0 && git_config_new(&config) < 0)
        return NULL;
    if (host_path_join(path, path, "config") == 0)
        add_local_settings(config, path);
    return git_config_get_path(&value, config, name) == 0 ? strdup(value.ptr) : NULL;
}

char *git_user_ignore_file(const struct repository_place *place)
{
    char *path = git_path_setting(place, "core.excludesFile");
    const char *settings = getenv("XDG_CONFIG_HOME");
    bool moved = settings && *settings;
    if (path || (!moved && !paths_home()))
        return path;
    if (asprintf(&path, "%s%s/git/ignore", moved ? settings : paths_home(),
                 moved ? "" : "/.config") < 0)
        return NULL;
    return path;
}

/* The repository only decides which of the settings' conditional includes count. */
void git_print_identity(const char *workspace)
{
    static const struct {
        int (*find)(git_buf *out);
        git_config_level_t level;
    } files[] = {{git_config_find_system, GIT_CONFIG_LEVEL_SYSTEM},
                 {git_config_find_xdg, GIT_CONFIG_LEVEL_XDG},
                 {git_config_find_global, GIT_CONFIG_LEVEL_GLOBAL}};
    AUTO_GIT(git_repository) repository = NULL;
    AUTO_GIT(git_config) config = NULL;
    struct repository_place place;
    git_start();
    if (workspace && tracked_find_repository(workspace, &place)) {
        struct sigaction before = limit_waiting();
        git_repository_open_ext(&repository, place.git_dir, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL);
        stop_limiting(&before);
    }
    if (git_config_new(&config) < 0)
        return;
    const char *chosen = getenv("GIT_CONFIG_GLOBAL");
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_GIT_BUF git_buf path = {0};
        if (chosen && files[i].level != GIT_CONFIG_LEVEL_SYSTEM)
            git_config_add_file_ondisk(config, chosen, files[i].level, repository, false);
        else if (files[i].find(&path) == 0)
            git_config_add_file_ondisk(config, path.ptr, files[i].level, repository, false);
    }
    AUTO_GIT_BUF git_buf name = {0}, address = {0};
    git_config_get_string_buf(&name, config, "user.name");
    git_config_get_string_buf(&address, config, "user.email");
    printf("%s%c%s", name.ptr ? name.ptr : "", '\0', address.ptr ? address.ptr : "");
}

/* HFS+ passes over these code points when it compares names. */
static bool is_ignorable(uint32_t character)
{
    return (character >= 0x200c && character <= 0x200f) ||
           (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x206a && character <= 0x206f) || character == 0xfeff;
}

bool git_is_own_name(const char *name, size_t size)
{
    char plain[NAME_MAX + 1];
    size_t length = 0;
    /* Windows ends a name at a colon or a backslash, and drops the dots and spaces before. */
    for (size_t at = 0; at < size && length < NAME_MAX && name[at] != ':' && name[at] != '\\';) {
        uint32_t character = 0;
        size_t step = text_decode(name + at, size - at, &character);
        if (!step || !is_ignorable(character))
            plain[length++] = name[at];
        at += step ? step : 1;
    }
    while (length > 0 && (plain[length - 1] == '.' || plain[length - 1] == ' '))
        length--;
    plain[length] = '\0';
    return strcasecmp(plain, ".git") == 0 || strcasecmp(plain, "git~1") == 0;
}
