/* A fork is a run with a supervisor of its own, which is a child of its parent's. So the kernel
 * ends a whole family with its first supervisor. This has both ends of the start of one. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/paths.h"
#include "supervisor/caller.h"
#include "supervisor/snapshot.h"

#define CLOSING_PATIENCE_MS 60000

struct fork {
    struct fork *next;
    struct run *run;
    struct watch death;
    pid_t pid;
};

/* After the request, each message is one of these bytes with its descriptors. */
enum {
    SENT_LINK,    /* of the chain, oldest first: its state, and its disk unless it is a template */
    SENT_BUDGETS, /* of one door */
    SENT_LAST,    /* the snapshot's folder, the image, the family */
};

static int send_files(int link, char what, struct message_fds files, struct error *err)
{
    return message_send(link, &what, 1, &files, MSG_DONTWAIT) < 0 ? fail_errno(err, "start a fork")
                                                                  : 0;
}

static int send_chain(int link, const struct saved_link *top, struct error *err)
{
    if (top->below && send_chain(link, top->below, err) < 0)
        return -1;
    return send_files(link, SENT_LINK,
                      (struct message_fds){{top->state, top->disk}, top->disk < 0 ? 1 : 2}, err);
}

static int send_origin(struct run *run, const struct snapshot *snapshot, const char *id,
                       bool lasting, int link, struct error *err)
{
    AUTO_CONTROL struct control_message request = {.header.type = CONTROL_START_FORK};
    AUTO_DOOR_LIST struct door_list *doors = NULL;
    AUTO_BUFFER struct buffer budgets = {0}, text = {0};
    AUTO_JSON cJSON *about = cJSON_Duplicate(snapshot->about, true);
    if (doors_list_open(run->doors, &doors, &budgets, err) < 0)
        return -1;
    AUTO_PLAN const struct plan *plan =
        plan_for_fork(run->plan, engine_facts(run->engine).name, doors, lasting, err);
    if (!plan)
        return -1;
    if (!json_set_text(about, "fork", id) || !json_set_text(about, "hash", run->log.last.hex) ||
        !json_set_strings(about, "hosts", doors_hosts(run->doors)) || budgets.failed)
        return fail_memory(err);
    json_format(&text, about);
    strings_add(&request.words, run->directory ? run->directory : "");
    strings_add(&request.words, buffer_text(&text));
    if (control_add_plan(&request, plan, err) < 0 || control_send(link, &request, err) < 0 ||
        send_chain(link, snapshot->link, err) < 0)
        return -1;
    for (const int *file = (const void *)buffer_text(&budgets),
                   *end = file + budgets.size / sizeof *file;
         file < end; file += 2)
        if (send_files(link, SENT_BUDGETS, (struct message_fds){{file[0], file[1]}, 2}, err) < 0)
            return -1;
    return send_files(
        link, SENT_LAST,
        (struct message_fds){{snapshot->folder, run->image.fd, run->kill_switch.family_file}, 3},
        err);
}

int origin_receive(struct origin *origin, int link, const struct control_message *request,
                   struct error *err)
{
    char *const *words = request->words.items;
    if (request->words.count < FORK_WORDS || !(origin->about = cJSON_Parse(words[1])) ||
        (*words[0] && !(origin->directory = strdup(words[0]))))
        return fail(err, "a fork's description cannot be read");
    origin->guest.resumes = true;
    for (;;) {
        AUTO_FDS struct message_fds files = {{-1, -1, -1}};
        char what;
        if (message_receive(link, &what, 1, &files, 0) != 1)
            return fail(err, "the run to fork has ended");
        int first = take_fd(&files.fds[0]), second = files.count > 1 ? take_fd(&files.fds[1]) : -1;
        if (what == SENT_LAST) {
            origin->folder = first;
            origin->image = second;
            origin->family = take_fd(&files.fds[2]);
            return origin->budgets.failed ? fail_memory(err) : 0;
        }
        if (what == SENT_BUDGETS) {
            buffer_add(&origin->budgets, (int[]){first, second}, 2 * sizeof first);
            continue;
        }
        struct saved_link *top = saved_link_add(origin->guest.link, first, second, err);
        saved_link_release(&origin->guest.link);
        if (!(origin->guest.link = top))
            return -1;
    }
}

static void reap(struct fork *fork)
{
    struct run *run = fork->run;
    struct fork **link = &run->forks;
    while (*link != fork)
        link = &(*link)->next;
    *link = fork->next;
    loop_watch(&run->loop, &fork->death, 0);
    process_end(&(struct process){fork->pid, fork->death.fd});
    run->kill_switch.family->forks--;
    free(fork);
}

static void on_death(struct watch *watch, uint32_t events)
{
    (void)events;
    reap(CONTAINER_OF(watch, struct fork, death));
}

static int spawn(struct run *run, int link, int notices, struct error *err)
{
    AUTO_FREE char *path = paths_libexec(SUPERVISOR_PROGRAM, err);
    AUTO_FREE struct fork *fork = path ? malloc(sizeof *fork) : NULL;
    struct process process;
    struct process_spec spec = {.path = path,
                                .argv = (char *[]){SUPERVISOR_PROGRAM, FORK_ARGUMENT, NULL},
                                .fds = (int[]){-1, -1, notices, [FORK_LINK] = link},
                                .fd_count = FORK_LINK + 1,
                                .own_session = true};
    if (!fork || process_spawn(&spec, &process, err) < 0)
        return path && !fork ? fail_memory(err) : -1;
    *fork = (struct fork){run->forks, run, {process.pidfd, on_death}, process.pid};
    run->forks = take_pointer(&fork);
    loop_watch(&run->loop, &run->forks->death, EPOLLIN);
    return 0;
}

/* The caller gets the link, and waits there for the fork to be ready. */
int fork_work(struct run *run, const struct control_message *request,
              struct control_message *answer, struct error *err)
{
    const struct snapshot *snapshot = snapshot_find(run, request->words.items[0], err);
    struct family *family = run->kill_switch.family;
    struct record_id id = record_new_id();
    AUTO_CLOSE int ours = -1, theirs = -1;
    if (!snapshot)
        return -1;
    if (message_pair(&ours, &theirs) < 0)
        return fail_errno(err, "start a fork");
    if (family->forks++ >= FAMILY_FORKS_MAX)
        error_set(err, "a family has at most %d forks at once. Stop some with `scant kill`",
                  FAMILY_FORKS_MAX);
    else if (spawn(run, theirs, request->fds.count ? request->fds.fds[0] : -1, err) == 0)
        close_fd(&theirs);
    if (theirs >= 0) {
        family->forks--;
        return -1;
    }
    cJSON *fields = cJSON_CreateObject();
    json_set_text(fields, "run", id.text);
    json_set_text(fields, "snapshot", json_text(snapshot->about, "name", NULL));
    if (run_log(run, "fork", fields) < 0 ||
        send_origin(run, snapshot, id.text, request->header.flags & CONTROL_LASTING, ours, err) < 0)
        return -1;
    answer->header.flags = json_flag(snapshot->about, "memory") ? 0 : CONTROL_NO_MEMORY;
    answer->fds = (struct message_fds){{take_fd(&ours)}, 1};
    return 0;
}

/* One that has no marker yet finds the request to stop in this run's. */
void forks_stop(struct run *run)
{
    struct error ignored;
    if (!run->forks)
        return;
    marker_ask_stop(&run->marker, switch_trigger(&run->kill_switch), &ignored);
    switch_trip_forks(run->record.id, &ignored);
}

void forks_await(struct run *run)
{
    while (run->forks) {
        wait_for(run->forks->death.fd, POLLIN, CLOSING_PATIENCE_MS);
        reap(run->forks);
    }
}
