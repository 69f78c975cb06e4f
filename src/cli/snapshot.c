#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "cli/order.h"
#include "record/kept.h"
#include "terminal/table.h"

static const struct option_spec options[] = {
    {"keep", NULL, "save: also keep it after the run has ended, for --from"},
    {"json", NULL, "ls: print JSON"},
    {0},
};

static int save(const struct arguments *arguments, struct error *err)
{
    AUTO_VM struct scant_vm *vm = order_attach(arguments->words[1], err);
    unsigned flags = arguments_has(arguments, "keep") ? SCANT_KEEP : 0;
    return vm ? order_tell_outcome(scant_snapshot(vm, arguments->words[2], flags, PUBLIC(err)),
                                   "a guest from this snapshot boots")
              : -1;
}

/* Those of one run; or the kept ones, and those of each run that lives. */
static int gather(const char *run, cJSON *list, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    if (run)
        strings_add(&ids, run);
    else if (snapshots_list(NULL, list, err) < 0 || records_settle(&ids, err) < 0)
        return -1;
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_RECORD struct record record = RECORD_NONE;
        if (record_find(&record, ids.items[i], err) < 0 ? run != NULL
                                                        : snapshots_list(&record, list, err) < 0)
            return -1;
    }
    return 0;
}

static int list(const struct arguments *arguments, struct error *err)
{
    AUTO_JSON cJSON *all = cJSON_CreateArray();
    AUTO_TABLE struct table table = {5};
    if (gather(arguments->words[1], all, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return json_print(all, err);
    table_add_row(&table, (const char *[]){"NAME", "RUN", "SAVED (UTC)", "MEMORY", "LASTS"});
    const cJSON *item;
    cJSON_ArrayForEach (item, all) {
        char run[RECORD_SHORT_ID + 1], saved[20];
        snprintf(run, sizeof run, "%s", json_text(item, "run", "-"));
        snprintf(saved, sizeof saved, "%s", json_text(item, "saved", "-"));
        table_add_row(&table,
                      (const char *[]){json_text(item, "name", ""), run, saved,
                                       json_flag(item, "memory") ? "yes" : "no",
                                       json_flag(item, "kept") ? "until removed" : "with the run"});
    }
    return table_print(&table, err);
}

static int drop(const struct arguments *arguments, struct error *err)
{
    const char *name = arguments->words[arguments->word_count - 1];
    AUTO_VM struct scant_vm *vm = NULL;
    if (arguments->word_count == 3 && !(vm = order_attach(arguments->words[1], err)))
        return -1;
    if (scant_snapshot_remove(vm, name, PUBLIC(err)) == 0)
        return 0;
    return vm || err->code != ENOENT ? -1
                                     : fail(err,
                                            "no snapshot called %s is kept. For one of a run that "
                                            "lives: scant snapshot rm RUN %s",
                                            name, name);
}

static int run(const struct arguments *arguments, struct error *err)
{
    const char *action = arguments->word_count ? arguments->words[0] : "";
    size_t count = arguments->word_count;
    bool keep = arguments_has(arguments, "keep"), json = arguments_has(arguments, "json");
    if (strcmp(action, "save") == 0)
        return count == 3 && !json ? save(arguments, err)
                                   : fail(err, "usage: scant snapshot save RUN NAME [--keep]");
    if (strcmp(action, "ls") == 0)
        return count <= 2 && !keep ? list(arguments, err)
                                   : fail(err, "usage: scant snapshot ls [RUN] [--json]");
    if (strcmp(action, "rm") == 0)
        return count >= 2 && !keep && !json ? drop(arguments, err)
                                            : fail(err, "usage: scant snapshot rm [RUN] NAME");
    return fail(err, "`scant snapshot` goes on with save, ls or rm. See its --help");
}

const struct command command_snapshot = {
    .name = "snapshot",
    .usage = "save|ls|rm ...",
    .summary = "save a live run's memory, disk and stage, to fork from or roll back to",
    .details = "  save RUN NAME [--keep]\n"
               "      it goes when the run ends, unless it is kept\n"
               "  ls [RUN] [--json]\n"
               "  rm [RUN] NAME\n"
               "      with no RUN, a kept one; its key is destroyed",
    .options = options,
    .words_max = 3,
    .run = run,
};
