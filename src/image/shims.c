/* Version managers put a stand-in on PATH that picks an installation each time it runs, partly from
 * files in the current folder. This makes the choice from the user's variables and global settings
 * alone, as the manager would outside any project. */
#include "image/host.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

#define BLANKS " \t\r\n"

enum verdict {
    SHIM_FAILED = -1,
    SHIM_NONE,     /* not a stand-in of this kind */
    SHIM_RESOLVED, /* `program` is now the real one */
    SHIM_PASSES,   /* it would run the next program of its name on PATH */
};

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0111);
}

static struct path variable_name(const char *prefix, const char *name, const char *suffix)
{
    struct path variable = path_format("%s%s%s", prefix, name, suffix);
    for (char *at = variable.text; *at; at++)
        *at = *at == '-' ? '_' : (char)toupper((unsigned char)*at);
    return variable;
}

static struct path in_home(struct host *host, const char *name)
{
    stamps_add_variable(host->stamps, "HOME");
    return path_format("%s/%s", paths_home() ? paths_home() : "", name);
}

/* Looks in the installation named `version`, or else the highest that `version` and the
 * `separator` begin: "3.11" finds 3.11.7, and "stable" finds stable-x86_64-unknown-linux-gnu. */
static bool find_version(struct host *host, const char *versions, const char *version,
                         char separator, struct path *program)
{
    stamps_add_file(host->stamps, versions);
    AUTO_CLOSE int folder = open(versions, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    if (folder < 0 || folder_list(folder, &names, &ignored) < 0)
        return false;
    const char *best = strings_has(&names, version) ? version : NULL;
    for (size_t i = 0; i < names.count && best != version; i++) {
        const char *name = names.items[i];
        if (text_starts_with(name, version) && name[strlen(version)] == separator &&
            (!best || strverscmp(name, best) > 0))
            best = name;
    }
    if (!best)
        return false;
    struct path found = path_format("%s/%s/bin/%s", versions, best, path_name(program->text));
    stamps_add_file(host->stamps, found.text);
    if (!is_program(found.text))
        return false;
    *program = found;
    return true;
}

/* `list` holds versions in the order of preference. With none, the system's program runs. */
static enum verdict choose_version(struct host *host, const char *versions, const char *list,
                                   struct path *program, struct error *err)
{
    struct path words = path_format("%s", list);
    bool has_none = true;
    for (char *rest = words.text, *word; (word = strsep(&rest, ":" BLANKS));) {
        if (strcmp(word, "system") == 0)
            return SHIM_PASSES;
        if (*word && find_version(host, versions, word, '.', program))
            return SHIM_RESOLVED;
        has_none = has_none && !*word;
    }
    if (has_none)
        return SHIM_PASSES;
    return fail(err,
                "%s is a shim, and the chosen version (%.*s) in %s does not have that program. "
                "Choose another version, or give --tool the real program's path",
                program->text, (int)strcspn(list, "\n"), list, versions);
}

/* pyenv, rbenv, nodenv, goenv, jenv and their kin: the shim exports NAME_ROOT. */
static enum verdict see_through_env(struct host *host, const char *script, struct path *program,
                                    struct error *err)
{
    const char *end = strstr(script, "_ROOT=\""), *start = end;
    if (!end)
        return SHIM_NONE;
    while (start > script && isupper((unsigned char)start[-1]))
        start--;
    const char *value = end + strlen("_ROOT=\"");
    struct path root = path_format("%.*s", (int)strcspn(value, "\"\n"), value);
    struct path variable = path_format("%.*s_VERSION", (int)(end - start), start);
    const char *list = stamps_add_variable(host->stamps, variable.text);
    AUTO_BUFFER struct buffer global = {0};
    if (!list)
        host_read_setting(host, path_format("%s/version", root.text).text, &global);
    return choose_version(host, path_format("%s/versions", root.text).text,
                          list ? list : buffer_text(&global), program, err);
}

/* The rest of the first line that starts with the word `key`, up to any comment. */
static struct path setting(const char *text, const char *key)
{
    for (const char *at = text; *(at += strspn(at, BLANKS)); at += strcspn(at, "\n")) {
        const char *value = at + strlen(key);
        if (text_starts_with(at, key) && *value && strchr(" \t=", *value)) {
            value += strspn(value, " \t=\"'");
            return path_format("%.*s", (int)strcspn(value, "#\"'\r\n"), value);
        }
    }
    return (struct path){""};
}

static enum verdict see_through_asdf(struct host *host, const char *script, struct path *program,
                                     struct error *err)
{
    struct path plugin = setting(script, "# asdf-plugin:");
    plugin.text[strcspn(plugin.text, BLANKS)] = '\0';
    if (!plugin.text[0])
        return SHIM_NONE;
    const char *list =
        stamps_add_variable(host->stamps, variable_name("ASDF_", plugin.text, "_VERSION").text);
    AUTO_BUFFER struct buffer global = {0};
    if (!list)
        host_read_setting(host, in_home(host, ".tool-versions").text, &global);
    struct path versions = path_format(
        "%s/installs/%s", path_folder(path_folder(program->text).text).text, plugin.text);
    struct path chosen = setting(buffer_text(&global), plugin.text);
    return choose_version(host, versions.text, list ? list : chosen.text, program, err);
}

/* rustup's proxies are symlinks or hard links to the rustup beside them. */
static enum verdict see_through_rustup(struct host *host, struct path *program, struct error *err)
{
    struct stat own, manager;
    if (stat(program->text, &own) < 0 ||
        stat(path_format("%s/rustup", path_folder(program->text).text).text, &manager) < 0 ||
        own.st_ino != manager.st_ino || own.st_dev != manager.st_dev ||
        strcmp(path_name(program->text), "rustup") == 0)
        return SHIM_NONE;
    const char *set = stamps_add_variable(host->stamps, "RUSTUP_HOME");
    struct path home = set ? path_format("%s", set) : in_home(host, ".rustup");
    AUTO_BUFFER struct buffer settings = {0};
    set = stamps_add_variable(host->stamps, "RUSTUP_TOOLCHAIN");
    if (!set)
        host_read_setting(host, path_format("%s/settings.toml", home.text).text, &settings);
    struct path toolchain =
        set ? path_format("%s", set) : setting(buffer_text(&settings), "default_toolchain");
    if (toolchain.text[0] && find_version(host, path_format("%s/toolchains", home.text).text,
                                          toolchain.text, '-', program))
        return SHIM_RESOLVED;
    return fail(err,
                "%s belongs to rustup, and %s has no default toolchain with that program. Run "
                "`rustup default stable`, or set RUSTUP_TOOLCHAIN",
                program->text, home.text);
}

/* Programs that act by the name that they are called by. */
static enum verdict see_through_multicall(const char *real, const struct path *program,
                                          struct error *err)
{
    static const struct {
        const char *name, *advice;
    } managers[] = {
        {"ccache", NULL},
        {"mise", "the path that `mise which` prints"},
        {"volta-shim", "the path that `volta which` prints"},
        {"snap", "a program that is not a snap"},
    };
    if (strcmp(path_name(real), path_name(program->text)) == 0)
        return SHIM_NONE;
    for (size_t i = 0; i < ARRAY_SIZE(managers); i++) {
        if (strcmp(path_name(real), managers[i].name) != 0)
            continue;
        if (!managers[i].advice)
            return SHIM_PASSES;
        return fail(err, "%s is a shim that only %s can resolve. Give --tool %s", program->text,
                    managers[i].name, managers[i].advice);
    }
    return SHIM_NONE;
}

static enum verdict see_through(struct host *host, struct path *program, struct error *err)
{
    char real[PATH_MAX];
    stamps_add_file(host->stamps, program->text);
    if (!realpath(program->text, real))
        return fail_errno(err, "%s", program->text);
    if (host_check_outside(host, real, err) < 0)
        return SHIM_FAILED;
    enum verdict verdict = see_through_multicall(real, program, err);
    verdict = verdict ? verdict : see_through_rustup(host, program, err);
    AUTO_BUFFER struct buffer script = {0};
    if (verdict || strcmp(path_name(path_folder(program->text).text), "shims") != 0 ||
        !host_read_setting(host, program->text, &script))
        return verdict;
    verdict = see_through_asdf(host, buffer_text(&script), program, err);
    return verdict ? verdict : see_through_env(host, buffer_text(&script), program, err);
}

int shims_find(struct host *host, const char *name, struct path *program, struct error *err)
{
    enum verdict verdict = SHIM_PASSES;
    if (name[0] == '/') {
        *program = path_format("%s", name);
        verdict = see_through(host, program, err);
    }
    for (unsigned skip = 0; verdict == SHIM_PASSES; skip++) {
        const char *found =
            stamps_add_program(host->stamps, path_name(name), skip, host->workspace);
        if (!found)
            return 0;
        *program = path_format("%s", found);
        verdict = see_through(host, program, err);
    }
    return verdict == SHIM_FAILED ? -1 : 1;
}
