/* Each transfer gets a libcurl handle of its own, and only connections are kept between them.
 * Before 8.1, libcurl joins a reply's folded first header to the freed last header of the handle's
 * previous reply, so any server could corrupt the heap. */
#pragma once

#include <curl/curl.h>

static inline void transfer_close(CURL **handle)
{
    curl_easy_cleanup(*handle);
}
#define AUTO_TRANSFER __attribute__((cleanup(transfer_close)))

/* Keeps the connections of one thread. Returns NULL, or what curl_share_cleanup frees. */
static inline CURLSH *transfer_pool(void)
{
    CURLSH *pool = curl_share_init();
    if (pool)
        curl_share_setopt(pool, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT);
    return pool;
}

/* Returns NULL if memory runs out. */
static inline CURL *transfer_open(CURLSH *pool)
{
    CURL *handle = curl_easy_init();
    if (handle)
        curl_easy_setopt(handle, CURLOPT_SHARE, pool);
    return handle;
}
