#include "mcp/call.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "client/client.h"
#include "mcp/machine.h"
#include "mcp/tool.h"

#define PROGRESS_SECONDS 2

/* Guards the list, and each call's `process` and `cancelled`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, call) calls;
static size_t call_count;

static cJSON *text_result(const char *text, size_t size, bool failed)
{
    AUTO_JSON cJSON *result = cJSON_CreateObject();
    cJSON *block = cJSON_CreateObject();
    bool whole = cJSON_AddItemToArray(cJSON_AddArrayToObject(result, "content"), block) &&
                 json_set_text(block, "type", "text") &&
                 json_set(block, "text", json_bytes(text, size)) &&
                 cJSON_AddBoolToObject(result, "isError", failed);
    return whole ? take_pointer(&result) : NULL;
}

static cJSON *carry_out(struct call *call)
{
    struct error err;
    int status = call->request.flaw
                     ? fail(&err, "a string holds %s. Send binary data with write_file, as base64",
                            call->request.flaw)
                     : tool_check(call->tool, call->arguments, &err);
    if (status < 0 || call->tool->run(call, &err) < 0)
        return text_result(err.text, strlen(err.text), true);
    cJSON *result =
        call->text.failed ? NULL : text_result(buffer_text(&call->text), call->text.size, false);
    if (result && call->block)
        cJSON_AddItemToArray(cJSON_GetObjectItemCaseSensitive(result, "content"),
                             take_pointer(&call->block));
    if (call->structured)
        json_set(result, "structuredContent", take_pointer(&call->structured));
    return result;
}

static void conclude(struct call *call, cJSON *result)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(call, link);
    call_count--;
    pthread_mutex_unlock(&lock);
    if (call->cancelled)
        cJSON_Delete(result);
    else
        wire_result(&call->request, result);
    wire_release(&call->request);
    cJSON_Delete(call->block);
    cJSON_Delete(call->structured);
    buffer_free(&call->text);
    free(call);
}

static void *work(void *call)
{
    conclude(call, carry_out(call));
    return NULL;
}

void calls_start(struct wire_request *request, const struct tool *tool)
{
    struct call *call = malloc(sizeof *call);
    if (!call) {
        wire_result(request, NULL);
        return;
    }
    *call = (struct call){cJSON_GetObjectItemCaseSensitive(request->params, "arguments"),
                          .request = *request, .tool = tool, .started = clock_now()};
    *request = (struct wire_request){0};
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&calls, call, link);
    bool has_room = ++call_count <= CALLS_MAX;
    pthread_mutex_unlock(&lock);
    pthread_t thread;
    struct error err;
    error_set(&err, "%d calls are under way, which is the limit. Wait for one to end", CALLS_MAX);
    if (has_room && thread_start(&thread, work, call, &err) == 0)
        pthread_detach(thread);
    else
        conclude(call, text_result(err.text, strlen(err.text), true));
}

void calls_cancel(const cJSON *id)
{
    pthread_mutex_lock(&lock);
    for (struct call *call = LIST_FIRST(&calls); call; call = LIST_NEXT(call, link)) {
        if (!cJSON_Compare(call->request.id, id, true))
            continue;
        call->cancelled = true;
        if (call->process)
            scant_cancel(call->process);
    }
    pthread_mutex_unlock(&lock);
}

/* Under the lock, so that none can follow its call's result. */
bool calls_report_progress(void)
{
    pthread_mutex_lock(&lock);
    for (struct call *call = LIST_FIRST(&calls); call; call = LIST_NEXT(call, link)) {
        const cJSON *token = cJSON_GetObjectItemCaseSensitive(
            cJSON_GetObjectItemCaseSensitive(call->request.params, "_meta"), "progressToken");
        uint64_t seconds = (clock_now() - call->started) / SECOND;
        if (call->cancelled || !(cJSON_IsString(token) || cJSON_IsNumber(token)) ||
            seconds < call->seconds_told + PROGRESS_SECONDS)
            continue;
        call->seconds_told = seconds;
        cJSON *params = cJSON_CreateObject();
        json_set(params, "progressToken", cJSON_Duplicate(token, false));
        json_set_number(params, "progress", (double)seconds);
        json_set_text(params, "message", call->process ? "running" : "waiting for the VM");
        wire_notify("notifications/progress", params);
    }
    bool any = call_count > 0;
    pthread_mutex_unlock(&lock);
    return any;
}

/* Returns whether the call is still wanted. */
static bool set_process(struct call *call, struct scant_process *process)
{
    pthread_mutex_lock(&lock);
    bool wanted = !call->cancelled;
    call->process = wanted ? process : NULL;
    pthread_mutex_unlock(&lock);
    return wanted;
}

void call_outcome_free(struct call_outcome *outcome)
{
    free(outcome->output[0].data);
    free(outcome->output[1].data);
}

static int judge_builtin(const struct call_outcome *outcome, struct error *err)
{
    const struct scant_exit *how = &outcome->how;
    /* One whose output was cut has died of the closed stream. */
    if (how->status == 0 || outcome->output[0].dropped)
        return 0;
    return fail(err, "%s",
                outcome->output[1].size ? outcome->output[1].data
                : how->note[0]          ? how->note
                                        : "it was killed in the guest");
}

struct scant_vm *call_vm(const struct call *call, struct error *err)
{
    return machine_get(json_text(call->arguments, "fork", NULL), err);
}

int call_run(struct call *call, const struct scant_command *command, bool builtin,
             const struct buffer *input, size_t limit, struct call_outcome *outcome,
             struct error *err)
{
    struct scant_vm *vm = call_vm(call, err);
    if (!vm)
        return -1;
    if (!set_process(call, NULL))
        return fail(err, "it was cancelled");
    AUTO_PROCESS struct scant_process *process =
        builtin ? client_exec_builtin(vm, command, err) : scant_exec(vm, command, PUBLIC(err));
    if (!process)
        return machine_advise(err);
    if (!set_process(call, process))
        return fail(err, "it was cancelled");
    int result =
        builtin
            ? client_collect_start(process, input->data, input->size, limit, outcome->output, err)
            : scant_collect(process, input->data, input->size, limit, outcome->output, PUBLIC(err));
    if (result == 0)
        result = scant_wait(process, &outcome->how, PUBLIC(err));
    set_process(call, NULL);
    return result < 0 ? machine_advise(err) : builtin ? judge_builtin(outcome, err) : 0;
}
