/* --continue: which run is meant, and whether this one can take its stages over. */
#include <string.h>

#include "base/process.h"
#include "supervisor/workspace.h"

/* A run that failed before it could take over stands for the one that it was to continue. */
static int find_earlier(struct record *earlier, const char *name, struct error *err)
{
    if (record_find(earlier, name, err) < 0)
        return -1;
    while (earlier->continues && !record_is_running(earlier)) {
        AUTO_RECORD struct record before = RECORD_NONE;
        AUTO_BUFFER struct buffer heir = {0};
        if (record_open(&before, earlier->continues, &(struct error){0}) < 0 ||
            record_read_heir(&before, &heir) || record_has_stage(earlier))
            break;
        record_close(earlier);
        *earlier = before;
        before = RECORD_NONE;
    }
    return 0;
}

static int check_stages(const struct workspace *workspace, const struct plan *plan,
                        struct error *err)
{
    const struct record *earlier = &workspace->earlier;
    bool has_repository = earlier->repository && record_has_stage_in(earlier, RECORD_REPOSITORY);
    AUTO_JSON cJSON *own =
        plan->workspace ? json_bytes(plan->workspace, strlen(plan->workspace)) : NULL;
    if (earlier->workspace && !(own && strcmp(own->valuestring, earlier->workspace) == 0))
        return fail(err, "its workspace was %s. Run from there, or name it with --workspace",
                    earlier->workspace);
    if (plan->read_only && record_has_stage(earlier))
        return fail(err, "with --read-only there is no stage for its changes. Leave that out");
    if (has_repository && !*workspace->outside.git_folder)
        return fail(err, "it changed the repository %s. Add --repo", earlier->repository);
    return 0;
}

int continuing_admit(struct workspace *workspace, const struct plan *plan, struct error *err)
{
    const struct record *earlier = &workspace->earlier;
    AUTO_BUFFER struct buffer heir = {0};
    if (find_earlier(&workspace->earlier, plan->continues, err) < 0)
        return fail_within(err, "--continue");
    if (record_is_running(earlier))
        return fail(err,
                    "run %.*s is still running. Use `scant attach` or `scant exec`, or end it with "
                    "`scant kill %.*s`",
                    RECORD_SHORT_ID, earlier->id, RECORD_SHORT_ID, earlier->id);
    if (record_read_heir(earlier, &heir))
        return fail(err, "run %.*s has been continued already. Go on from there: --continue %.*s",
                    RECORD_SHORT_ID, earlier->id, RECORD_SHORT_ID, buffer_text(&heir));
    if (check_stages(workspace, plan, err) < 0)
        return fail_within(err, "continue run %.*s", RECORD_SHORT_ID, earlier->id);
    workspace->has_history =
        plan->history && record_has_stage_in(earlier, record_history_name(plan->history).text);
    if (plan->history && !workspace->has_history && !plan->quiet)
        say("run %.*s left nothing in %s, so that starts empty", RECORD_SHORT_ID, earlier->id,
            plan->history);
    return 0;
}

int continuing_take_over(const struct workspace *workspace, const struct plan *plan,
                         const struct record *record, struct error *err)
{
    struct history_name history = record_history_name(plan->history ? plan->history : "");
    char *argv[] = {"scant-review",     "take-over",  (char *)workspace->earlier.id,
                    (char *)record->id, history.text, NULL};
    int status = process_run_helper(argv, NULL, err);
    if (status > 0)
        return fail(err, "run %.*s was not continued, and keeps its changes", RECORD_SHORT_ID,
                    workspace->earlier.id);
    return status;
}
