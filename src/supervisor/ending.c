/* The result file and the hook, for a run that nobody watches. */
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/process.h"
#include "supervisor/supervisor.h"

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
static int run_hook(const char *hook, const struct record *record, struct error *err)
{
    AUTO_STRINGS struct strings facts = {0};
    strings_printf(&facts, "SCANT_RUN=%s", record->id);
    strings_printf(&facts, "SCANT_STATUS=%d", record->status);
    strings_printf(&facts, "SCANT_STOP=%s", trigger_info(record->stop.trigger)->reason);
    struct process child;
    if (process_spawn_shell(hook, &facts, &child, err) < 0)
        return -1;
    int status = process_wait(&child);
    return status == 0 ? 0 : fail(err, "the --on-exit command ended with status %d", status);
}

int ending_begin(struct ending *ending, const char *result, const char *hook, struct error *err)
{
    *ending = (struct ending){-1, hook, RECORD_NONE};
    /* Opened now, so that a bad path costs no run, and no link that the run applies is followed. */
    if (result && (ending->file = open(result, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        return fail_errno(err, "--result %s", result);
    return 0;
}

static cJSON *describe_refusal(const struct error *refusal)
{
    cJSON *json = cJSON_CreateObject();
    json_set_number(json, "version", RECORD_VERSION);
    json_set_text(json, "state", "refused");
    json_set_number(json, "status", EXIT_REFUSED);
    json_set_text(json, "error", refusal->text);
    return json;
}

int ending_finish(struct ending *ending, int status, const struct error *refusal)
{
    AUTO_CLOSE int file = take_fd(&ending->file);
    AUTO_JSON cJSON *refused = status < 0 ? describe_refusal(refusal) : NULL;
    struct error problem;
    if (file >= 0 && write_result(file, status < 0 ? refused : ending->record.json, &problem) < 0) {
        say("%s", problem.text);
        status = status < 0 ? status : EXIT_REFUSED;
    }
    if (ending->hook && status >= 0 && run_hook(ending->hook, &ending->record, &problem) < 0)
        say("%s", problem.text);
    record_close(&ending->record);
    return status;
}
