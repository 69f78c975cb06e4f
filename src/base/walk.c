#include "base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <unistd.h>

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int visit_all(FTS *tree, size_t top_size, walk_visitor *visit, void *context,
                     struct error *err)
{
    for (FTSENT *at; errno = 0, (at = fts_read(tree));) {
        if (at->fts_info == FTS_DP)
            continue;
        bool lost = at->fts_info == FTS_DNR || at->fts_info == FTS_ERR || at->fts_info == FTS_NS;
        const char *relative = at->fts_level ? at->fts_path + top_size : "";
        struct walk_place place = {at->fts_path, relative + strspn(relative, "/"), at->fts_name,
                                   lost ? NULL : at->fts_statp, (unsigned)at->fts_level};
        errno = at->fts_errno;
        int verdict = visit(context, &place, err);
        if (verdict < 0)
            return -1;
        if (verdict == WALK_SKIP)
            fts_set(tree, at, FTS_SKIP);
    }
    return errno ? fail_errno(err, "walk the tree") : 0;
}

int walk_tree(const char *top, walk_visitor *visit, void *context, struct error *err)
{
    FTS *tree = fts_open((char *[]){(char *)top, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
                         compare_names);
    if (!tree)
        return fail_errno(err, "%s", top);
    int result = visit_all(tree, strlen(top), visit, context, err);
    fts_close(tree);
    return result;
}

int walk_open_file(const struct walk_place *place, struct error *err)
{
    int fd = open(place->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | (place->depth ? O_NOFOLLOW : 0));
    return fd < 0 ? fail_errno(err, "%s", place->path) : fd;
}

int walk_read_link(const struct walk_place *place, char target[PATH_MAX], struct error *err)
{
    ssize_t size = readlink(place->path, target, PATH_MAX - 1);
    if (size < 0)
        return fail_errno(err, "%s", place->path);
    target[size] = '\0';
    return 0;
}
