/* --tool: from a name to the program, and from the program to all that it needs to run. */
#include "image/dpkg.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"
#include "image/furnish.h"
#include "image/label.h"

#define SHEBANG_MAX 256
#define INSTALLERS "@(apt|apt-get|apt-cache|aptitude|dpkg)"
#define GIT_SETTINGS "/etc/gitconfig"

/* Programs that run others which no package names. One that the host lacks is left out. */
static const struct {
    const char *pattern, *program;
} companions[] = {
    {"@(make|gmake|ninja|cmake|git|npm|npx|pnpm|yarn)", "/bin/sh"},
    {"@(cargo|rustc)", "cc"},
    {"@(gcc|g++|cc|c++)", "as"},
    {"@(gcc|g++|cc|c++)", "ld"},
};

static const char *const program_folders[] = {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                              "/usr/bin",        "/sbin",          "/bin"};

static int add_program(struct host *host, const char *path, unsigned flags, struct error *err);

static void add_to_search(struct host *host, const char *folder)
{
    if (!strchr(folder, ':') && !strings_has(&host->search, folder))
        strings_add(&host->search, folder);
}

/* For an interpreter or a companion. Any shell, and any env, that the image has will do. */
static int add_needed(struct host *host, const char *name, bool required, struct error *err)
{
    struct path program;
    if (fnmatch("?(?(/usr)/bin/)@(sh|env)", name, FNM_EXTMATCH) == 0 &&
        tree_find(host->tree, name[0] == '/' ? name : path_format("/bin/%s", name).text, true))
        return 0;
    int found =
        name[0] == '/' && access(name, F_OK) < 0 ? 0 : shims_find(host, name, &program, err);
    if (found == 0 && required)
        return fail(err, "it is a script for %s, which is not on this host", name);
    if (found <= 0)
        return found;
    if (name[0] != '/')
        add_to_search(host, path_folder(program.text).text);
    return add_program(host, program.text, 0, err);
}

/* env alone, without the rest of coreutils. */
static int add_env(struct host *host, const char *path, struct error *err)
{
    struct path real;
    int found = tree_find(host->tree, path, true) ? 0 : host_copy_chain(host, path, 0, &real, err);
    return found <= 0 ? found : libraries_add(host, real.text, true, err);
}

static int add_interpreter(struct host *host, const char *real, struct error *err)
{
    char line[SHEBANG_MAX + 1] = {0}, *rest;
    AUTO_CLOSE int fd = open(real, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read_full(fd, line, SHEBANG_MAX) < 0)
        return fail_errno(err, "read %s", real);
    line[strcspn(line, "\n")] = '\0';
    const char *word = text_starts_with(line, "#!") ? strtok_r(line + 2, " \t", &rest) : NULL;
    if (!word || word[0] != '/')
        return 0;
    if (strcmp(path_name(word), "env") == 0) {
        if (add_env(host, word, err) < 0)
            return -1;
        do
            word = strtok_r(NULL, " \t", &rest);
        while (word && (word[0] == '-' || strchr(word, '=')));
    }
    return word ? add_needed(host, word, true, err) : 0;
}

/* Debian splits an interpreter from most of its standard library. */
static int add_owner(struct host *host, struct package *owner, struct error *err)
{
    const char *suffix = strrchr(owner->name, '-');
    if (suffix && (strcmp(suffix, "-minimal") == 0 || strcmp(owner->name, "perl-base") == 0)) {
        struct path whole = path_format("%.*s", (int)(suffix - owner->name), owner->name);
        if (packages_add(host, dpkg_named(host->dpkg, whole.text), true, err) < 0)
            return -1;
    }
    return packages_add(host, owner, true, err);
}

/* Every step on the way to a program may belong to something that the program needs. */
static int add_surroundings(struct host *host, const char *real, const char *next,
                            struct error *err)
{
    if (path_is_within(real, "/etc/alternatives") ||
        (next && path_is_within(next, "/etc/alternatives")))
        return 0;
    struct package *owner = dpkg_owner(host->dpkg, real);
    return owner ? add_owner(host, owner, err) : installation_add_for(host, real, err);
}

static int add_program(struct host *host, const char *path, unsigned flags, struct error *err)
{
    struct path real, at = path_format("%s", path);
    int found = host_copy_chain(host, path, flags | HOST_PRIVATE, &real, err);
    if (found == 0)
        return fail(err, "%s cannot be read, or lies where the guest mounts something else", path);
    int first = found < 0 ? -1 : host_once(host, "program", path, err);
    if (first <= 0)
        return first;
    stamps_add_file(host->stamps, path);
    for (bool goes_on = true; goes_on;) {
        if (host_copy(host, at.text, HOST_PRIVATE, &real, err) < 0)
            return -1;
        goes_on = path_follow(real.text, &at);
        if (add_surroundings(host, real.text, goes_on ? at.text : NULL, err) < 0)
            return -1;
    }
    if (libraries_add(host, real.text, true, err) < 0 || add_interpreter(host, real.text, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(companions); i++)
        if (fnmatch(companions[i].pattern, path_name(path), FNM_EXTMATCH) == 0 &&
            add_needed(host, companions[i].program, false, err) < 0)
            return -1;
    return 0;
}

static int add_folder(struct host *host, const char *tool, struct error *err)
{
    struct path folder;
    if (!realpath(tool, folder.text))
        return fail_errno(err, "%s", tool);
    struct path programs = path_format("%s/bin", folder.text);
    add_to_search(host, access(programs.text, F_OK) == 0 ? programs.text : folder.text);
    host->needs_roots = true;
    stamps_add_file(host->stamps, tool);
    return installation_add_folder(host, tool, err);
}

static bool image_has(struct host *host, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(program_folders); i++) {
        struct path path = path_format("%s/%s", program_folders[i], name);
        if (tree_find(host->tree, path.text, true) && !host_is_applet(host, path.text))
            return true;
    }
    return false;
}

/* What the host lacks is left out, and what the image has of its own stays. */
static int add_everyday(struct host *host, struct error *err)
{
    for (const char *at = everyday_programs; *(at += strspn(at, " ")); at += strcspn(at, " ")) {
        struct path name = path_format("%.*s", (int)strcspn(at, " "), at), program;
        static const char *const folders[] = {"/usr/bin", "/usr/sbin", "/bin", "/sbin"};
        size_t i = 0;
        do
            program = path_format("%s/%s", folders[i++], name.text);
        while (i < ARRAY_SIZE(folders) && access(program.text, X_OK) < 0);
        if (image_has(host, name.text))
            continue;
        if (access(program.text, X_OK) == 0 ? add_program(host, program.text, 0, err) < 0
                                            : strlen(at) <= strlen(EVERYDAY_ALSO_ON_PATH) &&
                                                  add_needed(host, name.text, false, err) < 0)
            return -1;
    }
    return 0;
}

static int add_tool(struct host *host, const char *tool, struct error *err)
{
    struct stat status;
    if (strcmp(tool, "everyday") == 0)
        return add_everyday(host, err);
    if (tool[0] == '/' && stat(tool, &status) == 0 && S_ISDIR(status.st_mode))
        return add_folder(host, tool, err);
    if (tool[0] == '/' && stat(tool, &status) == 0 &&
        !(S_ISREG(status.st_mode) && (status.st_mode & 0111)))
        return fail(err, "it is neither a program nor a folder");
    struct path program;
    int found = shims_find(host, tool, &program, err);
    /* An ordinary user's PATH leaves out the programs for root. */
    struct path for_root = path_format("/usr/sbin/%s", tool);
    if (found == 0 && tool[0] != '/' && access(for_root.text, X_OK) == 0)
        found = shims_find(host, for_root.text, &program, err);
    if (found < 0)
        return -1;
    if (found) {
        add_to_search(host, path_folder(program.text).text);
        return add_program(host, program.text, HOST_REPLACE, err);
    }
    struct package *package = dpkg_named(host->dpkg, tool);
    if (package)
        return packages_add(host, package, true, err);
    if (strchr(tool, ','))
        return fail(err, "this host has no such program. For several, give --tool once for each");
    return fail(err,
                "this host has no such program on PATH outside the workspace%s. Install it, or "
                "give the program's path",
                host->dpkg ? ", and no such package" : "");
}

/* An applet in /usr/sbin must not hide the real program in /usr/bin, nor the other way round. */
static int redirect_applets(struct host *host, const char *folder, struct error *err)
{
    const struct node *node = tree_find(host->tree, folder, true);
    if (!node || !S_ISDIR(node->mode))
        return 0;
    AUTO_FREE struct tree_entry **entries = tree_list(node, NULL, err);
    for (struct tree_entry **at = entries; at && *at; at++) {
        struct path real = path_format("%s/%s", folder, (*at)->name);
        const struct node *file = tree_find(host->tree, real.text, true);
        for (size_t i = 0; file && file->source == &host->source && i < ARRAY_SIZE(program_folders);
             i++) {
            struct path other = path_format("%s/%s", program_folders[i], (*at)->name);
            if (!host_is_applet(host, other.text))
                continue;
            host->replaced_applet = true;
            if (tree_put(host->tree, other.text,
                         tree_text_node(host->tree, S_IFLNK | 0777, real.text, err), err) < 0)
                return -1;
        }
    }
    return entries ? 0 : -1;
}

/* BusyBox's shell runs its own applets whatever is on PATH, so once a real program stands in an
 * applet's place, the host's shell has to take over too. */
static int overrule_busybox(struct host *host, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(program_folders); i++)
        if (redirect_applets(host, program_folders[i], err) < 0)
            return -1;
    for (size_t i = 0; i < host->search.count; i++)
        if (redirect_applets(host, host->search.items[i], err) < 0)
            return -1;
    if (!host->replaced_applet || !host_is_applet(host, "/bin/sh"))
        return 0;
    return add_program(host, "/bin/sh", HOST_REPLACE, err);
}

static int add_public_files(struct host *host, struct error *err)
{
    struct path real;
    /* LANG names this locale, and glibc's programs complain if it is missing. */
    if (map_get(&host->done, "soname libc.so.6")) {
        if (installation_add_folder(host, "/usr/lib/locale/C.utf8", err) < 0 ||
            installation_add_folder(host, "/usr/lib/locale/C.UTF-8", err) < 0)
            return -1;
    }
    if (!host->needs_roots && host->dpkg)
        return 0;
    for (const char *const *file = paths_ca_files; *file; file++) {
        stamps_add_file(host->stamps, *file);
        if (host_copy_chain(host, *file, 0, &real, err) < 0)
            return -1;
    }
    return 0;
}

/* The guest sees other owners and inode numbers than the workspace's index recorded on the host,
 * for which git would read every file again. */
static int configure_git(struct host *host, struct error *err)
{
    if (!tree_find(host->tree, "/usr/bin/git", true) || tree_find(host->tree, GIT_SETTINGS, false))
        return 0;
    static const char text[] = "[core]\n\tcheckStat = minimal\n";
    return tree_put(host->tree, GIT_SETTINGS, tree_text_node(host->tree, S_IFREG | 0644, text, err),
                    err);
}

static bool has_component(const char *list, const char *folder)
{
    return strstr(path_format(":%s:", list).text, path_format(":%s:", folder).text) != NULL;
}

static int set_search_path(struct host *host, cJSON *label, struct error *err)
{
    AUTO_STRINGS struct strings environment = {0};
    label_strings(label, "env", &environment);
    const char *old = LABEL_DEFAULT_PATH;
    for (size_t i = 0; i < environment.count; i++)
        if (text_starts_with(environment.items[i], "PATH="))
            old = environment.items[i] + strlen("PATH=");
    AUTO_BUFFER struct buffer path = {0};
    buffer_add_text(&path, "PATH=");
    for (size_t i = 0; i < host->search.count; i++)
        if (!has_component(old, host->search.items[i]))
            buffer_printf(&path, "%s:", host->search.items[i]);
    buffer_add_text(&path, old);
    strings_set_variable(&environment, buffer_text(&path));
    if (path.failed || host->search.failed || environment.failed ||
        !json_set_strings(label, "env", &environment))
        return fail_memory(err);
    return 0;
}

static int add_all(struct host *host, const struct strings *tools, cJSON *label, struct error *err)
{
    /* An image with a database of its own has a dpkg of its own too. */
    for (size_t i = 0; host->dpkg && i < tools->count; i++)
        if (fnmatch(INSTALLERS, path_name(tools->items[i]), FNM_EXTMATCH) == 0)
            host->dpkg->for_installing = !tree_find(host->tree, DPKG_FOLDER "/status", true);
    cJSON_DeleteItemFromObjectCaseSensitive(label, "shell_for");
    for (size_t i = 0; i < tools->count; i++) {
        const char *tool = tools->items[i];
        bool had_shell = furnish_has_shell(host->tree);
        bool installs = host->dpkg && host->dpkg->for_installing &&
                        fnmatch(INSTALLERS, path_name(tool), FNM_EXTMATCH) == 0;
        if (add_tool(host, tool, err) < 0 || (installs && packages_add_essential(host, err) < 0))
            return fail_within(err, "--tool %s", tool);
        if (!had_shell && furnish_has_shell(host->tree) && !json_set_text(label, "shell_for", tool))
            return fail_memory(err);
    }
    if ((host->dpkg && packages_finish(host, err) < 0) || overrule_busybox(host, err) < 0 ||
        add_public_files(host, err) < 0 || configure_git(host, err) < 0)
        return -1;
    return set_search_path(host, label, err);
}

int tools_add(struct host *host, const struct strings *tools, cJSON *label, struct error *err)
{
    int result = dpkg_open(&host->dpkg, host->stamps, err);
    result = result < 0 ? -1 : add_all(host, tools, label, err);
    dpkg_close(take_pointer(&host->dpkg));
    return result;
}
