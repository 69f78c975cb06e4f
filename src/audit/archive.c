#include "audit/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "client/client.h"
#include "protocol/parcel.h"
#include "stage/glob.h"
#include "stage/host.h"

#define COMPLAINT_MAX 400
#define FREE_SPACE_PERCENT 40
#define ENTRY_COST 4096

/* npm packages, source distributions and downloaded repositories all have one folder at the top. */
static const char script[] = "set -o pipefail; cat >/tmp/archive; mkdir /tmp/tree; cd /tmp/tree\n"
                             "case $(od -An -N4 -tx1 ../archive) in\n"
                             "' 50 4b 03 04') unzip -qo ../archive ;;\n"
                             "' 1f 8b '*) zcat ../archive | { tar -x; cat >/dev/null; } ;;\n"
                             "' 42 5a 68 '*) bzcat ../archive | { tar -x; cat >/dev/null; } ;;\n"
                             "' fd 37 7a 58') xzcat ../archive | { tar -x; cat >/dev/null; } ;;\n"
                             "*) tar -xf ../archive ;;\n"
                             "esac\n"
                             "rm ../archive; chmod -R u+rwX .; top=./$(ls -A)\n"
                             "[ \"$top\" != ./ ] || { echo it is empty >&2; exit 1; }\n"
                             "[ -d \"$top\" ] && [ ! -L \"$top\" ] || top=../tree\n"
                             "mv \"$top\" /tmp/top";

static const char clone_script[] = "git init -q /tmp/top; cd /tmp/top\n"
                                   "git fetch -q --depth 1 -- \"$1\" \"${2:-HEAD}\"\n"
                                   "git checkout -q FETCH_HEAD";

struct tree {
    int top;
    uint64_t room, files;
    struct timespec times[2]; /* the same for all, so that make finds no file newer than another */
};

static struct scant_vm *start_guest(const struct plan *plan, struct error *err)
{
    char disk[32];
    snprintf(disk, sizeof disk, "%" PRIu64 "B", plan->disk);
    const char *const needs[][2] = {
        {"no-workspace"},
        {"quiet"},
        {"cpus", "1"},
        {"memory", "256M"},
        {"disk", disk},
        {"timeout", "10m"},
        {"engine", plan_engine_text(plan->engine)},
    };
    AUTO_SCANT_PLAN struct scant_plan *own = scant_plan_new();
    for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
        if (scant_plan_add(own, needs[i][0], needs[i][1], PUBLIC(err)) < 0)
            return NULL;
    char age[32];
    snprintf(age, sizeof age, "%" PRIu64 "ms", plan->require_drill / MILLISECOND);
    if (plan->require_drill && scant_plan_add(own, "require-drill", age, PUBLIC(err)) < 0)
        return NULL;
    return scant_start(own, 0, PUBLIC(err));
}

static int await_success(struct scant_process *process, struct error *err)
{
    struct scant_output output[2];
    struct scant_exit how;
    if (scant_collect(process, NULL, 0, COMPLAINT_MAX, output, PUBLIC(err)) < 0)
        return -1;
    AUTO_FREE char *ignored = output[0].data, *complaint = output[1].data;
    if (scant_wait(process, &how, PUBLIC(err)) < 0)
        return -1;
    if (how.status == 0)
        return 0;
    return fail(err, "%.*s (guest-reported)%s%s", (int)strcspn(complaint, "\n"), complaint,
                how.note[0] ? "; " : "", how.note);
}

static int extract(struct scant_vm *vm, int archive, uint64_t size, struct error *err)
{
    struct scant_command command = {(const char *[]){"sh", "-ec", script, NULL}};
    AUTO_PROCESS struct scant_process *process = scant_exec(vm, &command, PUBLIC(err));
    if (!process)
        return -1;
    AUTO_CLOSE int stream = scant_take_stream(process, STDIN_FILENO);
    bool sent = parcel_copy(archive, stream, size, err) == 0;
    close_fd(&stream);
    if (await_success(process, err) < 0)
        return fail_advise(err, "scant takes zip, and tar that is plain or compressed with gzip, "
                                "bzip2 or xz");
    return sent ? 0 : -1;
}

static size_t depth_of(const char *path)
{
    size_t depth = 1;
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

/* Each name is new, in a folder reached through no symlink. Special files are left out. */
static int store(struct tree *tree, const struct parcel_entry *entry, int stream, struct error *err)
{
    if (!host_path_is_valid(entry->path))
        return fail(err, "the guest sent '%s', which cannot be a path here", entry->path);
    if (++tree->files > ARCHIVE_FILES_MAX || depth_of(entry->path) > ARCHIVE_DEPTH_MAX)
        return fail(err, "it holds more than %d files, or folders more than %d deep",
                    ARCHIVE_FILES_MAX, ARCHIVE_DEPTH_MAX);
    if (tree->room < ENTRY_COST || entry->size > tree->room - ENTRY_COST)
        return fail(err,
                    "it is larger than --disk, or than %d%% of the space that is free for "
                    "scant's records",
                    FREE_SPACE_PERCENT);
    tree->room -= entry->size + ENTRY_COST;
    const char *name = path_last_name(entry->path);
    AUTO_CLOSE int folder = host_open_parent(tree->top, entry->path), file = -1;
    int made = folder;
    if (made >= 0 && S_ISDIR(entry->mode))
        made = mkdirat(folder, name, 0755);
    else if (made >= 0 && S_ISLNK(entry->mode))
        made = symlinkat(entry->target, folder, name);
    else if (made >= 0 && S_ISREG(entry->mode))
        made = file = open_beneath(folder, name, O_WRONLY | O_CREAT | O_EXCL,
                                   entry->mode & S_IXUSR ? 0755 : 0644);
    if (made < 0)
        return fail_errno(err, "store %s", entry->path);
    if (file >= 0 && parcel_copy(stream, file, entry->size, err) < 0)
        return -1;
    return file >= 0 && futimens(file, tree->times) < 0 ? fail_errno(err, "date %s", name) : 0;
}

static int fetch(struct scant_vm *vm, uint64_t most, struct error *err)
{
    struct statvfs disk;
    AUTO_CLOSE int top = folder_make(vm->record.dir, RECORD_UNPACKED, err);
    if (top < 0)
        return -1;
    struct tree tree = {top, most, .times = {{time(NULL) - 1}, {time(NULL) - 1}}};
    if (fstatvfs(top, &disk) == 0 && disk.f_blocks)
        tree.room = min_u64(most, disk.f_bavail * disk.f_frsize / 100 * FREE_SPACE_PERCENT);
    struct scant_command command = {(const char *[]){"pack", "/tmp/top", NULL}};
    AUTO_PROCESS struct scant_process *process = client_exec_builtin(vm, &command, err);
    if (!process)
        return -1;
    AUTO_CLOSE int stream = scant_take_stream(process, STDOUT_FILENO);
    struct parcel_entry entry;
    int more = parcel_next(stream, &entry, err); /* the top itself */
    while (more > 0 && (more = parcel_next(stream, &entry, err)) > 0)
        if (store(&tree, &entry, stream, err) < 0)
            return -1;
    close_fd(&stream);
    return await_success(process, err) < 0 ? -1 : more;
}

/* Ends the guest. `result` is that of making /tmp/top there. */
static int adopt(const struct plan *plan, const struct plan **unpacked, struct scant_vm *vm,
                 const char *name, int result, struct error *err)
{
    AUTO_BUFFER struct buffer folder = {0};
    buffer_printf(&folder, "%s/" RECORD_UNPACKED, vm->record.path);
    bool whole = result == 0 && fetch(vm, plan->disk, err) == 0 &&
                 (*unpacked = plan_with_archive(plan, name, buffer_text(&folder), err));
    scant_finish(vm, NULL);
    if (!whole)
        record_remove(&vm->record, &(struct error){0});
    return whole ? 0 : -1;
}

int archive_clone(const struct plan *plan, const struct plan **unpacked,
                  const struct subject *subject, const struct arguments *needs, struct error *err)
{
    AUTO_BUFFER struct buffer door = {0};
    buffer_printf(&door, "git:%s", subject->name);
    struct plan_sources sources = {
        .defaults = (const char *[]){"timeout", "10m", "door", buffer_text(&door), "tool",
                                     "everyday", NULL},
        .arguments = needs,
        .overrides = (const char *[]){"no-workspace", "", "quiet", "", NULL}};
    AUTO_PLAN const struct plan *own = plan_resolve(&sources, err);
    AUTO_VM struct scant_vm *vm = own ? client_start(own, (struct guest_window){0}, err) : NULL;
    if (!vm)
        return -1;
    struct scant_command command = {
        (const char *[]){"sh", "-ec", clone_script, "sh", subject->name, subject->version, NULL}};
    struct scant_process *process = scant_exec(vm, &command, PUBLIC(err));
    int result = process ? await_success(process, err) : -1;
    scant_process_free(process);
    return adopt(plan, unpacked, vm, subject->text, result, err) < 0
               ? fail_within(err, "fetch %s", subject->text)
               : 0;
}

int archive_unpack(const struct plan *plan, const struct plan **unpacked, const char *path,
                   struct error *err)
{
    struct stat status;
    AUTO_CLOSE int archive = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (archive < 0 || fstat(archive, &status) < 0)
        return fail_errno(err, "%s", path);
    if (!S_ISREG(status.st_mode))
        return fail(err, "%s is neither a folder nor a file. Save the archive to a file first",
                    path);
    signal(SIGPIPE, SIG_IGN);
    AUTO_VM struct scant_vm *vm = start_guest(plan, err);
    if (!vm)
        return -1;
    AUTO_FREE char *real = realpath(path, NULL);
    int result = extract(vm, archive, (uint64_t)status.st_size, err);
    return adopt(plan, unpacked, vm, real ? real : path, result, err) < 0
               ? fail_within(err, "unpack %s", path)
               : 0;
}

void archive_discard(const struct plan *plan)
{
    struct error ignored;
    if (plan->archive)
        record_remove_unpacked(plan->workspace, &ignored);
}
