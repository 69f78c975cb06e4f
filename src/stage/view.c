#include "stage/view.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "stage/glob.h"
#include "stage/host.h"
#include "stage/tracked.h"

/* Packed, each string follows one of these letters, and an empty string ends the list. */
enum {
    PACKED_HIDE = 'h',
    PACKED_ONLY = 'o',
    PACKED_PREFIX = 'p'
};

void view_free(struct view *view)
{
    strings_free(&view->hide);
    strings_free(&view->only);
    strings_free(&view->tracked);
    free(view->prefix);
    view->prefix = NULL;
}

static void pack(struct buffer *out, char letter, const char *text)
{
    buffer_add(out, &letter, 1);
    buffer_add(out, text, strlen(text) + 1);
}

int view_pack(const struct view *view, char *out, size_t capacity, struct error *err)
{
    AUTO_BUFFER struct buffer packed = {0};
    for (size_t i = 0; i < view->hide.count; i++)
        pack(&packed, PACKED_HIDE, view->hide.items[i]);
    for (size_t i = 0; i < view->only.count; i++)
        pack(&packed, PACKED_ONLY, view->only.items[i]);
    if (view->prefix)
        pack(&packed, PACKED_PREFIX, view->prefix);
    if (packed.failed)
        return fail_memory(err);
    if (packed.size >= capacity)
        return fail(err,
                    "the --hide and --only patterns take more than %zu bytes. Use fewer and "
                    "wider ones",
                    capacity - 1);
    memcpy(out, buffer_text(&packed), packed.size + 1);
    return 0;
}

int view_unpack(struct view *view, const char *packed, size_t capacity, struct error *err)
{
    if (packed[capacity - 1])
        return fail(err, "the workspace's patterns have no end");
    for (const char *at = packed; at < packed + capacity && *at; at += strlen(at) + 1) {
        if (*at != PACKED_PREFIX)
            strings_add(*at == PACKED_ONLY ? &view->only : &view->hide, at + 1);
        else if (!view->prefix && !(view->prefix = strdup(at + 1)))
            return fail_memory(err);
    }
    return view->hide.failed || view->only.failed ? fail_memory(err) : 0;
}

/* Asks the nearest repository above the path. */
static bool is_tracked(const struct view *view, const char *path)
{
    char other[PATH_MAX];
    text_copy(other, sizeof other, path);
    for (char *slash; (slash = strrchr(other, '/'));) {
        *slash = '\0';
        AUTO_CLOSE int index = tracked_open_inner_index(view->top, other);
        if (index >= 0)
            return tracked_in_index(index, path + (slash - other) + 1);
    }
    /* The index that was opened at the start may have been replaced since. */
    AUTO_CLOSE int index = view->index < 0 || (view->prefix && *view->prefix)
                               ? -1
                               : tracked_open_inner_index(view->top, "");
    if (index >= 0)
        return tracked_in_index(index, path);
    return view->index >= 0 && host_path_join(other, view->prefix ? view->prefix : "", path) == 0 &&
           tracked_in_index(view->index, other);
}

static bool is_wanted(const struct strings *only, const char *path, bool is_folder)
{
    if (only->count == 0 || glob_covers(only, path, is_folder))
        return true;
    const char *match = glob_last_match(only, path, is_folder);
    for (size_t i = 0; is_folder && !match && i < only->count; i++)
        if (*only->items[i] != '!' && glob_leads_into(only->items[i], path))
            return true;
    return false;
}

/* The last pattern that names this secret. One such as "src" or "*" is about other files. */
static const char *last_naming(const struct strings *patterns, const char *path)
{
    for (size_t i = patterns->count; i-- > 0;)
        if (strstr(path_last_name(patterns->items[i]), ".env") &&
            glob_matches(patterns->items[i], path, false))
            return patterns->items[i];
    return NULL;
}

static bool is_asked_for(const struct view *view, const char *path)
{
    const char *hide = last_naming(&view->hide, path), *only = last_naming(&view->only, path);
    return (hide && *hide == '!') || (only && *only != '!');
}

static bool is_around(const struct view *view, const char *path, bool is_folder)
{
    char inside[PATH_MAX + 1];
    if (path_is_within(view->around, path) || strcmp(path, ".git") == 0)
        return true;
    snprintf(inside, sizeof inside, "%s/", path);
    const struct strings *tracked = &view->tracked;
    size_t below = is_folder ? strings_first_from(tracked, inside) : tracked->count;
    return !path_is_within(path, view->around) &&
           (strings_find_sorted(tracked, path) < tracked->count ||
            (below < tracked->count && text_starts_with(tracked->items[below], inside)));
}

enum view_verdict view_judge(const struct view *view, const char *path, bool is_folder)
{
    if (view->around)
        return is_around(view, path, is_folder) ? VIEW_SHOWN : VIEW_HIDDEN;
    const char *rule = glob_last_match(&view->hide, path, is_folder);
    if ((rule && *rule != '!') || !is_wanted(&view->only, path, is_folder))
        return VIEW_HIDDEN;
    const char *name = path_last_name(path);
    if (is_folder || (strcmp(name, ".env") != 0 && !text_starts_with(name, ".env.")))
        return VIEW_SHOWN;
    return is_asked_for(view, path) || is_tracked(view, path) ? VIEW_SHOWN : VIEW_SECRET;
}

bool view_shows(const struct view *view, const char *path, bool is_folder)
{
    char part[PATH_MAX];
    text_copy(part, sizeof part, path);
    for (char *slash = part; slash; is_folder = true) {
        if (view_judge(view, part, is_folder) != VIEW_SHOWN)
            return false;
        if ((slash = strrchr(part, '/')))
            *slash = '\0';
    }
    return true;
}

void view_add_git_names(struct strings *only)
{
    static const char *const names[] = {"HEAD",
                                        "*_HEAD",
                                        "MERGE_*",
                                        "BISECT_*",
                                        "COMMIT_EDITMSG",
                                        "config",
                                        "config.worktree",
                                        "index",
                                        "objects",
                                        "refs",
                                        "reftable",
                                        "packed-refs",
                                        "logs",
                                        "info",
                                        "hooks",
                                        "shallow",
                                        "lfs",
                                        "modules",
                                        "worktrees",
                                        "sharedindex.*",
                                        "rr-cache",
                                        "rebase-*",
                                        "sequencer"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        strings_printf(only, "/%s", names[i]);
}
