/* Opening a run. The order matters: all that can be refused comes before the record, and the switch
 * holds every process, and the warden is on watch, before any guest code runs. */
#include <errno.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "jail/cgroup.h"
#include "record/drill.h"
#include "supervisor/server.h"
#include "supervisor/snapshot.h"
#include "supervisor/state.h"
#include "supervisor/supervisor.h"
#include "switch/halt.h"
#include "switch/warden.h"
#include "terminal/notice.h"

/* At most, the VMM holds 512 connections, 40 ports, 64 vCPUs, 32 files and about 40 others. With
 * what is left it holds git's files. */
#define DESCRIPTORS_LEAST 768
#define DESCRIPTORS_WANTED 65536
/* What a cgroup allows beside the guest's own: for the devices, the stage's index and the doors. */
#define HELPER_MEMORY (2 * GIB)
#define HELPER_THREADS 1024
#define HELPER_CPUS 1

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
    errno = 0;
    if (plan->kill_file && warden_sees(plan->kill_file))
        return errno ? fail(err, "cannot look for the kill file %s: %s. Name another",
                            plan->kill_file, strerror(errno))
                     : fail(err, "the kill file %s is there already. Remove it, or name another",
                            plan->kill_file);
    if (check_name(plan->name, err) < 0 || halt_check(err) < 0 ||
        workspace_admit(&run->workspace, plan, err) < 0 || doors_check_secrets(plan, err) < 0 ||
        !(run->engine = engine_choose(plan->engine, err)) || check_drill(run, err) < 0 ||
        containers_admit(plan, err) < 0 ||
        (plan->from && origin_open_kept(&run->origin, plan, err) < 0) ||
        (!run->origin.about && prepare_devcontainer(plan, err) < 0) ||
        root_image_open(&run->image, plan, take_fd(&run->origin.image), err) < 0)
        return -1;
    if (lead_arguments(run) && !lead_arguments(run)[0])
        return fail(err, "there is no command to run. Put one after the options, as in: scant run "
                         "-- sh");
    struct engine_facts engine = engine_facts(run->engine);
    if (engine.fallback && !origin_parent(&run->origin))
        say("%s: %s", engine.warning, engine.fallback);
    return run->origin.about ? 0 : run_open_guest(run, (struct guest_origin){0}, err);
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
        .engine_fallback = engine.fallback,
        .id = json_text(run->origin.about, "fork", NULL),
        .parent = origin_parent(&run->origin),
        .family = run->kill_switch.family->founder};
    start.has_template = run->guest && guest_has_template(run->guest, &start.template_fallback);
    return start;
}

/* The socket comes before the record shows, so whoever finds the run can call it. */
static int create_record(struct run *run, struct error *err)
{
    run->directory =
        origin_parent(&run->origin) ? take_pointer(&run->origin.directory) : getcwd(NULL, 0);
    if (loop_open(&run->loop, err) < 0 ||
        switch_open(&run->kill_switch, take_fd(&run->origin.family), err) < 0)
        return -1;
    /* Writes report these as errors. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    say_hold(true);
    switch_catch_signals(&run->kill_switch);
    struct record_start start = describe_start(run);
    if (record_create(&run->record, &run->marker, &start, err) < 0)
        return -1;
    if (!start.parent)
        text_copy(run->kill_switch.family->founder, MARKER_ID_SIZE, run->record.id);
    /* Some file systems hold no socket. A run in the foreground does its work without one. */
    if (!(run->server = server_open(run, err)) && (run->plan->lasting || !run->plan->has_command))
        run_stop(run, TRIGGER_FAILURE, err->text);
    return record_publish(&run->record, &run->marker, run->server != NULL, err);
}

/* Where the state folder is in memory, so are the guest's disk and its stage. */
static int bound_helpers(struct run *run, struct error *err)
{
    const struct plan *plan = run->plan;
    struct statfs state;
    uint64_t memory = plan->memory + HELPER_MEMORY;
    if (fstatfs(run->record.dir, &state) == 0 && state.f_type == TMPFS_MAGIC)
        memory += plan->disk + plan->stage_bytes;
    int result = cgroup_open(memory, plan->cpus + HELPER_THREADS, plan->cpus + HELPER_CPUS, err);
    run->has_cgroup = result > 0;
    return result;
}

static bool add_origin(cJSON *fields, const cJSON *about)
{
    cJSON *origin = cJSON_AddObjectToObject(fields, "origin");
    return json_set_text(origin, "run", json_text(about, "run", NULL)) &&
           json_set_text(origin, "hash", json_text(about, "hash", NULL)) &&
           json_set_text(origin, "snapshot", json_text(about, "name", NULL)) &&
           cJSON_AddBoolToObject(origin, "fork", json_text(about, "fork", NULL) != NULL);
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
        !cJSON_AddBoolToObject(fields, "cgroup", run->has_cgroup) ||
        !json_set(fields, "plan", plan_describe(run->plan)) ||
        (run->origin.about && !add_origin(fields, run->origin.about)))
        return fail_memory(err);
    return log_append(&run->log, "start", take_pointer(&fields), err);
}

static int start_all(struct run *run, struct error *err)
{
    AUTO_STRINGS struct strings of_doors = {0};
    const struct origin *origin = &run->origin;
    struct doors_heritage heritage = {
        cJSON_GetObjectItemCaseSensitive(origin->about, "hosts"),
        origin_parent(origin) ? (const void *)buffer_text(&origin->budgets) : NULL};
    if (variables_begin(run, err) < 0 ||
        watching_prepare(&run->watching, &run->host, origin->folder, &run->environment, err) < 0 ||
        doors_start(&run->doors, &run->host, &heritage, run->ports, &run->port_count, err) < 0 ||
        doors_equip_guest(run->doors, &of_doors, err) < 0 ||
        variables_finish(run, &of_doors, err) < 0 || wall_clock_watch(run, err) < 0)
        return -1;
    return run_start_guest(run, &of_doors, !origin->about, err);
}

static int take_origin(struct run *run, struct error *err)
{
    struct origin *origin = &run->origin;
    run->last_command = (uint32_t)json_number(origin->about, "last_command", 0);
    run->workspace.has_history = origin->kept >= 0 && run->plan->history;
    if ((origin->kept >= 0 &&
         origin_unpack(origin, run->plan, run->engine, &run->record, err) < 0) ||
        stages_take(run, origin->folder, err) < 0)
        return -1;
    return run_open_guest(run, origin->guest, err);
}

/* See add_forks in switch/switch_remote.c. */
static bool has_lost_parent(const struct run *run)
{
    AUTO_MARKER struct marker marker = MARKER_NONE;
    struct marker_content content;
    struct error ignored;
    const char *parent = origin_parent(&run->origin);
    return parent && (marker_open(&marker, parent, &ignored) < 0 || !marker_is_held(&marker) ||
                      marker_read(&marker, &content, &ignored) < 0 || content.stop.time);
}

static int launch(struct run *run, struct error *err)
{
    const struct plan *plan = run->plan;
    struct error problem;
    int bounded = bound_helpers(run, &problem);
    if (open_log(run, err) < 0 || (bounded < 0 && fail(err, "%s", problem.text)) ||
        (plan->lease && !origin_parent(&run->origin) &&
         marker_start_lease(&run->marker, plan->lease, err) < 0))
        return -1;
    if (has_lost_parent(run))
        run_stop(run, TRIGGER_PARENT, NULL);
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
    return run->origin.about && take_origin(run, err) < 0 ? -1 : start_all(run, err);
}

struct run *run_new(const struct plan *plan)
{
    struct run *run = malloc(sizeof *run);
    if (!run)
        return NULL;
    *run = (struct run){.plan = plan,
                        .origin = ORIGIN_NONE,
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

struct run *run_open(const struct plan *plan, struct origin *origin, bool shows_questions,
                     struct error *err)
{
    struct run *run = run_new(plan);
    if (!run) {
        error_set(err, "out of memory");
        return NULL;
    }
    if (origin)
        run->origin = *origin;
    if (admit(run, err) < 0 || create_record(run, err) < 0) {
        run_free(run);
        return NULL;
    }
    if (launch(run, err) < 0)
        run_stop(run, TRIGGER_FAILURE, err->text);
    bool has_resumed = run_await_guest(run, run->origin.about);
    if (!run_is_over(run) && server_listen(run->server, err) < 0)
        run_stop(run, TRIGGER_FAILURE, err->text);
    if (!run_is_over(run) && shows_questions && plan->ask.is_on)
        notice_start(&run->record);
    if (!run->origin.about)
        prelude_run(run);
    else if (run->has_mount && !run_is_over(run) && (!has_resumed || plan->from || plan->follow))
        run_look_at_host(run, false);
    run_catch_up(run);
    origin_leave(&run->origin, &run->record);
    server_admit_all(run->server);
    return run;
}
