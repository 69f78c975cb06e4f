/* registry:HOST[/REPOSITORY]: what a pull of a container image asks for. That is the distribution
 * API under /v2, a token, and often a blob on another host that the registry redirects to. */
#include "plan/preset.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static const struct {
    const char *name, *host;
    const char *first; /* where its login goes, if not to `host` */
    const char *others[6];
} known[] = {
    {"docker.io", /* the first row */
     "registry-1.docker.io",
     "https://auth.docker.io/token$",
     {"https://production.cloudflare.docker.com/registry-v2",
      "https://production.cloudfront.docker.com/registry-v2"}},
    {"ghcr.io", .others = {"https://pkg-containers.githubusercontent.com"}},
    {"quay.io", .others = {"https://quay.io/v2/auth$", "https://cdn01.quay.io",
                           "https://cdn02.quay.io", "https://cdn03.quay.io"}},
    {"mcr.microsoft.com", .others = {"https://*.data.mcr.microsoft.com"}},
    {"registry.gitlab.com", .first = "https://gitlab.com/jwt/auth$",
     .others = {"https://cdn.registry.gitlab-static.net"}},
};

/* Those of the reference registry and GitHub's, of Harbor, and of Azure. */
static const char *const token_paths[] = {"/token", "/service/token", "/oauth2/token"};

int preset_registry_targets(const char *subject, struct strings *targets, struct error *err)
{
    const char *host = strstr(subject, "://");
    host = host ? host + strlen("://") : subject;
    int size = (int)strcspn(host, "/");
    const char *repository = host + size + strspn(host + size, "/");
    if (size == 0 || strpbrk(repository, ":@$"))
        return fail(err, "write registry:HOST, or registry:HOST/REPOSITORY with no tag");
    size_t row = 0;
    while (row < ARRAY_SIZE(known) && (strlen(known[row].name) != (size_t)size ||
                                       strncasecmp(known[row].name, host, (size_t)size) != 0))
        row++;
    bool is_known = row < ARRAY_SIZE(known);
    /* As for Docker, a registry on loopback has no TLS unless it is said to. */
    bool is_local = text_starts_with(host, "localhost:") || text_starts_with(host, "127.0.0.1:");
    AUTO_BUFFER struct buffer origin = {0};
    buffer_add(&origin, subject, (size_t)(host - subject));
    buffer_add_text(&origin, origin.size ? "" : is_local ? "http://" : "https://");
    if (is_known && known[row].host)
        buffer_add_text(&origin, known[row].host);
    else
        buffer_add(&origin, host, (size_t)size);
    if (is_known && known[row].first)
        strings_add(targets, known[row].first);
    bool is_official = is_known && row == 0 && *repository && !strchr(repository, '/');
    strings_printf(targets, "%s/v2/%s", buffer_text(&origin), *repository ? "$" : "");
    if (*repository)
        strings_printf(targets, "%s/v2/%s%s", buffer_text(&origin), is_official ? "library/" : "",
                       repository);
    for (size_t i = 0; !(is_known && known[row].first) && i < ARRAY_SIZE(token_paths); i++)
        strings_printf(targets, "%s%s$", buffer_text(&origin), token_paths[i]);
    for (const char *const *other = is_known ? known[row].others : NULL; other && *other; other++)
        strings_add(targets, *other);
    return origin.failed || targets->failed ? fail_memory(err) : 0;
}
