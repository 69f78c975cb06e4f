/* scant-supervisor: the process behind each VM that libscant starts. Its one argument is the link
 * to its owner, on which the plan comes and the run's id goes back. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "cli/unattended.h"
#include "client/client.h"
#include "protocol/control.h"
#include "supervisor/server.h"

static const struct option_spec own_options[] = {UNATTENDED_RESULT, UNATTENDED_HOOK, {0}};

struct supervisor {
    /* The link closes when the owner dies, unless it has forked; then the pidfd tells. */
    struct run_watch link, owner;
    bool lasting;
    struct arguments arguments;
    struct plan plan;
};

static void silence(int fd)
{
    int nowhere = open("/dev/null", O_RDWR);
    if (nowhere >= 0 && nowhere != fd) {
        dup2(nowhere, fd);
        close(nowhere);
    }
}

/* Whatever else the owner let through would be held open for as long as the VM lives. */
static void close_inherited(int link, int owner)
{
    unsigned low = (unsigned)(link < owner ? link : owner), high = (unsigned)(link + owner) - low;
    close_range(STDERR_FILENO + 1, low - 1, 0);
    close_range(low + 1, high - 1, 0);
    close_range(high + 1, ~0u, 0);
    silence(STDIN_FILENO);
}

static int make_plan(struct supervisor *self, const struct control_message *request,
                     struct error *err)
{
    const struct option_spec *tables[] = {plan_options, own_options, NULL};
    /* Each alone first, so that one which lacks its value cannot take the next for it. */
    for (size_t i = 0; i < request->words.count; i++) {
        AUTO_ARGUMENTS struct arguments one = {0};
        if (arguments_parse(&one, (char *[]){request->words.items[i], NULL}, tables, 0, err) < 0)
            return -1;
        if (one.option_count == 0)
            return fail(err, "a need has no name");
    }
    char **words = request->words.items ? request->words.items : (char *[]){NULL};
    if (arguments_parse(&self->arguments, words, tables, 0, err) < 0 ||
        plan_from_arguments(&self->plan, &self->arguments, err) < 0)
        return -1;
    self->lasting = request->header.flags & CONTROL_LASTING;
    if (self->lasting && !self->plan.timeout && !self->plan.lease)
        return plan_set(&self->plan, "timeout", LIBRARY_LASTING_TIMEOUT, NULL, err);
    return 0;
}

/* While an image is fetched and the guest boots, no loop watches the link, so the kernel does. */
static void signal_at_hang_up(int link, bool wanted)
{
    fcntl(link, F_SETOWN, getpid());
    fcntl(link, F_SETSIG, SIGTERM);
    fcntl(link, F_SETFL, wanted ? O_ASYNC : 0);
    if (wanted && wait_for(link, POLLRDHUP, 0))
        raise(SIGTERM);
}

static void on_owner_gone(struct watch *watch, uint32_t events)
{
    (void)events;
    run_stop(CONTAINER_OF(watch, struct run_watch, watch)->run, TRIGGER_OWNER, NULL);
}

static int announce(struct supervisor *self, struct run *run, struct error *err)
{
    self->link.run = self->owner.run = run;
    json_set(run->record.json, "serves", cJSON_CreateTrue());
    if (record_save(&run->record, err) < 0)
        return -1;
    if (chdir("/") < 0 ||
        (!self->lasting && (loop_watch(&run->loop, &self->link.watch, EPOLLIN) < 0 ||
                            loop_watch(&run->loop, &self->owner.watch, EPOLLIN) < 0)))
        return fail_errno(err, "watch the VM's owner");
    if (self->lasting)
        silence(STDERR_FILENO);
    if (control_send_text(self->link.watch.fd, CONTROL_DONE, run->record.id, err) < 0)
        run_stop(run, TRIGGER_OWNER, NULL);
    return 0;
}

/* Returns the run's status, or -1. `err` is set unless the owner has had its answer. */
static int supervise(struct supervisor *self, cJSON **result, struct error *err)
{
    struct server server = {0};
    signal_at_hang_up(self->link.watch.fd, true);
    struct run *run = run_open(&self->plan, NULL, err);
    signal_at_hang_up(self->link.watch.fd, false);
    if (!run)
        return -1;
    bool announced =
        !run_is_over(run) && server_open(&server, run, err) == 0 && announce(self, run, err) == 0;
    if (!announced) {
        run_stop(run, TRIGGER_FAILURE, err->text);
        silence(STDERR_FILENO); /* the owner is told instead */
    }
    while (!run_is_over(run))
        run_step(run, -1);
    server_stop(&server);
    int status = run_close(run, result);
    server_close(&server);
    const cJSON *stop = cJSON_GetObjectItemCaseSensitive(*result, "stop");
    error_set(err, "%s", announced ? "" : json_text(stop, "detail", "the VM did not start"));
    return status;
}

static void serve(int link, int owner)
{
    struct supervisor self = {.link.watch = {link, on_owner_gone},
                              .owner.watch = {owner, on_owner_gone}};
    AUTO_CONTROL struct control_message request = {0};
    struct unattended unattended;
    struct error err, ignored;
    bool planned =
        control_receive(link, &request, &err) == 0 && make_plan(&self, &request, &err) == 0;
    close_inherited(link, owner);
    if (unattended_begin(&unattended, &self.arguments, &err) == 0)
        unattended_end(&unattended, planned ? supervise(&self, &unattended.result, &err) : -1,
                       &err);
    if (err.text[0])
        control_send_text(link, CONTROL_REFUSED, err.text, &ignored);
    plan_free(&self.plan);
    arguments_free(&self.arguments);
}

int main(int argc, char **argv)
{
    int link = argc == 2 ? (int)strtol(argv[1], NULL, 10) : -1;
    if (link <= STDERR_FILENO || fcntl(link, F_SETFD, FD_CLOEXEC) < 0) {
        say("this helper is started by scant, not by hand");
        return EXIT_REFUSED;
    }
    if (fcntl(STDIN_FILENO, F_GETFD) < 0)
        silence(STDIN_FILENO);
    int owner = process_open(getppid());
    pid_t child = owner >= 0 ? fork() : -1;
    if (child == 0 && setsid() >= 0)
        serve(link, owner);
    return child < 0 ? EXIT_REFUSED : 0;
}
