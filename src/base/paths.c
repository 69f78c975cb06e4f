#include "base/paths.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

/* Every libexec folder holds this program, and no other folder does. */
#define LANDMARK "scant-vmm"

const char *paths_home(void)
{
    const char *home = getenv("HOME");
    if (home && home[0] == '/')
        return home;
    const struct passwd *entry = getpwuid(getuid());
    return entry ? entry->pw_dir : NULL;
}

static char *user_folder(const char *variable, const char *in_home, const char *name,
                         struct error *err)
{
    const char *root = getenv(variable);
    if (root && root[0] == '/') {
        in_home = "";
    } else if (!(root = paths_home())) {
        error_set(err, "there is no home folder to keep files in. Set HOME or %s", variable);
        return NULL;
    }
    char *path;
    if (asprintf(&path, "%s%s/scant%s%s", root, in_home, name ? "/" : "", name ? name : "") >= 0)
        return path;
    error_set(err, "out of memory");
    return NULL;
}

char *paths_state(const char *name, struct error *err)
{
    return user_folder("XDG_STATE_HOME", "/.local/state", name, err);
}

char *paths_cache(const char *name, struct error *err)
{
    return user_folder("XDG_CACHE_HOME", "/.cache", name, err);
}

char *paths_libexec(const char *name, struct error *err)
{
    /* From scant in a build tree, from a helper, and from an installed scant. */
    static const char *const places[] = {"/src/libexec", "", ("/" SCANT_LIBEXEC_FROM_BIN)};
    char own[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", own, sizeof own - 1);
    char *slash = length > 0 ? memrchr(own, '/', (size_t)length) : NULL;
    if (!slash) {
        error_set(err, "cannot read /proc/self/exe to find scant's helpers. Mount /proc");
        return NULL;
    }
    *slash = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        char landmark[2 * PATH_MAX], *path;
        snprintf(landmark, sizeof landmark, "%s%s/" LANDMARK, own, places[i]);
        if (access(landmark, F_OK) == 0 && asprintf(&path, "%s%s/%s", own, places[i], name) >= 0)
            return path;
    }
    error_set(err, "cannot find %s in a libexec folder near %s. Build or install scant again", name,
              own);
    return NULL;
}

const char *const paths_ca_files[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/tls/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/var/lib/ca-certificates/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    "/usr/lib/ssl/cert.pem",
    NULL,
};

const char *const paths_ca_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                        "/etc/ssl/ca-bundle.pem", NULL};
