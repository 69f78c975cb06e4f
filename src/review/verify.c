/* The jailed half of objects.h. */
#include "review/objects.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/rlimit.h"
#include "base/text.h"
#include "jail/jail.h"
#include "stage/host.h"
#include "stage/table.h"

#define MEMORY_MAX (8 * GIB)
#define CPU_SECONDS_MAX 1800

struct visit {
    struct table_link link;
    git_oid id;
    git_object_t type;
    bool opened, written;
};

struct walk {
    git_odb *host, *all;
    git_repository *repository;
    struct table visits;
    struct buffer stack; /* of pointers to visits */
    uint64_t seed, total;
};

static int push(struct walk *walk, const git_oid *id, git_object_t type, struct error *err)
{
    uint64_t hash = table_hash_bytes(walk->seed + (uint64_t)type, id, sizeof *id);
    struct visit *visit = NULL;
    for (struct table_link *link = NULL;
         !visit && (link = table_find(&walk->visits, hash, link));) {
        struct visit *known = CONTAINER_OF(link, struct visit, link);
        visit = known->type == type && git_oid_equal(&known->id, id) ? known : NULL;
    }
    if (!visit) {
        if (!(visit = calloc(1, sizeof *visit)))
            return fail_memory(err);
        *visit = (struct visit){.id = *id, .type = type};
        table_add(&walk->visits, &visit->link, hash);
    }
    if (!visit->opened)
        buffer_add(&walk->stack, &visit, sizeof(struct visit *));
    return walk->stack.failed ? fail_memory(err) : 0;
}

static const char *find_fault(const git_tree *tree, size_t index)
{
    const git_tree_entry *entry = git_tree_entry_byindex(tree, index);
    const char *name = git_tree_entry_name(entry);
    git_filemode_t mode = git_tree_entry_filemode_raw(entry);
    if (!host_name_is_valid(name, strlen(name)) || git_is_own_name(name, strlen(name)))
        return "a name that a checkout must not write";
    if (mode != git_tree_entry_filemode(entry))
        return "a mode that git does not write";
    if (mode == GIT_FILEMODE_LINK && strcasecmp(name, ".gitmodules") == 0)
        return "a symlink that git would follow";
    if (index > 0 && git_tree_entry_cmp(git_tree_entry_byindex(tree, index - 1), entry) >= 0)
        return "a name that is repeated or out of order";
    return NULL;
}

static int open_tree_object(struct walk *walk, const git_tree *tree, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
        const char *fault = find_fault(tree, i), *name = git_tree_entry_name(entry);
        if (fault)
            return fail(err, "a tree has '%.80s', %s", name, fault);
        strings_add(&names, name);
        /* A submodule's commit belongs to another repository. */
        if (git_tree_entry_type(entry) != GIT_OBJECT_COMMIT &&
            push(walk, git_tree_entry_id(entry), git_tree_entry_type(entry), err) < 0)
            return -1;
    }
    /* A symlink and a folder of one name are not neighbours in git's order. */
    strings_sort(&names);
    for (size_t i = 1; i < names.count; i++)
        if (strcmp(names.items[i - 1], names.items[i]) == 0)
            return fail(err, "a tree has '%.80s' twice", names.items[i]);
    return names.failed ? fail_memory(err) : 0;
}

/* Puts all that the object needs on the stack above it. */
static int open_object(struct walk *walk, struct visit *visit, struct error *err)
{
    const git_oid *id = &visit->id;
    size_t size;
    git_object_t type;
    visit->opened = true;
    visit->written = git_odb_exists_ext(walk->host, id, GIT_ODB_LOOKUP_NO_REFRESH);
    if (git_odb_read_header(&size, &type, visit->written ? walk->host : walk->all, id) < 0)
        return fail_git(err, "find the object %s", git_oid_tostr_s(id));
    if (type != visit->type)
        return fail(err, "%s is not a %s", git_oid_tostr_s(id),
                    git_object_type2string(visit->type));
    if (visit->written)
        return 0;
    if (size > OBJECT_SIZE_MAX || (walk->total += size) > OBJECTS_TOTAL_MAX)
        return fail(err, "an object is over %s, or all are over %s",
                    text_size(OBJECT_SIZE_MAX).text, text_size(OBJECTS_TOTAL_MAX).text);
    if (type == GIT_OBJECT_BLOB)
        return 0;
    AUTO_GIT(git_object) object = NULL;
    if (git_object_lookup(&object, walk->repository, id, type) < 0)
        return fail_git(err, "read the object %s", git_oid_tostr_s(id));
    if (type == GIT_OBJECT_TREE)
        return open_tree_object(walk, (git_tree *)object, err);
    const git_commit *commit = (git_commit *)object;
    for (unsigned i = 0; i < git_commit_parentcount(commit); i++)
        if (push(walk, git_commit_parent_id(commit, i), GIT_OBJECT_COMMIT, err) < 0)
            return -1;
    return push(walk, git_commit_tree_id(commit), GIT_OBJECT_TREE, err);
}

/* libgit2 checks the hash as it reads. */
static int write_object(struct walk *walk, struct visit *visit, struct error *err)
{
    AUTO_GIT(git_odb_object) object = NULL;
    if (git_odb_read(&object, walk->all, &visit->id) < 0)
        return fail_git(err, "read the object %s", git_oid_tostr_s(&visit->id));
    struct object_head head = {visit->id, visit->type, git_odb_object_size(object)};
    visit->written = true;
    if (write_full(STDOUT_FILENO, &head, sizeof head) < 0 ||
        write_full(STDOUT_FILENO, git_odb_object_data(object), head.size) < 0)
        return fail_errno(err, "hand on an object");
    return 0;
}

static int walk_from(struct walk *walk, const char *tip, struct error *err)
{
    git_oid id;
    if (git_oid_fromstr(&id, tip) < 0 || git_odb_open(&walk->host, "/host") < 0 ||
        git_odb_open(&walk->all, "/guest") < 0 ||
        git_repository_wrap_odb(&walk->repository, walk->all) < 0)
        return fail_git(err, "open the objects");
    if (push(walk, &id, GIT_OBJECT_COMMIT, err) < 0)
        return -1;
    while (walk->stack.size > 0) {
        struct visit *visit;
        size_t rest = walk->stack.size - sizeof(struct visit *);
        memcpy(&visit, walk->stack.data + rest, sizeof(struct visit *));
        if (visit->written)
            buffer_resize(&walk->stack, rest);
        else if ((visit->opened ? write_object : open_object)(walk, visit, err) < 0)
            return -1;
    }
    return 0;
}

static void release_visit(struct table_link *link)
{
    free(CONTAINER_OF(link, struct visit, link));
}

int objects_verify(const char *quarantine, const char *host, const char *tip, struct error *err)
{
    const struct jail_mount mounts[] = {{quarantine, "/guest", JAIL_READ},
                                        {host, "/host", JAIL_READ}};
    git_start();
    if (rlimit_lower(RLIMIT_DATA, MEMORY_MAX) < 0 ||
        rlimit_lower(RLIMIT_CPU, CPU_SECONDS_MAX) < 0 ||
        rlimit_lower(RLIMIT_FSIZE, 2 * OBJECTS_TOTAL_MAX) < 0)
        return fail_errno(err, "set the limits of the check");
    if (jail_enter(&jail_filter_review, mounts, ARRAY_SIZE(mounts), err) < 0)
        return -1;
    struct walk walk = {.seed = table_seed()};
    int result = walk_from(&walk, tip, err);
    table_clear(&walk.visits, release_visit);
    buffer_free(&walk.stack);
    git_repository_free(walk.repository);
    git_odb_free(walk.all);
    git_odb_free(walk.host);
    return result;
}
