/* scant fleet ps: the fleets of a namespace, or the tasks of one. */
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "fleet/status.h"
#include "terminal/table.h"

#define CELL_MAX 200

/* The columns are named as the members are. */
static int print_rows(const struct fleet *fleet, const cJSON *rows, const char *const *columns,
                      struct error *err)
{
    AUTO_TABLE struct table table = {0};
    const cJSON *row;
    if (arguments_has(fleet->arguments, "json"))
        return json_print(rows, err);
    for (; columns[table.columns]; table.columns++) {
        char title[16] = "";
        for (size_t i = 0; columns[table.columns][i]; i++)
            title[i] = (char)(columns[table.columns][i] - 'a' + 'A');
        strings_add(&table.cells, title);
    }
    cJSON_ArrayForEach (row, rows) {
        char texts[8][CELL_MAX];
        const char *cells[8];
        for (size_t i = 0; i < table.columns; i++) {
            const char *text = json_text(row, columns[i], "");
            cells[i] = texts[i];
            if (cJSON_IsNumber(member(row, columns[i])))
                snprintf(texts[i], CELL_MAX, "%.0f", json_number(row, columns[i], 0));
            else
                snprintf(texts[i], CELL_MAX, "%.*s",
                         strcmp(columns[i], "run") == 0 ? RECORD_SHORT_ID
                         : *text                        ? (int)strcspn(text, "\n")
                                                        : 1,
                         *text ? text : "-");
        }
        table_add_row(&table, cells);
    }
    return table_print(&table, err);
}

struct listing {
    struct fleet *fleet;
    cJSON *rows;
};

static int add_fleet(void *context, cJSON *work, struct error *err)
{
    struct listing *listing = context;
    cJSON *row = cJSON_CreateObject();
    bool is_job = member_is(work, "kind", "Job");
    const char *state = status_of_work(work);
    if (!is_job && strcmp(state, "running") == 0)
        state = kube_number(work, "status.readyReplicas") > 0 ? "serving" : "not ready";
    json_set_text(row, "fleet", kube_text(work, "metadata.labels." LABEL_FLEET));
    json_set_text(row, "state", state);
    if (is_job) {
        json_set_number(row, "tasks", kube_number(work, "spec.completions"));
        json_set_number(row, "done", kube_number(work, "status.succeeded"));
        json_set_number(row, "running", kube_number(work, "status.ready"));
        json_set_number(row, "failures", kube_number(work, "status.failed"));
    }
    json_set_text(row, "started", kube_text(work, "metadata.creationTimestamp"));
    status_tell_obstacle(listing->fleet, work, &(struct error){0});
    return cJSON_AddItemToArray(listing->rows, row) ? 0 : fail_memory(err);
}

static int list_fleets(struct fleet *fleet, cJSON *rows, struct error *err)
{
    static const char *const columns[] = {"fleet",   "state",    "tasks",   "done",
                                          "running", "failures", "started", NULL};
    struct fleet_text query = fleet_query(fleet, "work");
    struct listing listing = {fleet, rows};
    if (kube_each(&fleet->kube, "Job", query.text, add_fleet, &listing, err) < 0 ||
        kube_each(&fleet->kube, "StatefulSet", query.text, add_fleet, &listing, err) < 0)
        return -1;
    return print_rows(fleet, rows, columns, err);
}

static int list_tasks(struct fleet *fleet, cJSON *rows, struct error *err)
{
    static const char *const columns[] = {"task", "subject", "state",   "status",
                                          "run",  "node",    "trouble", NULL};
    AUTO_STATUS struct status status = {0};
    size_t done = 0;
    if (status_read(&status, fleet, err) < 0)
        return -1;
    for (size_t i = 0; i < status.count; i++) {
        const struct task_status *task = &status.tasks[i];
        const cJSON *head = task->result ? task->result : task->attempt;
        const char *trouble = status_trouble(&status, task);
        cJSON *row = cJSON_CreateObject(), *status_item = member(task->result, "status");
        cJSON_AddItemToArray(rows, row);
        json_set_number(row, "task", (double)i);
        json_set_text(row, "subject", json_text(task->task, "subject", ""));
        json_set_text(row, "state", status_of_task(task));
        json_set(row, "status",
                 status_item ? cJSON_Duplicate(status_item, false) : cJSON_CreateNull());
        json_set_text(row, "stop", json_text(task->result, "stop", NULL));
        json_set_text(row, "run", json_text(head, "run", NULL));
        json_set_text(row, "pod",
                      json_text(task->result, "pod", json_text(task->pod, "name", NULL)));
        json_set_text(row, "node",
                      json_text(task->result, "node", json_text(task->pod, "node", NULL)));
        json_set_number(row, "attempts", cJSON_GetArraySize(task->heads));
        json_set_text(row, "trouble", *trouble ? trouble : NULL);
        done += task->result != NULL;
    }
    if (print_rows(fleet, rows, columns, err) < 0)
        return -1;
    fflush(stdout);
    if (!arguments_has(fleet->arguments, "json"))
        say("%zu of %zu done; the fleet is %s", done, status.count, status_of_work(status.job));
    status_tell_obstacle(fleet, status.job, &(struct error){0});
    return 0;
}

int fleet_ps(struct fleet *fleet, struct error *err)
{
    AUTO_JSON cJSON *rows = cJSON_CreateArray();
    int result = (*fleet->name ? list_tasks : list_fleets)(fleet, rows, err);
    struct error halt;
    if (result == 0 && fleet_check_not_halted(fleet, &halt) < 0)
        say("%s", halt.text);
    return result;
}
