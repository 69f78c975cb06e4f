#include "review/objects.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "jail/jail.h"
#include "stage/host.h"

#define SPOOL_NAME "objects.spool"

/* What the jailed process says goes through a pipe, and so is escaped like any other error. */
static int run_verifier(const struct objects_request *request, int spool, struct error *err)
{
    char host[PATH_MAX], tip[GIT_OID_HEXSZ + 1], complaint[ERROR_TEXT_MAX / 2] = "";
    AUTO_FREE char *program = paths_libexec("scant-review", err);
    int ends[2];
    if (!program)
        return -1;
    if (host_path_join(host, git_repository_commondir(request->repository), "objects") < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "start the check of the guest's commits");
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    git_oid_tostr(tip, sizeof tip, &request->tip);
    char *argv[] = {"scant-review", "verify", (char *)request->quarantine, host, tip, NULL};
    int fds[] = {-1, spool, writer};
    struct process_spec spec = {.path = program, .argv = argv, .fds = fds, .fd_count = 3};
    struct process child;
    if (jail_spawn(&spec, false, &child, err) < 0)
        return -1;
    close_fd(&writer);
    read_full(reader, complaint, sizeof complaint - 1);
    close_fd(&reader);
    int status = process_wait(&child);
    if (status == 0)
        return 0;
    complaint[strcspn(complaint, "\n")] = '\0';
    const char *cause = strchr(complaint, ' ');
    if (!cause)
        return fail(err, "the check of the guest's commits ended with status %d", status);
    return fail(err, "the guest's commits do not pass the check:%s", cause);
}

static int store(git_odb *odb, const struct object_head *head, int spool, struct error *err)
{
    AUTO_FREE char *data = malloc(head->size + 1);
    git_oid id;
    if (!data)
        return fail_memory(err);
    if (read_full(spool, data, head->size) != (ssize_t)head->size ||
        git_odb_hash(&id, data, head->size, head->type) < 0 || !git_oid_equal(&id, &head->id))
        return fail(err, "the object %s does not match its name", git_oid_tostr_s(&head->id));
    if (odb && git_odb_write(&id, odb, data, head->size, head->type) < 0)
        return fail_git(err, "store the object %s", git_oid_tostr_s(&head->id));
    return 0;
}

int objects_import(const struct objects_request *request, size_t *commits, struct error *err)
{
    AUTO_CLOSE int spool =
        open_beneath(request->scratch, SPOOL_NAME, O_RDWR | O_CREAT | O_TRUNC, 0600);
    if (spool < 0 || unlinkat(request->scratch, SPOOL_NAME, 0) < 0)
        return fail_errno(err, "make room for the guest's commits");
    AUTO_GIT(git_odb) odb = NULL;
    if (!request->dry_run && git_repository_odb(&odb, request->repository) < 0)
        return fail_git(err, "open the repository's objects");
    if (run_verifier(request, spool, err) < 0 ||
        jail_confine_writes((int[]){request->folder, request->scratch}, 2, err) < 0)
        return -1;
    struct object_head head;
    ssize_t got = lseek(spool, 0, SEEK_SET);
    while (got >= 0 && (got = read_full(spool, &head, sizeof head)) == sizeof head) {
        if (head.size > OBJECT_SIZE_MAX || head.type < GIT_OBJECT_COMMIT ||
            head.type > GIT_OBJECT_BLOB)
            break;
        if (store(odb, &head, spool, err) < 0)
            return -1;
        *commits += head.type == GIT_OBJECT_COMMIT;
    }
    return got == 0 ? 0 : fail(err, "the checked objects cannot be read back");
}
