/* Opening a run. The order matters: all that can be refused comes before the record, and the switch
 * holds every process, and the warden is on watch, before any guest code runs. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/drill.h"
#include "supervisor/copy.h"
#include "supervisor/internal.h"
#include "switch/halt.h"
#include "switch/warden.h"

/* At most, the VMM holds 512 connections, 40 ports, 64 vCPUs, 32 files and about 40 others. */
#define DESCRIPTORS_LEAST 768
#define DESCRIPTORS_WANTED 4096

static int check_name(const char *name, struct error *err)
{
    AUTO_STRINGS struct strings running = {0};
    if (records_settle(&running, err) < 0)
        return fail_advise(err, "scant keeps its records there; set XDG_STATE_HOME to a folder "
                                "that you can write");
    for (size_t i = 0; name && i < running.count; i++) {
        AUTO_RECORD struct record other = RECORD_NONE;
        if (record_open(&other, running.items[i], err) == 0 && record_is_running(&other) &&
            strcmp(json_text(other.json, "name", ""), name) == 0)
            return fail(err,
                        "a run called %s is still running. Choose another name, or stop it "
                        "with: scant kill %s",
                        name, name);
    }
    return 0;
}

static int check_drill(const struct run *run, struct error *err)
{
    const char *engine = plan_engine_text(run->engine.name);
    struct digest build;
    if (!run->plan->require_drill)
        return 0;
    if (engine_build_id(&build, err) < 0)
        return -1;
    if (drill_result_require(engine, build.hex, run->plan->require_drill, err) == 0)
        return 0;
    error_prefix(err, "--require-drill %s", text_duration(run->plan->require_drill).text);
    return fail_advise(err, "Run: scant drill --quick --engine %s", engine);
}

/* The helpers inherit it. A VMM that ran out of descriptors would drop a command's output. */
static int raise_descriptor_limit(struct error *err)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail_errno(err, "read the limit on open files");
    struct rlimit raised = {min_u64(limit.rlim_max, DESCRIPTORS_WANTED), limit.rlim_max};
    if (limit.rlim_cur < raised.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    if (limit.rlim_cur < DESCRIPTORS_LEAST)
        return fail(err,
                    "a run may need %d open files, and the limit is %d. Raise it with ulimit -n",
                    DESCRIPTORS_LEAST, (int)limit.rlim_cur);
    return 0;
}

static int admit(struct run *run, struct error *err)
{
    const struct plan *plan = run->plan;
    if (raise_descriptor_limit(err) < 0)
        return -1;
    if (plan->kill_file && warden_sees(plan->kill_file))
        return fail(err,
                    "the kill file %s is there already, or cannot be looked for. Remove it, or "
                    "name another",
                    plan->kill_file);
    if (check_name(plan->name, err) < 0 || halt_check(err) < 0 ||
        doors_check_secrets(plan, err) < 0 || engine_choose(&run->engine, plan->engine, err) < 0 ||
        check_drill(run, err) < 0 || root_image_open(&run->image, plan, err) < 0)
        return -1;
    if (run->engine.fallback.text[0] && run->engine.name == ENGINE_LIBVIRT)
        say("libvirt will emulate the guest outside scant's jail, which is no security boundary: "
            "%s",
            run->engine.fallback.text);
    else if (run->engine.fallback.text[0])
        say("using the slower qemu engine: %s", run->engine.fallback.text);
    boot_choose_template(run);
    return 0;
}

static cJSON *describe_run(const struct run *run)
{
    const char *fallback = run->engine.fallback.text, *cold = run->cached.why.text;
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    bool whole = json_set_text(json, "name", run->plan->name) &&
                 json_set_text(json, "engine", plan_engine_text(run->engine.name)) &&
                 json_set_text(json, "engine_fallback", fallback[0] ? fallback : NULL) &&
                 json_set_text(json, "image", run->plan->image) &&
                 json_set_text(json, "image_digest", run->image.digest.hex) &&
                 cJSON_AddBoolToObject(json, "template", run->cached.fd >= 0) &&
                 json_set_text(json, "template_fallback", cold[0] ? cold : NULL);
    return whole ? take_pointer(&json) : NULL;
}

static int create_record(struct run *run, char *const *command, struct error *err)
{
    if (command && !command[0])
        command = run->image.command.items ? run->image.command.items : command;
    if (command && !command[0])
        return fail(err, "there is no command to run. Put one after the options, as in: scant run "
                         "-- sh");
    AUTO_FREE char *directory = getcwd(NULL, 0);
    AUTO_JSON cJSON *json = describe_run(run);
    if (!json || !json_set_text(json, "workspace", run->plan->workspace) ||
        (run->plan->archive && !json_set_text(json, "archive", run->plan->archive)) ||
        !json_set_text(json, "directory", directory) ||
        !json_set(json, "command", command ? run_describe_command(command) : cJSON_CreateNull()))
        return fail_memory(err);
    if (loop_open(&run->loop, err) < 0 || switch_open(&run->kill_switch, err) < 0)
        return -1;
    /* Writes report these as errors. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    say_hold(true);
    switch_catch_signals(&run->kill_switch);
    run->started = clock_now();
    return record_create(&run->record, &run->marker, take_pointer(&json), err);
}

static int open_log(struct run *run, struct error *err)
{
    if (log_create(&run->log, &run->record, run->plan->log_bytes, err) < 0)
        return -1;
    AUTO_JSON cJSON *fields = describe_run(run);
    if (!fields || !json_set_text(fields, "run", run->record.id) ||
        !json_set_text(fields, "scant", SCANT_VERSION) ||
        !json_set(fields, "plan", plan_describe(run->plan)))
        return fail_memory(err);
    return log_append(&run->log, "start", take_pointer(&fields), err);
}

static int door_log(void *run, const char *event, cJSON *fields)
{
    return run_log(run, event, fields);
}

static void door_trip(void *run, const char *reason, const char *detail)
{
    run_stop(run, trigger_named(reason, TRIGGER_HELPER), detail);
}

static int door_adopt(void *run, struct process *process, struct error *err)
{
    return run_hold(run, MARKER_DOOR, process, err);
}

static void door_send(void *run, uint32_t type, const void *body, size_t size)
{
    agent_send(&((struct run *)run)->agent, type, 0, body, size);
}

/* Of the variables, later ones win: the image's, scant's own, decoys, the doors', the user's. */
static int start_doors(struct run *run, int *ports, size_t *count, struct error *err)
{
    bool root = run->plan->root;
    strings_add(&run->environment, "LANG=C.UTF-8");
    run_set_variables(&run->environment, &run->image.environment);
    strings_set_variable(&run->environment, root ? "HOME=/root" : "HOME=" GUEST_HOME);
    strings_set_variable(&run->environment, root ? "USER=root" : "USER=" GUEST_USER);
    if (watching_prepare(run, err) < 0)
        return -1;
    run->door_host =
        (struct door_host){&run->loop, run, door_log, door_trip, door_adopt, door_send};
    run->door_host.decoys = run->plan->decoys ? &run->watching.decoys : NULL;
    if (doors_start(&run->doors, run->plan, &run->door_host, ports, count, &run->environment, err))
        return -1;
    run_set_variables(&run->environment, &run->plan->environment);
    return run->environment.failed ? fail_memory(err) : 0;
}

static int spawn_guest(struct run *run, const int *ports, size_t port_count, struct error *err)
{
    struct guest_parts parts = {
        .plan = run->plan,
        .id = run->record.id,
        .image = run->image.fd,
        .template_file = run->cached.fd,
        .folder = run->record.dir,
        .ports = ports,
        .port_count = port_count,
        .fuse = run->has_workspace ? &run->workspace.settings : NULL,
        .stage = run->has_workspace ? run->workspace.stage_path : NULL,
        .extra = run->has_workspace ? run->workspace.extra : -1,
    };
    int result = guest_spawn(&run->guest, &run->engine, &parts, err);
    for (size_t i = 0; i < run->guest.count; i++)
        if (run_hold(run, MARKER_VM, &run->guest.processes[i], err) < 0)
            result = -1;
    return result;
}

static int spawn_all(struct run *run, struct error *err)
{
    int ports[1 + DOORS_MAX];
    size_t door_count = 0;
    if ((ports[0] = agent_open(&run->agent, &run->loop, &run_agent_handlers, err)) < 0)
        return -1;
    int result = start_doors(run, ports + 1, &door_count, err);
    if (result == 0)
        result = spawn_guest(run, ports, 1 + door_count, err);
    for (size_t i = 0; i <= door_count; i++)
        close_fd(&ports[i]);
    return result;
}

static int launch(struct run *run, struct error *err)
{
    const struct plan *plan = run->plan;
    if (open_log(run, err) < 0 ||
        (plan->lease && marker_start_lease(&run->marker, plan->lease, err) < 0))
        return -1;
    /* Again, now that the marker exists: see record/halt.h. */
    if (halt_check(err) < 0) {
        if (err->code != 0)
            return -1;
        run_stop(run, TRIGGER_HALT, NULL);
        return 0;
    }
    if (plan->workspace && workspace_prepare(&run->workspace, plan, &run->record, err) < 0)
        return -1;
    run->has_workspace = plan->workspace != NULL;
    if (spawn_all(run, err) < 0 || run_send_copies(run, err) < 0 || watching_start(run, err) < 0 ||
        warden_start(&run->warden, plan, run->started, &run->kill_switch, &run->marker, err) < 0 ||
        run_watch_guest(run, err) < 0 || wall_clock_watch(run, err) < 0)
        return -1;
    run_check_requests(run);
    return run_is_over(run) ? 0 : guest_release(&run->guest, err);
}

struct run *run_open(const struct plan *plan, char *const *command, struct error *err)
{
    struct run *run = malloc(sizeof *run);
    if (!run) {
        error_set(err, "out of memory");
        return NULL;
    }
    *run = (struct run){.plan = plan,
                        .engine = ENGINE_NONE,
                        .image.fd = -1,
                        .cached.fd = -1,
                        .record = RECORD_NONE,
                        .marker = MARKER_NONE,
                        .log.fd = -1,
                        .loop.fd = -1,
                        .wall_clock.fd = -1,
                        .warden.pidfd = -1,
                        .guest.console = -1,
                        .agent = AGENT_NONE};
    if (admit(run, err) < 0 || create_record(run, command, err) < 0) {
        run_free(run);
        return NULL;
    }
    if (launch(run, err) < 0)
        run_stop(run, TRIGGER_FAILURE, err->text);
    else
        boot_await(run);
    return run;
}
