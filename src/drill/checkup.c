#include "drill/checkup.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/process.h"
#include "drill/apart.h"
#include "drill/sink.h"
#include "engine/engine.h"

#define SAID_MAX 16384
#define RECORD_MAX MIB
#define WORD "alive"

struct checkup {
    struct drill *drill;
    bool has_templates;
    cJSON *rows;
    struct loop loop;
    struct sink sink;
    int said; /* a file with the last run's stderr */
};

static int read_scratch(const struct checkup *checkup, const char *name, struct buffer *out,
                        struct error *err)
{
    AUTO_CLOSE int folder = folder_make(AT_FDCWD, checkup->drill->folder, err);
    return folder < 0 ? -1 : file_read(folder, name, RECORD_MAX, out, err);
}

/* Runs `script` with one more need, and answers its door meanwhile. */
static int play(struct checkup *checkup, const char *need, const char *script, struct error *found)
{
    const struct drill *drill = checkup->drill;
    AUTO_STRINGS struct strings words = {0};
    strings_add(&words, "scant");
    strings_add(&words, "run");
    strings_printf(&words, "--engine=%s", drill->engine);
    strings_printf(&words, "--workspace=%s/workspace", drill->folder);
    strings_printf(&words, "--result=%s/result", drill->folder);
    for (const char *const *word = (const char *[]){"--cpus=2", "--memory=256M", "--timeout=5m",
                                                    "--quiet", need, "sh", "-ec", script, NULL};
         *word; word++)
        strings_add(&words, *word);
    struct process run;
    struct process_spec spec = {drill->program, words.items, .fds = (int[]){-1, -1, checkup->said},
                                .fd_count = 3};
    if (words.failed)
        return fail_memory(found);
    if (process_spawn(&spec, &run, found) < 0)
        return -1;
    struct pollfd waits[] = {{run.pidfd, POLLIN}, {checkup->loop.fd, POLLIN}};
    while (poll(waits, ARRAY_SIZE(waits), -1) >= 0 && !waits[0].revents)
        loop_step(&checkup->loop, 0);
    int status = process_wait(&run);
    return status == 0 ? 0 : fail(found, "the run ended with status %d", status);
}

/* Each check leaves what it found, or what went wrong, in the error's text. */

static int check_boot(struct checkup *checkup, struct error *found)
{
    error_set(found, "a guest with 2 CPUs boots cold on the %s engine", checkup->drill->engine);
    return play(checkup, "--no-template", "[ $(nproc) = 2 ]", found);
}

/* The sleep is on the second CPU, so that each CPU's timer must have come through. */
static int resume(struct checkup *checkup, struct error *found)
{
    AUTO_BUFFER struct buffer text = {0};
    if (play(checkup, "--discard", "taskset -c 1 usleep 1000", found) < 0 ||
        read_scratch(checkup, "result", &text, found) < 0)
        return -1;
    AUTO_JSON cJSON *record = cJSON_Parse(buffer_text(&text));
    if (!json_flag(record, "template"))
        return fail(found, "%s", json_text(record, "template_fallback", "the guest booted cold"));
    return 0;
}

static int check_save(struct checkup *checkup, struct error *found)
{
    error_set(found, "a template is made, and a guest resumes from it");
    return resume(checkup, found);
}

static int check_template(struct checkup *checkup, struct error *found)
{
    error_set(found, "another guest resumes from it");
    return resume(checkup, found);
}

static int check_mount(struct checkup *checkup, struct error *found)
{
    AUTO_BUFFER struct buffer text = {0};
    error_set(found, "a file that the guest writes is staged and applied");
    if (play(checkup, "--apply", "printf " WORD " > file", found) < 0 ||
        read_scratch(checkup, "workspace/file", &text, found) < 0)
        return -1;
    return strcmp(buffer_text(&text), WORD) == 0 ? 0 : fail(found, "the file came out changed");
}

static int check_door(struct checkup *checkup, struct error *found)
{
    char door[80];
    if (sink_open(&checkup->sink, &checkup->loop, found) < 0)
        return -1;
    snprintf(door, sizeof door, "--door=http://web.doctor.test/open/,to=127.0.0.1:%u",
             checkup->sink.web_port);
    error_set(found, "a declared request reaches a server on loopback, and another is refused");
    int result = play(checkup, door,
                      "wget -qO- http://web.doctor.test/open/; "
                      "! wget -qO- http://web.doctor.test/other 2>/dev/null",
                      found);
    sink_close(&checkup->sink);
    return result;
}

static int check_switch(struct checkup *checkup, struct error *found)
{
    struct trial_times times;
    if (trial_play(checkup->drill, scenario_named("kill"), &times, found) < 0)
        return -1;
    error_set(found, "a guest that spins is dead %.0f ms after `scant kill`",
              (double)times.processes / MILLISECOND);
    return 0;
}

static const struct {
    const char *name;
    int (*check)(struct checkup *checkup, struct error *found);
    bool is_about_templates;
} checks[] = {
    {"boot", check_boot},   {"save", check_save, true}, {"template", check_template, true},
    {"mount", check_mount}, {"door", check_door},       {"switch", check_switch},
};

static void add_said(cJSON *row, int file)
{
    char text[SAID_MAX] = "";
    cJSON *lines = cJSON_AddArrayToObject(row, "said");
    pread_full(file, text, sizeof text - 1, 0);
    for (char *rest, *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        cJSON_AddItemToArray(lines, cJSON_CreateString(line));
}

/* Returns whether it passed. */
static bool add_check(struct checkup *checkup, size_t index, const char *excuse)
{
    struct error found = {0};
    AUTO_CLOSE int said = checkup->said = memfd_create("said", MFD_CLOEXEC);
    uint64_t began = clock_now();
    bool passed = !excuse && checks[index].check(checkup, &found) == 0;
    uint64_t milliseconds = (clock_now() - began) / MILLISECOND;
    cJSON *row = cJSON_CreateObject();
    json_set_text(row, "check", checks[index].name);
    json_set_text(row, "verdict", excuse ? "skipped" : passed ? "ok" : "failed");
    json_set_text(row, "detail", excuse ? excuse : found.text);
    if (!excuse)
        json_set_number(row, "ms", (double)milliseconds);
    if (!excuse && !passed)
        add_said(row, said);
    cJSON_AddItemToArray(checkup->rows, row);
    return passed;
}

static void add_checks(struct drill *drill, void *context)
{
    struct checkup *checkup = context;
    /* An empty cache, in which no earlier failure is noted. */
    AUTO_BUFFER struct buffer templates = {0};
    buffer_printf(&templates, "%s/templates", drill->folder);
    setenv("SCANT_TEMPLATE_DIR", buffer_text(&templates), 1);
    bool boots = add_check(checkup, 0, NULL);
    for (size_t i = 1; i < ARRAY_SIZE(checks); i++) {
        bool applies = !checks[i].is_about_templates || checkup->has_templates;
        add_check(checkup, i,
                  !applies ? "only kvm has templates"
                  : !boots ? "no guest boots"
                           : NULL);
    }
}

int checkup_run(const struct engine *engine, cJSON *rows, struct error *err)
{
    struct engine_facts facts = engine_facts(engine);
    /* The time is printed, and holding it to a deadline is the drill's job. */
    struct drill drill = {.engine = plan_engine_text(facts.name), .deadline = 30 * SECOND};
    struct checkup checkup = {&drill, facts.has_templates, rows};
    if (loop_open(&checkup.loop, err) < 0)
        return -1;
    int result = drill_apart(&drill, add_checks, &checkup, err);
    loop_close(&checkup.loop);
    return result;
}
