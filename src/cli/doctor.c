#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "cli/command.h"
#include "drill/checkup.h"
#include "drill/host_facts.h"
#include "engine/engine.h"
#include "record/drill.h"
#include "record/record.h"
#include "switch/halt.h"
#include "terminal/table.h"

static const struct option_spec options[] = {
    {"full", NULL, "also start real guests, and print a report that holds nothing personal"},
    {"engine", "NAME", "the engine that --full tries (default: the one that runs use)"},
    {"json", NULL, "print the checks as JSON"},
    {0},
};

/* Each check leaves what it found, or the cause and the remedy, in the error's text. */

static int check_engine(struct error *found)
{
    AUTO_ENGINE struct engine *engine = engine_choose(ENGINE_AUTO, found);
    if (!engine)
        return -1;
    struct engine_facts facts = engine_facts(engine);
    error_set(found, "runs use %s", plan_engine_text(facts.name));
    if (facts.emulator)
        error_set(found, "runs use %s (%s), whose boundary is the jail",
                  plan_engine_text(facts.name), facts.emulator);
    return 0;
}

static int check_kvm(struct error *found)
{
    AUTO_ENGINE struct engine *engine = engine_choose(ENGINE_KVM, found);
    if (!engine)
        return -1;
    error_set(found, "/dev/kvm can run Linux");
    return 0;
}

static int check_jail(struct error *found)
{
    if (engine_try_jail(found) < 0)
        return -1;
    error_set(found, "user namespaces, Landlock and seccomp work");
    return 0;
}

static int check_kernel(struct error *found)
{
    struct digest build;
    if (engine_build_id(&build, found) < 0)
        return -1;
    error_set(found, "the guest's kernel and init are in place (build %.12s)", build.hex);
    return 0;
}

static int check_state(struct error *found)
{
    AUTO_STRINGS struct strings running = {0};
    AUTO_FREE char *path = paths_state(NULL, found);
    if (!path || records_settle(&running, found) < 0)
        return fail_advise(found, "Set XDG_STATE_HOME to a folder that you can write");
    AUTO_CLOSE int folder = folder_make(AT_FDCWD, path, found);
    if (folder < 0 || engine_try_disk(folder, found) < 0 || halt_check(found) < 0)
        return -1;
    error_set(found, "%s; %zu running", path, running.count);
    return 0;
}

static int check_drill(struct error *found)
{
    AUTO_ENGINE struct engine *engine = engine_choose(ENGINE_AUTO, found);
    struct digest build;
    if (!engine || engine_build_id(&build, found) < 0)
        return fail(found, "no drill can run until the checks above pass");
    if (drill_result_require(plan_engine_text(engine_facts(engine).name), build.hex, UINT64_MAX,
                             found) < 0)
        return fail_advise(found, "Test the kill switch with: scant drill");
    return 0;
}

static const struct {
    const char *name;
    int (*check)(struct error *found);
    bool needed;
} checks[] = {
    {"engine", check_engine, true}, {"kvm", check_kvm, false},    {"jail", check_jail, true},
    {"kernel", check_kernel, true}, {"state", check_state, true}, {"drill", check_drill, false},
};

static void add_row(cJSON *rows, const char *check, const char *verdict, const char *detail)
{
    cJSON *row = cJSON_CreateObject();
    json_set_text(row, "check", check);
    json_set_text(row, "verdict", verdict);
    json_set_text(row, "detail", detail);
    cJSON_AddItemToArray(rows, row);
}

static bool has_failure(const cJSON *rows)
{
    const cJSON *row;
    cJSON_ArrayForEach (row, rows) {
        if (strcmp(json_text(row, "verdict", ""), "failed") == 0)
            return true;
    }
    return false;
}

static void add_full_checks(cJSON *rows, enum engine_name wanted)
{
    AUTO_ENGINE struct engine *engine = NULL;
    AUTO_BUFFER struct buffer host = {0};
    struct error found;
    host_facts_describe(&host);
    add_row(rows, "host", "ok", buffer_text(&host));
    if (has_failure(rows))
        add_row(rows, "boot", "skipped", "no guest can start until the checks above pass");
    else if (!(engine = engine_choose(wanted, &found)) || checkup_run(engine, rows, &found) < 0)
        add_row(rows, "boot", "failed", found.text);
    host_facts_conceal(rows);
}

static int print_rows(const cJSON *rows, bool has_times, struct error *err)
{
    AUTO_TABLE struct table table = {has_times ? 4 : 3};
    AUTO_TABLE struct table said = {2};
    const cJSON *row, *line;
    cJSON_ArrayForEach (row, rows) {
        char time[32] = "";
        const char *check = json_text(row, "check", ""), *detail = json_text(row, "detail", "");
        if (json_number(row, "ms", -1) >= 0)
            snprintf(time, sizeof time, "%.0f ms", json_number(row, "ms", 0));
        table_add_row(&table, (const char *[]){check, json_text(row, "verdict", ""),
                                               has_times ? time : detail, detail});
        cJSON_ArrayForEach (line, cJSON_GetObjectItemCaseSensitive(row, "said"))
            table_add_row(&said, (const char *[]){check, cJSON_GetStringValue(line)});
    }
    if (table_print(&table, err) < 0)
        return -1;
    if (said.cells.count > 0)
        puts("\nWhat the runs that failed said:");
    return table_print(&said, err);
}

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_JSON cJSON *rows = cJSON_CreateArray();
    AUTO_PLAN_VALUES struct plan given = {0};
    bool full = arguments_has(arguments, "full");
    if (arguments_has(arguments, "engine") && !full)
        return fail(err, "--engine says what --full tries. Add --full");
    if (plan_read_need(&given, arguments, "engine", err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        struct error found = {0};
        bool passed = checks[i].check(&found) == 0;
        add_row(rows, checks[i].name,
                passed             ? "ok"
                : checks[i].needed ? "failed"
                                   : "warning",
                found.text);
    }
    if (full)
        add_full_checks(rows, given.engine);
    if ((arguments_has(arguments, "json") ? json_print(rows, err) : print_rows(rows, full, err)) <
        0)
        return -1;
    return has_failure(rows) ? 1 : 0;
}

const struct command command_doctor = {
    .name = "doctor",
    .usage = "[--full] [--json]",
    .summary = "check that this host can run scant, and say how to mend it",
    .details = "Exits with 1 if no run could start, or if a check of --full fails.",
    .options = options,
    .run = run,
};
