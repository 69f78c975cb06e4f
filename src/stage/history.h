/* The tree that a journal describes. It holds only what the guest changed and the folders above. */
#pragma once

#include <sys/queue.h>

#include "base/error.h"
#include "stage/host.h"
#include "stage/table.h"

struct past_name {
    struct table_link link;
    LIST_ENTRY(past_name) siblings;
    struct past_node *folder, *node; /* no node: a host name that the guest took away */
    struct past_node *host;          /* what the host had under this name, if the journal says */
    char text[];
};

struct past_node {
    struct table_link link;
    LIST_HEAD(, past_name) names;
    LIST_ENTRY(past_node) hosts;
    uint64_t id, name_count;
    struct host_state seen; /* mode 0 for a new node */
    uint32_t mode;
    bool has_content;
    bool visited, moved; /* for whoever walks the tree */
    char text[];         /* a host node's path there, or a new symlink's target */
};

struct history {
    struct table nodes, names;
    LIST_HEAD(, past_node) hosts; /* all but the top */
    struct past_node *top;
    uint64_t seed, memory;
};

void history_free(struct history *history);
#define AUTO_HISTORY __attribute__((cleanup(history_free)))

int history_read(struct history *history, int journal, struct error *err);
struct past_name *history_find(struct history *history, const struct past_node *folder,
                               const char *name);
