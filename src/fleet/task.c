/* One task, in its pod. What the task itself comes to is a result, whatever its status. A failure
 * of scant's or of the node's is only an attempt, and fails the pod, so that the Job tries again.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "audit/archive.h"
#include "audit/batch.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "client/client.h"
#include "fleet/needs.h"
#include "fleet/objects.h"
#include "fleet/result.h"
#include "kvm/probe.h"
#include "report/options.h"
#include "supervisor/supervisor.h"
#include "switch/halt.h"

#define API_RETRIES 7 /* about a minute */

struct task {
    struct fleet *fleet;
    const cJSON *settings;
    cJSON *json, *head, *part;
    const struct plan *policy;
    struct needs needs;
};

static cJSON *read_own(struct fleet *fleet, const cJSON *settings, size_t number, struct error *err)
{
    size_t sheets = 0, first = 0;
    EACH (start, settings, "sheets")
        if (start->valuedouble <= (double)number)
            first = (size_t)start->valuedouble, sheets++;
    AUTO_JSON cJSON *sheet =
        fleet_read(fleet, fleet_part_name(fleet, "tasks", sheets - 1).text, err);
    cJSON *task = cJSON_DetachItemFromArray(member(sheet, "tasks"), (int)(number - first));
    if (sheet && !task)
        error_set(err, "the fleet has no task %zu", number);
    return task;
}

static int run_audit(struct task *task, struct error *err)
{
    AUTO_JSON cJSON *list = cJSON_Parse("{\"subjects\": []}");
    AUTO_RECORD struct record first = RECORD_NONE;
    cJSON *entry = cJSON_Duplicate(task->json, true);
    cJSON_AddItemToArray(member(list, "subjects"), entry);
    json_set_text(entry, "subject", json_text(task->json, "source", ""));
    struct batch batch = {&task->needs.arguments, list, .jobs = 1, .folder = -1,
                          .policy = task->policy};
    char name[32];
    snprintf(name, sizeof name, AUDIT_PART, (size_t)0);
    if (batch_run(&batch, &first, err) == 0)
        task->part = json_read_file(batch.folder, name, AUDIT_FILE_MAX, err);
    batch_close(&batch, true);
    json_set_text(task->head, "run", *first.id ? first.id : NULL);
    return task->part ? 0 : -1;
}

static int keep_printed(char *const *argv, const struct record *record, const char *name,
                        struct error *err)
{
    char path[PATH_MAX];
    pid_t child;
    snprintf(path, sizeof path, "%s/%s", record->path, name);
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_errno(err, "write %s", path);
    if (client_spawn(argv, file, STDERR_FILENO, -1, &child, err) < 0)
        return -1;
    return client_reap(child) == 0 ? 0 : fail(err, "its %s could not be made", name);
}

/* The command's output is kept with the record. It stays out of the pod's log, which `kubectl logs`
 * would put on a terminal as it is. */
static int run_silently(const struct plan *plan, struct record *record, struct error *err)
{
    AUTO_CLOSE int errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    silence_fd(STDOUT_FILENO);
    silence_fd(STDERR_FILENO);
    int status = supervisor_run(plan, &(struct supervisor_options){.keep_disk = -1}, record, err);
    dup2(errors, STDERR_FILENO);
    return status;
}

static int run_command(struct task *task, struct error *err)
{
    AUTO_STRINGS struct strings command = {0};
    AUTO_RECORD struct record record = RECORD_NONE;
    const char *source = json_text(task->json, "source", NULL);
    struct subject subject;
    EACH (word, task->json, "command")
        strings_add(&command, cJSON_IsString(word) ? word->valuestring : "");
    struct plan_sources sources = {
        .defaults = (const char *[]){"timeout", PLAN_LASTING_TIMEOUT, "no-workspace", "", NULL},
        .arguments = &task->needs.arguments,
        .command = command.items};
    AUTO_PLAN const struct plan *plan = plan_resolve(&sources, err), *fetched = NULL;
    if (!plan ||
        (source && (subject_parse(&subject, source, err) < 0 ||
                    archive_clone(plan, &fetched, &subject, &task->needs.arguments, err) < 0)))
        return -1;
    int status = run_silently(fetched ? fetched : plan, &record, err);
    if (status < 0)
        return -1;
    json_set_text(task->head, "run", record.id);
    json_set_number(task->head, "status", status);
    if (record.stop.trigger == TRIGGER_FAILURE)
        return fail(err, "%s", record.stop.detail);
    AUTO_BUFFER struct buffer report = {0};
    if (process_run_helper((char *[]){REPORT_PROGRAM, "--json", record.id, NULL}, &report, err) !=
        0)
        return fail(err, "the report could not be made");
    task->part = cJSON_Parse("{\"reports\": [], \"incomplete\": []}");
    cJSON_AddItemToArray(member(task->part, "reports"), cJSON_Parse(buffer_text(&report)));
    return file_replace(record.dir, RECORD_AUDIT, report.data, report.size, err);
}

static int keep_diffs(const struct record *record, struct error *err)
{
    static const char *const forms[][2] = {
        {RECORD_DIFF}, {RECORD_DIFF "-stat", "--stat"}, {RECORD_DIFF "-json", "--json"}};
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        char *argv[] = {"scant-review", "diff", (char *)record->id, (char *)forms[i][1], NULL};
        if (keep_printed(argv, record, forms[i][0], err) < 0)
            return -1;
    }
    return 0;
}

static int look_at_runs(struct task *task, struct error *err)
{
    AUTO_RECORDS struct records records = {0};
    if (records_read(&records, err) < 0)
        return -1;
    for (const struct record *record = records.items; record < records.items + records.count;
         record++) {
        enum trigger trigger = record->stop.trigger;
        if (record->state != RECORD_ENDED || trigger == TRIGGER_HELPER || trigger == TRIGGER_LEASE)
            return fail(err, "run %.*s was stopped: %s", RECORD_SHORT_ID, record->id,
                        record->stop.detail);
        if (record_has_stage(record) && keep_diffs(record, err) < 0)
            return -1;
        if (member_is(task->head, "run", record->id))
            json_set_text(task->head, "stop", trigger_info(trigger)->reason);
    }
    return 0;
}

static int attempt(struct task *task, struct error *err)
{
    const char *engine = arguments_value(task->fleet->arguments, "engine"),
               *lease = getenv(POD_LEASE_VARIABLE);
    AUTO_PLAN const struct plan *reach = NULL;
    AUTO_JSON cJSON *own = member(task->json, "needs")
                               ? cJSON_Duplicate(member(task->json, "needs"), true)
                               : cJSON_CreateArray();
    AUTO_STRINGS struct strings last = {0};
    if (!engine || !lease)
        return fail(err, "a task is started by `scant fleet keep`");
    AUTO_CLOSE int kvm = strcmp(engine, "kvm") == 0 ? kvm_probe(err) : dup(STDERR_FILENO);
    if (kvm < 0)
        return fail_within(err, "this pod has no KVM, and the fleet has no --emulator");
    if (!(task->policy = needs_policy(task->settings, err)) ||
        !(reach = needs_check(task->settings, task->policy, task->json, err)))
        return -1;
    strings_printf(&last, "--engine=%s", engine);
    strings_printf(&last, "--lease=%s", lease);
    if (member(task->json, "command"))
        strings_add(&last, "--keep-output");
    for (size_t i = 0; i < last.count; i++)
        cJSON_AddItemToArray(own, cJSON_CreateString(last.items[i]));
    if (last.failed || needs_parse(&task->needs, member(task->settings, "needs"), own, err) < 0 ||
        (member(task->json, "command") ? run_command : run_audit)(task, err) < 0)
        return -1;
    return look_at_runs(task, err);
}

int fleet_task(struct fleet *fleet, struct error *err)
{
    const char *index = getenv("JOB_COMPLETION_INDEX");
    uint64_t number;
    fleet->kube.retries = API_RETRIES;
    if (text_parse_count(index ? index : "", 0, FLEET_TASKS_MAX, &number, err) < 0)
        return fail_within(err, "JOB_COMPLETION_INDEX");
    if (result_exists(fleet, number))
        return 0;
    AUTO_JSON cJSON *settings = fleet_settings(fleet, err), *head = cJSON_CreateObject();
    AUTO_JSON cJSON *json = settings ? read_own(fleet, settings, number, err) : NULL;
    struct task task = {fleet, settings, json, head};
    if (!json)
        return -1;
    json_set_number(head, "task", (double)number);
    json_set_text(head, "pod", getenv("SCANT_POD"));
    json_set_text(head, "node", getenv("SCANT_NODE"));
    int status = attempt(&task, err);
    AUTO_JSON cJSON *part = task.part;
    struct error problem;
    plan_free(&task.policy);
    needs_free(&task.needs);
    /* The keeper latches before it stops any run. */
    if (halt_check(&problem) < 0)
        status = fail(err, "it was stopped from outside: %.*s", (int)strcspn(problem.text, "."),
                      problem.text);
    if (status < 0)
        json_set_text(head, "error", err->text);
    json_set_text(head, "ended", text_timestamp().text);
    if (result_store(fleet, head, status < 0 ? NULL : part,
                     (uint64_t)json_number(settings, "result_bytes", 0), &problem) < 0)
        return status < 0 ? fail_advise(err, "%s", problem.text) : fail(err, "%s", problem.text);
    return status;
}
