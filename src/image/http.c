#include "image/http.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "image/path.h"

#define CHALLENGE_HEADER "www-authenticate:"
#define OTHER_BODY_MAX MIB /* of a redirect or an error */

struct transfer {
    CURL *curl;
    const struct http_request *request;
    struct http_reply *reply;
    uint64_t received;
    struct error *err;
    bool failed;
};

/* "" if the URL cannot be parsed. */
static struct path url_part(const char *url, CURLUPart part)
{
    CURLU *parsed = curl_url();
    char *text = NULL;
    if (parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parsed, part, &text, CURLU_DEFAULT_PORT);
    struct path result = path_format("%s", text ? text : "");
    curl_free(text);
    curl_url_cleanup(parsed);
    return result;
}

static bool same_origin(const char *one, const char *other)
{
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (strcasecmp(url_part(one, parts[i]).text, url_part(other, parts[i]).text) != 0)
            return false;
    return true;
}

bool http_is_loopback(const char *url)
{
    struct path host = url_part(url, CURLUPART_HOST);
    uint8_t address[4];
    return strcasecmp(host.text, "localhost") == 0 || strcmp(host.text, "[::1]") == 0 ||
           (inet_pton(AF_INET, host.text, address) == 1 && address[0] == IN_LOOPBACKNET);
}

bool http_may_lead_to(const char *from, const char *to)
{
    struct path scheme = url_part(to, CURLUPART_SCHEME);
    bool is_secure = strcmp(scheme.text, "https") == 0;
    if (!http_is_loopback(to))
        return is_secure;
    return http_is_loopback(from) && (is_secure || strcmp(scheme.text, "http") == 0);
}

/* Adds a token or a quoted string to `value`, and returns what follows it. */
static const char *take_value(const char *at, struct buffer *value)
{
    if (*at != '"') {
        buffer_add(value, at, strcspn(at, ", "));
        return at + strcspn(at, ", ");
    }
    for (at++; *at && *at != '"'; at++) {
        at += *at == '\\' && at[1];
        buffer_add(value, at, 1);
    }
    return at + (*at == '"');
}

bool http_challenge_value(const char *challenge, const char *name, struct buffer *value)
{
    for (const char *at = challenge; *(at += strspn(at, ", "));) {
        size_t length = strcspn(at, "=, ");
        bool matches = length == strlen(name) && strncasecmp(at, name, length) == 0;
        at += length;
        if (*at != '=')
            continue;
        buffer_resize(value, 0);
        at = take_value(at + 1, value);
        if (matches)
            return !value->failed;
    }
    return false;
}

static size_t take_header(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    struct http_reply *reply = ((struct transfer *)context)->reply;
    size_t skip = strlen(CHALLENGE_HEADER), end = size;
    if (size <= skip || strncasecmp(data, CHALLENGE_HEADER, skip) != 0 ||
        strncasecmp(reply->challenge, "Bearer", strlen("Bearer")) == 0)
        return size;
    while (skip < end && data[skip] == ' ')
        skip++;
    while (end > skip && strchr("\r\n", data[end - 1]))
        end--;
    snprintf(reply->challenge, sizeof reply->challenge, "%.*s", (int)(end - skip), data + skip);
    return size;
}

static size_t take_body(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    struct http_reply *reply = transfer->reply;
    uint64_t offset = transfer->received;
    transfer->received += size;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    if (reply->status != 200 && reply->status != 206) {
        if (offset < sizeof reply->complaint - 1)
            memcpy(reply->complaint + offset, data,
                   min_u64(size, sizeof reply->complaint - 1 - offset));
        return transfer->received > OTHER_BODY_MAX ? 0 : size;
    }
    offset += reply->status == 206 ? request->resume_at : 0;
    transfer->failed = request->take(request->context, offset, data, size, transfer->err) < 0;
    return transfer->failed ? 0 : size;
}

static bool add_header(struct curl_slist **headers, const char *name, const char *value)
{
    AUTO_BUFFER struct buffer line = {0};
    if (!value)
        return true;
    buffer_printf(&line, "%s: %s", name, value);
    struct curl_slist *longer =
        line.failed || strpbrk(value, "\r\n") ? NULL : curl_slist_append(*headers, line.data);
    *headers = longer ? longer : *headers;
    return longer != NULL;
}

static void set_options(struct transfer *transfer, const char *url)
{
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "scant/" SCANT_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)HTTP_STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)HTTP_STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (http_is_loopback(url))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    const char *roots = getenv("SSL_CERT_FILE");
    if (roots && *roots)
        curl_easy_setopt(curl, CURLOPT_CAINFO, roots);
    if (transfer->request->form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, transfer->request->form);
}

static int fetch_once(CURL *curl, const struct http_request *request, const char *url,
                      struct http_reply *reply, struct error *err)
{
    *reply = (struct http_reply){.left_origin = !same_origin(request->url, url)};
    const char *host = strstr(url, "://");
    host = host ? host + strlen("://") : url;
    text_copy(reply->origin, min_u64(sizeof reply->origin, strcspn(host, "/?#") + 1), host);
    struct transfer transfer = {curl, request, reply, .err = err};
    struct curl_slist *headers = NULL;
    struct path range = path_format("bytes=%ju-", (uintmax_t)request->resume_at);
    if (!add_header(&headers, "Accept", request->accept) ||
        !add_header(&headers, "Range", request->resume_at ? range.text : NULL) ||
        !add_header(&headers, "Authorization",
                    reply->left_origin ? NULL : request->authorization)) {
        curl_slist_free_all(headers);
        return fail(err, "the registry's token cannot be sent in a header");
    }
    char cause[CURL_ERROR_SIZE] = "";
    curl_off_t wait = 0;
    set_options(&transfer, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    reply->failure = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &wait);
    reply->retry_after = wait > 0 ? (uint64_t)wait : 0;
    curl_slist_free_all(headers);
    if (transfer.failed || reply->failure == CURLE_OK)
        return transfer.failed ? -1 : 0;
    /* Only the host is named, because a URL may hold a signature. */
    return fail(err, "%s: %s", url_part(url, CURLUPART_HOST).text,
                *cause ? cause : curl_easy_strerror(reply->failure));
}

int http_fetch(CURLSH *pool, const struct http_request *request, struct http_reply *reply,
               struct error *err)
{
    AUTO_BUFFER struct buffer url = {0};
    buffer_add_text(&url, request->url);
    for (int hops = 0; hops <= HTTP_REDIRECTS_MAX; hops++) {
        char *next = NULL;
        AUTO_TRANSFER CURL *curl = transfer_open(pool);
        if (!curl)
            return fail_memory(err);
        if (fetch_once(curl, request, buffer_text(&url), reply, err) < 0)
            return -1;
        curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &next);
        if (!next || request->form)
            return 0;
        if (!http_may_lead_to(buffer_text(&url), next))
            return fail(err,
                        "refusing a redirect to %s://%s, which is not HTTPS or is this machine",
                        url_part(next, CURLUPART_SCHEME).text, url_part(next, CURLUPART_HOST).text);
        buffer_resize(&url, 0);
        buffer_add_text(&url, next);
    }
    return fail(err, "the registry redirects more than %d times", HTTP_REDIRECTS_MAX);
}
