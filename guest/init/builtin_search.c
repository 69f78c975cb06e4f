/* Listing and searching a tree. Neither goes into a .git folder unless it starts there. */
#include <errno.h>
#include <fnmatch.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/walk.h"
#include "builtin.h"

#define SNIFF_SIZE 8192 /* a file with a NUL this early is binary */
#define SHOWN_MAX 400   /* of a line that matches */
#define SHOWN_BEFORE 100

struct search {
    regex_t regex;
    const char *glob;
};

static bool is_git_folder(const struct walk_place *place)
{
    return place->depth > 0 && strcmp(place->name, ".git") == 0;
}

/* Escaped, so that each entry is one line whatever it is called. */
static void print_name(const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    text_escape(&text, name, strlen(name));
    fputs(buffer_text(&text), stdout);
}

static const char *shown_path(const struct walk_place *place)
{
    return place->path + (text_starts_with(place->path, "./") ? 2 : 0);
}

static int list_place(void *context, const struct walk_place *place, struct error *err)
{
    const char *cause = strerror(errno);
    if (!place->status && place->depth == 0)
        return fail_errno(err, "%s", place->path);
    mode_t mode = place->status ? place->status->st_mode : 0;
    char target[PATH_MAX];
    if (S_ISDIR(mode) && place->depth == 0)
        return WALK_GO_ON;
    print_name(shown_path(place));
    if (!place->status) {
        printf("\t(%s)", cause);
    } else if (S_ISDIR(mode)) {
        putchar('/');
    } else if (S_ISREG(mode)) {
        printf("\t%lld", (long long)place->status->st_size);
    } else if (S_ISLNK(mode) && walk_read_link(place, target, err) == 0) {
        fputs(" -> ", stdout);
        print_name(target);
    }
    putchar('\n');
    return place->depth >= *(unsigned long *)context || is_git_folder(place) ? WALK_SKIP
                                                                             : WALK_GO_ON;
}

int builtin_list(char **words, struct error *err)
{
    unsigned long depth = strtoul(words[1], NULL, 10);
    return walk_tree(words[0], list_place, &depth, err);
}

static void print_match(const struct walk_place *place, size_t number, const char *line,
                        size_t match)
{
    size_t size = strlen(line);
    size_t start = size > SHOWN_MAX && match > SHOWN_BEFORE ? match - SHOWN_BEFORE : 0;
    print_name(shown_path(place));
    printf(":%zu:%s%.*s%s\n", number, start ? "[...]" : "", SHOWN_MAX, line + start,
           size - start > SHOWN_MAX ? "[...]" : "");
}

static void search_file(const struct search *search, const struct walk_place *place, int *fd)
{
    char start[SNIFF_SIZE];
    ssize_t got = pread_full(*fd, start, sizeof start, 0);
    FILE *file = got > 0 && !memchr(start, '\0', (size_t)got) ? fdopen(*fd, "r") : NULL;
    if (!file)
        return;
    take_fd(fd);
    AUTO_FREE char *line = NULL;
    regmatch_t match;
    for (size_t number = 1, capacity = 0; (got = getline(&line, &capacity, file)) > 0; number++) {
        got -= line[got - 1] == '\n';
        line[got - (got > 0 && line[got - 1] == '\r')] = '\0';
        if (regexec(&search->regex, line, 0, NULL, 0) == 0 &&
            regexec(&search->regex, line, 1, &match, 0) == 0)
            print_match(place, number, line, (size_t)match.rm_so);
    }
    fclose(file);
}

static int search_place(void *context, const struct walk_place *place, struct error *err)
{
    const struct search *search = context;
    if (!place->status)
        return place->depth ? WALK_GO_ON : fail_errno(err, "%s", place->path);
    const char *glob = search->glob + (text_starts_with(search->glob, "**/") ? 3 : 0);
    if (S_ISREG(place->status->st_mode) &&
        (!glob[0] || fnmatch(glob, strchr(glob, '/') ? place->relative : place->name, 0) == 0)) {
        AUTO_CLOSE int fd = walk_open_file(place, err);
        if (fd < 0 && place->depth == 0)
            return -1;
        search_file(search, place, &fd);
    }
    return is_git_folder(place) ? WALK_SKIP : WALK_GO_ON;
}

/* POSIX has no \d, which would otherwise quietly match the letter. */
static void translate(const char *pattern, bool fixed, struct buffer *out)
{
    for (bool in_set = false; *pattern; pattern++) {
        if (fixed && strchr("\\^$.[|()*+?{", *pattern)) {
            buffer_printf(out, "\\%c", *pattern);
        } else if (!fixed && pattern[0] == '\\' && pattern[1] == 'd') {
            buffer_add_text(out, in_set ? "0-9" : "[0-9]");
            pattern++;
        } else if (!fixed && !in_set && pattern[0] == '\\' && pattern[1]) {
            buffer_add(out, pattern++, 2);
        } else {
            in_set = *pattern == '[' || (in_set && *pattern != ']');
            buffer_add(out, pattern, 1);
        }
    }
}

int builtin_search(char **words, struct error *err)
{
    struct search search = {.glob = words[2]};
    AUTO_BUFFER struct buffer pattern = {0};
    translate(words[1], strchr(words[3], 'f'), &pattern);
    if (pattern.failed)
        return fail_memory(err);
    int problem = regcomp(&search.regex, buffer_text(&pattern),
                          REG_EXTENDED | (strchr(words[3], 'i') ? REG_ICASE : 0));
    if (problem) {
        char why[128];
        regerror(problem, &search.regex, why, sizeof why);
        return fail(err, "the pattern is not a POSIX extended regular expression: %s", why);
    }
    int result = walk_tree(words[0], search_place, &search, err);
    regfree(&search.regex);
    return result;
}
