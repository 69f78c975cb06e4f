/* What a guest with --containers is given, so that podman and Docker work with their defaults, and
 * their containers find the doors and trust them. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"
#include "guest_doors.h"
#include "plan/door.h"
#include "supervisor/state.h"

#define RUNTIME "boot/runtime" /* in the libexec folder */

static const struct {
    const char *path, *text;
    uint32_t flags;
} files[] = {
    {"/etc/resolv.conf", "nameserver " GUEST_CONTAINER_RESOLVER "\n"},
    {"/etc/containers/containers.conf.d/scant.conf", "[engine.runtimes]\n"
                                                     "crun = [\"" GUEST_HELPERS "/crun\"]\n"
                                                     "runc = [\"" GUEST_HELPERS "/runc\"]\n"},
    {"/etc/containers/policy.json", "{\"default\": [{\"type\": \"insecureAcceptAnything\"}]}\n",
     GUEST_FILE_IF_MISSING},
};

int containers_admit(const struct plan *plan, struct error *err)
{
    if (!plan->sudo)
        return 0;
    AUTO_FREE char *modules = paths_libexec(VMM_MODULES, err);
    if (!modules || access(modules, R_OK) == 0)
        return modules ? 0 : -1;
    error_set(err, "the guest kernel's modules, for containers, tcpdump and disk images, are not "
                   "built yet. In scant's source, run tools/prepare");
    if (!plan->containers)
        say("%s", err->text);
    return plan->containers ? -1 : 0;
}

static int send_runtime(const struct host *host, const struct strings *variables, struct error *err)
{
    AUTO_FREE char *path = paths_libexec(RUNTIME, err);
    AUTO_BUFFER struct buffer script = {0}, items = {0};
    if (!path || file_read(AT_FDCWD, path, MIB, &script, err) < 0)
        return -1;
    for (size_t i = 0; i < variables->count; i++) {
        AUTO_JSON cJSON *item = cJSON_CreateString(variables->items[i]);
        json_format(&items, item);
        buffer_add_text(&items, ",");
    }
    buffer_add_text(&items, "\n");
    if (items.failed)
        return fail_memory(err);
    struct guest_file program = {.mode = 0755};
    if (host_send_file(host, GUEST_HELPERS "/crun", program, script.data, script.size, err) < 0 ||
        host_send_file(host, GUEST_HELPERS "/runc", program, script.data, script.size, err) < 0)
        return -1;
    return host_send_text(host, GUEST_RUN_FOLDER "/container-variables", 0, items.data, err);
}

/* A name with no registry is Docker Hub's, as it is for Docker. Both engines must be told of a
 * registry that has no TLS. */
static int send_registries(const struct host *host, struct error *err)
{
    const struct door_list *doors = host->plan->doors;
    AUTO_STRINGS struct strings plain = {0};
    AUTO_BUFFER struct buffer podman = {0}, docker = {0};
    AUTO_JSON cJSON *daemon = cJSON_CreateObject();
    buffer_add_text(&podman, "unqualified-search-registries = [\"docker.io\"]\n");
    for (size_t i = 0; doors && i < doors->count; i++) {
        const struct door *door = &doors->entries[i].door;
        AUTO_BUFFER struct buffer origin = {0};
        door_format_origin(&origin, door);
        const char *place = strstr(buffer_text(&origin), "://");
        if (door->kind != DOOR_HTTP || !place || strchr(place, '*') ||
            strings_has(&plain, place + 3))
            continue;
        strings_add(&plain, place + 3);
        buffer_printf(&podman, "[[registry]]\nlocation = \"%s\"\ninsecure = true\n", place + 3);
    }
    if (!json_set_strings(daemon, "insecure-registries", &plain))
        return fail_memory(err);
    json_format(&docker, daemon);
    if (podman.failed || docker.failed || plain.failed)
        return fail_memory(err);
    if (host_send_text(host, "/etc/containers/registries.conf.d/scant.conf", 0, podman.data, err) <
        0)
        return -1;
    return plain.count == 0 ? 0
                            : host_send_text(host, "/etc/docker/daemon.json", GUEST_FILE_IF_MISSING,
                                             docker.data, err);
}

int containers_equip(struct run *run, const struct strings *of_doors, struct error *err)
{
    const struct host *host = &run->host;
    if (!run->plan->containers)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        if (host_send_text(host, files[i].path, files[i].flags, files[i].text, err) < 0)
            return -1;
    struct guest_file link = {S_IFLNK | 0777, 0, GUEST_FILE_IF_MISSING};
    if (host_send_file(host, "/var/run", link, "/run", strlen("/run"), err) < 0 ||
        send_runtime(host, of_doors, err) < 0 || send_registries(host, err) < 0)
        return -1;
    AUTO_BUFFER struct buffer body = {0};
    for (char **variable = run->environment.items; *variable; variable++)
        buffer_printf(&body, "%s%c",
                      text_starts_with(*variable, "HOME=") ? "HOME=/root" : *variable, 0);
    if (body.failed)
        return fail_memory(err);
    host->send(host->context, GUEST_CONTAINERS, body.data, body.size);
    return 0;
}
