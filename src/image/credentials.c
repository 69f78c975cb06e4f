#include "image/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/base64.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/process.h"
#include "image/path.h"

#define CONFIGURATION_MAX MIB
#define HELPER_REPLY_MAX (64 * KIB)
#define DOCKER_HUB_KEY "https://index.docker.io/v1/"
#define TOKEN_USER "<token>"

void credentials_free(struct credentials *credentials)
{
    free(credentials->user);
    free(credentials->secret);
    *credentials = (struct credentials){0};
}

static int keep(struct credentials *found, const char *user, const char *secret, struct error *err)
{
    if (!*secret)
        return 0;
    *found = (struct credentials){strdup(user), strdup(secret), strcmp(user, TOKEN_USER) == 0};
    return found->user && found->secret ? 0 : fail_memory(err);
}

/* A key is a host, with or without a scheme and a path around it. */
static const cJSON *member_for(const cJSON *configuration, const char *table, const char *registry)
{
    const cJSON *object = cJSON_GetObjectItemCaseSensitive(configuration, table);
    for (const cJSON *at = cJSON_IsObject(object) ? object->child : NULL; at; at = at->next) {
        const char *host = strstr(at->string, "://") ? strstr(at->string, "://") + 3 : at->string;
        struct path name = path_format("%.*s", (int)strcspn(host, "/"), host);
        if (strcmp(name.text, "index." DOCKER_HUB) == 0 ? strcmp(registry, DOCKER_HUB) == 0
                                                        : strcasecmp(name.text, registry) == 0)
            return at;
    }
    return NULL;
}

static int run_helper(const char *path, const char *server, char *reply, struct error *err)
{
    int ends[2];
    AUTO_CLOSE int input = memfd_create("server", MFD_CLOEXEC);
    if (input < 0 || pwrite_full(input, server, strlen(server), 0) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "start %s", path);
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    struct process_spec spec = {.path = path,
                                .argv = (char *[]){(char *)path, "get", NULL},
                                .fds = (int[]){input, writer, STDERR_FILENO},
                                .fd_count = 3};
    struct process child;
    if (process_spawn(&spec, &child, err) < 0)
        return -1;
    close_fd(&writer);
    (void)read_full(reader, reply, HELPER_REPLY_MAX);
    close_fd(&reader);
    return process_wait(&child);
}

/* A public image needs no login, so a helper that cannot answer does not stop the pull. */
static int ask_helper(const char *name, const char *registry, struct credentials *found,
                      struct error *err)
{
    struct path program = path_format("docker-credential-%s", name);
    AUTO_FREE char *path = strchr(name, '/') ? NULL : program_find(program.text);
    AUTO_FREE char *reply = calloc(1, HELPER_REPLY_MAX + 1);
    if (!reply)
        return fail_memory(err);
    const char *server = strcmp(registry, DOCKER_HUB) == 0 ? DOCKER_HUB_KEY : registry;
    if (!path || run_helper(path, server, reply, err) != 0) {
        if (!strstr(reply, "credentials not found"))
            say("%s, which Docker's configuration names, %s; going on without it", program.text,
                path ? "failed" : "is not on PATH");
        return 0;
    }
    AUTO_JSON cJSON *json = cJSON_Parse(reply);
    return keep(found, json_text(json, "Username", ""), json_text(json, "Secret", ""), err);
}

static int take_stored(const cJSON *entry, struct credentials *found, struct error *err)
{
    const char *encoded = json_text(entry, "auth", "");
    if (*json_text(entry, "identitytoken", ""))
        return keep(found, TOKEN_USER, json_text(entry, "identitytoken", ""), err);
    if (!*encoded)
        return keep(found, json_text(entry, "username", ""), json_text(entry, "password", ""), err);
    size_t size = strlen(encoded);
    AUTO_FREE char *pair = calloc(1, size + 1);
    if (!pair)
        return fail_memory(err);
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    char *colon = base64_decode_update(&decoder, &size, (uint8_t *)pair, size, encoded)
                      ? strchr(pair, ':')
                      : NULL;
    if (!colon)
        return fail(err, "the login for %s is not USER:PASSWORD in base64", entry->string);
    *colon = '\0';
    return keep(found, pair, colon + 1, err);
}

int credentials_find(const char *registry, struct credentials *found, struct error *err)
{
    *found = (struct credentials){0};
    const char *folder = getenv("DOCKER_CONFIG");
    struct path path =
        folder && *folder ? path_format("%s/config.json", folder)
                          : path_format("%s/.docker/config.json", paths_home() ? paths_home() : "");
    AUTO_JSON cJSON *configuration = json_read_file(AT_FDCWD, path.text, CONFIGURATION_MAX, err);
    if (!configuration)
        return err->code == ENOENT ? 0 : -1;
    const char *helper = cJSON_GetStringValue(member_for(configuration, "credHelpers", registry));
    helper = helper ? helper : json_text(configuration, "credsStore", "");
    if (*helper && ask_helper(helper, registry, found, err) < 0)
        return -1;
    if (!found->secret && take_stored(member_for(configuration, "auths", registry), found, err) < 0)
        return fail_within(err, "%s", path.text);
    return 0;
}
