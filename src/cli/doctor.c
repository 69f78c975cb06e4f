#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "cli/command.h"
#include "cli/table.h"
#include "engine/engine.h"
#include "record/drill.h"
#include "record/halt.h"
#include "record/record.h"

static const struct option_spec options[] = {
    {"json", NULL, "print the checks as JSON"},
    {0},
};

/* Each check leaves what it found, or the cause and the remedy, in the error's text. */

static int check_engine(struct error *found)
{
    AUTO_ENGINE struct engine engine = ENGINE_NONE;
    if (engine_choose(&engine, ENGINE_AUTO, found) < 0)
        return -1;
    if (engine.name == ENGINE_KVM)
        error_set(found, "runs use kvm");
    else
        error_set(found, "runs use qemu (%s), whose boundary is the jail", engine.qemu);
    return 0;
}

static int check_kvm(struct error *found)
{
    AUTO_ENGINE struct engine engine = ENGINE_NONE;
    if (engine_choose(&engine, ENGINE_KVM, found) < 0)
        return -1;
    error_set(found, "/dev/kvm can run Linux");
    return 0;
}

static int check_jail(struct error *found)
{
    if (guest_try_jail(found) < 0)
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
    AUTO_CLOSE int layer = folder < 0 ? -1 : guest_open_layer(folder, found);
    if (layer < 0 || halt_check(found) < 0)
        return -1;
    error_set(found, "%s; %zu running", path, running.count);
    return 0;
}

static int check_drill(struct error *found)
{
    AUTO_ENGINE struct engine engine = ENGINE_NONE;
    struct digest build;
    if (engine_choose(&engine, ENGINE_AUTO, found) < 0 || engine_build_id(&build, found) < 0)
        return fail(found, "no drill can run until the checks above pass");
    if (drill_result_require(plan_engine_text(engine.name), build.hex, UINT64_MAX, found) < 0)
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

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_JSON cJSON *list = cJSON_CreateArray();
    AUTO_TABLE struct table table = {3};
    bool usable = true;
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        struct error found = {0};
        bool passed = checks[i].check(&found) == 0;
        const char *verdict = passed ? "ok" : checks[i].needed ? "failed" : "warning";
        usable = usable && (passed || !checks[i].needed);
        table_add_row(&table, (const char *[]){checks[i].name, verdict, found.text});
        cJSON *row = cJSON_CreateObject();
        json_set_text(row, "check", checks[i].name);
        json_set_text(row, "verdict", verdict);
        json_set_text(row, "detail", found.text);
        cJSON_AddItemToArray(list, row);
    }
    if ((arguments_has(arguments, "json") ? json_print(list, err) : table_print(&table, err)) < 0)
        return -1;
    return usable ? 0 : 1;
}

const struct command command_doctor = {
    .name = "doctor",
    .usage = "[--json]",
    .summary = "check that this host can run scant, and say how to mend it",
    .details = "Exits with 1 if no run could start.",
    .options = options,
    .run = run,
};
