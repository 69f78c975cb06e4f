#include "image/request.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/paths.h"
#include "jail/jail.h"

#define REPLY_MAX 4096

struct request {
    const char *job, *style;
    const char *const *words;
    const int *fds;
    size_t fd_count;
    bool jailed;
};

static int start(const struct request *request, int output, struct process *child,
                 struct error *err)
{
    AUTO_FREE char *path = paths_libexec(IMAGE_HELPER, err);
    if (!path)
        return -1;
    AUTO_STRINGS struct strings argv = {0};
    strings_add(&argv, IMAGE_HELPER);
    strings_add(&argv, request->job);
    strings_add(&argv, request->style);
    for (const char *const *word = request->words; *word; word++)
        strings_add(&argv, *word);
    if (argv.failed)
        return fail_memory(err);
    int fds[PROCESS_FDS_MAX] = {-1, output, STDERR_FILENO};
    memcpy(fds + REQUEST_FD, request->fds, request->fd_count * sizeof *fds);
    struct process_spec spec = {path, argv.items, .fds = fds,
                                .fd_count = REQUEST_FD + request->fd_count};
    return request->jailed ? jail_spawn(&spec, false, child, err)
                           : process_spawn(&spec, child, err);
}

static int exchange(const struct request *request, struct buffer *result, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "start " IMAGE_HELPER);
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    struct process child;
    if (start(request, writer, &child, err) < 0)
        return -1;
    close_fd(&writer);
    char reply[REPLY_MAX + 1] = {0};
    if (read_full(reader, reply, REPLY_MAX) == REPLY_MAX)
        process_signal(child.pidfd, SIGKILL);
    int status = process_wait(&child);
    if (status == 0 && result)
        buffer_add_text(result, reply);
    if (status == 0)
        return result && result->failed ? fail_memory(err) : 0;
    if (status > EXIT_SIGNAL_BASE)
        return fail(err,
                    IMAGE_HELPER " was ended by a signal (%s), perhaps at a limit of memory or "
                                 "processor time. No image was stored",
                    strsignal(status - EXIT_SIGNAL_BASE));
    return reply[0] ? fail(err, "%s", reply)
                    : fail(err, IMAGE_HELPER " failed (status %d)", status);
}

int image_request(const char *job, bool quiet, const char *const *words, int fd,
                  struct buffer *result, struct error *err)
{
    const char *style = quiet ? "quiet" : isatty(STDERR_FILENO) ? "bar" : "lines";
    return exchange(&(struct request){job, style, words, &fd, 1}, result, err);
}

int image_request_jailed(const char *job, const char *style, const char *const *words,
                         const int *fds, size_t fd_count, struct buffer *result, struct error *err)
{
    return exchange(&(struct request){job, style, words, fds, fd_count, true}, result, err);
}
