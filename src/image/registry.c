#include "image/registry.h"

#include <nettle/base64.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "image/oci.h"
#include "image/path.h"

#define DOCKER_HUB_API "registry-1.docker.io"
#define FIRST_WAIT (200 * MILLISECOND)
#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"

int reference_parse(const char *text, struct reference *reference, struct error *err)
{
    struct image_name name;
    *reference = (struct reference){.host = DOCKER_HUB, .tag = "latest"};
    if (store_parse_name(text, &name, err) < 0)
        return -1;
    char *rest = name.text, *mark = strchr(rest, '@');
    if (mark && oci_parse_digest(mark + 1, &reference->digest, err) < 0)
        return -1;
    rest[strcspn(rest, "@")] = '\0';
    size_t first = strcspn(rest, "/");
    if (rest[first] && (strcspn(rest, ".:") < first || text_starts_with(rest, "localhost/")))
        text_copy(reference->host, sizeof reference->host, strsep(&rest, "/"));
    if ((mark = strchr(rest, ':'))) {
        *mark = '\0';
        text_copy(reference->tag, sizeof reference->tag, mark + 1);
    }
    bool is_official = strcmp(reference->host, DOCKER_HUB) == 0 && !strchr(rest, '/');
    snprintf(reference->repository, sizeof reference->repository, "%s%s",
             is_official ? "library/" : "", rest);
    if (strspn(rest, LOWER) == 0 || rest[strspn(rest, LOWER "._-/")] || strstr(rest, "/.") ||
        strstr(rest, "//") || strchr("./", rest[strlen(rest) - 1]) ||
        strchr(".-", reference->tag[0]) || strpbrk(reference->tag, ":/[]"))
        return fail(err, "%s is not [HOST/]REPOSITORY[:TAG][@DIGEST] with a lower-case repository",
                    text);
    return 0;
}

int registry_open(struct registry *registry, const char *reference, struct error *err)
{
    *registry = (struct registry){.scheme = "https"};
    if (reference_parse(reference, &registry->reference, err) < 0)
        return -1;
    return (registry->pool = transfer_pool()) ? 0 : fail(err, "libcurl cannot start");
}

void registry_close(struct registry *registry)
{
    curl_share_cleanup(registry->pool);
    credentials_free(&registry->credentials);
    buffer_free(&registry->authorization);
}

int registry_take_document(void *buffer, uint64_t offset, const char *data, size_t size,
                           struct error *err)
{
    struct buffer *text = buffer;
    if (offset + size > OCI_DOCUMENT_MAX)
        return fail(err, "the registry's reply is larger than the limit of %s",
                    text_size(OCI_DOCUMENT_MAX).text);
    buffer_resize(text, min_u64(offset, text->size));
    buffer_add(text, data, size);
    return text->failed ? fail_memory(err) : 0;
}

static void add_basic(struct buffer *out, const struct credentials *credentials)
{
    AUTO_BUFFER struct buffer pair = {0};
    buffer_printf(&pair, "%s:%s", credentials->user, credentials->secret);
    buffer_add_text(out, "Basic ");
    size_t size = BASE64_ENCODE_RAW_LENGTH(pair.size);
    char *end = buffer_reserve(out, size);
    if (end && !pair.failed) {
        base64_encode_raw(end, pair.size, (const uint8_t *)pair.data);
        buffer_resize(out, out->size + size);
    }
}

static void add_parameter(struct buffer *query, const char *name, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);
    buffer_printf(query, "%s%s=%s", query->size ? "&" : "", name, escaped ? escaped : "");
    curl_free(escaped);
}

static int fail_status(const struct registry *registry, const struct http_reply *reply,
                       struct error *err)
{
    AUTO_JSON cJSON *body = cJSON_Parse(reply->complaint);
    const char *message =
        json_text(cJSON_GetArrayItem(oci_array(body, "errors"), 0), "message", "");
    const char *host = registry->reference.host;
    if (reply->left_origin)
        return fail(err,
                    "%s sent the request on to %s, which answered with status %ld. A login is "
                    "for the registry alone, so none went there",
                    host, reply->origin, reply->status);
    error_set(err, "%s answered with status %ld%s%.200s%s", host, reply->status,
              *message ? " (" : "", message, *message ? ")" : "");
    if (reply->status == 404)
        return fail_advise(err, "Check the image's name and tag");
    if (reply->status != 401 && reply->status != 403)
        return -1;
    if (registry->credentials.secret)
        return fail_advise(err, "Check the name, and the login for it in Docker's configuration");
    return fail_advise(err, "Check the name, or log in with `docker login %s`", host);
}

/* The scope is this client's own choice, so that a token is good for no more than the pull. */
static int fetch_token(struct registry *registry, const char *url, struct http_reply *reply,
                       struct error *err)
{
    const struct credentials *login = &registry->credentials;
    AUTO_BUFFER struct buffer realm = {0}, service = {0}, query = {0}, basic = {0}, body = {0};
    if (!http_challenge_value(reply->challenge, "realm", &realm) ||
        !http_may_lead_to(url, buffer_text(&realm)))
        return fail(err, "the registry names no token server, or one that is not safe to use");
    if (http_challenge_value(reply->challenge, "service", &service))
        add_parameter(&query, "service", buffer_text(&service));
    add_parameter(&query, "scope",
                  path_format("repository:%s:pull", registry->reference.repository).text);
    if (login->is_token) {
        add_parameter(&query, "grant_type", "refresh_token");
        add_parameter(&query, "client_id", "scant");
        add_parameter(&query, "refresh_token", login->secret);
    } else {
        buffer_printf(&realm, "%c%s", strchr(realm.data, '?') ? '&' : '?', buffer_text(&query));
        if (login->secret)
            add_basic(&basic, login);
    }
    struct http_request request = {buffer_text(&realm), basic.data,
                                   .form = login->is_token ? query.data : NULL,
                                   .take = registry_take_document, .context = &body};
    if (http_fetch(registry->pool, &request, reply, err) < 0)
        return -1;
    if (reply->status != 200)
        return fail_status(registry, reply, err);
    AUTO_JSON cJSON *json = cJSON_Parse(buffer_text(&body));
    const char *token = json_text(json, "token", "");
    token = *token ? token : json_text(json, "access_token", "");
    buffer_printf(&registry->authorization, "Bearer %s", token);
    return *token ? 0 : fail(err, "the registry's token server gave no token");
}

static int log_in(struct registry *registry, const char *url, struct http_reply *reply,
                  struct error *err)
{
    if (!registry->has_looked_for_credentials &&
        credentials_find(registry->reference.host, &registry->credentials, err) < 0)
        return -1;
    registry->has_looked_for_credentials = true;
    buffer_free(&registry->authorization);
    if (strncasecmp(reply->challenge, "Bearer", strlen("Bearer")) == 0)
        return fetch_token(registry, url, reply, err);
    if (!registry->credentials.secret)
        return fail_status(registry, reply, err);
    add_basic(&registry->authorization, &registry->credentials);
    return 0;
}

struct download {
    const char *path;
    struct http_request request;
    int (*take)(void *, uint64_t, const char *, size_t, struct error *);
    void *context;
    uint64_t reached;
};

static int take_and_count(void *context, uint64_t offset, const char *data, size_t size,
                          struct error *err)
{
    struct download *download = context;
    download->reached = offset + size;
    return download->take(download->context, offset, data, size, err);
}

/* Logs in when asked, also when a token has expired halfway through a pull. */
static int attempt(struct registry *registry, struct download *download, struct http_reply *reply,
                   struct error *err)
{
    const struct reference *reference = &registry->reference;
    const char *host = strcmp(reference->host, DOCKER_HUB) == 0 ? DOCKER_HUB_API : reference->host;
    struct path url = path_format("%s://%s/v2/%s/%s", registry->scheme, host, reference->repository,
                                  download->path);
    struct http_request request = download->request;
    request.url = url.text;
    for (bool may_log_in = true;; may_log_in = false) {
        request.authorization = registry->authorization.data;
        if (http_fetch(registry->pool, &request, reply, err) < 0)
            return -1;
        if (reply->status == 200 || reply->status == 206)
            return 0;
        if (reply->status != 401 || reply->left_origin || !may_log_in)
            return fail_status(registry, reply, err);
        if (log_in(registry, url.text, reply, err) < 0)
            return -1;
    }
}

static bool is_passing(const struct http_reply *reply)
{
    switch (reply->failure) {
    case CURLE_OK:
        return reply->status == 408 || reply->status == 429 || reply->status >= 500;
    case CURLE_PARTIAL_FILE:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return true;
    default:
        return false;
    }
}

/* Only a registry on this machine may do without TLS. */
static bool falls_back_to_plain(struct registry *registry, const struct http_reply *reply)
{
    if (reply->failure != CURLE_SSL_CONNECT_ERROR || reply->left_origin ||
        registry->has_looked_for_credentials || strcmp(registry->scheme, "https") != 0 ||
        !http_is_loopback(path_format("https://%s/", registry->reference.host).text))
        return false;
    registry->scheme = "http";
    return true;
}

int registry_get(struct registry *registry, const char *path, const char *accept,
                 int (*take)(void *, uint64_t, const char *, size_t, struct error *), void *context,
                 struct error *err)
{
    struct download download = {path, {.accept = accept, .take = take_and_count}, take, context};
    download.request.context = &download;
    struct http_reply reply;
    for (unsigned failures = 0; attempt(registry, &download, &reply, err) < 0;) {
        if (falls_back_to_plain(registry, &reply))
            continue;
        if (reply.failure == CURLE_PEER_FAILED_VERIFICATION)
            return fail_advise(err, "If it has a CA of its own, name that in SSL_CERT_FILE");
        if (!is_passing(&reply))
            return -1;
        if (++failures == REGISTRY_ATTEMPTS)
            return fail_advise(err, "Gave up after %d attempts", REGISTRY_ATTEMPTS);
        clock_sleep(max_u64(FIRST_WAIT << failures >> 1,
                            min_u64(reply.retry_after, REGISTRY_WAIT_MAX) * SECOND));
        /* A tag's manifest may change between attempts, but a blob cannot. */
        download.request.resume_at = text_starts_with(path, "blobs/") ? download.reached : 0;
    }
    return 0;
}
