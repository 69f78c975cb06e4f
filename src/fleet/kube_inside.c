/* The API server as a pod reaches it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/transfer.h"
#include "fleet/kube.h"

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"

int kube_inside_open(struct kube *kube, struct error *err)
{
    AUTO_BUFFER struct buffer namespace = {0};
    if (file_read(AT_FDCWD, ACCOUNT "namespace", KIB, &namespace, err) < 0)
        return fail_advise(err, "The pod needs its service account");
    if (!*kube->namespace)
        text_copy(kube->namespace, sizeof kube->namespace, buffer_text(&namespace));
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != 0 || !(kube->inside = transfer_pool()))
        return fail(err, "libcurl cannot start");
    return 0;
}

static size_t take_part(char *data, size_t unit, size_t count, void *context)
{
    struct buffer *answer = context;
    if (!answer || answer->size > KUBE_ANSWER_MAX)
        return 0;
    buffer_add(answer, data, unit * count);
    return unit * count;
}

static int explain(long status, const struct buffer *answer, struct error *err)
{
    AUTO_JSON cJSON *json = answer ? cJSON_Parse(buffer_text(answer)) : NULL;
    error_set(err, "the API server said %ld: %s", status, json_text(json, "message", "no more"));
    err->code = status == 404                    ? ENOENT
                : status == 409                  ? EEXIST
                : status == 403                  ? EACCES
                : status == 429 || status >= 500 ? EAGAIN
                                                 : 0;
    return -1;
}

/* The token is read each time, since the kubelet renews it. */
int kube_inside_send(struct kube *kube, const struct kube_request *request, struct error *err)
{
    AUTO_TRANSFER CURL *curl = transfer_open(kube->inside);
    if (!curl)
        return fail_memory(err);
    AUTO_BUFFER struct buffer url = {0}, login = {0};
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    host = host ? host : "";
    buffer_printf(&url, strchr(host, ':') ? "https://[%s]:%s%s" : "https://%s:%s%s", host,
                  port ? port : "443", request->path);
    buffer_add_text(&login, "Authorization: Bearer ");
    if (file_read(AT_FDCWD, ACCOUNT "token", MIB, &login, err) < 0)
        return -1;
    struct curl_slist type = {"Content-Type: application/json"}, headers = {login.data, &type};
    curl_easy_setopt(curl, CURLOPT_CAINFO, ACCOUNT "ca.crt");
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)kube->was_unanswered);
    curl_easy_setopt(curl, CURLOPT_URL, url.data);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &headers);
    if (request->body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body->data);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(kube->timeout / MILLISECOND));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_part);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request->answer);
    CURLcode result = curl_easy_perform(curl);
    kube->was_unanswered = result != CURLE_OK && (result != CURLE_WRITE_ERROR || request->answer);
    if (kube->was_unanswered) {
        error_set(err, "the API server does not answer: %s", curl_easy_strerror(result));
        err->code = EAGAIN;
        return -1;
    }
    long status = 0;
    struct curl_header *date;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    kube->server_time = curl_easy_header(curl, "Date", 0, CURLH_HEADER, -1, &date) == CURLHE_OK
                            ? curl_getdate(date->value, NULL)
                            : time(NULL);
    return status / 100 == 2 ? 0 : explain(status, request->answer, err);
}
