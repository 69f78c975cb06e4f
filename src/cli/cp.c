#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/process.h"
#include "cli/command.h"
#include "client/client.h"
#include "protocol/parcel.h"
#include "protocol/receive.h"

#define COMPLAINT_MAX 4096

static const struct option_spec options[] = {
    {"allow", "GLOB", "when copying out, also write these held paths; may be repeated"},
    {0},
};

/* The path after RUN:, or NULL if the word is a path on the host. */
static const char *guest_path(const char *word)
{
    size_t size = strcspn(word, ":/");
    return word[size] != ':' ? NULL : word[size + 1] ? word + size + 1 : ".";
}

/* What a copy is called inside an existing folder; "" if the folder is to take its content. */
static char *last_name(const char *path)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end), *name = slash ? slash + 1 : path;
    size_t size = (size_t)(path + end - name);
    return strndup(name, size <= 2 && strspn(name, ".") >= size ? 0 : size);
}

static int hear_guest(struct scant_process *process, struct error *err)
{
    struct scant_output output[2];
    struct scant_exit how;
    if (client_collect_start(process, NULL, 0, COMPLAINT_MAX, output, err) < 0)
        return -1;
    AUTO_FREE char *warning = output[0].data, *complaint = output[1].data;
    if (scant_wait(process, &how, PUBLIC(err)) < 0)
        return -1;
    if (how.status != 0)
        return fail(err, "in the guest: %s", complaint[0] ? complaint : "the copy was killed");
    if (warning[0])
        say("in the guest: %s", warning);
    return 0;
}

static int copy_in(struct scant_vm *vm, const char *from, const char *to, const char *name,
                   struct error *err)
{
    if (access(from, R_OK) < 0)
        return fail_errno(err, "%s", from);
    struct scant_command command = {(const char *[]){"unpack", to, name, NULL}};
    AUTO_PROCESS struct scant_process *process = client_exec_builtin(vm, &command, err);
    if (!process)
        return -1;
    AUTO_CLOSE int stream = scant_take_stream(process, STDIN_FILENO);
    bool sent = parcel_write(stream, from, err) == 0;
    close_fd(&stream);
    if (!sent && err->code != EPIPE && err->code != ECONNRESET)
        return -1;
    return hear_guest(process, err) < 0 || !sent ? -1 : 0;
}

static int copy_out(struct scant_vm *vm, const char *from, const char *name,
                    const struct arguments *arguments, struct error *err)
{
    /* Helpers start in /. */
    const char *to = arguments->words[1];
    AUTO_FREE char *helper = paths_libexec(RECEIVE_HELPER, err), *here = getcwd(NULL, 0);
    AUTO_STRINGS struct strings argv = {0};
    if (!helper)
        return -1;
    if (to[0] != '/' && !here)
        return fail_errno(err, "find the current folder");
    strings_add(&argv, RECEIVE_HELPER);
    strings_add(&argv, scant_id(vm));
    strings_printf(&argv, "%s/%s", to[0] == '/' ? "" : here, to + (to[0] == '/'));
    strings_add(&argv, name);
    for (size_t i = 0; i < arguments->option_count; i++)
        strings_add(&argv, arguments->options[i].value);
    if (argv.failed)
        return fail_memory(err);
    struct scant_command command = {(const char *[]){"pack", from, NULL}};
    AUTO_PROCESS struct scant_process *process = client_exec_builtin(vm, &command, err);
    if (!process)
        return -1;
    AUTO_CLOSE int stream = scant_take_stream(process, STDOUT_FILENO);
    struct process child;
    struct process_spec spec = {helper, argv.items, NULL,
                                (int[]){stream, STDOUT_FILENO, STDERR_FILENO}, 3};
    if (process_spawn(&spec, &child, err) < 0)
        return -1;
    int status = process_wait(&child);
    if (status != RECEIVE_CUT_SHORT)
        return status < 0 ? fail_errno(err, "wait for " RECEIVE_HELPER) : status;
    return hear_guest(process, err) < 0 ? -1 : fail(err, "the guest sent only a part of %s", from);
}

static int run(const struct arguments *arguments, struct error *err)
{
    char *const *words = arguments->words;
    const char *from = arguments->word_count == 2 ? guest_path(words[0]) : NULL;
    const char *to = arguments->word_count == 2 ? guest_path(words[1]) : NULL;
    if (!from == !to || !words[0][0] || !words[1][0])
        return fail(err, "give one path on the host and one RUN:PATH, as in: scant cp RUN:dist . "
                         "Write ./ before a host path that has a colon");
    if (to && arguments->option_count > 0)
        return fail(err, "--allow is only for copying out");
    const char *remote = words[from ? 0 : 1];
    AUTO_FREE char *wanted = strndup(remote, strcspn(remote, ":"));
    AUTO_FREE char *name = last_name(from ? from : words[0]);
    if (!wanted || !name)
        return fail_memory(err);
    signal(SIGPIPE, SIG_IGN);
    AUTO_VM struct scant_vm *vm = scant_attach(wanted[0] ? wanted : NULL, PUBLIC(err));
    if (!vm)
        return -1;
    return from ? copy_out(vm, from, name, arguments, err) : copy_in(vm, words[0], to, name, err);
}

const struct command command_cp = {
    .name = "cp",
    .usage = "PATH RUN:PATH | RUN:PATH PATH",
    .summary = "copy a file or a folder into or out of a running VM",
    .details =
        "A destination that is a folder gets the copy inside it. What comes out is treated as "
        "`scant\napply` treats it: files that host tools run or obey unasked are held, and "
        "the exit status is\nthen 1.",
    .options = options,
    .words_max = 2,
    .run = run,
};
