/* What a finished plan is refused for, by `scant reach` as by a run. */
#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/walk.h"
#include "plan/door_secret.h"
#include "plan/draft.h"

/* Patterns go into the record as JSON text, and must come back from it unchanged. */
static int check_patterns(const struct strings *patterns, const char *flag, struct error *err)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->items[i];
        AUTO_JSON cJSON *stored = json_bytes(pattern, strlen(pattern));
        if (!stored)
            return fail_memory(err);
        if (strcmp(stored->valuestring, pattern) != 0)
            return fail(err, "%s %s is not UTF-8. Write ? for each such byte", flag, pattern);
        const char *path = pattern + (*pattern == '!');
        if (!path[strspn(path, "./")] || text_starts_with(path, "../") || strstr(path, "/../"))
            return fail(err,
                        "%s '%s' can match nothing. Give a pattern as in a .gitignore file at the "
                        "top of the workspace, such as 'secrets/' or '*.pem'",
                        flag, pattern);
    }
    return 0;
}

/* A whole host path would quietly match nothing, and leave in view what was meant to be hidden. */
static int check_not_absolute(const struct strings *patterns, const char *top, struct error *err)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->items[i], *rest = path_below(pattern, top);
        if (rest && *rest && rest != pattern)
            return fail(err, "patterns start at the workspace: write '%s' for '%s'", rest, pattern);
    }
    return 0;
}

static int check_copied(void *spent, const struct walk_place *place, struct error *err)
{
    if (plan_count_copy(place, spent, err) < 0)
        return -1;
    AUTO_CLOSE int file = -1;
    return S_ISREG(place->status->st_mode) && (file = walk_open_file(place, err)) < 0 ? -1
                                                                                      : WALK_GO_ON;
}

int plan_count_copy(const struct walk_place *place, uint64_t *spent, struct error *err)
{
    if (!place->status)
        return fail_errno(err, "%s", place->path);
    mode_t mode = place->status->st_mode;
    if (place->depth == 0 && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
        return fail(err, "%s is neither a file nor a folder", place->path);
    *spent += PLAN_COPY_ENTRY_BYTES + (S_ISREG(mode) ? (uint64_t)place->status->st_size : 0);
    if (*spent > PLAN_COPY_BYTES_MAX)
        return fail(err, "the copies take more than %s. Put large inputs in the workspace",
                    text_size(PLAN_COPY_BYTES_MAX).text);
    return 0;
}

int plan_check(const struct plan *plan, struct error *err)
{
    if (plan->workspace && (check_patterns(&plan->hide, "--hide", err) < 0 ||
                            check_patterns(&plan->only, "--only", err) < 0 ||
                            check_not_absolute(&plan->hide, plan->workspace, err) < 0 ||
                            check_not_absolute(&plan->only, plan->workspace, err) < 0))
        return -1;
    uint64_t spent = 0;
    for (size_t i = 0; i < plan->copies.count; i += 2)
        if (walk_tree(plan->copies.items[i], check_copied, &spent, err) < 0)
            return fail_within(err, "--copy");
    for (size_t i = 0; plan->doors && i < plan->doors->count; i++) {
        const struct door_entry *entry = &plan->doors->entries[i];
        if (entry->secret.value[0] &&
            door_secret_check_outside(plan, entry, entry->secret.value, err) < 0)
            return -1;
    }
    return 0;
}
