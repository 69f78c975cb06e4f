/* Extended attributes. apply never writes them, so they are kept in memory only. */
#include "stage/node.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/text.h"

struct xattr {
    struct xattr *next;
    size_t name_size, value_size; /* the name's counts its NUL */
    char bytes[];
};

static uint64_t cost(const struct xattr *xattr)
{
    return xattr ? sizeof *xattr + xattr->name_size + xattr->value_size : 0;
}

static struct xattr **find(struct node *node, const char *name)
{
    struct xattr **at = &node->xattrs;
    while (*at && strcmp((*at)->bytes, name) != 0)
        at = &(*at)->next;
    return at;
}

static uint64_t drop(struct xattr **at)
{
    AUTO_FREE struct xattr *xattr = *at;
    if (xattr)
        *at = xattr->next;
    return cost(xattr);
}

uint64_t xattrs_free(struct node *node)
{
    uint64_t freed = 0;
    while (node->xattrs)
        freed += drop(&node->xattrs);
    return freed;
}

static int check_name(const char *name)
{
    static const char *const spaces[] = {"user.", "trusted.", "security."};
    if (strlen(name) > XATTR_NAME_MAX)
        return -ERANGE;
    for (size_t i = 0; i < ARRAY_SIZE(spaces); i++)
        if (text_starts_with(name, spaces[i]))
            return name[strlen(spaces[i])] ? 0 : -EINVAL;
    return -EOPNOTSUPP;
}

int stage_set_xattr(struct stage *stage, struct node *node, const char *name, const void *value,
                    size_t size, unsigned flags)
{
    int result = check_name(name);
    if (result < 0)
        return result;
    struct xattr **at = find(node, name), head = {NULL, strlen(name) + 1, size};
    if (flags & (*at ? XATTR_CREATE : XATTR_REPLACE))
        return *at ? -EEXIST : -ENODATA;
    uint64_t total = head.name_size + size;
    for (const struct xattr *other = node->xattrs; other; other = other->next)
        total += other == *at ? 0 : other->name_size + other->value_size;
    if (total > STAGE_XATTR_BYTES_MAX)
        return -ENOSPC;
    if ((result = stage_admit_memory(stage, cost(&head))) < 0)
        return result;
    struct xattr *xattr = malloc(cost(&head));
    if (!xattr)
        return -ENOMEM;
    *xattr = head;
    memcpy(mempcpy(xattr->bytes, name, head.name_size), value, size);
    stage->memory += cost(xattr) - drop(at);
    xattr->next = *at;
    *at = xattr;
    node_touch(stage, node, false);
    return 0;
}

int stage_remove_xattr(struct stage *stage, struct node *node, const char *name)
{
    struct xattr **at = find(node, name);
    int result = check_name(name);
    if (result < 0 || (result = *at ? stage_admit(stage, 0, 0) : -ENODATA) < 0)
        return result;
    stage->memory -= drop(at);
    node_touch(stage, node, false);
    return 0;
}

ssize_t stage_get_xattr(const struct node *node, const char *name, const void **value)
{
    for (const struct xattr *xattr = node->xattrs; xattr; xattr = xattr->next) {
        if (strcmp(xattr->bytes, name) == 0) {
            *value = xattr->bytes + xattr->name_size;
            return (ssize_t)xattr->value_size;
        }
    }
    int result = check_name(name);
    return result < 0 ? result : -ENODATA;
}

size_t stage_list_xattrs(const struct node *node, char *out)
{
    char *end = out;
    for (const struct xattr *xattr = node->xattrs; xattr; xattr = xattr->next)
        end = mempcpy(end, xattr->bytes, xattr->name_size);
    return (size_t)(end - out);
}
