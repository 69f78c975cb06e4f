/* The operator's options, keys and templates. */
#include "serve/serve.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/door.h"
#include "plan/manifest_text.h"

#define KEY_LEAST 16
#define KEY_ADVICE "(umask 077; echo e2b_$(openssl rand -hex 20) >FILE)"

const struct option_spec serve_options[] = {
    {"key-file", "FILE", "the clients' keys, one on each line"},
    {"template", "NAME=MANIFEST", "needs that clients can ask for by this name"},
    {"listen", "ADDRESS:PORT", "where to listen (default: " SERVE_LISTEN ")"},
    {"host", "NAME", "a name by which clients reach this server; the first is given for ports"},
    {"tls-cert", "FILE", "speak TLS, with this certificate chain in PEM"},
    {"tls-key", "FILE", "and this key"},
    {"no-tls", NULL, "listen beyond loopback even so, as behind a proxy that has TLS"},
    {"pool", "N", "unused guests to keep ready for each template (default: 0)"},
    {"sandboxes", "N", "the most that run at once (default: 64)"},
    {"total-memory", "SIZE", "the most that their guests have together (default: the host's)"},
    {"rate", "N", "requests a second for each key (default: 1000)"},
    {"drain", "TIME", "at SIGTERM, go on for up to this long while sandboxes run"},
    {0},
};

static int read_keys(struct serve_settings *settings, const char *path, struct error *err)
{
    AUTO_MANIFEST_TEXT struct manifest_text file = {0};
    if (manifest_text_read(&file, path, MIB, err) < 0)
        return err->code == ENOENT ? fail_advise(err, "Make one: " KEY_ADVICE) : -1;
    for (const char *at = buffer_text(&file.text); *(at += strspn(at, " \t\r\n"));
         at += strcspn(at, "\r\n")) {
        size_t length = 0;
        while (at[length] > ' ' && at[length] <= '~' && !strchr("\"'", at[length]))
            length++;
        if (*at == '#')
            continue;
        if (length < KEY_LEAST || !strchr("#\r\n", at[length + strspn(at + length, " \t")]) ||
            memchr(at, '=', length - 2) || settings->key_count == SERVE_KEYS_MAX) {
            error_set(
                err,
                "a line holds only a key, of at least %d ASCII characters with no space, quote or "
                "NAME=, and there may be %d",
                KEY_LEAST, SERVE_KEYS_MAX);
            return manifest_text_blame(&file, at, err);
        }
        settings->keys[settings->key_count++] = digest_of(at, length);
    }
    return settings->key_count ? 0 : fail(err, "%s has no key. Make one: " KEY_ADVICE, path);
}

static int check_template(const struct plan *plan, const struct strings *secret_files,
                          struct error *err)
{
    if (plan->fate == STAGE_APPLY || plan->name || plan->continues)
        return fail(err, "a template has many runs, whose changes only you apply. Leave out apply, "
                         "name and continue");
    for (size_t i = 0; plan->doors && i < plan->doors->count; i++) {
        const struct door *door = &plan->doors->entries[i].door;
        if (door->kind == DOOR_INWARD &&
            (door->budget.up & door->budget.down & door->budget.requests & door->budget.rate) !=
                DOOR_UNLIMITED)
            return fail(err, "the server cannot keep a budget for the port %u. Leave that out",
                        door->to.port);
    }
    for (char **path = secret_files->items; *path; path++) {
        bool is_shown = path_is_within(*path, plan->workspace);
        for (size_t i = 0; i < plan->mounts.count; i += 2)
            is_shown |= path_is_within(*path, plan->mounts.items[i]);
        for (size_t i = 0; i < plan->copies.count; i += 2)
            is_shown |= path_is_within(*path, plan->copies.items[i]);
        if (is_shown)
            return fail(err, "its guests could read %s. Keep that outside their folders", *path);
    }
    return 0;
}

/* Only a workspace that is named is given to strangers. */
static int add_template(struct serve_settings *settings, const struct arguments *arguments,
                        const char *spec, const struct strings *secret_files, struct error *err)
{
    static const char *const usual[] = {"timeout", "24h",      "memory", "512M",
                                        "tool",    "everyday", NULL};
    static const char *const base[] = {"timeout",  "24h",  "memory", "512M", "tool",
                                       "everyday", "sudo", "",       NULL};
    struct template *template = &settings->templates[settings->template_count];
    const char *manifest = spec ? strchr(spec, '=') : NULL;
    if ((spec && (!manifest || manifest - spec > PLAN_NAME_MAX)) ||
        settings->template_count == SERVE_TEMPLATES_MAX)
        return fail(err, "write --template NAME=MANIFEST, up to %d times", SERVE_TEMPLATES_MAX);
    snprintf(template->name, sizeof template->name, "%.*s",
             spec ? (int)(manifest - spec) : PLAN_NAME_MAX, spec ? spec : "base");
    for (const struct template *other = settings->templates; other < template; other++)
        if (strcmp(other->name, template->name) == 0)
            return fail(err, "two templates are called %s. Rename one", other->name);
    struct plan_sources sources = {.defaults = spec ? usual : base,
                                   .manifest = spec ? manifest + 1 : NULL,
                                   .arguments = arguments,
                                   .lasting = true,
                                   .names_workspace = true};
    if (plan_check_name(template->name, err) < 0 ||
        !(template->plan = plan_resolve(&sources, err)) ||
        check_template(template->plan, secret_files, err) < 0)
        return fail_within(err, "the template %s", template->name);
    settings->template_count++;
    return template->plan->memory <= settings->memory
               ? 0
               : fail(err, "the template %s has more memory than --total-memory", template->name);
}

static int open_listener(struct serve_settings *settings, const char *address, bool is_safe,
                         struct error *err)
{
    const char *colon = strrchr(address, ':');
    char host[NI_MAXHOST], port[NI_MAXSERV];
    struct addrinfo *found, hints = {AI_NUMERICSERV | AI_NUMERICHOST, AF_UNSPEC, SOCK_STREAM};
    struct sockaddr_storage place;
    uint64_t number;
    int brackets = *address == '[';
    snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - address) - 2 * brackets : 0,
             address + brackets);
    if (text_parse_count(colon ? colon + 1 : address, 0, UINT16_MAX, &number, err) < 0 ||
        getaddrinfo(!colon || strcmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                    colon ? colon + 1 : address, &hints, &found) != 0)
        return fail(
            err,
            "--listen takes a port, or an address and a port, as in 0.0.0.0:443 or [::1]:8080");
    socklen_t size = found->ai_addrlen;
    memcpy(&place, found->ai_addr, size);
    freeaddrinfo(found);
    getnameinfo((void *)&place, size, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    if (!is_safe && !text_starts_with(host, "127.") && strcmp(host, "::1") != 0)
        return fail(err, "keys would cross the network in clear. Give --tls-cert and --tls-key, or "
                         "else --no-tls");
    int fd = settings->listener =
        socket(place.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (void *)&place, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (void *)&place, &size) < 0) {
        error_set_errno(err, "listen on %s", address);
        return fail_advise(err, "Choose another with --listen");
    }
    getnameinfo((void *)&place, size, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    snprintf(settings->url, sizeof settings->url,
             strchr(host, ':') ? "http%s://[%s]:%s" : "http%s://%s:%s",
             *settings->for_front.items[0] ? "s" : "", host, port);
    return 0;
}

static int read_numbers(struct serve_settings *settings, const struct arguments *arguments,
                        struct error *err)
{
    const struct {
        const char *name;
        uint64_t *value, usual, least, most;
    } counts[] = {{"pool", &settings->pool, 0, 0, 256},
                  {"sandboxes", &settings->sandboxes, 64, 1, 4096},
                  {"rate", &settings->rate, 1000, 1, 1000000}};
    const char *text;
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        *counts[i].value = counts[i].usual;
        if ((text = arguments_value(arguments, counts[i].name)) &&
            text_parse_count(text, counts[i].least, counts[i].most, counts[i].value, err) < 0)
            return fail_within(err, "--%s", counts[i].name);
    }
    settings->memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    if ((text = arguments_value(arguments, "total-memory")) &&
        text_parse_size(text, &settings->memory, err) < 0)
        return fail_within(err, "--total-memory");
    if ((text = arguments_value(arguments, "drain")) &&
        text_parse_duration(text, &settings->drain, err) < 0)
        return fail_within(err, "--drain");
    return 0;
}

static int read_secrets(struct serve_settings *settings, const struct arguments *arguments,
                        struct strings *paths, struct error *err)
{
    const char *files[] = {arguments_value(arguments, "key-file"),
                           arguments_value(arguments, "tls-cert"),
                           arguments_value(arguments, "tls-key")};
    if (!files[0])
        return fail(
            err,
            "clients need a key. Name its file with --key-file, and make that with: " KEY_ADVICE);
    if (!files[1] != !files[2])
        return fail(err, "give both --tls-cert and --tls-key");
    if (read_keys(settings, files[0], err) < 0)
        return fail_within(err, "--key-file");
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_FREE char *real = files[i] ? realpath(files[i], NULL) : NULL;
        if (i > 0 && files[i] && file_read(AT_FDCWD, files[i], MIB, &text, err) < 0)
            return -1;
        if (i > 0 && files[i] && !strstr(buffer_text(&text), "-----BEGIN "))
            return fail(err, "%s is not in PEM", files[i]);
        if (i > 0)
            strings_add(&settings->for_front, buffer_text(&text));
        if (files[i] && i != 1)
            strings_add(paths, real ? real : files[i]);
    }
    AUTO_BUFFER struct buffer named = {0};
    /* The file itself may be a symlink that moves, as that of a Secret in Kubernetes does. */
    const char *slash = strrchr(files[0], '/'), *name = slash ? slash + 1 : files[0];
    buffer_printf(&named, "%.*s.", (int)(name - files[0]), files[0]);
    AUTO_FREE char *folder = realpath(buffer_text(&named), NULL);
    if (!folder)
        return fail_errno(err, "find the folder of %s", files[0]);
    buffer_resize(&named, 0);
    buffer_printf(&named, "%s/%s", folder, name);
    settings->identity = digest_of(buffer_text(&named), named.size);
    return paths->failed || settings->for_front.failed ? fail_memory(err) : 0;
}

int serve_settings_read(struct serve_settings *settings, const struct arguments *arguments,
                        struct error *err)
{
    AUTO_STRINGS struct strings secret_files = {0};
    const char *address = arguments_value(arguments, "listen");
    if (read_secrets(settings, arguments, &secret_files, err) < 0 ||
        read_numbers(settings, arguments, err) < 0)
        return -1;
    for (const struct option_given *given = arguments->options;
         given < arguments->options + arguments->option_count; given++) {
        if (strcmp(given->spec->name, "host") == 0)
            strings_add(&settings->for_front, given->value);
        if (strcmp(given->spec->name, "template") == 0 &&
            add_template(settings, arguments, given->value, &secret_files, err) < 0)
            return -1;
    }
    if (settings->template_count == 0 &&
        add_template(settings, arguments, NULL, &secret_files, err) < 0)
        return -1;
    return open_listener(settings, address ? address : SERVE_LISTEN,
                         arguments_has(arguments, "tls-cert") || arguments_has(arguments, "no-tls"),
                         err);
}
