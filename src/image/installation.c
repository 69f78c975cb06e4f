/* Programs that no package owns. A folder comes along whole only if it is plainly the installation
 * of a language, or if the user named it: the folder around any other program may be a home or a
 * project, with secrets in it. */
#include "image/host.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"

/* PREFIX is an installation if PREFIX/bin holds the program and it has one of these. */
static const char *const landmarks[] = {
    "lib/python[0-9]*/os.py",
    "lib/pypy*/os.py",
    "pyvenv.cfg",
    "conda-meta",
    "include/node/node.h",
    "lib/rustlib",
    "pkg/tool",
    "lib/jvm.cfg",
    "lib/ruby",
    "lib/perl5",
    "codex-package.json",
};

/* Many programs share these prefixes, so only the folders below belong to any one of them. */
static const char *const shared_prefixes[] = {"", "/usr", "/usr/local", "/opt", "/opt/local"};

/* Below a prefix: what a program reads beside the folders that have its own name. */
static const struct {
    const char *program, *files;
} data_files[] = {
    {"git", "{libexec,lib,share}/git-core"},
    {"@(*gcc|*g++|cc|c++)", "{lib/gcc,libexec/gcc,include,lib{,64}/{*crt*.o,lib{c,m,mvec,gcc_s}"
                            "{.so,.so.[0-9],_nonshared.a},lib{dl,pthread,rt,util}.a}}"},
    {"perl*", "{lib,lib64,share}/perl5"},
};

/* Credentials and caches that tools keep inside an installation, and its documentation. */
static const char *const left_out_anywhere[] = {".git",  ".env",     ".netrc",  ".npmrc",
                                                "npmrc", ".condarc", "condarc", "pip.conf"};
static const char *const left_out_at_top[] = {"share/doc", "share/man", "share/info", "pkgs",
                                              "envs",      "var",       "etc/conda"};

/* A package manager's work changes the time of one of these. */
#define STAMPED "@(bin|lib|conda-meta|node_modules|lib/@(node_modules|rustlib|*/site-packages))"

struct walk {
    struct host *host;
    size_t top_length;
    unsigned flags;
    struct strings binaries;
};

static bool is_listed(const char *const *list, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(list[i], text) == 0)
            return true;
    return false;
}

static int copy_folder(struct walk *walk, const char *folder, struct error *err);

static int copy_entry(struct walk *walk, const char *path, struct error *err)
{
    const char *name = path_name(path), *inner = path + walk->top_length + 1;
    if (is_listed(left_out_anywhere, ARRAY_SIZE(left_out_anywhere), name) ||
        is_listed(left_out_at_top, ARRAY_SIZE(left_out_at_top), inner))
        return 0;
    struct stat status;
    if (lstat(path, &status) < 0 || (!(walk->flags & HOST_PRIVATE) && !(status.st_mode & S_IROTH)))
        return 0;
    if (host_copy(walk->host, path, walk->flags, NULL, err) < 0)
        return -1;
    if (S_ISREG(status.st_mode) &&
        ((status.st_mode & 0111) || strstr(name, ".so") || fnmatch("*.node", name, 0) == 0))
        strings_add(&walk->binaries, path);
    if (!S_ISDIR(status.st_mode))
        return 0;
    if (fnmatch(STAMPED, inner, FNM_EXTMATCH | FNM_PATHNAME) == 0)
        stamps_add_file(walk->host->stamps, path);
    return copy_folder(walk, path, err);
}

static int copy_folder(struct walk *walk, const char *folder, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int result = fd < 0 ? 0 : folder_list(fd, &names, err);
    close_fd(&fd);
    strings_sort(&names);
    for (size_t i = 0; i < names.count && result == 0; i++) {
        AUTO_FREE char *path = strdup(path_format("%s/%s", folder, names.items[i]).text);
        result = !path ? fail_memory(err) : *path ? copy_entry(walk, path, err) : 0;
    }
    return result;
}

static bool holds(const char *folder, const char *other)
{
    char real[PATH_MAX];
    return other && path_is_within(realpath(other, real) ? real : other, folder);
}

static int check_folder(const struct host *host, const char *folder, struct error *err)
{
    AUTO_FREE char *state = paths_state(NULL, err);
    AUTO_FREE char *cache = paths_cache(NULL, err);
    const char *held = holds(folder, paths_home())                    ? "your home folder"
                       : holds(folder, state) || holds(folder, cache) ? "scant's own files"
                       : holds(folder, host->workspace)               ? "the workspace"
                       : path_is_within(folder, "/etc")               ? "the host's settings"
                                                                      : NULL;
    if (held)
        return fail(err, "%s cannot come along whole, because it holds %s", folder, held);
    return host_check_outside(host, folder, err);
}

int installation_add_folder(struct host *host, const char *folder, struct error *err)
{
    struct path real;
    struct stat status;
    int found = host_copy_chain(host, folder, 0, &real, err);
    if (found <= 0 || !realpath(folder, real.text) || stat(real.text, &status) < 0)
        return found < 0 ? -1 : 0;
    int first = host_once(host, "folder", real.text, err);
    if (first <= 0 || check_folder(host, real.text, err) < 0)
        return first == 0 ? 0 : -1;
    stamps_add_file(host->stamps, real.text);
    /* Among files that anyone may read, a private one is private for a reason. */
    struct walk walk = {host, strlen(real.text), status.st_mode & S_IROTH ? 0 : HOST_PRIVATE};
    int result = copy_folder(&walk, real.text, err);
    host->in_folder = true;
    for (size_t i = 0; i < walk.binaries.count && result == 0; i++)
        result = libraries_add(host, walk.binaries.items[i], false, err);
    host->in_folder = false;
    if (result == 0 && walk.binaries.failed)
        result = fail_memory(err);
    strings_free(&walk.binaries);
    return result;
}

/* Finds `pattern` below `prefix`, whose own name may hold any character. */
static bool find_below(const char *prefix, const char *pattern, glob_t *found)
{
    AUTO_BUFFER struct buffer whole = {0};
    for (const char *at = prefix; *at; at++)
        buffer_printf(&whole, "%s%c", strchr("\\*?[]{},", *at) ? "\\" : "", *at);
    buffer_printf(&whole, "/%s", pattern);
    return !whole.failed && glob(whole.data, GLOB_BRACE, NULL, found) == 0;
}

static bool has_landmark(const char *prefix)
{
    for (size_t i = 0; i < ARRAY_SIZE(landmarks); i++) {
        glob_t found;
        if (find_below(prefix, landmarks[i], &found)) {
            globfree(&found);
            return true;
        }
    }
    return false;
}

static int add_data(struct host *host, const char *prefix, const char *pattern, struct error *err)
{
    glob_t found;
    if (!find_below(prefix, pattern, &found))
        return 0;
    int result = 0;
    for (size_t i = 0; i < found.gl_pathc && result == 0; i++)
        result = installation_add_folder(host, found.gl_pathv[i], err);
    globfree(&found);
    return result;
}

static int add_data_folders(struct host *host, const char *prefix, const char *name,
                            struct error *err)
{
    if (strpbrk(name, "\\*?[]{},"))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(data_files); i++)
        if (fnmatch(data_files[i].program, name, FNM_EXTMATCH) == 0 &&
            add_data(host, prefix, data_files[i].files, err) < 0)
            return -1;
    return add_data(host, prefix, path_format("{lib,lib64,libexec,share}/%s", name).text, err);
}

/* The package that a script of npm's belongs to: the outermost, with its scope if it has one. */
static bool find_node_package(const char *program, struct path *package)
{
    const char *modules = strstr(program, "/node_modules/");
    const char *name = modules ? modules + strlen("/node_modules/") : NULL;
    const char *end = name && *name != '.' ? strchr(name, '/') : NULL;
    if (end && *name == '@')
        end = strchr(end + 1, '/');
    if (end)
        *package = path_format("%.*s", (int)(end - program), program);
    return end != NULL;
}

/* In these, share/NAME is the user's own data, which for many tools includes a login. */
static bool is_personal(const char *prefix)
{
    return strcmp(path_name(prefix), ".local") == 0 || (*prefix && holds(prefix, paths_home()));
}

int installation_add_for(struct host *host, const char *program, struct error *err)
{
    struct path folder = path_folder(program), prefix = path_folder(folder.text);
    host->needs_roots = true;
    if (find_node_package(program, &folder))
        return installation_add_folder(host, folder.text, err);
    if (fnmatch("?(s)bin", path_name(folder.text), FNM_EXTMATCH) != 0 || is_personal(prefix.text))
        return 0;
    if (!is_listed(shared_prefixes, ARRAY_SIZE(shared_prefixes), prefix.text) &&
        has_landmark(prefix.text))
        return installation_add_folder(host, prefix.text, err);
    return add_data_folders(host, prefix.text, path_name(program), err);
}
