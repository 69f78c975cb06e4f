/* What decides which of a repository's files the guest sees. The input is a pattern, a newline, a
 * path, a newline, and git's index. */
#include "fuzz.h"

#include "stage/glob.h"
#include "stage/host.h"
#include "stage/tracked.h"
#include "stage/view.h"

void fuzz_one(struct input *in)
{
    AUTO_FREE char *pattern = input_text(in, '\n'), *path = input_text(in, '\n');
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
    struct view choosing = {.only = patterns, .top = -1, .index = index};
    bool is_covered = glob_covers(&patterns, path, false);
    bool is_left = view_shows(&hiding, path, false), is_chosen = view_shows(&choosing, path, false);
    require(is_covered ? !is_left : !is_chosen);
}
