/* The tree that a journal describes. It holds only what the guest changed and the folders above. */
#pragma once

#include <sys/queue.h>

#include "base/error.h"
#include "stage/host.h"
#include "stage/table.h"

/* What the host had at a path, as the guest took it. */
struct past_host {
    struct table_link link;
    LIST_ENTRY(past_host) others;
    struct host_state seen; /* mode 0 if the path is no longer of the guest's concern */
    uint64_t base;
    char path[];
};

struct past_name {
    struct table_link link;
    LIST_ENTRY(past_name) siblings;
    struct past_node *folder, *node;
    char text[];
};

struct past_node {
    struct table_link link;
    LIST_HEAD(, past_name) names;
    LIST_ENTRY(past_node) others;
    uint64_t id, name_count;
    const struct past_host *host; /* NULL for a new node */
    uint64_t content;             /* the number of the file that the guest wrote, or 0 */
    uint64_t copy;                /* of a file with the host's content as the guest has it, or 0 */
    uint32_t mode;
    bool visited, moved; /* for whoever walks the tree */
    char target[];       /* of a new symlink */
};

struct history {
    struct table nodes, names, paths;
    LIST_HEAD(, past_node) all_nodes;
    LIST_HEAD(, past_host) all_hosts;
    struct past_node *top;
    uint64_t seed, memory, taken;
};

void history_free(struct history *history);
#define AUTO_HISTORY __attribute__((cleanup(history_free)))

int history_read(struct history *history, int journal, struct error *err);
struct past_name *history_find(struct history *history, const struct past_node *folder,
                               const char *name);
struct past_host *history_find_host(struct history *history, const char *path);
