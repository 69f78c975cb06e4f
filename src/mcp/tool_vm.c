/* The tools that are about the VM as a whole. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "client/client.h"
#include "guest_protocol.h"
#include "mcp/machine.h"
#include "mcp/tool.h"
#include "plan/door.h"

static void read_texts(const struct call *call, const char *name, struct strings *out)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, cJSON_GetObjectItemCaseSensitive(call->arguments, name)) {
        strings_add(out, item->valuestring);
    }
}

static void show_stream(struct call *call, const char *name, const struct scant_output *output)
{
    AUTO_BUFFER struct buffer shown = {0};
    size_t gap = output->dropped ? output->size / 2 : output->size;
    buffer_add(&shown, output->data, gap);
    if (output->dropped)
        buffer_printf(&shown,
                      "\n[cut: %" PRIu64 " bytes are left out here. To see them, send the output "
                      "to a file and read or search that]\n",
                      output->dropped);
    buffer_add(&shown, output->data + gap, output->size - gap);
    json_set_bytes(call->structured, name, buffer_text(&shown), shown.size);
    if (shown.size > 0) {
        buffer_printf(&call->text, "\n[%s]\n", name);
        buffer_add(&call->text, shown.data, shown.size);
    }
    call->text.failed |= shown.failed;
}

int tool_run(struct call *call, struct error *err)
{
    AUTO_STRINGS struct strings arguments = {0}, variables = {0};
    AUTO_BUFFER struct buffer input = {0};
    AUTO_OUTCOME struct call_outcome outcome = {0};
    read_texts(call, "argv", &arguments);
    read_texts(call, "env", &variables);
    buffer_add_text(&input, json_text(call->arguments, "stdin", ""));
    if (arguments.failed || variables.failed || input.failed)
        return fail_memory(err);
    struct scant_command command = {
        (const char *const *)arguments.items, (const char *const *)variables.items,
        json_text(call->arguments, "cwd", NULL),
        (uint64_t)json_number(call->arguments, "timeout", TOOL_SECONDS) * 1000};
    if (call_run(call, &command, false, &input, TOOL_OUTPUT_MAX / 2, &outcome, err) < 0)
        return -1;
    const struct scant_exit *how = &outcome.how;
    buffer_printf(&call->text, "exit status %d%s%s", how->status, how->note[0] ? ": " : "",
                  how->note);
    call->structured = cJSON_CreateObject();
    json_set_number(call->structured, "status", how->status);
    cJSON_AddBoolToObject(call->structured, "timed_out", how->timed_out);
    cJSON_AddBoolToObject(call->structured, "cut",
                          outcome.output[0].dropped || outcome.output[1].dropped);
    json_set_text(call->structured, "note", how->note[0] ? how->note : NULL);
    show_stream(call, "stdout", &outcome.output[0]);
    show_stream(call, "stderr", &outcome.output[1]);
    return 0;
}

int tool_diff(struct call *call, struct error *err)
{
    bool stat = json_flag(call->arguments, "stat"), cut;
    struct scant_vm *vm = call_vm(call, err);
    AUTO_FREE char *text = vm ? client_changes(vm, stat ? SCANT_CHANGES_STAT : SCANT_CHANGES_PATCH,
                                               TOOL_OUTPUT_MAX, &cut, err)
                              : NULL;
    if (!text)
        return -1;
    buffer_add_text(&call->text, text[0] ? text : "There are no changes to show.");
    if (cut)
        buffer_printf(&call->text, "\n[cut after %s%s]", text_size(TOOL_OUTPUT_MAX).text,
                      stat ? "" : ". Set stat for a list of the files");
    return 0;
}

static void describe_list(struct buffer *out, const char *heading, const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(out, "%s%s%s", i ? ", " : heading, list->items[i],
                      i + 1 == list->count ? "\n" : "");
}

static void describe_doors(struct buffer *out, const struct door_list *doors)
{
    buffer_add_text(out, doors ? "Network: only these doors; the host adds any credential.\n"
                               : "Network: none.\n");
    for (size_t i = 0; doors && i < doors->count; i++) {
        const struct door *door = &doors->entries[i].door;
        for (size_t rule = 0; rule < max_u64(door->rule_count, 1); rule++) {
            buffer_add_text(out, door->kind == DOOR_INWARD ? "  inward: " : "  ");
            if (door->rule_count)
                door_format_rule(out, door, &door->rules[rule]);
            else
                door_format_origin(out, door);
            buffer_add_text(out, "\n");
        }
    }
}

/* Less than `scant reach` says: where the host keeps its secrets is not the client's business. */
int tool_reach(struct call *call, struct error *err)
{
    (void)err;
    const struct plan *plan = machine_plan();
    struct buffer *out = &call->text;
    AUTO_STRINGS struct strings copies = {0}, names = {0};
    for (size_t i = 1; i < plan->copies.count; i += 2)
        strings_add(&copies, plan->copies.items[i]);
    for (size_t i = 0; i < plan->environment.count; i++)
        strings_printf(&names, "%.*s", (int)strcspn(plan->environment.items[i], "="),
                       plan->environment.items[i]);
    buffer_printf(out, "Workspace: %s.\n",
                  !plan->workspace              ? "none"
                  : plan->read_only             ? GUEST_WORKSPACE ", read-only"
                  : plan->fate == STAGE_DISCARD ? GUEST_WORKSPACE "; changes are dropped at the end"
                                                : GUEST_WORKSPACE
                      "; changes are staged until the person applies them");
    describe_list(out, "Hidden from it: ", &plan->hide);
    describe_list(out, "Only these are in it: ", &plan->only);
    buffer_printf(out, "Image: %s%s.\n", plan->image,
                  strcmp(plan->image, "nothing") == 0 ? " (no program or shell but those added)"
                  : strcmp(plan->image, "base") == 0  ? " (BusyBox, with sh)"
                                                      : "");
    describe_list(out, "Programs added: ", &plan->tools);
    describe_list(out, "Copied in: ", &copies);
    describe_list(out, "Variables: ", &names);
    describe_doors(out, plan->doors);
    buffer_printf(out,
                  "User: %s.\nLimits: %" PRIu64 " CPUs, %s of memory, %s of disk, timeout %s.\n",
                  plan->root                ? "root"
                  : plan->user              ? plan->user
                  : plan->devcontainer.user ? plan->devcontainer.user
                                            : GUEST_USER,
                  plan->cpus, text_size(plan->memory).text, text_size(plan->disk).text,
                  plan->timeout ? text_duration(plan->timeout).text : "none");
    if (plan->sudo)
        buffer_printf(out, "sudo works with no password%s.\n",
                      plan->containers ? ", and containers can run" : "");
    if (plan->tripwire)
        buffer_add_text(out, "A request that no door allows stops the VM.\n");
    return 0;
}

int tool_reset(struct call *call, struct error *err)
{
    if (machine_reset(&call->text, err) < 0)
        return -1;
    buffer_add_text(&call->text, "A fresh VM is ready.");
    return 0;
}
