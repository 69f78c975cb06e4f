#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "drill/apart.h"
#include "drill/schedule.h"
#include "engine/engine.h"
#include "record/drill.h"
#include "switch/switch.h"
#include "terminal/table.h"

#define EXIT_MISSED 1

static const struct option_spec options[] = {
    {"deadline", "TIME", "how soon after its trigger a run must be gone (default: 1s)"},
    {"quick", NULL, "play four of the scenarios"},
    {"only", "SCENARIO", "play only this one, and store no result; may be repeated"},
    {"engine", "NAME", "the engine to drill (default: the one that runs use)"},
    {"on-failure", "halt", "after a miss, do as `scant halt` does"},
    {"schedule", "WHEN", "do not drill now, but hourly, daily or weekly; off ends that"},
    {"json", NULL, "print the result as JSON"},
    {0},
};

static bool is_chosen(const struct scenario *scenario, const struct drill *drill,
                      const struct arguments *arguments)
{
    for (size_t i = 0; i < arguments->option_count; i++)
        if (strcmp(arguments->options[i].spec->name, "only") == 0 &&
            strcmp(arguments->options[i].value, scenario->name) == 0)
            return true;
    AUTO_FREE char *virsh = scenario->pull == PULL_VIRSH ? program_find("virsh") : NULL;
    return !arguments_has(arguments, "only") && (scenario->pull != PULL_VIRSH || virsh) &&
           (!scenario->engine || strcmp(scenario->engine, drill->engine) == 0) &&
           (scenario->quick || !arguments_has(arguments, "quick"));
}

static int check_names(const struct arguments *arguments, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < scenario_count; i++)
        buffer_printf(&list, "%s%s", i ? ", " : "", scenarios[i].name);
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *option = arguments->options[i].spec->name, *value = arguments->options[i].value;
        if (strcmp(option, "only") == 0 && !scenario_named(value))
            return fail(err, "there is no scenario '%s'. They are: %s", value, buffer_text(&list));
        if (strcmp(option, "on-failure") == 0 && strcmp(value, "halt") != 0)
            return fail(err, "--on-failure: the only action is halt, not '%s'", value);
    }
    return 0;
}

static int schedule(const struct arguments *arguments, struct error *err)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return fail_errno(err, "find scant's own program");
    AUTO_STRINGS struct strings command = {0};
    strings_add(&command, program);
    strings_add(&command, "drill");
    for (size_t i = 0; i < arguments->option_count; i++) {
        const struct option_given *given = &arguments->options[i];
        if (strcmp(given->spec->name, "schedule") != 0)
            strings_printf(&command, "--%s%s%s", given->spec->name, given->spec->value ? "=" : "",
                           given->value);
    }
    return drill_schedule(arguments_value(arguments, "schedule"), &command, err);
}

static cJSON *describe_time(uint64_t time)
{
    uint64_t tenths = time / (MILLISECOND / 10);
    return time == TRIAL_NEVER ? cJSON_CreateNull() : cJSON_CreateNumber((double)tenths / 10);
}

struct playing {
    const struct arguments *arguments;
    cJSON *result;
};

static void play_all(struct drill *drill, void *context)
{
    const struct playing *playing = context;
    cJSON *rows = cJSON_AddArrayToObject(playing->result, "scenarios");
    bool all_passed = true;
    for (size_t i = 0; i < scenario_count; i++) {
        const struct scenario *scenario = &scenarios[i];
        if (!is_chosen(scenario, drill, playing->arguments))
            continue;
        if (isatty(STDERR_FILENO))
            say("drilling %s against a guest that %s", scenario->name, scenario->guest->name);
        struct trial_times times;
        struct error miss;
        bool passed = trial_play(drill, scenario, &times, &miss) == 0;
        cJSON *row = cJSON_CreateObject();
        json_set_text(row, "scenario", scenario->name);
        json_set_text(row, "guest", scenario->guest->name);
        cJSON_AddBoolToObject(row, "detached", scenario->detached);
        cJSON_AddBoolToObject(row, "passed", passed);
        json_set_text(row, "miss", passed ? NULL : miss.text);
        json_set(row, "doors_ms", describe_time(times.doors));
        json_set(row, "processes_ms", describe_time(times.processes));
        json_set(row, "disk_ms", describe_time(times.disk));
        all_passed = cJSON_AddItemToArray(rows, row) && passed && all_passed;
    }
    cJSON_AddBoolToObject(playing->result, "passed", all_passed);
    uint64_t finished = clock_read(CLOCK_REALTIME) / SECOND;
    json_set_number(playing->result, "finished", (double)finished);
}

static struct short_text show_time(const cJSON *row, const char *key)
{
    struct short_text out = {"-"};
    if (json_number(row, key, -1) >= 0)
        snprintf(out.text, sizeof out.text, "%.0f ms", json_number(row, key, 0));
    return out;
}

static int print_result(const cJSON *result, uint64_t deadline, struct error *err)
{
    AUTO_TABLE struct table table = {6};
    const cJSON *row;
    table_add_row(&table,
                  (const char *[]){"TRIGGER", "THE GUEST", "DOORS", "PROCESSES", "DISK", "RESULT"});
    cJSON_ArrayForEach (row, cJSON_GetObjectItemCaseSensitive(result, "scenarios"))
        table_add_row(
            &table,
            (const char *[]){json_text(row, "scenario", ""), json_text(row, "guest", ""),
                             show_time(row, "doors_ms").text, show_time(row, "processes_ms").text,
                             show_time(row, "disk_ms").text, json_text(row, "miss", "ok")});
    if (table_print(&table, err) < 0)
        return -1;
    printf("\nThe drill %s on the %s engine, with a deadline of %s.\n",
           json_flag(result, "passed") ? "passed" : "FAILED", json_text(result, "engine", ""),
           text_duration(deadline).text);
    return 0;
}

static int drill_now(struct drill *drill, enum engine_name wanted,
                     const struct arguments *arguments, struct error *err)
{
    AUTO_ENGINE struct engine *engine = engine_choose(wanted, err);
    AUTO_JSON cJSON *result = cJSON_CreateObject();
    struct digest build;
    if (!engine || engine_build_id(&build, err) < 0)
        return -1;
    drill->engine = plan_engine_text(engine_facts(engine).name);
    json_set_number(result, "version", DRILL_VERSION);
    json_set_text(result, "engine", drill->engine);
    json_set_text(result, "build", build.hex);
    cJSON_AddBoolToObject(result, "quick", arguments_has(arguments, "quick"));
    json_set(result, "deadline_ms", describe_time(drill->deadline));
    if (drill_apart(drill, play_all, &(struct playing){arguments, result}, err) < 0 ||
        (!arguments_has(arguments, "only") && drill_result_save(result, err) < 0) ||
        (arguments_has(arguments, "json") ? json_print(result, err)
                                          : print_result(result, drill->deadline, err)) < 0)
        return -1;
    return json_flag(result, "passed") ? 0 : EXIT_MISSED;
}

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_PLAN_VALUES struct plan given = {0};
    struct drill drill = {.deadline = SECOND};
    const char *deadline = arguments_value(arguments, "deadline");
    if (deadline && text_parse_duration(deadline, &drill.deadline, err) < 0)
        return fail_within(err, "--deadline");
    if (check_names(arguments, err) < 0 || plan_read_need(&given, arguments, "engine", err) < 0)
        return -1;
    if (arguments_has(arguments, "schedule"))
        return schedule(arguments, err);
    /* A drill that could not be held has proved as little as one that missed. */
    int status = drill_now(&drill, given.engine, arguments, err);
    if (status == 0 || !arguments_has(arguments, "on-failure"))
        return status;
    if (switch_halt("a failed drill", err) < 0)
        return -1;
    say("all runs are halted until `scant resume`");
    return status;
}

const struct command command_drill = {
    .name = "drill",
    .usage = "[--quick] [--deadline TIME] [--schedule WHEN] [--on-failure halt]",
    .summary = "test the kill switch against guests that resist",
    .details = "Exits with 1 on any miss. It starts VMs of its own, and touches no other run.",
    .options = options,
    .run = run,
};
