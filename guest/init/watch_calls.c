/* A seccomp filter holds each exec, and each call that can name an address, until init has read its
 * arguments. The call then goes on unchanged. A filter cannot be removed, and the kernel allows no
 * second listener under it. */
#include "watch_calls.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "doors.h"
#include "events.h"
#include "resolver.h"
#include "watch_files.h"
#include "watch_programs.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV /* in headers older than the guest's kernel */
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

/* Newer than the oldest headers that scant builds with: run init on the CPU that waits for it. */
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define NOTIF_SYNC_WAKE_UP 1

#define PIECE 4096 /* no page is smaller */

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    struct sockaddr_vm host;
};

/* One piece of a caller's memory. Arguments lie side by side, so few are needed. */
struct window {
    pid_t thread;
    uint64_t start;
    bool filled;
    bool missed; /* some piece could not be read */
    char data[PIECE];
};

static struct loop *calls_loop;
static uint32_t
    askers[UINT16_MAX + 1]; /* the program behind each UDP port that uses the resolver */

/* Points at the bytes from `address` to the end of their piece, and returns how many they are. */
static size_t peek(struct window *window, uint64_t address, const char **data)
{
    uint64_t start = address / PIECE * PIECE;
    if (!window->filled || window->start != start) {
        struct iovec here = {window->data, PIECE}, there = {(void *)(uintptr_t)start, PIECE};
        window->start = start;
        window->filled = process_vm_readv(window->thread, &here, 1, &there, 1, 0) == PIECE;
        window->missed |= !window->filled;
    }
    *data = window->data + (address - start);
    return window->filled ? PIECE - (address - start) : 0;
}

static bool fetch(struct window *window, uint64_t address, void *to, size_t size)
{
    for (size_t done = 0, got; done < size; done += got) {
        const char *data;
        if (!(got = min_u64(peek(window, address + done, &data), size - done)))
            return false;
        memcpy((char *)to + done, data, got);
    }
    return true;
}

/* Adds at most `most` bytes of a string, without its NUL. Returns whether that is all of it. */
static bool fetch_text(struct window *window, uint64_t address, size_t most, struct buffer *out)
{
    const char *data;
    for (size_t got; (got = peek(window, address, &data)); address += got, most -= got) {
        size_t length = strnlen(data, got);
        buffer_add(out, data, min_u64(length, most));
        if (length < got || length > most)
            return length <= most;
    }
    return false;
}

static void add_place(struct buffer *out, pid_t thread, int folder)
{
    char link[64], target[PATH_MAX];
    if (folder == AT_FDCWD)
        snprintf(link, sizeof link, "/proc/%d/cwd", thread);
    else
        snprintf(link, sizeof link, "/proc/%d/fd/%d", thread, folder);
    ssize_t size = readlink(link, target, sizeof target);
    buffer_add(out, target, size > 0 ? (size_t)size : 0);
}

static bool is_doubtful(pid_t thread, const char *first_argument)
{
    static struct stat own;
    struct stat status;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/user", thread);
    if ((!own.st_ino && stat("/proc/self/ns/user", &own) < 0) || stat(path, &status) < 0 ||
        status.st_ino != own.st_ino)
        return true;
    return first_argument[0] == '/' &&
           (stat(first_argument, &status) < 0 || !S_ISREG(status.st_mode));
}

static void note_exec(struct window *window, int folder, uint64_t path, uint64_t arguments)
{
    AUTO_BUFFER struct buffer named = {0}, texts = {0};
    fetch_text(window, path, PATH_MAX, &named);
    const char *name = buffer_text(&named);
    if (name[0] != '/') {
        add_place(&texts, window->thread, folder);
        buffer_add_text(&texts, name[0] ? "/" : "");
    }
    buffer_printf(&texts, "%s%c", name + (strncmp(name, "./", 2) ? 0 : 2), '\0');
    add_place(&texts, window->thread, AT_FDCWD);
    buffer_add(&texts, "", 1);
    struct window list = {window->thread};
    size_t end = texts.size + GUEST_ARGUMENT_BYTES_MAX;
    size_t count = 0, first_argument = 0;
    bool whole = true;
    for (uintptr_t word; arguments && whole && fetch(&list, arguments, &word, sizeof word) && word;
         arguments += sizeof word) {
        first_argument = count++ == 1 ? texts.size : first_argument;
        whole = texts.size < end && fetch_text(window, word, end - texts.size, &texts);
        buffer_add(&texts, "", 1);
        whole = whole && !texts.failed;
    }
    window->missed |= list.missed;
    bool doubtful = is_doubtful(window->thread,
                                first_argument && !texts.failed ? texts.data + first_argument : "");
    programs_expect(window->thread, &texts,
                    (whole ? 0 : GUEST_EVENT_CUT) | (doubtful ? GUEST_EVENT_DOUBTFUL : 0));
}

/* BusyBox's shell runs many applets with no exec. All that shows is the name that they take. */
static void note_name(struct window *window, uint64_t where)
{
    AUTO_BUFFER struct buffer name = {0}, old = {0}, texts = {0};
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", window->thread);
    if (!programs_exe_is(window->thread, "*/busybox") ||
        !fetch_text(window, where, NAME_MAX, &name) ||
        file_read(AT_FDCWD, path, NAME_MAX, &old, &(struct error){0}) < 0 ||
        strcmp(buffer_text(&old), "exe\n") == 0)
        return;
    buffer_printf(&texts, "/bin/%s%c", buffer_text(&name), '\0');
    add_place(&texts, window->thread, AT_FDCWD);
    buffer_printf(&texts, "%c%s%c", '\0', buffer_text(&name), '\0');
    programs_expect(window->thread, &texts, GUEST_EVENT_CUT | GUEST_EVENT_DOUBTFUL);
    programs_confirm(window->thread);
}

static int borrow(pid_t process, int fd)
{
    AUTO_CLOSE int handle = (int)syscall(SYS_pidfd_open, process, 0);
    return handle < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, handle, fd, 0);
}

/* The resolver knows a client only by its port, so one that has none yet is given it now. */
static void note_asker(int socket, uint32_t program)
{
    union address own = {0};
    socklen_t size = sizeof own;
    if (getsockname(socket, &own.any, &size) == 0 && own.four.sin_port == 0 &&
        bind(socket, &own.any, size) == 0)
        getsockname(socket, &own.any, &size);
    askers[ntohs(own.four.sin_port)] = program;
}

void calls_note_lookup(uint16_t port, const char *name, bool declared)
{
    if (!events_are_on())
        return;
    events_note(
        (struct guest_event){GUEST_EVENT_LOOKUP, declared ? GUEST_EVENT_DECLARED : 0, askers[port]},
        (const char *[]){name, NULL});
    events_send();
}

static bool is_local(const union address *to)
{
    if (to->any.sa_family == AF_INET)
        return ntohl(to->four.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ||
               to->four.sin_addr.s_addr == INADDR_ANY ||
               doors_is_resolver(to->four.sin_addr.s_addr);
    return to->any.sa_family == AF_INET6 && (IN6_IS_ADDR_LOOPBACK(&to->six.sin6_addr) ||
                                             IN6_IS_ADDR_UNSPECIFIED(&to->six.sin6_addr));
}

static bool fetch_address(struct window *window, uint64_t where, uint64_t size, bool sends,
                          union address *to)
{
    *to = (union address){0};
    if (!where || !fetch(window, where, to, min_u64((uint32_t)size, sizeof *to)))
        return false;
    if (sends && to->any.sa_family == AF_UNSPEC) /* as UDP takes it */
        to->any.sa_family = AF_INET;
    if (to->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&to->six.sin6_addr))
        to->four =
            (struct sockaddr_in){AF_INET, to->six.sin6_port, {to->six.sin6_addr.s6_addr32[3]}};
    return to->any.sa_family == AF_INET || to->any.sa_family == AF_INET6 ||
           to->any.sa_family == AF_VSOCK;
}

static void note_address(struct window *window, int fd, uint64_t where, uint64_t size, bool sends)
{
    union address to;
    if (!fetch_address(window, where, size, sends, &to))
        return;
    int family = to.any.sa_family, type = 0;
    uint32_t port = family == AF_VSOCK ? to.host.svm_port : ntohs(to.four.sin_port);
    const char *door = family == AF_INET ? doors_name_at(to.four.sin_addr.s_addr, port) : NULL;
    if (!door && is_local(&to) && port != RESOLVER_PORT)
        return;
    uint32_t program = programs_at(window->thread);
    AUTO_CLOSE int socket = borrow(programs_process_of(window->thread), fd);
    getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    /* libc also connects a datagram socket to each address that it has found, to sort them. */
    if (type == SOCK_DGRAM && (door || is_local(&to))) {
        if (port == RESOLVER_PORT)
            note_asker(socket, program);
        return;
    }
    if (!door && is_local(&to))
        return;
    char text[INET6_ADDRSTRLEN];
    if (family == AF_VSOCK)
        snprintf(text, sizeof text, "%u", to.host.svm_cid);
    else
        inet_ntop(family, family == AF_INET ? (void *)&to.four.sin_addr : &to.six.sin6_addr, text,
                  sizeof text);
    const char *protocol = family == AF_VSOCK   ? "vsock"
                           : type == SOCK_DGRAM ? "udp"
                           : type == SOCK_RAW   ? "raw"
                                                : "tcp";
    events_note((struct guest_event){GUEST_EVENT_CONNECT, 0, program, port},
                (const char *[]){protocol, text, door ? door : "", NULL});
    events_send();
}

static void note_messages(struct window *window, int fd, uint64_t list, uint64_t count)
{
    struct msghdr message;
    for (uint64_t i = 0; i < min_u64(count, UIO_MAXIOV) &&
                         fetch(window, list + i * sizeof(struct mmsghdr), &message, sizeof message);
         i++)
        note_address(window, fd, (uintptr_t)message.msg_name, message.msg_namelen, true);
}

/* Returns false if init could not read what the call would, as in a page that is write-only. */
static bool note_call(const struct seccomp_notif *call)
{
    const __u64 *words = call->data.args;
    struct window window = {(pid_t)call->pid};
    int first = (int)words[0];
    files_read();
    programs_read();
    if (call->data.nr == SYS_execve)
        note_exec(&window, AT_FDCWD, words[0], words[1]);
    else if (call->data.nr == SYS_execveat)
        note_exec(&window, first, words[1], words[2]);
    else if (call->data.nr == SYS_prctl)
        note_name(&window, words[1]);
    else if (call->data.nr == SYS_connect)
        note_address(&window, first, words[1], words[2], false);
    else if (call->data.nr == SYS_sendto)
        note_address(&window, first, words[4], words[5], true);
    else
        note_messages(&window, first, words[1], call->data.nr == SYS_sendmsg ? 1 : words[2]);
    return !window.missed;
}

static void on_call(struct watch *watch, uint32_t events)
{
    struct seccomp_notif call = {0};
    if (!(events & EPOLLIN)) {
        loop_drop(calls_loop, watch);
        free(watch);
    } else if (ioctl(watch->fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
        struct seccomp_notif_resp go_on = {call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        struct seccomp_notif_resp refuse = {call.id, .error = -EFAULT};
        ioctl(watch->fd, SECCOMP_IOCTL_NOTIF_SEND, note_call(&call) ? &go_on : &refuse);
    }
}

void calls_open(struct loop *loop)
{
    calls_loop = loop;
}

#define LOAD(field, skip)                                                                          \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + (skip))
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)
#define IF_IS(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), ANSWER(action)
#define UNLESS_IS(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), ANSWER(action)

/* The kernel names a system call's ABI after the ELF header of the programs that use it. */
static uint32_t own_arch(void)
{
    extern const ElfW(Ehdr) __ehdr_start;
    return __ehdr_start.e_machine |
           (__ehdr_start.e_ident[EI_CLASS] == ELFCLASS64 ? __AUDIT_ARCH_64BIT : 0) |
           (__ehdr_start.e_ident[EI_DATA] == ELFDATA2LSB ? __AUDIT_ARCH_LE : 0);
}

int calls_submit(int handover)
{
    struct sock_filter steps[] = {
        LOAD(arch, 0),
        UNLESS_IS(own_arch(), SECCOMP_RET_ERRNO | ENOSYS),
        LOAD(nr, 0),
        IF_IS(SYS_execve, SECCOMP_RET_USER_NOTIF),
        IF_IS(SYS_execveat, SECCOMP_RET_USER_NOTIF),
        IF_IS(SYS_connect, SECCOMP_RET_USER_NOTIF),
        IF_IS(SYS_sendmsg, SECCOMP_RET_USER_NOTIF),
        IF_IS(SYS_sendmmsg, SECCOMP_RET_USER_NOTIF),
        /* What goes through a ring passes no filter. */
        IF_IS(SYS_io_uring_setup, SECCOMP_RET_ERRNO | ENOSYS),
        /* The kernel names the parent of a new process, not its maker. With CLONE_PARENT, a script
         * could pass for the tool that started it. ENOSYS makes libc use clone, whose flags show.
         */
        IF_IS(SYS_clone3, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 4),
        LOAD(args[0], 0),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_PARENT, 0, 1),
        ANSWER(SECCOMP_RET_ERRNO | EPERM),
        ANSWER(SECCOMP_RET_ALLOW),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 4),
        LOAD(args[0], 0),
        IF_IS(PR_SET_NAME, SECCOMP_RET_USER_NOTIF),
        ANSWER(SECCOMP_RET_ALLOW),
        /* send() is sendto with no address. */
        UNLESS_IS(SYS_sendto, SECCOMP_RET_ALLOW),
        LOAD(args[4], 0),
        UNLESS_IS(0, SECCOMP_RET_USER_NOTIF),
        LOAD(args[4], sizeof(uint32_t)),
        UNLESS_IS(0, SECCOMP_RET_USER_NOTIF),
        ANSWER(SECCOMP_RET_ALLOW),
    };
    int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW |
                                    SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
                                &(struct sock_fprog){ARRAY_SIZE(steps), steps});
    return listener < 0 ? -1 : write_full(handover, &listener, sizeof listener);
}

/* The command's own copy of the listener closes with its first exec, which waits for init. */
void calls_adopt(pid_t command, int handover)
{
    int number;
    if (read_full(handover, &number, sizeof number) != sizeof number)
        return;
    AUTO_CLOSE int listener = borrow(command, number);
    struct watch *watch = listener >= 0 ? malloc(sizeof *watch) : NULL;
    if (watch)
        *watch = (struct watch){listener, on_call};
    if (watch && loop_watch(calls_loop, watch, EPOLLIN) == 0) {
        ioctl(take_fd(&listener), NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
        return;
    }
    free(watch);
    kill(command, SIGKILL);
}
