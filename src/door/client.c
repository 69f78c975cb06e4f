#include "door/client.h"

#include <pthread.h>
#include <stdlib.h>

#define SPARE_CLIENTS_MAX 64
#define CONNECTIONS_PER_CLIENT 2L

static struct client *spares[SPARE_CLIENTS_MAX];
static size_t spare_count;
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;

static void client_free(struct client *client)
{
    curl_multi_cleanup(client->multi);
    free(client);
}

static struct client *take_spare_or_new(void)
{
    pthread_mutex_lock(&spares_lock);
    struct client *client = spare_count > 0 ? spares[--spare_count] : NULL;
    pthread_mutex_unlock(&spares_lock);
    if (client || !(client = malloc(sizeof *client)))
        return client;
    *client = (struct client){curl_multi_init()};
    if (client->multi &&
        !curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, CONNECTIONS_PER_CLIENT))
        return client;
    client_free(client);
    return NULL;
}

struct client *client_take(void)
{
    struct client *client = take_spare_or_new();
    if (!client || (client->easy = curl_easy_init()))
        return client;
    client_free(client);
    return NULL;
}

void client_return(struct client *client)
{
    curl_easy_cleanup(client->easy);
    pthread_mutex_lock(&spares_lock);
    bool kept = spare_count < SPARE_CLIENTS_MAX;
    if (kept)
        spares[spare_count++] = client;
    pthread_mutex_unlock(&spares_lock);
    if (!kept)
        client_free(client);
}
