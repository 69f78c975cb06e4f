#include "cli/unattended.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "run/run.h"

const struct option_spec unattended_options[] = {
    {"result", "FILE", "write the outcome there as JSON"},
    {"on-exit", "COMMAND", "run this shell command on the host, in /, once the VM is gone"},
    {0},
};

static int write_result(int file, const cJSON *result, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    json_format(&text, result);
    buffer_add_text(&text, "\n");
    if (text.failed || write_full(file, text.data, text.size) < 0)
        return fail_errno(err, "write the --result file");
    return 0;
}

/* It starts in /, so that nothing the guest has had applied is found by accident. */
static int run_hook(const char *hook, const cJSON *result, struct error *err)
{
    AUTO_STRINGS struct strings environment = {0}, facts = {0};
    for (char **variable = environ; *variable; variable++)
        strings_add(&environment, *variable);
    strings_printf(&facts, "SCANT_RUN=%s", json_text(result, "id", ""));
    strings_printf(&facts, "SCANT_STATUS=%.0f", json_number(result, "status", EXIT_REFUSED));
    strings_printf(&facts, "SCANT_STOP=%s",
                   json_text(cJSON_GetObjectItemCaseSensitive(result, "stop"), "reason", ""));
    for (size_t i = 0; i < facts.count; i++)
        strings_set_variable(&environment, facts.items[i]);
    if (environment.failed || facts.failed)
        return fail_memory(err);
    struct process child;
    struct process_spec spec = {.path = "/bin/sh",
                                .argv = (char *[]){"sh", "-c", (char *)hook, NULL},
                                .environment = environment.items,
                                .fds = (int[]){-1, STDERR_FILENO, STDERR_FILENO},
                                .fd_count = 3};
    if (process_spawn(&spec, &child, err) < 0)
        return -1;
    int status = process_wait(&child);
    return status == 0 ? 0 : fail(err, "the --on-exit command ended with status %d", status);
}

int unattended_run(const struct plan *plan, char *const *command, const struct arguments *arguments,
                   struct error *err)
{
    const char *path = arguments_value(arguments, "result");
    const char *hook = arguments_value(arguments, "on-exit");
    /* Opened now, so that a bad path costs no run, and no link that the run applies is followed. */
    AUTO_CLOSE int file = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    if (path && file < 0)
        return fail_errno(err, "--result %s", path);
    AUTO_JSON cJSON *result = NULL;
    struct run_options options = {.keep_disk = -1, .result = &result};
    int status = run_foreground(plan, command, &options, err);
    if (status < 0) {
        result = cJSON_CreateObject();
        json_set_number(result, "version", RECORD_VERSION);
        json_set_text(result, "state", "refused");
        json_set_number(result, "status", EXIT_REFUSED);
        json_set_text(result, "error", err->text);
    }
    struct error problem;
    if (path && write_result(file, result, &problem) < 0) {
        say("%s", problem.text);
        status = status < 0 ? status : EXIT_REFUSED;
    }
    if (hook && status >= 0 && run_hook(hook, result, &problem) < 0)
        say("%s", problem.text);
    return status;
}
