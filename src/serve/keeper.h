/* What the keeper's files share. Each sandbox, snapshot and pooled guest is an entry: a JSON
 * object, whose members docs/serve.md lists. */
#pragma once

#include <pthread.h>

#include "base/clock.h"
#include "serve/calls.h"
#include "serve/serve.h"

#define ENTRY_VERSION 1
#define KEEPER_KEPT_MAX 256         /* paused sandboxes and snapshots of one key */
#define KEEPER_LEASE (300 * SECOND) /* of a guest that is starting, or is in the pool */

#define POOLED "pooled"
#define RUNNING "running"
#define PAUSED "paused"
#define SNAPSHOT "snapshot"

struct keeper {
    const struct serve_settings *settings;
    pthread_mutex_t lock; /* over all below. It is let go while a run is waited for */
    pthread_cond_t changed;
    cJSON *entries;
    int folder;
    bool is_draining, is_over;
    size_t leaving; /* entries whose runs are being ended */
    uint64_t next_request[2][SERVE_KEYS_MAX];
    uint64_t requests, refusals, created, from_pool;
};

extern struct keeper keeper;

#define EACH_ENTRY(entry)                                                                          \
    for (cJSON *entry = keeper.entries->child; entry; entry = entry->next) // NOLINT(*-parentheses)

/* keeper_table.c. All are called with the lock held. */
bool entry_is(const cJSON *entry, const char *key, const char *text);
/* A busy one is in the hands of one thread, and nobody else changes or frees it. */
bool entry_is_busy(const cJSON *entry);
void entry_set_busy(cJSON *entry, bool is_busy);
const struct template *entry_template(const cJSON *entry);
/* Adds a busy one, if the limits leave room for its guest. With `like`, it has that one's facts. */
cJSON *entry_add(const cJSON *like, const char *template, const char *state, struct error *err);
int entry_check_room(const struct template *template, struct error *err);
int entry_store(const cJSON *entry, struct error *err);
/* Also removes its snapshot, and kills its run. */
void entry_remove(cJSON *entry);
/* How long its run has left, or 0 if that is over. */
uint64_t entry_time_left(const cJSON *entry);
int entry_set_timeout(const cJSON *entry, uint64_t timeout, struct error *err);
/* Gives a busy one a run, from the kept snapshot `from` unless that is NULL. */
int entry_start(cJSON *entry, const char *from, struct error *err);
int entries_load(struct error *err);

struct call {
    const struct control_header *header;
    char *const *words; /* after the credentials */
    size_t count;
    const char *owner; /* the digest of a key */
    cJSON *entry, *result;
    struct message_fds *fds;
};

/* keeper_sandboxes.c. The first two find the caller's own, and can wait until it is not busy. */
cJSON *sandbox_find(const struct call *call, const char *key, const char *text, bool is_snapshot,
                    bool waits);
cJSON *sandbox_find_snapshot(const struct call *call, const char *name);
bool sandbox_is_gone(const cJSON *entry);
typedef int call_answer(struct call *call, struct error *err);
call_answer sandbox_create, sandbox_get, sandbox_list, sandbox_end, sandbox_set_timeout,
    sandbox_connect, sandbox_pause, sandbox_snapshot, sandbox_fork;

/* keeper_calls.c */
int keeper_answer(const struct control_message *call, struct control_message *answer,
                  struct error *err);
