/* A guest's processes, from their start to their end. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "engine/internal.h"

#define PAUSE_PATIENCE (10 * SECOND)

struct guest *guest_open(const struct engine *engine, const struct plan *plan, int image,
                         const struct digest *image_digest, struct guest_origin origin,
                         const struct guest_listener *listener, struct error *err)
{
    struct guest *guest = malloc(sizeof *guest);
    if (!guest) {
        error_set(err, "out of memory");
        return NULL;
    }
    *guest = (struct guest){
        engine,          plan,         listener,         image,
        .cached.fd = -1, .log.fd = -1, .save.state = -1, .chain = saved_link_hold(origin.link)};
    struct cached_template *cached = &guest->cached;
    if (engine->ops->has_templates && !plan->no_template && !origin.link)
        template_open(cached, engine->kvm, plan, image, image_digest);
    if (cached->fd >= 0)
        guest->chain =
            saved_link_add(NULL, fcntl(cached->fd, F_DUPFD_CLOEXEC, 0), -1, &cached->why);
    guest->config.resumes =
        origin.link ? origin.resumes && engine->ops->has_templates : guest->chain != NULL;
    guest->start = guest->config.resumes ? GUEST_UNDECIDED : GUEST_BOOTS;
    if (cached->why.text[0] && (cached->is_news || plan->verbose))
        say("booting without a template: %s", cached->why.text);
    return guest;
}

bool guest_has_template(const struct guest *guest, const char **why_not)
{
    *why_not = guest->cached.why.text[0] ? guest->cached.why.text : NULL;
    return guest->cached.fd >= 0;
}

enum guest_start guest_how_started(const struct guest *guest, const char **why)
{
    *why = guest->why_cold.text;
    return guest->start;
}

int guest_add(struct guest *guest, struct member member, struct process *process, struct error *err)
{
    const struct guest_listener *listener = guest->listener;
    struct member *added = &guest->members[guest->count++];
    *added = member;
    added->guest = guest;
    added->control.ready = guest_on_events;
    added->death.fd = process->pidfd;
    added->death.ready = member.death.ready ? member.death.ready : guest_on_death;
    if (listener->hold(listener->context, process, err) < 0)
        return -1;
    if (loop_watch(listener->loop, &added->death, EPOLLIN) < 0 ||
        (added->control.fd >= 0 && loop_watch(listener->loop, &added->control, EPOLLIN) < 0))
        return fail_errno(err, "watch %s", added->name);
    return 0;
}

int guest_add_vmm(struct guest *guest, struct member member, struct vmm_files *files,
                  struct error *err)
{
    struct process process;
    member.control.fd = vmm_spawn(files, &process, err);
    if (member.control.fd < 0 || guest_add(guest, member, &process, err) < 0)
        return -1;
    if (guest->count > 1)
        return 0;
    guest->vmm = process.pid;
    return chain_send(member.control.fd, guest->chain, err);
}

int guest_spawn(struct guest *guest, const struct guest_parts *parts, struct error *err)
{
    int console[2];
    guest->config.mode = guest->engine->ops->mode;
    if (vmm_configure(&guest->config, guest->plan, guest->image, parts, err) < 0)
        return -1;
    AUTO_CLOSE int layer = vmm_open_layer(parts->folder, err);
    if (layer < 0)
        return -1;
    if (pipe2(console, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe for the guest's log");
    AUTO_CLOSE int console_writer = console[1];
    if (guest_listen_to_log(guest, console[0], err) < 0)
        return -1;
    struct vmm_files files = vmm_no_files(VMM_FD_FIRST_PORT + parts->port_count, console_writer);
    files.fds[VMM_FD_KVM] = guest->engine->kvm;
    files.fds[VMM_FD_IMAGE] = guest->image;
    files.fds[VMM_FD_LAYER] = layer;
    guest->layer = chain_inode_of(layer);
    files.fds[VMM_FD_EXTRA] = parts->extra;
    for (size_t i = 0; i < parts->port_count; i++)
        files.fds[VMM_FD_FIRST_PORT + i] = parts->ports[i];
    return guest->engine->ops->spawn(guest, &files, parts->id, err);
}

int guest_release(struct guest *guest, struct error *err)
{
    int may = guest->listener->may_run(guest->listener->context, err);
    return may <= 0 ? may : guest->engine->ops->release(guest, err);
}

void guest_is_up(struct guest *guest)
{
    guest->is_up = true;
}

static void signal_members(const struct guest *guest, int signal_number)
{
    for (size_t i = 0; i < guest->count && !guest->ended; i++)
        if (!guest->members[i].stays_awake)
            process_signal(guest->members[i].death.fd, signal_number);
}

/* A process counts as stopped only once all of its threads are. A foreign one reaches the stage
 * only through the VMM. */
bool guest_pause(struct guest *guest)
{
    uint64_t end = clock_now() + PAUSE_PATIENCE;
    signal_members(guest, SIGSTOP);
    for (const struct member *member = guest->members; member < guest->members + guest->count;) {
        siginfo_t info = {0};
        waitid(PROCESS_BY_PIDFD, (id_t)member->death.fd, &info,
               WSTOPPED | WEXITED | WNOHANG | WNOWAIT);
        if (member->stays_awake || member->is_foreign || info.si_pid)
            member++;
        else if (clock_now() < end)
            clock_sleep(MILLISECOND / 4);
        else
            return false;
    }
    return true;
}

void guest_go_on(struct guest *guest)
{
    signal_members(guest, SIGCONT);
}

static int ask_vmm(const struct guest *guest, char request, int file)
{
    return vmm_ask(guest->members[0].control.fd, request, &(struct message_fds){{file}, file >= 0});
}

void guest_sync(struct guest *guest, int applied, bool is_from_later)
{
    if (ask_vmm(guest, is_from_later ? VMM_SYNC_ROLLED_BACK : VMM_SYNC, applied) < 0)
        guest_stop(guest, TRIGGER_FAILURE, "the VMM could not be asked to look at the workspace");
}

void guest_save_disk(struct guest *guest, int file)
{
    if (ask_vmm(guest, VMM_SAVE_DISK, file) < 0)
        guest_stop(guest, TRIGGER_FAILURE, "the VMM could not be asked for the guest's disk");
}

bool guest_disk_is_saved(const struct guest *guest)
{
    return guest->disk_saved;
}

bool guest_is_dying(const struct guest *guest)
{
    return guest->count > 0 && process_is_dying(guest->members[0].death.fd);
}

void guest_abandon(struct guest *guest)
{
    struct loop *loop = guest->listener->loop;
    for (struct member *member = guest->members; member < guest->members + guest->count; member++) {
        process_signal(member->death.fd, SIGKILL);
        loop_watch(loop, &member->death, 0);
        loop_drop(loop, &member->control);
    }
    loop_drop(loop, &guest->log);
}

void guest_end(struct guest *guest)
{
    guest->ended = true;
    guest_hear(guest);
}

void guest_close(struct guest *guest)
{
    if (!guest)
        return;
    while (guest->count > 0)
        close_fd(&guest->members[--guest->count].control.fd);
    close_fd(&guest->log.fd);
    if (guest->engine->ops->close)
        guest->engine->ops->close(guest);
    template_close(&guest->cached);
    saved_link_release(&guest->chain);
    close_fd(&guest->save.state);
    free(guest);
}
