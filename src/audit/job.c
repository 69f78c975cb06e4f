#include "audit/job.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "audit/archive.h"
#include "audit/recipes.h"
#include "audit/survey.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/text.h"
#include "client/client.h"
#include "plan/door.h"
#include "plan/reach.h"
#include "report/options.h"

#define OUTPUT_KEPT (16 * KIB)
#define SHORT_PHASE_SHARE 8 /* of the timeout */

struct work {
    const struct job *job;
    struct subject subject;
    const struct plan *plan;
    const struct audit_recipe *chosen[8]; /* ends with NULL */
    struct buffer script;
    cJSON *part, *openings;
};

static void add_pairs(struct strings *out, const char *const *pairs)
{
    while (pairs && *pairs)
        strings_add(out, *pairs++);
}

const struct plan *job_plan(const struct arguments *needs, const char *const *defaults,
                            const char *const *overrides, char *const *command, struct error *err)
{
    AUTO_STRINGS struct strings first = {0}, last = {0};
    add_pairs(&first, (const char *[]){"timeout", AUDIT_TIMEOUT, "env",
                                       "NPM_CONFIG_UPDATE_NOTIFIER=false", NULL});
    add_pairs(&first, defaults);
    add_pairs(&last, (const char *[]){"watch", "", "decoys", "", NULL});
    add_pairs(&last, overrides);
    struct plan_sources sources = {.defaults = (const char *const *)first.items,
                                   .arguments = needs,
                                   .overrides = (const char *const *)last.items,
                                   .command = command,
                                   .is_audit = true};
    if (!first.failed && !last.failed)
        return plan_resolve(&sources, err);
    error_set(err, "out of memory");
    return NULL;
}

const struct plan *job_plan_in(const struct subject *subject, const struct arguments *needs,
                               char *const *command, struct error *err)
{
    if (subject->kind == SUBJECT_FOLDER)
        return job_plan(needs, NULL, (const char *[]){"workspace", subject->text, NULL}, command,
                        err);
    const struct plan *unpacked = NULL;
    AUTO_PLAN const struct plan *bare =
        job_plan(needs, NULL, (const char *[]){"no-workspace", "", NULL}, command, err);
    if (bare && subject->kind == SUBJECT_GIT)
        archive_clone(bare, &unpacked, subject, needs, err);
    else if (bare)
        archive_unpack(bare, &unpacked, subject->text, err);
    return unpacked;
}

static void note_gap(struct work *work, const char *text)
{
    cJSON_AddItemToArray(cJSON_GetObjectItem(work->part, "incomplete"),
                         json_bytes(text, strlen(text)));
}

/* With an image of the user's choosing, the tools are taken to be in that. */
static void choose(struct work *work, const struct plan *own, struct strings *needs)
{
    bool takes_tools = strcmp(own->image, "base") == 0;
    size_t count = 0;
    AUTO_BUFFER struct buffer names = {0};
    add_pairs(needs, (const char *[]){"sinkhole", "", "tool", "everyday", NULL});
    if (work->subject.kind == SUBJECT_PACKAGE)
        add_pairs(needs, (const char *[]){"cpus", "1", NULL});
    if (work->subject.kind == SUBJECT_ARCHIVE && strstr(work->subject.text, ".tgz"))
        add_pairs(needs, (const char *[]){"env", "SCANT_PACKED=1", NULL});
    for (const struct audit_recipe *recipe = audit_recipes; recipe->name; recipe++) {
        AUTO_FREE char *path = program_find(recipe->tools[0]);
        struct error gap;
        if (!recipe_fits(recipe, &work->subject, own->workspace))
            continue;
        buffer_printf(&names, "%s%s", names.size ? ", " : "", recipe->name);
        if (takes_tools && !path) {
            error_set(&gap,
                      "The %s recipe needs %s, which is not on PATH. Install it, or give an "
                      "--image that has it",
                      recipe->name, recipe->tools[0]);
            note_gap(work, gap.text);
            continue;
        }
        work->chosen[count++] = recipe;
        add_pairs(needs, (const char *[]){recipe->door ? "door" : NULL, recipe->door, NULL});
        for (const char *const *tool = recipe->tools; takes_tools && *tool; tool++) {
            AUTO_FREE char *found = program_find(*tool);
            add_pairs(needs, (const char *[]){found ? "tool" : NULL, *tool, NULL});
        }
    }
    json_set_text(work->part, "recipes", names.data);
}

/* A preset takes a login from a mirror's URL in the user's settings. */
static int refuse_secrets(const struct door_list *all, const struct door_list *own,
                          struct error *err)
{
    for (size_t i = 0; all && i < all->count; i++) {
        const struct door_entry *entry = &all->entries[i];
        bool is_asked = entry->secret.source == DOOR_NO_SECRET;
        for (size_t j = 0; own && j < own->count; j++)
            is_asked |= door_same_target(&entry->door, &own->entries[j].door);
        if (!is_asked)
            return fail(
                err,
                "your settings have a login for %s, which a recipe does not use unasked. To "
                "allow it, name the door, as in --door npm or --door pypi",
                entry->door.at.host);
    }
    return 0;
}

static int make_plan(struct work *work, const struct plan *own, struct error *err)
{
    AUTO_STRINGS struct strings needs = {0};
    bool is_folder = work->subject.kind == SUBJECT_FOLDER;
    choose(work, own, &needs);
    const char *overrides[] = {"quiet", "", is_folder ? "workspace" : "no-workspace",
                               is_folder ? work->subject.text : "", NULL};
    AUTO_PLAN const struct plan *plan =
        job_plan(work->job->needs, (const char *const *)needs.items, overrides, NULL, err);
    if (!plan || refuse_secrets(plan->doors, own->doors, err) < 0)
        return -1;
    work->plan = is_folder ? take_pointer(&plan)
                 : own->archive
                     ? plan_with_archive(plan, own->archive, own->workspace, err)
                     : plan_with_archive(plan, work->subject.text, work->job->project, err);
    return work->plan ? 0 : -1;
}

/* What follows the word for an error, or NULL. npm before version 10 has a word of its own. */
static const char *after_error(const char *line)
{
    const char *word = strcasestr(line, "error"), *old = strstr(line, "ERR!");
    return old ? old + strlen("ERR!") : word ? word + strlen("error") : NULL;
}

/* The first line that speaks of an error and says more than its code, or else the last. */
static void note_complaint(struct work *work, const char *const *words, char *text)
{
    const char *best = "";
    struct error gap;
    for (const char *line; !after_error(best) && (line = strsep(&text, "\n"));) {
        const char *rest = after_error(line);
        if (*line && !strstr(line, "configure error") &&
            !(rest && fnmatch(" @(code|path|command|syscall)*", rest, FNM_EXTMATCH) == 0))
            best = line;
    }
    error_set(&gap, "The %s phase said: %.300s", words[4], best);
    if (*best)
        note_gap(work, gap.text);
}

/* Returns its status, or -1 if the run is over. `said`, unless NULL, gets its stdout. */
static int run_phase(struct work *work, struct scant_vm *vm, const char *const *variables,
                     const char *const *given, struct scant_output *said)
{
    const char *words[] = {"sh",     "-s",     RECIPE_MARK, given[0], given[1],
                           given[2], given[3], given[4],    NULL};
    uint64_t limit = recipe_phase_is_short(given[1]) ? work->plan->timeout / SHORT_PHASE_SHARE : 0;
    struct scant_command command = {words, variables, plan_guest_workspace(work->plan),
                                    limit / MILLISECOND};
    struct scant_output output[2];
    struct scant_exit how;
    AUTO_PROCESS struct scant_process *process = scant_exec(vm, &command, NULL);
    if (!process || scant_collect(process, work->script.data, work->script.size,
                                  said ? SURVEY_SIZE_MAX : OUTPUT_KEPT, output, NULL) < 0)
        return -1;
    AUTO_FREE char *out = output[0].data, *complaint = output[1].data;
    if (scant_wait(process, &how, NULL) < 0)
        return -1;
    for (size_t i = said != NULL; work->plan->verbose && i < 2; i++)
        for (const char *at = output[i].data; *at; at += strcspn(at, "\n"), at += *at != '\0')
            say("%s %s: %.*s", given[0], given[1], (int)strcspn(at, "\n"), at);
    if (how.status != 0)
        note_complaint(work, words,
                       how.timed_out ? (char[]){"nothing in time, and was stopped"} : complaint);
    if (said)
        *said = (struct scant_output){take_pointer(&out), output[0].size, output[0].dropped};
    return how.status;
}

static int run_recipe_phase(struct work *work, struct scant_vm *vm, const char *const *variables,
                            const char *recipe, const char *phase)
{
    bool is_package = work->subject.kind == SUBJECT_PACKAGE;
    return run_phase(work, vm, variables,
                     (const char *[]){recipe, phase, is_package ? work->subject.spec : NULL,
                                      work->subject.name, work->job->hash},
                     NULL);
}

/* The guest gives the files, so that what is hidden from it stays so. None of them has run yet. */
static void list_openings(struct work *work, struct scant_vm *vm)
{
    struct scant_output files = {0};
    struct error err = {.text = "There is too much in the files that tools obey"};
    const cJSON *item;
    run_phase(work, vm, NULL, (const char *[5]){"folder", "list"}, &files);
    AUTO_FREE char *data = files.data;
    if (files.dropped || !(work->openings = survey(SURVEY_OPENING, data, files.size, &err)))
        note_gap(work, err.text);
    cJSON_ArrayForEach (item, work->openings)
        if (json_text(item, "problem", NULL))
            note_gap(work, json_text(item, "problem", ""));
    if (!json_text(work->part, "recipes", NULL) && cJSON_GetArraySize(work->openings) == 0)
        note_gap(work, "No recipe fits these files, so nothing was run. Give a command after --");
}

/* What cannot be installed may still act when it is loaded, so a failure stops nothing. */
static void run_phases(struct work *work, struct scant_vm *vm, const char *const *variables)
{
    const cJSON *item;
    for (const struct audit_recipe *const *recipe = work->chosen; *recipe; recipe++)
        for (const char *const *phase = (*recipe)->phases; *phase; phase++)
            run_recipe_phase(work, vm, variables, (*recipe)->name, *phase);
    cJSON_ArrayForEach (item, work->openings)
        if (json_text(item, "command", NULL))
            run_phase(
                work, vm, variables,
                (const char *[5]){RECIPE_OPENING, json_flag(item, "is_script") ? "script" : "run",
                                  json_text(item, "file", ""), json_text(item, "command", "")},
                NULL);
    scant_finish(vm, NULL);
}

static int add_report(struct work *work, const struct scant_vm *vm, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_RECORD struct record record = RECORD_NONE;
    char *argv[] = {REPORT_PROGRAM, "--json", "--run", (char *)vm->record.id, NULL};
    if (process_run_helper(argv, &text, err) != 0 ||
        !cJSON_AddItemToArray(cJSON_GetObjectItem(work->part, "reports"),
                              cJSON_Parse(buffer_text(&text))))
        return fail(err, "the report could not be made. Try: scant report --run %.*s",
                    RECORD_SHORT_ID, vm->record.id);
    if (record_open(&record, vm->record.id, err) < 0)
        return -1;
    if (record.stop.trigger == TRIGGER_HALT || record.stop.trigger == TRIGGER_KILL_FILE)
        return fail(err, "the audit was stopped: %s", record.stop.detail);
    return work->subject.kind == SUBJECT_PACKAGE ? tree_remove(record.dir, RECORD_STAGE, err) : 0;
}

static int run(struct work *work, struct error *err)
{
    AUTO_VM struct scant_vm *vm = client_start(work->plan, (struct guest_window){0}, err);
    AUTO_VM struct scant_vm *in_ci = NULL;
    struct error problem;
    bool is_fetched = true;
    if (!vm)
        return -1;
    if (work->subject.kind != SUBJECT_PACKAGE)
        list_openings(work, vm);
    for (const struct audit_recipe *const *recipe = work->chosen; *recipe; recipe++)
        is_fetched &=
            !(*recipe)->fetches || run_recipe_phase(work, vm, NULL, (*recipe)->name, "fetch") == 0;
    bool has_work = work->subject.kind == SUBJECT_PACKAGE
                        ? is_fetched
                        : *work->chosen || cJSON_GetArraySize(work->openings);
    if (has_work && client_fork(vm, NULL, false, -1, &in_ci, 1, &problem) < 0) {
        error_prefix(&problem, "It could not be run as in CI");
        note_gap(work, problem.text);
    }
    if (in_ci)
        run_phases(work, in_ci, audit_ci_variables);
    if (has_work)
        run_phases(work, vm, NULL);
    else
        scant_finish(vm, NULL);
    return add_report(work, vm, err) < 0 || (in_ci && add_report(work, in_ci, err) < 0) ? -1 : 0;
}

/* Which recipes a repository has is known only now. */
static bool is_beyond_policy(struct work *work)
{
    AUTO_STRINGS struct strings excesses = {0};
    struct error gap;
    if (work->job->policy)
        reach_door_excesses(&excesses, work->plan->doors, work->job->policy->doors);
    for (size_t i = 0; i < excesses.count; i++) {
        error_set(&gap, "Its recipe is beyond the policy, so nothing was run: %s",
                  excesses.items[i]);
        note_gap(work, gap.text);
    }
    return excesses.count > 0 || excesses.failed;
}

static int prepare_and_run(struct work *work, struct error *err)
{
    const struct job *job = work->job;
    AUTO_FREE char *script = paths_libexec(RECIPES_FILE, err);
    if (!script || file_read(AT_FDCWD, script, MIB, &work->script, err) < 0 ||
        subject_parse(&work->subject, job->subject, err) < 0)
        return -1;
    bool is_package = work->subject.kind == SUBJECT_PACKAGE;
    AUTO_PLAN const struct plan *own =
        is_package
            ? job_plan(job->needs, NULL, (const char *[]){"no-workspace", "", NULL}, NULL, err)
            : job_plan_in(&work->subject, job->needs, NULL, err);
    if (!own && !is_package && !job->is_alone)
        note_gap(work, err->text);
    if (!own)
        return is_package || job->is_alone ? -1 : 0;
    if (is_package) {
        json_set_text(work->part, "package", work->subject.name);
        json_set_text(work->part, "package_version", work->subject.version);
    }
    if (make_plan(work, own, err) == 0 &&
        ((is_package && !*work->chosen) || is_beyond_policy(work) || run(work, err) == 0))
        return 0;
    archive_discard(own);
    return -1;
}

cJSON *job_run(const struct job *job, struct error *err)
{
    struct work work = {job, .part = cJSON_Parse("{\"reports\": [], \"incomplete\": []}")};
    if ((work.part ? prepare_and_run(&work, err) : fail_memory(err)) < 0)
        cJSON_Delete(take_pointer(&work.part));
    plan_free(&work.plan);
    buffer_free(&work.script);
    cJSON_Delete(work.openings);
    return work.part;
}
