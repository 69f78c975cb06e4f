/* Copies Debian packages into an image: their files as they are installed on the host, less the
 * documentation and any configuration that is not exactly as it was published. */
#include "image/dpkg.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <nettle/base16.h>
#include <nettle/md5.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "image/furnish.h"

#define SMALL_FILE_MAX (16 * MIB)
/* Java cannot start without this list of ciphers and providers, which sites often change. */
#define PUBLIC_SETTINGS "/etc/java-*/security/java.security"
#define DOOR_SOURCES "/run/scant/sources.list" /* a run with the apt door has it */

static const char *const documentation[] = {
    "/usr/share/bug",  "/usr/share/doc",     "/usr/share/doc-base", "/usr/share/help",
    "/usr/share/info", "/usr/share/lintian", "/usr/share/locale",   "/usr/share/man",
};

/* Other packages depend on these only for their maintainer scripts. */
static const char *const installers[] = {"adduser", "debconf", "init-system-helpers",
                                         "install-info", "ucf"};

/* What a package is of little use without, though it does not depend on it. */
static const struct {
    const char *pattern, *package, *file, *account;
} companions[] = {
    {"libgcc-*-dev", "libc6-dev"},
    {"golang-*-go", "gcc"}, /* for cgo */
    {"libtinfo*", "ncurses-base"},
    {"ca-certificates-java", .file = "/etc/ssl/certs/java/cacerts"},
    {"podman", "aardvark-dns"},
    {"podman", "catatonit"},
    {"podman", "iptables"}, /* netavark runs it */
    {"podman", "netavark"},
    {"buildah", "crun"},
    {"buildah", "runc"},
    {"docker-cli", "docker.io"},
    {"docker-ce-cli", "docker-ce"},
    {"docker-ce-cli", "docker-compose-plugin"},
    /* It gives up root for this user, and then writes its file. */
    {"tcpdump", .account = "tcpdump:x:1000:1000::/:/bin/false\n"},
    {"dpkg", .file = "/etc/dpkg/origins/default"},
};

static const char *const tls_users[] = {"ca-certificates", "libssl*", "libgnutls*", "libnss3",
                                        "golang-*"};

static bool matches_any(const char *const *patterns, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

/* A configuration file that still has its published checksum holds nothing of this host. */
static bool is_as_published(const struct package *package, const char *path)
{
    struct error ignored;
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return true;
    AUTO_BUFFER struct buffer content = {0}, sums = {0};
    if (file_read(AT_FDCWD, path, SMALL_FILE_MAX, &content, &ignored) < 0)
        return false;
    struct md5_ctx hash;
    uint8_t raw[MD5_DIGEST_SIZE];
    char hex[2 * MD5_DIGEST_SIZE + 1] = {0};
    md5_init(&hash);
    md5_update(&hash, content.size, (const uint8_t *)buffer_text(&content));
    DIGEST_RAW(md5_digest, &hash, raw);
    base16_encode_update(hex, sizeof raw, raw);
    return strstr(package->stanza, hex) ||
           (file_read(AT_FDCWD, dpkg_info_path(package, "md5sums").text, SMALL_FILE_MAX, &sums,
                      &ignored) == 0 &&
            strstr(buffer_text(&sums), hex));
}

/* Python compiles its modules when they are installed; without that, every run would. */
static int add_bytecode(struct host *host, const char *source, struct error *err)
{
    struct path cache = path_format("%s/__pycache__", path_folder(source).text);
    int first = host_once(host, "bytecode", cache.text, err);
    AUTO_CLOSE int folder = first > 0 ? open(cache.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    AUTO_STRINGS struct strings names = {0};
    if (first < 0 || (folder >= 0 && folder_list(folder, &names, err) < 0))
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        struct path module =
            path_format("%s/../%.*s.py", cache.text, (int)strcspn(name, "."), name);
        if (access(module.text, F_OK) == 0 &&
            host_copy(host, path_format("%s/%s", cache.text, name).text, 0, NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int add_file(struct host *host, const struct package *package, const char *path,
                    struct error *err)
{
    if (matches_any(documentation, ARRAY_SIZE(documentation), path) || strcmp(path, "/.") == 0)
        return 0;
    if ((path_is_within(path, "/etc") || path_is_within(path, "/var")) &&
        fnmatch(PUBLIC_SETTINGS, path, FNM_PATHNAME) != 0 && !is_as_published(package, path)) {
        strings_add(&host->left_out, path);
        return 0;
    }
    /* npm updates itself in place, after which the package's list no longer describes it. */
    if (fnmatch("/usr/lib/node_modules/*", path, FNM_PATHNAME) == 0)
        return installation_add_folder(host, path, err);
    if (host_copy(host, path, 0, NULL, err) < 0)
        return -1;
    return fnmatch("*.py", path, 0) == 0 ? add_bytecode(host, path, err) : 0;
}

static int add_files(struct host *host, struct package *package, struct error *err)
{
    package->has_files = true;
    host->needs_roots |= matches_any(tls_users, ARRAY_SIZE(tls_users), package->name);
    for (const char *at = dpkg_files(package); *(at += strspn(at, "\n")); at += strcspn(at, "\n"))
        if (add_file(host, package, path_format("%.*s", (int)strcspn(at, "\n"), at).text, err) < 0)
            return fail_within(err, "package %s", package->name);
    for (size_t i = 0; i < ARRAY_SIZE(companions); i++) {
        if (fnmatch(companions[i].pattern, package->name, 0) != 0)
            continue;
        const char *name = companions[i].package, *account = companions[i].account;
        if ((companions[i].file && host_copy(host, companions[i].file, 0, NULL, err) < 0) ||
            (account && furnish_accounts(host->tree, "/etc/passwd", account, err) < 0) ||
            (name && packages_add(host, dpkg_named(host->dpkg, name), true, err) < 0))
            return -1;
    }
    return 0;
}

static int add_relations(struct host *host, const struct package *package, const char *field,
                         struct error *err)
{
    for (const char *relations = dpkg_field(package, field); *relations;) {
        struct package *needed = dpkg_next_relation(host->dpkg, &relations);
        bool only_installs =
            needed && (matches_any(installers, ARRAY_SIZE(installers), needed->name) ||
                       (strcmp(needed->name, "dpkg") == 0 && !strstr(package->name, "dpkg")));
        if ((!only_installs || host->dpkg->for_installing) &&
            packages_add(host, needed, true, err) < 0)
            return -1;
    }
    return 0;
}

int packages_add(struct host *host, struct package *package, bool with_dependencies,
                 struct error *err)
{
    if (!package)
        return 0;
    if (!package->has_files && add_files(host, package, err) < 0)
        return -1;
    if (package->has_dependencies || !(with_dependencies || host->dpkg->for_installing))
        return 0;
    package->has_dependencies = true;
    return add_relations(host, package, "Pre-Depends", err) < 0
               ? -1
               : add_relations(host, package, "Depends", err);
}

int packages_add_essential(struct host *host, struct error *err)
{
    for (size_t i = 0; i < host->dpkg->count; i++) {
        struct package *package = &host->dpkg->packages[i];
        if (text_starts_with(dpkg_field(package, "Essential"), "yes") &&
            packages_add(host, package, true, err) < 0)
            return -1;
    }
    return 0;
}

static int add_alternative(struct host *host, const char *name, const char *link, struct error *err)
{
    struct path choice = path_format("/etc/alternatives/%s", name), target;
    if (!path_follow(choice.text, &target) || !tree_find(host->tree, target.text, true) ||
        host_is_applet(host, target.text))
        return 0;
    return host_copy(host, choice.text, 0, NULL, err) < 0 ? -1
                                                          : host_copy(host, link, 0, NULL, err);
}

/* The file has the mode, the link, then a name and a link for each follower, then an empty line. */
static int add_alternative_group(struct host *host, const char *name, struct error *err)
{
    struct path file = path_format(DPKG_FOLDER "/alternatives/%s", name);
    AUTO_BUFFER struct buffer text = {0};
    if (file_read(AT_FDCWD, file.text, SMALL_FILE_MAX, &text, err) < 0)
        return 0;
    char *rest = text.data;
    strsep(&rest, "\n");
    for (const char *link; name && *name && (link = strsep(&rest, "\n"));) {
        int added = add_alternative(host, name, link, err);
        if (added < 0 ||
            (added && host->dpkg->for_installing && host_copy(host, file.text, 0, NULL, err) < 0))
            return -1;
        name = strsep(&rest, "\n");
    }
    return 0;
}

static int add_alternatives(struct host *host, struct error *err)
{
    stamps_add_file(host->stamps, "/etc/alternatives");
    AUTO_CLOSE int folder = open(DPKG_FOLDER "/alternatives", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS struct strings names = {0};
    if (folder >= 0 && folder_list(folder, &names, err) < 0)
        return -1;
    strings_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        if (add_alternative_group(host, names.items[i], err) < 0)
            return -1;
    return 0;
}

/* The accounts that every Debian system has, from the package's own copy, not from the host's. */
static int add_standard_accounts(struct host *host, const char *kind, struct error *err)
{
    AUTO_BUFFER struct buffer lines = {0};
    if (!host_read_setting(host, path_format("/usr/share/base-passwd/%s.master", kind).text,
                           &lines))
        return 0;
    return furnish_accounts(host->tree, path_format("/etc/%s", kind).text, buffer_text(&lines),
                            err);
}

static int add_database(struct host *host, struct error *err)
{
    static const char *const kinds[] = {"list",    "md5sums", "conffiles", "triggers", "shlibs",
                                        "symbols", "preinst", "postinst",  "prerm",    "postrm"};
    static const char *const folders[] = {DPKG_FOLDER "/updates", "/usr/share/man/man1",
                                          "/usr/local/bin", "/run/lock"};
    AUTO_BUFFER struct buffer status = {0};
    for (size_t i = 0; i < host->dpkg->count; i++) {
        const struct package *package = &host->dpkg->packages[i];
        if (!package->has_files)
            continue;
        buffer_printf(&status, "%s\n", package->stanza);
        for (size_t k = 0; k < ARRAY_SIZE(kinds); k++)
            if (host_copy(host, dpkg_info_path(package, kinds[k]).text, 0, NULL, err) < 0)
                return -1;
    }
    if (status.failed)
        return fail_memory(err);
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (!tree_folder(host->tree, folders[i], err))
            return -1;
    if (host_copy(host, DPKG_FOLDER "/info/format", 0, NULL, err) < 0 ||
        tree_put(host->tree, "/etc/apt/sources.list",
                 tree_text_node(host->tree, S_IFLNK | 0777, DOOR_SOURCES, err), err) < 0 ||
        add_standard_accounts(host, "passwd", err) < 0 ||
        add_standard_accounts(host, "group", err) < 0)
        return -1;
    return tree_put(host->tree, DPKG_FOLDER "/status",
                    tree_text_node(host->tree, S_IFREG | 0644, buffer_text(&status), err), err);
}

int packages_finish(struct host *host, struct error *err)
{
    if (add_alternatives(host, err) < 0)
        return -1;
    return host->dpkg->for_installing ? add_database(host, err) : 0;
}
