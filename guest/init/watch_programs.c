/* The kernel's process connector tells of each fork, exec and exit. It gives no arguments, and by
 * the time that it is read the process may be gone, so those are taken when the exec is tried. */
#include "watch_programs.h"

#include <errno.h>
#include <fnmatch.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "events.h"

#define THREADS_MAX (4u << 20) /* the most that pid_max can be */
#define QUEUE_BYTES (4 << 20)
#define BATCH 32

/* Kept after the thread's end, since what it did to files may be read later. */
struct thread {
    pid_t process; /* its first thread, or 0 if it is that */
    uint32_t program : 31;
    uint32_t started_it : 1; /* it did not merely inherit the program */
};

struct attempt {
    struct attempt *next;
    pid_t process;
    uint16_t flags;
    bool by_other_thread;
    struct buffer texts;
};

static int connector = -1;
static struct thread *threads; /* by id; pages that are never touched cost nothing */
static struct attempt *attempts;
static uint32_t last_program, drops_told;

static struct thread *thread_of(pid_t id)
{
    return &threads[(uint32_t)id < THREADS_MAX ? id : 0];
}

pid_t programs_process_of(pid_t thread)
{
    return thread_of(thread)->process ? thread_of(thread)->process : thread;
}

uint32_t programs_at(pid_t thread)
{
    return thread_of(programs_process_of(thread))->program;
}

static void settle_attempt(pid_t process, bool worked)
{
    struct attempt **link = &attempts;
    while (*link && (*link)->process != process)
        link = &(*link)->next;
    AUTO_FREE struct attempt *attempt = *link;
    if (!attempt)
        return;
    *link = attempt->next;
    AUTO_BUFFER struct buffer texts = attempt->texts;
    if (!worked)
        return;
    struct thread *thread = thread_of(process);
    uint16_t flags = attempt->flags | (thread->started_it ? GUEST_EVENT_REPLACES : 0);
    events_note_packed((struct guest_event){GUEST_EVENT_PROGRAM, flags, ++last_program,
                                            thread->program, (uint32_t)texts.size},
                       texts.data);
    *thread = (struct thread){.program = last_program, .started_it = true};
}

void programs_expect(pid_t thread, struct buffer *texts, uint16_t flags)
{
    pid_t process = programs_process_of(thread);
    settle_attempt(process, false);
    struct attempt *attempt = texts->failed ? NULL : malloc(sizeof *attempt);
    if (!attempt) {
        events_note((struct guest_event){GUEST_EVENT_DROPPED, .number = 1}, NULL);
        return;
    }
    *attempt = (struct attempt){attempts, process, flags, thread != process, *texts};
    *texts = (struct buffer){0};
    attempts = attempt;
}

void programs_confirm(pid_t thread)
{
    settle_attempt(programs_process_of(thread), true);
}

bool programs_exe_is(pid_t thread, const char *pattern)
{
    char link[32], path[256] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", thread);
    return readlink(link, path, sizeof path - 1) > 0 && fnmatch(pattern, path, FNM_EXTMATCH) == 0;
}

/* A process that fails after an exec that did not work was there to run that program. */
static void note_exit(pid_t process, int status)
{
    for (const struct attempt *attempt = attempts; attempt && status; attempt = attempt->next)
        if (attempt->process == process)
            events_note((struct guest_event){GUEST_EVENT_MISSING, 0, programs_at(process)},
                        (const char *[]){attempt->texts.data, NULL});
    settle_attempt(process, false);
    uint32_t shown = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
    if (thread_of(process)->started_it)
        events_note((struct guest_event){GUEST_EVENT_EXIT, 0, programs_at(process), shown}, NULL);
}

/* When a thread other than the first calls exec, the first exits, yet the process goes on. */
static bool goes_on(pid_t process)
{
    for (const struct attempt *attempt = attempts; attempt; attempt = attempt->next)
        if (attempt->process == process)
            return attempt->by_other_thread;
    return false;
}

static void handle(const struct proc_event *event)
{
    if (event->what == PROC_EVENT_FORK) {
        const struct fork_proc_event *born = &event->event_data.fork;
        *thread_of(born->child_pid) =
            born->child_pid == born->child_tgid
                ? (struct thread){.program = programs_at(born->parent_tgid)}
                : (struct thread){.process = born->child_tgid};
    } else if (event->what == PROC_EVENT_EXEC) {
        settle_attempt(event->event_data.exec.process_tgid, true);
    } else if (event->what == PROC_EVENT_EXIT) {
        const struct exit_proc_event *end = &event->event_data.exit;
        if (end->process_pid == end->process_tgid && !goes_on(end->process_tgid))
            note_exit(end->process_tgid, (int)end->exit_code);
    }
}

/* A flood of forks must not hide an exec, so every one that is still open is taken as done. */
static void note_drops(void)
{
    uint32_t counters[SK_MEMINFO_VARS] = {0};
    getsockopt(connector, SOL_SOCKET, SO_MEMINFO, counters, &(socklen_t){sizeof counters});
    uint32_t fresh = counters[SK_MEMINFO_DROPS] - drops_told;
    drops_told = counters[SK_MEMINFO_DROPS];
    events_note((struct guest_event){GUEST_EVENT_DROPPED, .number = fresh ? fresh : 1}, NULL);
    while (attempts)
        settle_attempt(attempts->process, true);
}

void programs_read(void)
{
    static char packets[BATCH][NLMSG_SPACE(sizeof(struct cn_msg) + sizeof(struct proc_event))];
    static struct sockaddr_nl senders[BATCH];
    static struct iovec parts[BATCH];
    static struct mmsghdr messages[BATCH];
    for (size_t i = 0; !parts[BATCH - 1].iov_base; i++) {
        parts[i] = (struct iovec){packets[i], sizeof packets[i]};
        messages[i].msg_hdr = (struct msghdr){&senders[i], sizeof senders[i], &parts[i], 1};
    }
    bool overflowed = false;
    for (int got = BATCH; got == BATCH || (got < 0 && errno == ENOBUFS);) {
        got = recvmmsg(connector, messages, BATCH, MSG_DONTWAIT, NULL);
        overflowed |= got < 0 && errno == ENOBUFS;
        for (int i = 0; i < got; i++) {
            struct proc_event event;
            memcpy(&event, packets[i] + NLMSG_LENGTH(sizeof(struct cn_msg)), sizeof event);
            if (senders[i].nl_pid == 0)
                handle(&event);
        }
    }
    if (overflowed)
        note_drops();
}

int programs_open(struct error *err)
{
    if (!(threads = calloc(THREADS_MAX, sizeof *threads)))
        return fail_memory(err);
    uint32_t listen = PROC_CN_MCAST_LISTEN;
    struct cn_msg message = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof listen};
    struct nlmsghdr header = {NLMSG_LENGTH(sizeof message + sizeof listen), NLMSG_DONE};
    struct iovec parts[] = {
        {&header, sizeof header}, {&message, sizeof message}, {&listen, sizeof listen}};
    struct sockaddr_nl own = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    connector = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_CONNECTOR);
    if (connector < 0 ||
        setsockopt(connector, SOL_SOCKET, SO_RCVBUFFORCE, &(int){QUEUE_BYTES}, sizeof(int)) < 0 ||
        bind(connector, (struct sockaddr *)&own, sizeof own) < 0 ||
        sendmsg(connector, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0) < 0)
        return fail_errno(err, "watch processes");
    return 0;
}
