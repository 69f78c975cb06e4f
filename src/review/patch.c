#include "review/patch.h"

#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "review/git.h"

#define NO_OBJECT "0000000000000000000000000000000000000000"

struct side {
    uint32_t mode; /* as git has it; 0 if there is no file */
    struct buffer data;
    bool too_large;
};

struct sides {
    struct side old, new;
};

static void sides_free(struct sides *sides)
{
    buffer_free(&sides->old.data);
    buffer_free(&sides->new.data);
}
#define AUTO_SIDES __attribute__((cleanup(sides_free)))

static uint32_t mode_in_git(uint32_t mode)
{
    if (S_ISREG(mode))
        return mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
    return S_ISLNK(mode) ? GIT_FILEMODE_LINK : 0;
}

static uint32_t old_mode(const struct item *item)
{
    return item->host_hidden ? 0 : mode_in_git(item->now.mode);
}

bool patch_can_show(const struct item *item)
{
    return !item->unreadable && (old_mode(item) || mode_in_git(item->mode));
}

static int read_side(struct side *side, int fd, uint64_t size, const char *path, struct error *err)
{
    side->too_large = size > PATCH_FILE_MAX;
    if (side->too_large || size == 0)
        return 0;
    char *room = buffer_reserve(&side->data, size);
    ssize_t got = room ? read_full(fd, room, size) : -1;
    if (got < 0)
        return fail_errno(err, "read %s", path);
    buffer_resize(&side->data, (size_t)got);
    return 0;
}

static int load(const struct review *review, const struct item *item, struct sides *sides,
                struct error *err)
{
    const char *path = item->change->path;
    struct stat status;
    sides->old.mode = old_mode(item);
    sides->new.mode = mode_in_git(item->mode);
    if (S_ISLNK(sides->old.mode)) {
        char target[PATH_MAX];
        if (host_read_link(review->top, path, target) < 0)
            return fail_errno(err, "read the symlink %s", path);
        buffer_add_text(&sides->old.data, target);
    } else if (sides->old.mode) {
        AUTO_CLOSE int fd = host_open_file(review->top, path, &status);
        if (fd < 0)
            return fail_errno(err, "open %s", path);
        if (read_side(&sides->old, fd, (uint64_t)status.st_size, path, err) < 0)
            return -1;
    }
    AUTO_CLOSE int content = -1;
    if (S_ISLNK(item->mode))
        buffer_add_text(&sides->new.data, item->change->text);
    else if (sides->new.mode &&
             (review_open_content(review, item->change, &content, &status, err) < 0 ||
              read_side(&sides->new, content, (uint64_t)status.st_size, path, err) < 0))
        return -1;
    return sides->old.data.failed || sides->new.data.failed ? fail_memory(err) : 0;
}

/* git's own test. libgit2's would also call text with many control characters binary, which would
 * be a way to keep a script's content out of a review. */
static bool is_binary(const struct side *side)
{
    return memchr(buffer_text(&side->data), '\0', min_u64(side->data.size, 8000));
}

static int compare(const struct side *old, const struct side *new, git_patch **out,
                   struct error *err)
{
    git_start();
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags = is_binary(old) || is_binary(new) ? GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY
                                                     : GIT_DIFF_FORCE_TEXT;
    if (git_patch_from_buffers(out, buffer_text(&old->data), old->data.size, "f",
                               buffer_text(&new->data), new->data.size, "f", &options) < 0)
        return fail_git(err, "compare two files");
    return 0;
}

int patch_count(const struct review *review, const struct item *item, struct line_counts *out,
                struct error *err)
{
    AUTO_SIDES struct sides sides = {0};
    AUTO_GIT(git_patch) patch = NULL;
    *out = (struct line_counts){0};
    if (!patch_can_show(item))
        return 0;
    if (load(review, item, &sides, err) < 0)
        return -1;
    out->binary = sides.old.too_large || sides.new.too_large || is_binary(&sides.old) ||
                  is_binary(&sides.new);
    if (out->binary)
        return 0;
    if (compare(&sides.old, &sides.new, &patch, err) < 0)
        return -1;
    git_patch_line_stats(NULL, &out->added, &out->removed, patch);
    return 0;
}

static void print_marks(const struct item *item, const struct printer *printer)
{
    const char *path = print_quote("", item->change->path);
    if (item->verdict == VERDICT_HELD)
        print_text(printer, TONE_WARNING, "# %s is held: %s", path, item->reason);
    if (item->verdict == VERDICT_IGNORED)
        print_text(printer, TONE_WARNING, "# %s is ignored by git", path);
    if (item->conflict)
        print_text(printer, TONE_WARNING, "# %s is in conflict: %s", path, item->conflict);
    if (item->is_build_file)
        print_text(printer, TONE_WARNING, "# %s is a build file: a build runs what it says", path);
}

static void print_start(const struct printer *printer, const char *from, const char *to,
                        uint32_t old, uint32_t new)
{
    print_text(printer, TONE_HEADER, "diff --git %s %s", print_quote("a/", from),
               print_quote("b/", to));
    if (!old || !new) {
        print_text(printer, TONE_HEADER, "%s file mode %o", old ? "deleted" : "new", old | new);
    } else if (old != new) {
        print_text(printer, TONE_HEADER, "old mode %o", old);
        print_text(printer, TONE_HEADER, "new mode %o", new);
    }
}

static void print_index(const struct printer *printer, const struct side *old,
                        const struct side *new)
{
    char ids[2][GIT_OID_HEXSZ + 1] = {NO_OBJECT, NO_OBJECT};
    const struct side *sides[] = {old, new};
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        git_oid id;
        if (sides[i]->mode && git_odb_hash(&id, buffer_text(&sides[i]->data), sides[i]->data.size,
                                           GIT_OBJECT_BLOB) == 0)
            git_oid_tostr(ids[i], sizeof ids[i], &id);
    }
    print_text(printer, TONE_HEADER, "index %s..%s", ids[0], ids[1]);
}

static int print_hunk_line(const git_diff_delta *delta, const git_diff_hunk *hunk,
                           const git_diff_line *line, void *context)
{
    (void)delta, (void)hunk;
    const struct printer *printer = context;
    if (line->origin == GIT_DIFF_LINE_FILE_HDR)
        return 0;
    if (strchr("=><", line->origin)) {
        print_text(printer, TONE_PLAIN, "\\ No newline at end of file");
        return 0;
    }
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, &line->origin, strchr("+- ", line->origin) != NULL);
    buffer_add(&text, line->content, line->content_len);
    if (text.failed)
        return -1;
    enum tone tone = line->origin == '+'                      ? TONE_ADDED
                     : line->origin == '-'                    ? TONE_REMOVED
                     : line->origin == GIT_DIFF_LINE_HUNK_HDR ? TONE_HUNK
                                                              : TONE_PLAIN;
    print_line(printer, tone, buffer_text(&text),
               text.size - (text.size && text.data[text.size - 1] == '\n'));
    return 0;
}

static int print_pair(const struct printer *printer, const char *path, const struct side *old,
                      const struct side *new, struct error *err)
{
    bool too_large = old->too_large || new->too_large, binary = is_binary(old) || is_binary(new);
    bool same =
        !too_large && old->data.size ==
                          new->data.size &&memcmp(buffer_text(&old->data), buffer_text(&new->data),
                                                  old->data.size) == 0;
    /* Only permissions that git does not record have changed. */
    if (same && old->mode == new->mode)
        return 0;
    print_start(printer, path, path, old->mode, new->mode);
    if (same)
        return 0;
    const char *from = old->mode ? print_quote("a/", path) : "/dev/null";
    const char *to = new->mode ? print_quote("b/", path) : "/dev/null";
    if (too_large || (binary && printer->escape)) {
        print_text(printer, TONE_PLAIN, "Binary files %s and %s differ", from, to);
        if (too_large)
            say("%s is over %s, so its content is not in the diff", path,
                text_size(PATCH_FILE_MAX).text);
        return 0;
    }
    AUTO_GIT(git_patch) patch = NULL;
    if (compare(old, new, &patch, err) < 0)
        return -1;
    if (!printer->escape)
        print_index(printer, old, new);
    if (!binary) {
        print_text(printer, TONE_HEADER, "--- %s%s", from, strchr(from, ' ') ? "\t" : "");
        print_text(printer, TONE_HEADER, "+++ %s%s", to, strchr(to, ' ') ? "\t" : "");
    }
    if (git_patch_print(patch, print_hunk_line, (void *)printer) < 0)
        return fail_git(err, "print the changes to %s", path);
    return 0;
}

int patch_print(const struct review *review, const struct item *item, const struct printer *printer,
                struct error *err)
{
    static const struct side nothing = {0};
    AUTO_SIDES struct sides sides = {0};
    const char *path = item->change->path;
    print_marks(item, printer);
    if (!patch_can_show(item))
        return 0;
    if (load(review, item, &sides, err) < 0)
        return -1;
    if (!sides.old.mode || !sides.new.mode || S_ISLNK(sides.old.mode) == S_ISLNK(sides.new.mode))
        return print_pair(printer, path, &sides.old, &sides.new, err);
    if (print_pair(printer, path, &sides.old, &nothing, err) < 0)
        return -1;
    return print_pair(printer, path, &nothing, &sides.new, err);
}

/* Held files are shown in full, since the same content can mean more under a new name. */
static struct item *renamed_from(const struct review *review, const struct item *item)
{
    const char *source = change_source(item->change);
    struct item *from = source && item->selected ? review_find(review, source) : NULL;
    if (!from || !from->selected || from->mode || from->conflict || item->now.mode ||
        item->conflict || item->verdict != VERDICT_APPLY || item->is_build_file)
        return NULL;
    return from;
}

int patch_print_selected(const struct review *review, const struct printer *printer,
                         struct error *err)
{
    /* For each item that was moved away, the one item that is shown as its new name. */
    AUTO_FREE const struct item **moved_to = calloc(review->count + 1, sizeof(struct item *));
    if (!moved_to)
        return fail_memory(err);
    for (size_t i = 0; i < review->count; i++) {
        const struct item *from = renamed_from(review, &review->items[i]);
        if (from)
            moved_to[from - review->items] = &review->items[i];
    }
    for (size_t i = 0; i < review->count && !ferror(printer->to); i++) {
        const struct item *item = &review->items[i], *from = renamed_from(review, item);
        if (from && moved_to[from - review->items] == item) {
            print_marks(from, printer);
            print_start(printer, from->change->path, item->change->path, old_mode(from),
                        mode_in_git(item->mode));
            print_text(printer, TONE_HEADER, "similarity index 100%%");
            print_text(printer, TONE_HEADER, "rename from %s", print_quote("", from->change->path));
            print_text(printer, TONE_HEADER, "rename to %s", print_quote("", item->change->path));
        } else if (item->selected && !moved_to[i] && patch_print(review, item, printer, err) < 0) {
            return -1;
        }
    }
    return 0;
}
