/* The keeper's life: the front, a thread for each call, the pool, and the end. */
#include "serve/keeper.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/rlimit.h"
#include "base/thread.h"
#include "jail/jail.h"

#define CALLS_MAX 2048 /* at once; an honest front has fewer */
#define TICK_MS 500
#define RETRY_PAUSE (10 * SECOND)

static _Atomic size_t calls;

static void *answer_call(void *argument)
{
    AUTO_CLOSE int connection = (int)(intptr_t)argument;
    AUTO_CONTROL struct control_message call = {0}, answer = {.header.type = CONTROL_DONE};
    struct error err;
    int result = control_receive(connection, &call, &err);
    pthread_mutex_lock(&keeper.lock);
    if (result < 0 || keeper_answer(&call, &answer, &err) < 0) {
        control_message_free(&answer);
        answer = (struct control_message){{.type = CONTROL_REFUSED, .number = call_status(&err)}};
        strings_add(&answer.words, err.text);
    }
    pthread_mutex_unlock(&keeper.lock);
    control_send(connection, &answer, &err);
    calls--;
    return NULL;
}

static int take_call(int link, struct error *err)
{
    AUTO_FDS struct message_fds files = {0};
    pthread_t thread;
    if (message_receive(link, &(char){0}, 1, &files, 0) != 1)
        return fail(err, FRONT_PROGRAM " has died. The sandboxes live on; start the server again");
    void *argument = files.count == 1 ? (void *)(intptr_t)files.fds[0]
                                      : NULL; // NOLINT(performance-no-int-to-ptr)
    if (++calls > CALLS_MAX || !argument || thread_start(&thread, answer_call, argument, err) < 0) {
        calls--;
        return 0;
    }
    take_fd(&files.fds[0]);
    return pthread_detach(thread);
}

static const struct template *find_short_pool(void)
{
    for (size_t i = 0; i < keeper.settings->template_count; i++) {
        const struct template *template = &keeper.settings->templates[i];
        uint64_t count = 0;
        EACH_ENTRY (entry)
            count +=
                entry_is(entry, "state", POOLED) && entry_is(entry, "template", template->name);
        if (count < keeper.settings->pool && entry_check_room(template, &(struct error){0}) == 0)
            return template;
    }
    return NULL;
}

/* It waits a tick first, so that a guest's start does not slow the first command of the last. */
static void *fill_pool(void *unused)
{
    for (;;) {
        struct error err;
        const struct template *template;
        pthread_mutex_lock(&keeper.lock);
        bool has_waited = false;
        for (; !(template = find_short_pool()); has_waited = true)
            pthread_cond_wait(&keeper.changed, &keeper.lock);
        cJSON *entry = has_waited ? NULL : entry_add(NULL, template->name, POOLED, &err);
        bool failed = entry && entry_start(entry, NULL, &err) < 0;
        if (entry && (failed || keeper.is_draining))
            entry_remove(entry);
        else if (entry)
            entry_set_busy(entry, false);
        pthread_mutex_unlock(&keeper.lock);
        clock_sleep(failed ? RETRY_PAUSE : has_waited ? TICK_MS * MILLISECOND : 0);
    }
    return unused;
}

/* A pooled guest is replaced before it has used up much of its template's time. */
static bool is_spent(const cJSON *entry)
{
    if (!entry_is(entry, "state", POOLED))
        return entry_is(entry, "state", RUNNING) && !entry_time_left(entry);
    double left =
        json_number(entry, "limit", 0) * (double)SECOND - (double)clock_read(CLOCK_REALTIME);
    return keeper.is_draining || left < 0.9 * (double)entry_template(entry)->plan->timeout ||
           entry_set_timeout(entry, KEEPER_LEASE, &(struct error){0}) < 0;
}

/* Returns how many have a guest. */
static size_t sweep(void)
{
    size_t count = 0;
    pthread_mutex_lock(&keeper.lock);
    for (cJSON *entry = keeper.entries->child; entry;) {
        bool is_over = !entry_is_busy(entry) && is_spent(entry);
        count = is_over ? 0
                        : count + (entry_is(entry, "state", POOLED) ||
                                   (entry_is(entry, "state", RUNNING) && !keeper.is_over));
        if (is_over)
            entry_remove(entry);
        entry = is_over ? keeper.entries->child : entry->next;
    }
    count += keeper.leaving;
    pthread_mutex_unlock(&keeper.lock);
    return count;
}

static void *keep_sweeping(void *unused)
{
    for (;; clock_sleep(TICK_MS * MILLISECOND))
        sweep();
    return unused;
}

static int start_front(const struct serve_settings *settings, struct process *front,
                       struct error *err)
{
    AUTO_FREE char *path = paths_libexec(FRONT_PROGRAM, err);
    AUTO_CLOSE int link = -1, theirs = -1, listener = settings->listener;
    AUTO_CONTROL struct control_message ready = {0};
    if (!path || message_pair(&link, &theirs) < 0)
        return path ? fail_errno(err, "start " FRONT_PROGRAM) : -1;
    struct process_spec spec = {path, (char *[]){FRONT_PROGRAM, NULL}, NULL,
                                (int[]){-1, -1, -1, theirs, listener}, FRONT_FD_COUNT};
    if (jail_spawn(&spec, false, front, err) < 0)
        return -1;
    close_fd(&theirs);
    if (control_ask(link, &(struct control_message){.words = settings->for_front}, &ready, err) < 0)
        return fail_within(err, FRONT_PROGRAM " did not start");
    return take_fd(&link);
}

static void wind_down(bool is_over)
{
    pthread_mutex_lock(&keeper.lock);
    keeper.is_draining = true;
    keeper.is_over = is_over;
    pthread_mutex_unlock(&keeper.lock);
}

static int take_calls(int link, int signals, struct error *err)
{
    struct signalfd_siginfo signal;
    for (uint64_t end = UINT64_MAX; clock_now() < end;) {
        struct pollfd waited[] = {{link, POLLIN}, {signals, POLLIN}};
        int ready = poll(waited, ARRAY_SIZE(waited), TICK_MS);
        if (waited[0].revents && take_call(link, err) < 0)
            return -1;
        if (waited[1].revents && read(signals, &signal, sizeof signal) > 0) {
            end = signal.ssi_signo == SIGTERM && end == UINT64_MAX
                      ? clock_now() + keeper.settings->drain
                      : 0;
            wind_down(false);
        }
        if (ready == 0 && end != UINT64_MAX && sweep() == 0)
            break;
    }
    return 0;
}

int serve_run(const struct serve_settings *settings, struct error *err)
{
    struct process front = {.pidfd = -1};
    pthread_t thread;
    sigset_t stops;
    keeper.settings = settings;
    rlimit_allow_all_files();
    AUTO_CLOSE int link = entries_load(err) < 0 ? -1 : start_front(settings, &front, err);
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    AUTO_CLOSE int signals = signalfd(-1, &stops, SFD_CLOEXEC);
    if (link < 0 || thread_start(&thread, fill_pool, NULL, err) < 0 ||
        thread_start(&thread, keep_sweeping, NULL, err) < 0)
        return -1;
    printf("%s\n", settings->url);
    fflush(stdout);
    int result = take_calls(link, signals, err);
    wind_down(true);
    process_end(&front);
    while (sweep() > 0 || calls > 0)
        clock_sleep(50 * MILLISECOND);
    return result;
}
