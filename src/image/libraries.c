/* Finds the libraries of an ELF file as the host's loader would, without running it. */
#include "image/dpkg.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "image/elf_needs.h"

#define INCLUDE_DEPTH_MAX 8

/* The files that led to this one. Their own search paths apply too. */
struct loading {
    const struct elf_needs *needs;
    const struct loading *loader;
};

static void read_loader_settings(struct host *host, const char *path, unsigned depth)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    if (depth > INCLUDE_DEPTH_MAX || file_read(AT_FDCWD, path, MIB, &text, &ignored) < 0)
        return;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " \t");
        bool includes = text_starts_with(line, "include");
        if (includes)
            line += strcspn(line, " \t") + strspn(line + strcspn(line, " \t"), " \t");
        line[strcspn(line, " \t#")] = '\0';
        glob_t found;
        if (!includes && *line == '/') {
            strings_add(&host->library_folders, line);
        } else if (includes && glob(path_format("%s%s", *line == '/' ? "" : "/etc/", line).text, 0,
                                    NULL, &found) == 0) {
            for (size_t i = 0; i < found.gl_pathc; i++)
                read_loader_settings(host, found.gl_pathv[i], depth + 1);
            globfree(&found);
        }
    }
}

/* The loader always looks in the folder that it lives in, and this program has the same loader. */
static void find_host_folders(struct host *host)
{
    static const char *const standard[] = {"/lib64", "/usr/lib64", "/lib", "/usr/lib"};
    AUTO_ELF struct elf_needs own = {0};
    char loader[PATH_MAX];
    bool known =
        elf_read("/proc/self/exe", &own) && own.interpreter && realpath(own.interpreter, loader);
    host->loader_folder = known ? path_folder(loader) : path_format("/usr/lib");
    read_loader_settings(host, "/etc/ld.so.conf", 0);
    strings_add(&host->library_folders, host->loader_folder.text);
    for (size_t i = 0; i < ARRAY_SIZE(standard); i++)
        strings_add(&host->library_folders, standard[i]);
}

static bool is_library(const struct host *host, const char *path)
{
    char real[PATH_MAX];
    AUTO_ELF struct elf_needs needs = {0};
    return path[0] == '/' && realpath(path, real) && !path_is_within(real, host->workspace) &&
           elf_read(real, &needs);
}

static bool search(const struct host *host, const struct strings *folders, const char *name,
                   struct path *found)
{
    for (size_t i = 0; i < folders->count; i++) {
        *found = path_format("%s/%s", folders->items[i], name);
        if (is_library(host, found->text))
            return true;
    }
    return false;
}

static bool search_variable(struct host *host, const char *name, struct path *found)
{
    const char *list = stamps_add_variable(host->stamps, "LD_LIBRARY_PATH");
    AUTO_STRINGS struct strings folders = {0};
    for (const char *at = list; at && *(at += strspn(at, ":")); at += strcspn(at, ":"))
        strings_printf(&folders, "%.*s", (int)strcspn(at, ":"), at);
    return search(host, &folders, name, found);
}

static int add_needs(struct host *host, const char *real, const struct loading *loader,
                     bool required, struct error *err);

/* A library's package holds its plug-ins and data. What that package depends on is left out. */
static int add_library(struct host *host, const char *path, const struct loading *loader,
                       bool required, struct error *err)
{
    struct path real;
    int found = host_copy_chain(host, path, HOST_PRIVATE, &real, err);
    int first = found > 0 ? host_once(host, "library", real.text, err) : found;
    if (first <= 0)
        return first;
    struct package *owner = dpkg_owner(host->dpkg, real.text);
    if (!owner && !host->in_folder)
        stamps_add_file(host->stamps, real.text);
    if (packages_add(host, owner, false, err) < 0)
        return -1;
    return add_needs(host, real.text, loader, required, err);
}

/* The guest has no ld.so.cache, so what the host finds through that gets a link by the loader. */
static int add_by_name(struct host *host, const char *name, const struct loading *loading,
                       bool required, struct error *err)
{
    struct path found = path_format("%s", name);
    bool is_found = is_library(host, name);
    for (const struct loading *at = loading; at && !is_found; at = at->loader)
        is_found = search(host, &at->needs->folders, name, &found);
    if (is_found)
        return add_library(host, found.text, loading, required, err);
    if (map_get(&host->done, path_format("soname %s", name).text))
        return 0;
    if (strchr(name, '/') || (!search(host, &host->library_folders, name, &found) &&
                              !(required && search_variable(host, name, &found))))
        return required ? fail(err, "it needs %s, which is not on this host", name) : 0;
    if (host_once(host, "soname", name, err) < 0 ||
        add_library(host, found.text, loading, required, err) < 0)
        return -1;
    struct path link = path_format("%s/%s", host->loader_folder.text, name);
    if (tree_find(host->tree, link.text, false))
        return 0;
    return tree_put(host->tree, link.text,
                    tree_text_node(host->tree, S_IFLNK | 0777, found.text, err), err);
}

static int add_needs(struct host *host, const char *real, const struct loading *loader,
                     bool required, struct error *err)
{
    AUTO_ELF struct elf_needs needs = {0};
    if (!elf_read(real, &needs))
        return 0;
    struct loading loading = {&needs, loader};
    if (needs.interpreter && add_by_name(host, needs.interpreter, &loading, required, err) < 0)
        return -1;
    for (size_t i = 0; i < needs.libraries.count; i++)
        if (add_by_name(host, needs.libraries.items[i], &loading, required, err) < 0)
            return -1;
    /* glibc loads this one itself, to end a thread. */
    return needs.interpreter ? add_by_name(host, "libgcc_s.so.1", &loading, false, err) : 0;
}

int libraries_add(struct host *host, const char *real, bool required, struct error *err)
{
    if (host->library_folders.count == 0)
        find_host_folders(host);
    return add_needs(host, real, NULL, required, err);
}
