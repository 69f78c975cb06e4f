/* Tool calls that are under way. Each has a thread, so that one cannot hold up another. */
#pragma once

#include <sys/queue.h>

#include "mcp/wire.h"
#include "scant.h"

#define CALLS_MAX 32 /* at once */

struct tool;

struct call {
    /* For the tool. */
    const cJSON *arguments; /* checked against its parameters; may be NULL */
    struct buffer text;     /* the answer: any bytes */
    cJSON *block;           /* content to go after the text, or NULL */
    cJSON *structured;      /* or NULL */

    struct wire_request request;
    const struct tool *tool;
    LIST_ENTRY(call) link;
    struct scant_process *process;
    uint64_t started, seconds_told;
    bool cancelled;
};

/* Takes the request's JSON, and answers in time. */
void calls_start(struct wire_request *request, const struct tool *tool);
void calls_cancel(const cJSON *id);
/* Tells the client of each call that has asked for it. Returns whether any is under way. */
bool calls_report_progress(void);

struct call_outcome {
    struct scant_output output[2];
    struct scant_exit how;
};

void call_outcome_free(struct call_outcome *outcome);
#define AUTO_OUTCOME __attribute__((cleanup(call_outcome_free)))

/* The VM, or the fork that the call names. */
struct scant_vm *call_vm(const struct call *call, struct error *err);
/* Runs a command in the VM to its end. Of a file tool's output the first `limit` bytes are kept,
 * and its failure is an error. */
int call_run(struct call *call, const struct scant_command *command, bool builtin,
             const struct buffer *input, size_t limit, struct call_outcome *outcome,
             struct error *err);
