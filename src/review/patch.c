#include "review/patch.h"

#include <string.h>

#include "base/text.h"
#include "review/renames.h"

#define NO_OBJECT "0000000000000000000000000000000000000000"

bool patch_can_show(const struct item *item)
{
    uint32_t old = item->conflict ? item->change->before.mode : item->now.mode;
    return !item->unreadable && !item->host_closed && (side_mode(old) || side_mode(item->mode));
}

/* Against the host's file, a change in conflict would also undo the host's edit. So it is set
 * against its base. Returns whether the old side is what the guest started from. */
static int load(const struct review *review, const struct item *item, struct side *old,
                struct side *new, struct error *err)
{
    const struct item *from = item->renamed && item->mode ? item->renamed : item;
    int is_sound = from->conflict ? side_of_base(review, from, old, err) : true;
    if (is_sound < 0 ||
        ((!from->conflict || !is_sound) && side_of_host(review, from, old, err) < 0) ||
        side_of_guest(review, item, new, err) < 0)
        return -1;
    return is_sound;
}

int patch_count(const struct review *review, const struct item *item, struct line_counts *out,
                struct error *err)
{
    AUTO_SIDE struct side old = {0}, new = {0};
    AUTO_GIT(git_patch) patch = NULL;
    *out = (struct line_counts){0};
    if (!patch_can_show(item) || (item->renamed && item->similarity == RENAME_SAME))
        return 0;
    if (load(review, item, &old, &new, err) < 0)
        return -1;
    out->binary = old.too_large || new.too_large || side_is_binary(&old) || side_is_binary(&new);
    if (out->binary)
        return 0;
    if (sides_compare(&old, &new, &patch, err) < 0)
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
    if (item->host_closed)
        print_text(printer, TONE_WARNING, "# %s is %s, but you may not read the host's", path,
                   item->mode ? "replaced" : "removed");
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

int patch_print_line(const git_diff_delta *delta, const git_diff_hunk *hunk,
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

static int print_content(const struct printer *printer, const char *old_path, const char *path,
                         const struct side *old, const struct side *new, struct error *err)
{
    bool too_large = old->too_large || new->too_large,
         binary = side_is_binary(old) || side_is_binary(new);
    const char *from = old->mode ? print_quote("a/", old_path) : "/dev/null";
    const char *to = new->mode ? print_quote("b/", path) : "/dev/null";
    if (too_large || (binary && printer->escape)) {
        print_text(printer, TONE_PLAIN, "Binary files %s and %s differ", from, to);
        if (too_large)
            say("%s is over %s, so its content is not in the diff", path,
                text_size(SIDE_SIZE_MAX).text);
        return 0;
    }
    AUTO_GIT(git_patch) patch = NULL;
    if (sides_compare(old, new, &patch, err) < 0)
        return -1;
    if (!printer->escape)
        print_index(printer, old, new);
    if (!binary) {
        print_text(printer, TONE_HEADER, "--- %s%s", from, strchr(from, ' ') ? "\t" : "");
        print_text(printer, TONE_HEADER, "+++ %s%s", to, strchr(to, ' ') ? "\t" : "");
    }
    if (git_patch_print(patch, patch_print_line, (void *)printer) < 0)
        return fail_git(err, "print the changes to %s", path);
    return 0;
}

static int print_pair(const struct printer *printer, const char *path, const struct side *old,
                      const struct side *new, struct error *err)
{
    bool same = sides_are_same(old, new);
    /* Only permissions that git does not record have changed. */
    if (same && old->mode == new->mode)
        return 0;
    print_start(printer, path, path, old->mode, new->mode);
    return same ? 0 : print_content(printer, path, path, old, new, err);
}

static int print_rename(const struct review *review, const struct item *item,
                        const struct printer *printer, struct error *err)
{
    AUTO_SIDE struct side old = {0}, new = {0};
    const char *from = item->renamed->change->path, *to = item->change->path;
    print_marks(item->renamed, printer);
    print_start(printer, from, to, side_mode(item->renamed->now.mode), side_mode(item->mode));
    print_text(printer, TONE_HEADER, "similarity index %d%%", item->similarity);
    print_text(printer, TONE_HEADER, "rename from %s", print_quote("", from));
    print_text(printer, TONE_HEADER, "rename to %s", print_quote("", to));
    if (item->similarity == RENAME_SAME)
        return 0;
    return load(review, item, &old, &new, err) < 0
               ? -1
               : print_content(printer, from, to, &old, &new, err);
}

int patch_print(const struct review *review, const struct item *item, const struct printer *printer,
                struct error *err)
{
    static const struct side nothing = {0};
    AUTO_SIDE struct side old = {0}, new = {0};
    const char *path = item->change->path;
    if (item->renamed)
        return item->mode ? print_rename(review, item, printer, err) : 0;
    print_marks(item, printer);
    if (!patch_can_show(item))
        return 0;
    int is_sound = load(review, item, &old, &new, err);
    if (is_sound < 0)
        return -1;
    if (!is_sound) {
        print_text(printer, TONE_WARNING, "# what %s was at first is not known, so %s",
                   print_quote("", path),
                   printer->escape ? "this also undoes the host's edit"
                                   : "it is left out; a terminal shows it");
        if (!printer->escape)
            return 0;
    }
    if (!old.mode || !new.mode || S_ISLNK(old.mode) == S_ISLNK(new.mode))
        return print_pair(printer, path, &old, &new, err);
    if (print_pair(printer, path, &old, &nothing, err) < 0)
        return -1;
    return print_pair(printer, path, &nothing, &new, err);
}

int patch_print_selected(const struct review *review, const struct printer *printer,
                         struct error *err)
{
    for (size_t i = 0; i < review->count && !ferror(printer->to); i++)
        if (review->items[i].selected && patch_print(review, &review->items[i], printer, err) < 0)
            return -1;
    return 0;
}
