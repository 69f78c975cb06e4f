/* A pull from a registry. The input is its answers, one for each request, with a byte 0x01 between
 * them. Whatever host they name, libcurl is sent to one Unix socket, and TLS fails at once. */
#include "fuzz.h"

#include <sys/un.h>
#include <time.h>

#include "image/progress.h"
#include "image/pull.h"
#include "image/registry.h"
#include "peer.h"

#define REGISTRY "127.0.0.1:1"
#define SOCKET "registry"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
CURLcode __real_curl_easy_perform(CURL *curl);
CURLcode __wrap_curl_easy_perform(CURL *curl);
int __wrap_nanosleep(const struct timespec *span, struct timespec *left);

CURLcode __wrap_curl_easy_perform(CURL *curl)
{
    char *url = NULL;
    require(curl_easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &url) == CURLE_OK && url);
    if (strncasecmp(url, "https:", strlen("https:")) == 0)
        return CURLE_SSL_CONNECT_ERROR;
    require(http_is_loopback(url));
    require(curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, SOCKET) == CURLE_OK);
    require(curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L) == CURLE_OK);
    return __real_curl_easy_perform(curl);
}

int __wrap_nanosleep(const struct timespec *span, struct timespec *left)
{
    (void)left;
    require(span->tv_sec <= REGISTRY_WAIT_MAX);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void check_request(const char *request)
{
    require(!strstr(request, "\r\nAuthorization: Bearer") ||
            strstr(request, "\r\nHost: " REGISTRY "\r\n"));
}

void fuzz_setup(void)
{
    struct sockaddr_un address = {AF_UNIX, SOCKET};
    require(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    progress_set_style("quiet");
    peer_start((struct sockaddr *)&address, sizeof address, check_request);
}

void fuzz_one(struct input *in)
{
    AUTO_STRINGS struct strings blobs = {0};
    AUTO_CLOSE int spool = scratch_file("", 0);
    struct error err = {0};
    peer_answer_with(*in);
    int result = pull_download(REGISTRY "/image:tag", spool, &blobs, &err);
    require(result == 0 ? blobs.count > 0 : *err.text != '\0');
    peer_answer_with((struct input){in->data, 0});
}
