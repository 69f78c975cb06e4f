#include "cli/unattended.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "supervisor/run.h"

const struct option_spec unattended_options[] = {
    UNATTENDED_RESULT,
    UNATTENDED_HOOK,
    UNATTENDED_OUTPUT,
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

int unattended_begin(struct unattended *unattended, const struct arguments *arguments,
                     struct error *err)
{
    const char *path = arguments_value(arguments, "result");
    *unattended = (struct unattended){-1, arguments_value(arguments, "on-exit")};
    /* Opened now, so that a bad path costs no run, and no link that the run applies is followed. */
    if (path && (unattended->file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        return fail_errno(err, "--result %s", path);
    return 0;
}

int unattended_end(struct unattended *unattended, int status, const struct error *refusal)
{
    AUTO_CLOSE int file = take_fd(&unattended->file);
    AUTO_JSON cJSON *result = take_pointer(&unattended->result);
    if (status < 0) {
        result = cJSON_CreateObject();
        json_set_number(result, "version", RECORD_VERSION);
        json_set_text(result, "state", "refused");
        json_set_number(result, "status", EXIT_REFUSED);
        json_set_text(result, "error", refusal->text);
    }
    struct error problem;
    if (file >= 0 && write_result(file, result, &problem) < 0) {
        say("%s", problem.text);
        status = status < 0 ? status : EXIT_REFUSED;
    }
    if (unattended->hook && status >= 0 && run_hook(unattended->hook, result, &problem) < 0)
        say("%s", problem.text);
    return status;
}

int unattended_run(const struct plan *plan, char *const *command, const char *const *files,
                   const struct arguments *arguments, struct error *err)
{
    struct unattended unattended;
    if (unattended_begin(&unattended, arguments, err) < 0)
        return -1;
    struct run_options options = {.keep_disk = -1,
                                  .result = &unattended.result,
                                  .keep_output = arguments_has(arguments, "keep-output"),
                                  .files = files};
    return unattended_end(&unattended, plan ? run_foreground(plan, command, &options, err) : -1,
                          err);
}
