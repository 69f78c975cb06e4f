/* Finds the pages that a start writes, so that later starts can have them ahead. The rehearsal runs
 * nothing of the image's, and no real run is asked: that would be a way from one run to the next.
 */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"
#include "engine/internal.h"
#include "guest_protocol.h"

#define PATIENCE_MS 30000
#define COMMAND 1

static void add_frame(struct buffer *out, uint32_t type, const void *body, size_t size)
{
    buffer_add(out, &(struct guest_frame){type, COMMAND, (uint32_t)size},
               sizeof(struct guest_frame));
    buffer_add(out, body, size);
}

/* The command is init's own program, which under this name only complains. */
static bool send_start(int channel, bool has_mount)
{
    static const char words[] = "/\0/proc/self/exe";
    AUTO_BUFFER struct buffer frames = {0}, command = {0};
    struct guest_setup setup = {clock_read(CLOCK_REALTIME),
                                .flags = has_mount ? GUEST_HAS_WORKSPACE : 0};
    struct guest_exec request = {GUEST_EXEC_LAST, 1, .user = {GUEST_UID, GUEST_UID}};
    buffer_add(&command, &request, sizeof request);
    buffer_add(&command, words, sizeof words);
    add_frame(&frames, GUEST_SETUP, &setup, sizeof setup);
    add_frame(&frames, GUEST_DOORS, "", 0);
    add_frame(&frames, GUEST_EXEC, command.data, command.size);
    return !command.failed &&
           send(channel, frames.data, frames.size, MSG_NOSIGNAL) == (ssize_t)frames.size;
}

static bool play(int port, bool has_mount)
{
    AUTO_FDS struct message_fds channel = {0}, streams = {0};
    char byte;
    if (!wait_for(port, POLLIN, PATIENCE_MS) || message_receive(port, &byte, 1, &channel, 0) != 1 ||
        channel.count != 1)
        return false;
    for (uint32_t fd = 0; fd < 3; fd++, streams.count += 2) {
        int *ends = streams.fds + streams.count;
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
            return false;
        (void)write_full(ends[0], &(struct guest_stream){COMMAND, fd}, sizeof(struct guest_stream));
        vmm_ask(port, 0, &(struct message_fds){{ends[1]}, 1});
    }
    return send_start(channel.fds[0], has_mount) && wait_for(channel.fds[0], POLLIN, PATIENCE_MS);
}

static void note_pages(int control, pid_t vmm, int file)
{
    struct vmm_event event = {0};
    AUTO_CLOSE int pagemap = vmm_open_pagemap(vmm, &(struct error){0});
    if (pagemap < 0 ||
        vmm_ask(control, VMM_SAVE_HOT, &(struct message_fds){{file, pagemap}, 2}) < 0)
        return;
    while (event.type != VMM_SAVED && wait_for(control, POLLIN, PATIENCE_MS) &&
           vmm_next_event(control, &event, NULL) > 0)
        continue;
}

/* scant's own boot files stand in for a workspace. */
void template_rehearse(const struct plan *plan, struct vmm_files *files, int folder, int file)
{
    struct error ignored;
    struct vmm_config config = {VMM_KVM, .resumes = true};
    struct fuse_settings fuse = {GUEST_UID, .descriptors = 64};
    struct guest_parts parts = {.port_count = 1, .fuse = &fuse, .extra = -1};
    struct process process;
    AUTO_FREE char *boot = paths_libexec("boot", &ignored);
    AUTO_CLOSE int layer = files->fds[VMM_FD_LAYER] = vmm_open_layer(folder, &ignored);
    AUTO_CLOSE int port = -1, theirs = -1;
    if (!boot || layer < 0 || message_pair(&port, &theirs) < 0 ||
        vmm_configure(&config, plan, files->fds[VMM_FD_IMAGE], &parts, &ignored) < 0 ||
        !realpath(boot, config.workspace))
        return;
    if (!config.has_mount)
        config.workspace[0] = '\0';
    files->fds[VMM_FD_TEMPLATE] = -1;
    files->fds[files->count++] = theirs;
    AUTO_CLOSE int control = vmm_spawn(files, &process, &ignored);
    if (control < 0)
        return;
    close_fd(&theirs);
    if (chain_send(control, &(struct saved_link){.state = file, .disk = -1}, &ignored) == 0 &&
        vmm_send_config(control, &config, NULL, &ignored) == 0 && play(port, config.has_mount))
        note_pages(control, process.pid, file);
    process_end(&process);
}
