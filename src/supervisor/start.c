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
#include "supervisor/server.h"
#include "supervisor/state.h"
#include "supervisor/supervisor.h"
#include "switch/halt.h"
#include "switch/warden.h"

/* At most, the VMM holds 512 connections, 40 ports, 64 vCPUs, 32 files and about 40 others. With
 * what is left it holds git's files. */
#define DESCRIPTORS_LEAST 768
#define DESCRIPTORS_WANTED 65536

static int check_name(const char *name, struct error *err)
{
    AUTO_STRINGS struct strings running = {0};
    if (records_settle(&running, err) < 0)
        return fail_advise(err, "scant keeps its records there; set XDG_STATE_HOME to a folder "
                                "that you can write");
    for (size_t i = 0; name && i < running.count; i++) {
        AUTO_RECORD struct record other = RECORD_NONE;
        if (record_open(&other, running.items[i], err) == 0 && record_is_running(&other) &&
            other.name && strcmp(other.name, name) == 0)
            return fail(err,
                        "a run called %s is still running. Choose another name, or stop it "
                        "with: scant kill %s",
                        name, name);
    }
    return 0;
}

static int check_drill(const struct run *run, struct error *err)
{
    const char *engine = plan_engine_text(engine_facts(run->engine).name);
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

static int prepare_devcontainer(const struct plan *plan, struct error *err)
{
    const struct devcontainer *file = &plan->devcontainer;
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < file->left_out.count; i++)
        buffer_printf(&list, "%s%s", i ? ", " : "", file->left_out.items[i]);
    if (list.size > 0)
        say("left out of the dev container: %s", list.data);
    int status = file->recipe.file ? supervisor_build(plan, &file->recipe, plan->image,
                                                      BUILD_IF_CHANGED_SILENTLY, err)
                                   : 0;
    if (status > 0)
        return fail(err,
                    "the build of %s ended with status %d. It has only this run's doors, such "
                    "as --door registry:docker.io",
                    file->recipe.file, status);
    return status;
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
        workspace_admit(&run->workspace, plan, err) < 0 || doors_check_secrets(plan, err) < 0 ||
        !(run->engine = engine_choose(plan->engine, err)) || check_drill(run, err) < 0 ||
        containers_admit(plan, err) < 0 || prepare_devcontainer(plan, err) < 0 ||
        root_image_open(&run->image, plan, err) < 0)
        return -1;
    if (lead_arguments(run) && !lead_arguments(run)[0])
        return fail(err, "there is no command to run. Put one after the options, as in: scant run "
                         "-- sh");
    struct engine_facts engine = engine_facts(run->engine);
    if (engine.fallback)
        say("%s: %s", engine.warning, engine.fallback);
    run->guest = guest_open(run->engine, plan, run->image.fd, &run->image.digest,
                            (struct guest_origin){0}, &run->listener, err);
    return run->guest ? 0 : -1;
}

static struct record_start describe_start(const struct run *run)
{
    struct engine_facts engine = engine_facts(run->engine);
    struct record_start start = {
        .plan = run->plan,
        .command = lead_arguments(run),
        .directory = run->directory,
        .engine = plan_engine_text(engine.name),
        .image_digest = run->image.digest.hex,
        .repository = *run->workspace.outside.git_folder ? run->workspace.outside.git_folder : NULL,
        .continues = run->workspace.earlier.path ? run->workspace.earlier.id : NULL,
        .engine_fallback = engine.fallback};
    start.has_template = guest_has_template(run->guest, &start.template_fallback);
    return start;
}

/* The socket comes before the record shows, so whoever finds the run can call it. */
static int create_record(struct run *run, struct error *err)
{
    run->directory = getcwd(NULL, 0);
    if (loop_open(&run->loop, err) < 0 || switch_open(&run->kill_switch, err) < 0)
        return -1;
    /* Writes report these as errors. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    say_hold(true);
    switch_catch_signals(&run->kill_switch);
    run->started = clock_now();
    struct record_start start = describe_start(run);
    if (record_create(&run->record, &run->marker, &start, err) < 0)
        return -1;
    /* Some file systems hold no socket. A run in the foreground does its work without one. */
    if (!(run->server = server_open(run, err)) && (run->plan->lasting || !run->plan->has_command))
        run_stop(run, TRIGGER_FAILURE, err->text);
    return record_publish(&run->record, &run->marker, run->server != NULL, err);
}

static int open_log(struct run *run, struct error *err)
{
    if (log_create(&run->log, &run->record, run->plan->log_bytes, err) < 0)
        return -1;
    struct record_start start = describe_start(run);
    AUTO_JSON cJSON *fields = record_describe_start(&start);
    if (!fields || !json_set_text(fields, "run", run->record.id) ||
        !json_set_text(fields, "scant", SCANT_VERSION) ||
        !json_set_number(fields, "user", run->image.account.ids.id) ||
        !json_set(fields, "plan", plan_describe(run->plan)))
        return fail_memory(err);
    return log_append(&run->log, "start", take_pointer(&fields), err);
}

static int start_doors(struct run *run, int *ports, size_t *count, struct error *err)
{
    AUTO_STRINGS struct strings of_doors = {0};
    if (variables_begin(run, err) < 0 ||
        watching_prepare(&run->watching, &run->host, run->record.dir, &run->environment, err) < 0 ||
        doors_start(&run->doors, &run->host, ports, count, &of_doors, err) < 0 ||
        variables_finish(run, &of_doors, err) < 0)
        return -1;
    return containers_equip(run, &of_doors, err);
}

static int spawn_guest(struct run *run, const int *ports, size_t port_count, struct error *err)
{
    struct guest_parts parts = {
        .id = run->record.id,
        .folder = run->record.dir,
        .ports = ports,
        .port_count = port_count,
        .fuse = run->has_mount ? &run->workspace.settings : NULL,
        .stage = run->workspace.stage_path,
        .extra = run->workspace.extra,
    };
    return guest_spawn(run->guest, &parts, err);
}

static int spawn_all(struct run *run, struct error *err)
{
    int ports[1 + DOORS_MAX];
    size_t door_count = 0;
    if ((ports[0] = channel_open(&run->channel, &run->loop, &run_channel_handlers, err)) < 0)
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
    if (run_is_over(run))
        return 0;
    /* Again, now that the marker exists: see switch/halt.h. */
    if (halt_check(err) < 0) {
        if (err->code != 0)
            return -1;
        run_stop(run, TRIGGER_HALT, NULL);
        return 0;
    }
    if (plan->continues && continuing_take_over(&run->workspace, plan, &run->record, err) < 0)
        return -1;
    run->has_mount = plan_has_mount(plan);
    if (run->has_mount && workspace_prepare(&run->workspace, plan, &run->record, err) < 0)
        return -1;
    if (spawn_all(run, err) < 0 || copies_send(&run->host, err) < 0 ||
        watching_start(&run->watching, err) < 0 || wall_clock_watch(run, err) < 0)
        return -1;
    return guest_release(run->guest, err);
}

static void await_guest(struct run *run)
{
    /* This clock stands still while the host sleeps, as the boot does. */
    uint64_t deadline = clock_read(CLOCK_MONOTONIC) + GUEST_BOOT_SECONDS * SECOND;
    while (!run->channel.connected && !run_is_over(run)) {
        if (clock_read(CLOCK_MONOTONIC) < deadline)
            run_step(run, 1000);
        else
            guest_fail_boot(run->guest, "the guest did not finish booting");
    }
}

struct run *run_new(const struct plan *plan)
{
    struct run *run = malloc(sizeof *run);
    if (!run)
        return NULL;
    *run = (struct run){.plan = plan,
                        .image.fd = -1,
                        .record = RECORD_NONE,
                        .marker = MARKER_NONE,
                        .log.fd = -1,
                        .loop.fd = -1,
                        .wall_clock.fd = -1,
                        .warden.pidfd = -1,
                        .channel = CHANNEL_NONE,
                        .workspace = WORKSPACE_NONE,
                        .lead.kept = {{-1}, {-1}}};
    run->workspace.account = &run->image.account;
    run_lend(run);
    return run;
}

struct run *run_open(const struct plan *plan, struct error *err)
{
    struct run *run = run_new(plan);
    if (!run) {
        error_set(err, "out of memory");
        return NULL;
    }
    if (admit(run, err) < 0 || create_record(run, err) < 0) {
        run_free(run);
        return NULL;
    }
    if (launch(run, err) < 0)
        run_stop(run, TRIGGER_FAILURE, err->text);
    await_guest(run);
    prelude_run(run);
    if (!run_is_over(run) && server_listen(run->server, err) < 0)
        run_stop(run, TRIGGER_FAILURE, err->text);
    return run;
}
