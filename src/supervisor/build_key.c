#include "supervisor/build_key.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/walk.h"
#include "image/path.h"

#define TEXT_MAX MIB
#define CONTENT_MAX GIB /* after that much, files count by their size and time */

struct hashing {
    struct sha256_ctx hash;
    struct strings ignored;
    uint64_t bytes;
};

static void add(struct hashing *hashing, const char *text)
{
    sha256_update(&hashing->hash, strlen(text) + 1, (const uint8_t *)text);
}

static void add_list(struct hashing *hashing, const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        add(hashing, list->items[i]);
    add(hashing, "");
}

static int add_text_file(struct hashing *hashing, const char *path, struct buffer *text,
                         struct error *err)
{
    if (file_read_plain(AT_FDCWD, path, TEXT_MAX, text, err) < 0)
        return -1;
    add(hashing, digest_of(buffer_text(text), text->size).hex);
    return 0;
}

/* To pass over a file that buildah takes would keep a stale image. So only plain patterns count,
 * and only those that no exception follows. */
static void read_patterns(struct strings *patterns, char *text)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        line += strspn(line, " \t");
        if (*line == '!')
            strings_free(patterns);
        if (*line == '!' || *line == '#' || strpbrk(line, "[\\"))
            continue;
        line += text_starts_with(line, "./") ? 2 : *line == '/';
        size_t size = strlen(line);
        while (size > 0 && strchr(" \t\r/", line[size - 1]))
            size--;
        if (size > 0)
            strings_printf(patterns, "%.*s", (int)size, line);
    }
}

static bool is_ignored(const struct strings *patterns, const struct walk_place *place)
{
    for (char **pattern = patterns->items; place->depth > 0 && pattern && *pattern; pattern++)
        if (text_starts_with(*pattern, "**/")
                ? fnmatch(*pattern + 3, place->name, FNM_PATHNAME) == 0
                : fnmatch(*pattern, place->relative, FNM_PATHNAME) == 0)
            return true;
    return false;
}

/* What cannot be read here cannot be in the guest either. */
static int add_place(void *context, const struct walk_place *place, struct error *err)
{
    struct hashing *hashing = context;
    if (is_ignored(&hashing->ignored, place))
        return WALK_SKIP;
    mode_t mode = place->status ? place->status->st_mode : 0;
    char data[65536] = "";
    add(hashing, path_format("%o", mode).text);
    add(hashing, place->relative);
    if (S_ISLNK(mode) && walk_read_link(place, data, err) == 0)
        add(hashing, data);
    if (!S_ISREG(mode))
        return WALK_GO_ON;
    uint64_t left = (uint64_t)place->status->st_size;
    if (left > CONTENT_MAX - hashing->bytes) {
        struct timespec time = place->status->st_ctim;
        add(hashing,
            path_format("%ju %jd.%ld", (uintmax_t)left, (intmax_t)time.tv_sec, time.tv_nsec).text);
        return WALK_GO_ON;
    }
    hashing->bytes += left;
    AUTO_CLOSE int file = walk_open_file(place, err);
    struct sha256_ctx content;
    sha256_init(&content);
    for (ssize_t got; file >= 0 && (got = read(file, data, min_u64(left, sizeof data))) > 0;
         left -= (size_t)got)
        sha256_update(&content, (size_t)got, (const uint8_t *)data);
    add(hashing, digest_finish(&content).hex);
    return WALK_GO_ON;
}

static void find_ignore_file(char found[PATH_MAX], const struct recipe *recipe)
{
    const struct path choices[] = {path_format("%s.containerignore", recipe->file),
                                   path_format("%s.dockerignore", recipe->file),
                                   path_format("%s/.containerignore", recipe->context),
                                   path_format("%s/.dockerignore", recipe->context)};
    struct stat status;
    for (size_t i = 0; !*found && i < ARRAY_SIZE(choices); i++)
        if (path_is_within(choices[i].text, recipe->top) && lstat(choices[i].text, &status) == 0 &&
            S_ISREG(status.st_mode))
            text_copy(found, PATH_MAX, choices[i].text);
}

/* RUN --mount may show a step what COPY would leave out. */
static bool may_bind(const char *dockerfile)
{
    for (const char *at = dockerfile; (at = strstr(at, "--mount=")); at++)
        if (!text_starts_with(at, "--mount=type=") || text_starts_with(at, "--mount=type=bind"))
            return true;
    return false;
}

static int add_context(struct hashing *hashing, struct build_key *key, const struct recipe *recipe,
                       bool is_whole, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    find_ignore_file(key->ignore_file, recipe);
    if (*key->ignore_file && add_text_file(hashing, key->ignore_file, &text, err) < 0)
        return -1;
    read_patterns(&hashing->ignored, is_whole ? NULL : text.data);
    int result = walk_tree(recipe->context, add_place, hashing, err);
    strings_free(&hashing->ignored);
    return result;
}

int build_key_make(struct build_key *key, const struct plan *plan, const struct recipe *recipe,
                   struct error *err)
{
    struct hashing hashing = {0};
    AUTO_BUFFER struct buffer dockerfile = {0};
    *key = (struct build_key){0};
    sha256_init(&hashing.hash);
    add(&hashing, recipe->target ? recipe->target : "");
    add_list(&hashing, &recipe->arguments);
    add_list(&hashing, &plan->hide);
    add_list(&hashing, &plan->only);
    if (add_text_file(&hashing, recipe->file, &dockerfile, err) < 0 ||
        (recipe->context &&
         add_context(&hashing, key, recipe, may_bind(buffer_text(&dockerfile)), err) < 0))
        return -1;
    key->digest = digest_finish(&hashing.hash);
    return 0;
}
