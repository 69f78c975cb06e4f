/* scant-supervisor: the process behind each run that is not in the foreground. Its one argument is
 * the link to its owner, on which the plan comes and the run's id goes back. A fork's
 * stays the child of its parent's; any other detaches itself. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "protocol/control.h"
#include "supervisor/seat.h"
#include "supervisor/server.h"
#include "supervisor/supervisor.h"

static const struct option_spec own_options[] = {PLAN_RESULT, PLAN_HOOK, PLAN_FROM, {0}};

struct supervisor {
    /* The link closes when the owner dies, unless it has forked; then the pidfd tells. */
    struct run_watch link, owner;
    struct control_message request;
    struct arguments arguments;
    const struct plan *plan;
    struct origin origin;
};

/* Whatever else the owner let through would be held open for as long as the VM lives. */
static void close_inherited(int link, int owner)
{
    unsigned low = (unsigned)(link < owner ? link : owner), high = (unsigned)(link + owner) - low;
    close_range(STDERR_FILENO + 1, low - 1, 0);
    close_range(low + 1, high - 1, 0);
    close_range(high + 1, ~0u, 0);
    silence_fd(STDIN_FILENO);
}

/* libscant holds no code for plans, so it sends the needs as it was given them. */
static const struct plan *resolve_needs(struct supervisor *self, struct error *err)
{
    const struct strings *needs = &self->request.words;
    const struct option_spec *tables[] = {plan_options, own_options, NULL};
    /* Each alone first, so that one which lacks its value cannot take the next for it. */
    for (size_t i = 0; i < needs->count; i++) {
        AUTO_ARGUMENTS struct arguments one = {0};
        if (arguments_parse(&one, (char *[]){needs->items[i], NULL}, tables, 0, err) < 0)
            return NULL;
        if (one.option_count == 0) {
            error_set(err, "a need has no name");
            return NULL;
        }
    }
    char **words = needs->items ? needs->items : (char *[]){NULL};
    struct plan_sources sources = {.arguments = &self->arguments,
                                   .lasting = self->request.header.flags & CONTROL_LASTING};
    if (arguments_parse(&self->arguments, words, tables, 0, err) < 0)
        return NULL;
    sources.from = arguments_value(&self->arguments, "from");
    return plan_resolve(&sources, err);
}

static const struct plan *load_plan(const struct control_message *request, struct error *err)
{
    AUTO_STRINGS struct strings words = {0}, secrets = {0};
    control_split_words(request, &words, &secrets);
    size_t skipped =
        request->header.type == CONTROL_START_FORK ? min_u64(FORK_WORDS, words.count) : 0;
    if (!words.failed && !secrets.failed)
        return plan_load(&(struct strings){words.items + skipped, words.count - skipped}, &secrets,
                         err);
    error_set(err, "out of memory");
    return NULL;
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
    bool lasting = run->plan->lasting;
    self->link.run = self->owner.run = run;
    if (chdir("/") < 0 || (!lasting && (loop_watch(&run->loop, &self->link.watch, EPOLLIN) < 0 ||
                                        (self->owner.watch.fd >= 0 &&
                                         loop_watch(&run->loop, &self->owner.watch, EPOLLIN) < 0))))
        return fail_errno(err, "watch the VM's owner");
    if (run->plan->has_command) {
        if (seat_open(run, self->request.header.window, GUEST_TERMINAL_NAME, err) < 0)
            return -1;
        server_offer_seat(run->server);
    }
    if (lasting)
        silence_fd(STDERR_FILENO);
    if (control_send_text(self->link.watch.fd, CONTROL_DONE, run->record.id, err) < 0)
        run_stop(run, TRIGGER_OWNER, NULL);
    return 0;
}

/* Returns the run's status, or -1. `err` is set unless the owner has had its answer. */
static int supervise(struct supervisor *self, struct record *record, struct error *err)
{
    signal_at_hang_up(self->link.watch.fd, true);
    struct run *run = run_open(self->plan, &self->origin, false, err);
    signal_at_hang_up(self->link.watch.fd, false);
    if (!run)
        return -1;
    bool announced = !run_is_over(run) && announce(self, run, err) == 0;
    if (!announced) {
        run_stop(run, TRIGGER_FAILURE, err->text);
        silence_fd(STDERR_FILENO); /* the owner is told instead */
    }
    run_unattended(run);
    int status = run_close(run, record);
    error_set(err, "%s", announced ? "" : record->stop.detail);
    return status;
}

static void serve(int link, int owner)
{
    struct supervisor self = {.link.watch = {link, on_owner_gone},
                              .owner.watch = {owner, on_owner_gone},
                              .origin = ORIGIN_NONE};
    struct ending ending;
    struct error err, ignored;
    if (control_receive(link, &self.request, &err) == 0 &&
        (self.request.header.type != CONTROL_START_FORK ||
         origin_receive(&self.origin, link, &self.request, &err) == 0))
        self.plan = self.request.header.type == CONTROL_START ? resolve_needs(&self, &err)
                                                              : load_plan(&self.request, &err);
    if (owner >= 0)
        close_inherited(link, owner);
    const struct plan *plan = self.plan;
    const char *result = plan ? plan->result : arguments_value(&self.arguments, "result");
    if (ending_begin(&ending, result, plan ? plan->hook : NULL, &err) == 0)
        ending_finish(&ending, plan ? supervise(&self, &ending.record, &err) : -1, &err);
    if (err.text[0])
        control_send_text(link, CONTROL_REFUSED, err.text, &ignored);
    plan_free(&self.plan);
    arguments_free(&self.arguments);
    control_message_free(&self.request);
}

int main(int argc, char **argv)
{
    bool is_fork = argc == 2 && strcmp(argv[1], FORK_ARGUMENT) == 0;
    int link = is_fork ? FORK_LINK : argc == 2 ? (int)strtol(argv[1], NULL, 10) : -1;
    if (link <= STDERR_FILENO || fcntl(link, F_SETFD, FD_CLOEXEC) < 0) {
        say("this helper is started by scant, not by hand");
        return EXIT_REFUSED;
    }
    if (is_fork) {
        serve(link, -1);
        return 0;
    }
    if (fcntl(STDIN_FILENO, F_GETFD) < 0)
        silence_fd(STDIN_FILENO);
    int owner = process_open(getppid());
    pid_t child = owner >= 0 ? fork() : -1;
    if (child == 0 && setsid() >= 0)
        serve(link, owner);
    return child < 0 ? EXIT_REFUSED : 0;
}
