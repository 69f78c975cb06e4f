/* The live stage as a snapshot stores it: a head, its nodes, its entries and its claims. Kept
 * snapshots have this, so a change needs a new version beside it. */
#pragma once

#include "stage/node.h"

#define STORED_VERSION 1

struct stored_head {
    uint64_t version, owner;
    uint64_t last_id, last_file, last_time, taken, journal_size;
    uint64_t bytes, files, base_bytes, base_files;
    uint64_t node_count, entry_count, claim_count;
};

/* The bits of `flags`, from the lowest. Add to the end only. */
#define STORED_NODE_FLAGS(X)                                                                       \
    X(kept) X(was_read) X(stale) X(outdated) X(reads_base) X(shares_base) X(orphan) X(in_journal)
#define STORED_FOLDER_FLAGS(X) X(listed) X(shown) X(has_hidden) X(has_objects)
#define STORED_ENTRY_FLAGS(X) X(unseen) X(doubt) X(covers)

/* The host's folders come first, each after its origin. A node is followed by its name on the host
 * or its target, by a struct stored_folder if it is one, and by a name and a value for each
 * extended attribute. Each text or value is its size, its bytes and a NUL. */
struct stored_node {
    uint64_t id, origin, holds, flags, is_held;
    uint64_t inode, size, bytes_used, times[3][2];
    uint32_t mode, user, group, links, device, xattr_count;
    uint64_t content, charged, base;
    struct host_state seen, shown;
};

struct stored_folder {
    uint64_t flags, last_position, lost_name, repository, index_place;
};

/* Followed by its name. A folder's own entry comes before those in it. */
struct stored_entry {
    uint64_t folder, node, position, flags;
};

/* Followed by its path. */
struct stored_claim {
    struct host_state seen;
    uint64_t base, node;
};
