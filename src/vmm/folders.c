/* The host's folders that the guest is served: what the jail mounts, and the server over them. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "vmm/vmm.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define DESCRIPTORS_EXPECTED 8191

/* The workspace first. Either host path may be "". */
static struct folder {
    enum share_kind kind;
    const char *host, *host_stage, *detail;
    char path[24], stage[24]; /* in the jail */
} folders[1 + FUSE_SHARES_MAX];
static size_t folder_count;

static const char *next_text(const char **at)
{
    const char *text = *at;
    *at += strlen(text) + 1;
    return text;
}

size_t vmm_list_mounts(const struct vmm_config *config, struct jail_mount *mounts)
{
    folders[0] = (struct folder){0, config->workspace, config->stage, "", "/workspace", "/stage"};
    folder_count = 1;
    for (const char *at = config->fuse.shares; *at && folder_count < ARRAY_SIZE(folders);
         folder_count++) {
        struct folder *folder = &folders[folder_count];
        folder->kind = (enum share_kind)(unsigned char)*at++;
        folder->host = next_text(&at);
        folder->host_stage = next_text(&at);
        folder->detail = next_text(&at);
        snprintf(folder->path, sizeof folder->path, "/share%u", (unsigned)folder_count);
        snprintf(folder->stage, sizeof folder->stage, "/stage%u", (unsigned)folder_count);
    }
    size_t count = 0;
    for (const struct folder *folder = folders; folder < folders + folder_count; folder++) {
        if (*folder->host)
            mounts[count++] =
                (struct jail_mount){folder->host, folder->path, JAIL_READ, .exact = true};
        if (*folder->host_stage)
            mounts[count++] = (struct jail_mount){folder->host_stage, folder->stage, JAIL_WRITE};
    }
    return count;
}

static void on_notice(void *context, const char *kind, const char *text)
{
    (void)context;
    vmm_report(VMM_NOTICE, kind, text);
}

static int open_folder(const struct folder *folder, struct fuse_share *out, struct error *err)
{
    *out = (struct fuse_share){folder->kind, -1, -1, folder->path, folder->detail};
    if (*folder->host_stage && (out->top = out->stage = open(folder->stage, FOLDER_FLAGS)) < 0)
        return fail_errno(err, "open the stage %s", folder->host_stage);
    if (!*folder->host || (out->top = open(folder->path, FOLDER_FLAGS)) >= 0)
        return 0;
    error_set_errno(err, "open the %s %s", folder == folders ? "workspace" : "folder",
                    folder->host);
    return fail_advise(err, "The jail has no privileges, so run scant as a user who owns it");
}

struct fuse_server *vmm_open_server(const struct vmm_config *config, bool has_resumed,
                                    struct error *err)
{
    struct fuse_share shares[ARRAY_SIZE(folders)] = {0};
    for (size_t i = 0; i < folder_count; i++)
        if (open_folder(&folders[i], &shares[i], err) < 0)
            return NULL;
    /* git's files are held open. Once there are threads, Linux takes milliseconds each time that it
     * doubles the table of descriptors, so it is made to do that now. */
    close(fcntl(VMM_FD_CONTROL, F_DUPFD_CLOEXEC,
                (int)min_u64(DESCRIPTORS_EXPECTED, (uint64_t)config->fuse.descriptors - 1)));
    AUTO_BUFFER struct buffer saved = {0};
    if (vmm_chain.count > 0 &&
        saved_get(vmm_chain.links[vmm_chain.count - 1].state, SAVED_STAGES, &saved, err) < 0)
        return NULL;
    struct fuse_setup setup = {.settings = &config->fuse,
                               .workspace = shares[0].top,
                               .stage = shares[0].stage,
                               .extra = config->has_extra ? VMM_FD_EXTRA : -1,
                               .notice = on_notice,
                               .path = shares[0].path,
                               .shares = shares + 1,
                               .share_count = folder_count - 1,
                               .saved = saved.size ? &saved : NULL,
                               .is_cold = !has_resumed};
    return fuse_server_open(&setup, err);
}
