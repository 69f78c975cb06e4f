#include "supervisor/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "guest_protocol.h"
#include "stage/glob.h"
#include "stage/host.h"
#include "stage/stage.h"

/* The stage takes at most this share of what is free on its disk when the run starts. */
#define FREE_SPACE_PERCENT 80

static void tell_secret(struct workspace *workspace, const struct plan *plan, const char *path)
{
    if (!plan->quiet && !workspace->told_secret)
        say("%.200s is hidden from the guest, as is every .env file that git does not track. To "
            "show them: --hide '!.env*'",
            path);
    workspace->told_secret = true;
}

/* The server tells of any other when the guest looks into its folder. */
static void tell_usual_secret(struct workspace *workspace, const struct plan *plan,
                              const struct view *view)
{
    struct stat status;
    if (host_status(view->top, ".env", &status) == 0 &&
        view_judge(view, ".env", S_ISDIR(status.st_mode)) == VIEW_SECRET)
        tell_secret(workspace, plan, ".env");
}

static bool may_have_git(const struct plan *plan)
{
    for (size_t i = 0; i < plan->tools.count; i++)
        if (strcmp(path_last_name(plan->tools.items[i]), "git") == 0)
            return true;
    return strcmp(plan->image, "base") != 0 && strcmp(plan->image, "nothing") != 0;
}

static void advise_git(const struct plan *plan, const struct repository_place *repository)
{
    if (plan->quiet || plan->repo || !may_have_git(plan) ||
        path_is_within(repository->git_dir, plan->workspace))
        return;
    for (size_t i = 0; i < plan->environment.count; i++)
        if (text_starts_with(plan->environment.items[i], "GIT_DIR="))
            return;
    say("this folder's git repository is outside the workspace. For git to work, pass --repo");
}

static int prepare_view(struct workspace *workspace, const struct plan *plan, struct error *err)
{
    AUTO_CLOSE int top = open(plan->workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return fail_errno(err, "open the workspace %s", plan->workspace);
    struct repository_place repository;
    struct view view = {plan->hide, plan->only, top, -1, NULL}; /* borrows all that it holds */
    if (tracked_find_repository(plan->workspace, &repository)) {
        view.index = workspace->extra = tracked_open_index(&repository);
        view.prefix = (char *)repository.prefix;
        advise_git(plan, &repository);
    }
    tell_usual_secret(workspace, plan, &view);
    return view_pack(&view, workspace->settings.patterns, sizeof workspace->settings.patterns, err);
}

static int set_caps(struct workspace *workspace, const struct record *record, struct error *err)
{
    struct statvfs disk;
    struct rlimit files;
    if (fstatvfs(record->dir, &disk) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0)
        return fail_errno(err, "measure the room for the stage in %s", record->path);
    workspace->settings.descriptors = (int)min_u64(files.rlim_cur, INT_MAX);
    /* A file system with no fixed size reports no blocks or no files at all. */
    struct fuse_settings *settings = &workspace->settings;
    if (disk.f_blocks)
        settings->stage_bytes = min_u64(settings->stage_bytes,
                                        disk.f_bavail * disk.f_frsize / 100 * FREE_SPACE_PERCENT);
    if (disk.f_files)
        settings->stage_files =
            min_u64(settings->stage_files, disk.f_favail / 100 * FREE_SPACE_PERCENT);
    return 0;
}

int workspace_admit(struct workspace *workspace, const struct plan *plan, struct error *err)
{
    if (plan->repo && outside_for_plan(plan, &workspace->outside, err) < 0)
        return -1;
    return plan->continues ? continuing_admit(workspace, plan, err) : 0;
}

int workspace_prepare(struct workspace *workspace, const struct plan *plan,
                      const struct record *record, struct error *err)
{
    workspace->settings =
        (struct fuse_settings){workspace->account->ids.id, plan->stage_bytes, plan->stage_files,
                               .tells_reads = plan->watch, .follows = plan->follow};
    if ((plan->workspace && prepare_view(workspace, plan, err) < 0) ||
        set_caps(workspace, record, err) < 0 ||
        (plan->workspace && !plan->read_only &&
         !(workspace->stage_path = shares_make_stage(record, "", err))))
        return -1;
    return shares_prepare(workspace, plan, record, err);
}

static void tell_full(const struct workspace *workspace, const struct plan *plan, const char *what)
{
    bool of_files = strcmp(what, "files") == 0;
    const struct fuse_settings *caps = &workspace->settings;
    bool by_disk =
        of_files ? caps->stage_files < plan->stage_files : caps->stage_bytes < plan->stage_bytes;
    const char *remedy = by_disk    ? "Make room on the disk that holds scant's state"
                         : of_files ? "Raise --stage-files"
                                    : "Raise --stage-size";
    if (strcmp(what, "disk") == 0)
        say("the disk under scant's state folder is full, so the guest's writes fail. Make room");
    else if (of_files)
        say("the stage is full at %" PRIu64 " files. %s", caps->stage_files, remedy);
    else
        say("the stage is full at %s. %s", text_size(caps->stage_bytes).text, remedy);
}

bool workspace_notice(struct workspace *workspace, const struct plan *plan, const char *kind,
                      const char *text)
{
    if (strcmp(kind, STAGE_NOTICE_SECRET) == 0)
        tell_secret(workspace, plan, text);
    if (strcmp(kind, STAGE_NOTICE_FULL) == 0 && !plan->quiet && !workspace->told_full) {
        workspace->told_full = true;
        tell_full(workspace, plan, text);
    }
    if (strcmp(kind, STAGE_NOTICE_STALE) == 0 && !plan->quiet && !workspace->told_stale) {
        workspace->told_stale = true;
        say("%.200s changed on the host after the guest saw it. The guest cannot read it until it "
            "looks at it again, as `ls -l` does. `scant sync` and --follow show it all edits",
            text);
    }
    if (strcmp(kind, STAGE_NOTICE_UNWATCHED) == 0 && !workspace->told_unwatched) {
        workspace->told_unwatched = true;
        say("the host has no inotify watch left for %.200s, so edits in some folders show only at "
            "`scant sync`. Raise fs.inotify.max_user_watches",
            text);
    }
    return strcmp(kind, STAGE_NOTICE_BROKEN) == 0;
}

static void add_review_words(struct strings *argv, const struct plan *plan,
                             const struct record *record, bool succeeded)
{
    strings_add(argv, "scant-review");
    strings_add(argv, "finish");
    strings_add(argv, record->id);
    if (plan->quiet)
        strings_add(argv, "--quiet");
    if (plan->fate == STAGE_DISCARD)
        strings_add(argv, "--discard");
    if (plan->fate == STAGE_APPLY)
        strings_add(argv, succeeded ? "--apply" : "--unapplied");
    for (size_t i = 0; i < plan->allow.count; i++)
        strings_printf(argv, "--allow=%s", plan->allow.items[i]);
}

/* The first change makes the journal, so the stage of most runs is simply empty. Returns whether
 * there is none now. */
static bool remove_if_empty(const struct record *record, const char *folder)
{
    char path[PATH_MAX];
    return host_path_join(path, folder, RECORD_STAGE) == 0 &&
           (unlinkat(record->dir, path, AT_REMOVEDIR) == 0 || errno == ENOENT);
}

int workspace_finish(struct workspace *workspace, const struct plan *plan,
                     const struct record *record, bool succeeded, cJSON **changes,
                     struct error *err)
{
    *changes = NULL;
    if (plan->history)
        remove_if_empty(record, record_history_name(plan->history).text);
    if (plan->fate == STAGE_DISCARD && (plan->history || plan->continues) &&
        tree_remove(record->dir, RECORD_HISTORIES, err) < 0)
        return -1;
    bool left_repository =
        !*workspace->outside.git_folder || remove_if_empty(record, RECORD_REPOSITORY);
    if (remove_if_empty(record, "") && left_repository)
        return 0;
    AUTO_STRINGS struct strings argv = {0};
    AUTO_BUFFER struct buffer output = {0};
    add_review_words(&argv, plan, record, succeeded);
    int status = argv.failed ? fail_memory(err) : process_run_helper(argv.items, &output, err);
    *changes = cJSON_Parse(buffer_text(&output));
    if (status == 0)
        return 0;
    if (plan->fate == STAGE_DISCARD)
        return tree_remove(record->dir, RECORD_REPOSITORY, err) < 0
                   ? -1
                   : tree_remove(record->dir, RECORD_STAGE, err);
    if (status < 0)
        return -1;
    return fail(err, "the changes were not %s. They are kept: see `scant diff %.*s`",
                plan->fate == STAGE_APPLY && succeeded ? "applied" : "summed up", RECORD_SHORT_ID,
                record->id);
}

void workspace_free(struct workspace *workspace)
{
    free(take_pointer(&workspace->stage_path));
    close_fd(&workspace->extra);
    buffer_free(&workspace->places);
    record_close(&workspace->earlier);
}
