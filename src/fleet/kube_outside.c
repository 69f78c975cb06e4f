/* The API server through kubectl, which stays in the user's folder and on their terminal: its
 * settings may have relative paths, and a login may ask questions. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "client/client.h"
#include "fleet/kube.h"

static int read_back(int file, struct buffer *out, struct error *err)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return file_read(AT_FDCWD, path, KUBE_ANSWER_MAX, out, err);
}

/* Returns its status. `complaint` may be NULL, to let the user see that. */
static int run_kubectl(const struct kube *kube, const char *const *words,
                       const struct buffer *input, struct buffer *output, struct buffer *complaint,
                       struct error *err)
{
    AUTO_STRINGS struct strings argv = {0};
    AUTO_FREE char *path = program_find("kubectl");
    AUTO_CLOSE int in = memfd_create("in", MFD_CLOEXEC), out = memfd_create("out", MFD_CLOEXEC),
                   errors = memfd_create("errors", MFD_CLOEXEC);
    strings_add(&argv, "kubectl");
    if (kube->context)
        strings_printf(&argv, "--context=%s", kube->context);
    while (*words)
        strings_add(&argv, *words++);
    if (!path || argv.failed || out < 0 || errors < 0 ||
        (input && pwrite_full(in, input->data, input->size, 0) < 0))
        return fail_errno(err, "start kubectl");
    posix_spawn_file_actions_t actions;
    pid_t child;
    posix_spawn_file_actions_init(&actions);
    if (input)
        posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    if (complaint)
        posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    errno = posix_spawn(&child, path, &actions, NULL, argv.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (errno)
        return fail_errno(err, "run %s", path);
    int status = client_reap(child);
    return read_back(out, output, err) < 0 || (complaint && read_back(errors, complaint, err) < 0)
               ? -1
               : status != 0;
}

int kube_outside_open(struct kube *kube, struct error *err)
{
    static const char *const login[] = {"get", "--raw", "/version", NULL};
    static const char *const ask[] = {
        "config", "view", "--minify", "-o", "jsonpath={.contexts[0].context.namespace}", NULL};
    AUTO_BUFFER struct buffer version = {0}, namespace = {0}, ignored = {0};
    int status = run_kubectl(kube, login, NULL, &version, NULL, err);
    if (status != 0)
        return status < 0 ? -1 : fail(err, "kubectl cannot reach the cluster. Mend what it says");
    if (*kube->namespace)
        return 0;
    if (run_kubectl(kube, ask, NULL, &namespace, &ignored, err) < 0)
        return -1;
    text_copy(kube->namespace, sizeof kube->namespace, namespace.size ? namespace.data : "default");
    return 0;
}

int kube_outside_send(struct kube *kube, const struct kube_request *request, struct error *err)
{
    static const char *const verbs[][2] = {
        {"GET", "get"}, {"POST", "create"}, {"PUT", "replace"}, {"DELETE", "delete"}};
    static const struct {
        const char *reason;
        int code;
    } reasons[] = {{"(NotFound)", ENOENT},        {"(AlreadyExists)", EEXIST},
                   {"(Conflict)", EEXIST},        {"(Forbidden)", EACCES},
                   {"(TooManyRequests)", EAGAIN}, {"(Timeout)", EAGAIN},
                   {"(InternalError)", EAGAIN},   {"Unable to connect", EAGAIN}};
    AUTO_BUFFER struct buffer complaint = {0};
    char timeout[48];
    size_t verb = 0;
    while (verb + 1 < ARRAY_SIZE(verbs) && strcmp(verbs[verb][0], request->method) != 0)
        verb++;
    snprintf(timeout, sizeof timeout, "--request-timeout=%us", (unsigned)(kube->timeout / SECOND));
    const char *words[] = {
        timeout, verbs[verb][1], "--raw", request->path, request->body ? "--filename=-" : NULL,
        NULL};
    int status = run_kubectl(kube, words, request->body, request->answer, &complaint, err);
    if (status <= 0)
        return status;
    const char *text = buffer_text(&complaint);
    error_set(err, "kubectl: %.*s", (int)complaint.size - (complaint.size > 0), text);
    for (size_t i = 0; i < ARRAY_SIZE(reasons) && !err->code; i++)
        err->code = strstr(text, reasons[i].reason) ? reasons[i].code : 0;
    return -1;
}
