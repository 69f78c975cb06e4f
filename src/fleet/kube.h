/* Kubernetes' API, as JSON. In a pod it is reached with the pod's account; elsewhere by kubectl, so
 * that any login works. An error's code is ENOENT, EEXIST or EACCES if the server said so, and
 * EAGAIN if a later try may do better. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/json.h"

#define KUBE_ANSWER_MAX (256u << 20)

struct kube {
    char namespace[64];
    const char *context; /* or NULL */
    void *inside;        /* libcurl's connections, in a pod */
    bool was_unanswered; /* so those are not to be trusted */
    uint64_t timeout;    /* of one request */
    unsigned retries;
    time_t server_time; /* of the last answer; only in a pod */
};

/* Either name may be NULL. */
int kube_open(struct kube *kube, const char *namespace, const char *context, bool must_be_inside,
              struct error *err);

/* With "apiVersion", "kind" and "metadata", whose "labels" are there to add to. */
cJSON *kube_object(const char *kind, const char *name);
/* A member's member, as in "metadata.name", or NULL. */
cJSON *kube_at(const cJSON *object, const char *path);
const char *kube_text(const cJSON *object, const char *path); /* "" if there is none */
double kube_number(const cJSON *object, const char *path);

cJSON *kube_get(struct kube *kube, const char *kind, const char *name, struct error *err);
int kube_create(struct kube *kube, const cJSON *object, bool is_trial, struct error *err);
int kube_replace(struct kube *kube, const cJSON *object, struct error *err);
/* Creates or replaces. */
int kube_put(struct kube *kube, cJSON *object, struct error *err);
/* A query is "labelSelector=...", encoded for a URL. */
cJSON *kube_list(struct kube *kube, const char *kind, const char *query, struct error *err);
int kube_delete(struct kube *kube, const char *kind, const char *query, struct error *err);
/* The same list, a page at a time. */
typedef int kube_visitor(void *context, cJSON *item, struct error *err);
int kube_each(struct kube *kube, const char *kind, const char *query, kube_visitor *visit,
              void *context, struct error *err);
/* In a pod: returns 0 when `list` is out of date, or after about that many seconds. */
int kube_watch(struct kube *kube, const char *kind, const char *query, const cJSON *list,
               unsigned seconds, struct error *err);

/* The two ways. With no `answer`, the request ends at its first byte. */
struct kube_request {
    const char *method, *path;
    const struct buffer *body; /* or NULL */
    struct buffer *answer;
};
int kube_inside_open(struct kube *kube, struct error *err);
int kube_inside_send(struct kube *kube, const struct kube_request *request, struct error *err);
int kube_outside_open(struct kube *kube, struct error *err);
int kube_outside_send(struct kube *kube, const struct kube_request *request, struct error *err);
/* Whether a name is a DNS label of at most `most` characters. */
bool kube_is_label(const char *name, size_t most);
