/* What decides which of a repository's files the guest sees. The input is a pattern, a newline, a
 * path, a newline, and git's index. If it starts with "gitdir", the first line is instead a
 * workspace's .git file, and the second is the file with which a worktree's folder points back. */
#include "fuzz.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "stage/glob.h"
#include "stage/host.h"
#include "stage/tracked.h"
#include "stage/view.h"

void fuzz_setup(void)
{
    static const char *const folders[] = {"outer",
                                          "outer/.git",
                                          "outer/.git/modules",
                                          "outer/.git/modules/m",
                                          "outer/work",
                                          "outer/work/own",
                                          "worktree",
                                          "other",
                                          "other/.git",
                                          "other/.git/modules",
                                          "other/.git/modules/m"};
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        require(mkdir(folders[i], 0755) == 0);
    scratch_write("outer/work/own/index", "", 0);
    require(symlink("../../other/.git", "outer/work/link") == 0);
}

static bool is_within(const char *path, const char *scratch_path)
{
    AUTO_FREE char *folder = realpath(scratch_path, NULL);
    return folder && path_is_within(path, folder);
}

static void follow_pointers(const char *forth, const char *back)
{
    scratch_write("outer/work/.git", forth, strlen(forth));
    scratch_write("worktree/gitdir", back, strlen(back));
    AUTO_FREE char *workspace = realpath("outer/work", NULL);
    struct repository_place place;
    require(workspace && tracked_find_repository(workspace, &place));
    require(is_within(place.git_dir, "outer") ||
            (is_within(place.git_dir, "worktree") && strstr(back, ".git")));
    AUTO_CLOSE int index = tracked_open_index(&place), top = open("outer", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int inner = tracked_open_inner_index(top, "work");
    require((index < 0 && inner < 0) || strstr(forth, "own"));
}

/* The VMM gets a view in its packed form. */
static bool shows(const struct view *view, const char *path)
{
    char packed[512] = {0};
    struct view copy = {.top = view->top, .index = view->index};
    struct error err;
    bool is_shown = view_shows(view, path, false);
    if (view_pack(view, packed, sizeof packed, &err) == 0)
        require(view_unpack(&copy, packed, sizeof packed, &err) == 0 &&
                view_shows(&copy, path, false) == is_shown);
    view_free(&copy);
    return is_shown;
}

void fuzz_one(struct input *in)
{
    AUTO_FREE char *pattern = input_text(in, '\n'), *path = input_text(in, '\n');
    if (text_starts_with(pattern, "gitdir")) {
        follow_pointers(pattern, path);
        return;
    }
    AUTO_CLOSE int index = scratch_file(in->data, in->size);
    AUTO_STRINGS struct strings listed = {0};
    tracked_list(index, &listed);
    for (size_t i = 0; i < listed.count; i++)
        require(listed.items[i][0] && strlen(listed.items[i]) < PATH_MAX);
    if (!host_path_is_valid(path))
        return;
    tracked_in_index(index, path);
    struct strings patterns = {(char *[]){pattern, NULL}, 1};
    struct view hiding = {.hide = patterns, .top = -1, .index = index};
    struct view choosing = {.only = patterns, .top = -1, .index = index, .prefix = (char[]){"a"}};
    bool is_covered = glob_covers(&patterns, path, false);
    bool is_left = shows(&hiding, path), is_chosen = shows(&choosing, path);
    require(is_covered ? !is_left : !is_chosen);
}
