#include "stage/glob.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

static const char *after_name(const char *path)
{
    path = strchrnul(path, '/');
    return path + strspn(path, "/");
}

static bool is_any_depth(const char *pattern)
{
    return pattern[0] == '*' && pattern[1] == '*' && (pattern[2] == '/' || !pattern[2]);
}

static bool first_names_match(const char *pattern, const char *path)
{
    char wanted[PATH_MAX], name[NAME_MAX + 1];
    size_t wanted_size = strcspn(pattern, "/"), name_size = strcspn(path, "/");
    if (wanted_size >= sizeof wanted || name_size >= sizeof name)
        return false;
    *(char *)mempcpy(wanted, pattern, wanted_size) = '\0';
    *(char *)mempcpy(name, path, name_size) = '\0';
    return fnmatch(wanted, name, 0) == 0;
}

/* Only the latest "**" is ever tried again, so a deep path cannot make this exponential. */
static bool names_match(const char *pattern, const char *path)
{
    const char *retry_pattern = NULL, *retry_path = NULL;
    while (*path) {
        if (is_any_depth(pattern)) {
            retry_pattern = pattern = after_name(pattern);
            retry_path = path;
            if (!*pattern)
                return true;
        } else if (*pattern && first_names_match(pattern, path)) {
            pattern = after_name(pattern);
            path = after_name(path);
        } else if (retry_pattern) {
            pattern = retry_pattern;
            path = retry_path = after_name(retry_path);
        } else {
            return false;
        }
    }
    return !*pattern;
}

/* Passes over "!" and a leading "/" or "./". Returns whether the pattern starts at the top. */
static bool skip_prefix(const char **pattern)
{
    *pattern += **pattern == '!';
    bool anchored = **pattern == '/' || *after_name(*pattern);
    *pattern += text_starts_with(*pattern, "./");
    *pattern += strspn(*pattern, "/");
    return anchored;
}

bool glob_matches(const char *pattern, const char *path, bool is_folder)
{
    bool anchored = skip_prefix(&pattern);
    if (!*pattern || (pattern[strlen(pattern) - 1] == '/' && !is_folder))
        return false;
    return names_match(pattern, anchored ? path : path_last_name(path));
}

bool glob_leads_into(const char *pattern, const char *folder)
{
    if (!skip_prefix(&pattern))
        return true;
    for (; *folder && !is_any_depth(pattern); folder = after_name(folder)) {
        if (!*pattern || !first_names_match(pattern, folder))
            return false;
        pattern = after_name(pattern);
    }
    return *pattern;
}

const char *glob_last_match(const struct strings *patterns, const char *path, bool is_folder)
{
    for (size_t i = patterns->count; i-- > 0;)
        if (glob_matches(patterns->items[i], path, is_folder))
            return patterns->items[i];
    return NULL;
}

bool glob_covers(const struct strings *patterns, const char *path, bool is_folder)
{
    if (patterns->count == 0)
        return false;
    char part[PATH_MAX];
    text_copy(part, sizeof part, path);
    for (;; is_folder = true) {
        const char *match = glob_last_match(patterns, part, is_folder);
        char *slash = strrchr(part, '/');
        if (match || !slash)
            return match && *match != '!';
        *slash = '\0';
    }
}

bool path_go_up(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
    return *path;
}
