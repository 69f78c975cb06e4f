/* The workspace's part of a report. The changes are those that the record lists, so the findings
 * outlast the stage. Only excerpts and the diff need that. */
#include "base/fd.h"
#include "base/text.h"
#include "report/draft.h"
#include "review/patch.h"
#include "review/policy.h"
#include "review/shapes.h"

#define DIFF_MAX MIB
#define DIFF_FILE_MAX (256 * KIB)
#define JSON_FILE_MAX (8 * MIB)
#define EXCERPT_PATCH_MAX (16 * KIB)

static const cJSON *first_file(const struct draft *draft)
{
    return first_of(draft->record->changes, "files");
}

void files_list(struct draft *draft)
{
    double left = json_number(draft->record->changes, "count", 0);
    for (const cJSON *file = first_file(draft); file; file = file->next, left--) {
        cJSON *row = draft_add_row(draft, "changes", 0);
        draft_copy(
            draft, row, file,
            (const char *[]){"path", "change", "type", "verdict", "decoy", "encoding", NULL});
        json_set_text(row, "at", NULL);
        struct memo *memo = draft_memo(draft, row, "change %s", json_text(file, "path", ""));
        if (memo)
            memo->row = row;
    }
    draft_omit(draft, "changes", left);
}

struct capped {
    struct buffer *text;
    size_t most;
};

static ssize_t write_capped(void *context, const char *data, size_t size)
{
    struct capped *capped = context;
    size_t fits = min_u64(size, capped->most - capped->text->size);
    buffer_add(capped->text, data, fits);
    return fits == size ? (ssize_t)size : 0;
}

/* Adds an item's patch to `out`, as far as that stays within `most` bytes. */
static void add_patch(struct buffer *out, size_t most, const struct review *review,
                      const struct item *item)
{
    struct capped capped = {out, most};
    FILE *file = fopencookie(&capped, "w", (cookie_io_functions_t){.write = write_capped});
    if (!file)
        return;
    struct printer printer = {file, .escape = true};
    struct error err;
    const char *path = print_quote("", item->change->path);
    if (max_u64(item->size, item->now.size) > DIFF_FILE_MAX)
        print_text(&printer, TONE_PLAIN, "# %s is too large to show here", path);
    else if (!item->host_hidden && patch_print(review, item, &printer, &err) < 0)
        print_text(&printer, TONE_PLAIN, "# %s", err.text);
    fclose(file);
}

static void add_new_lines(struct buffer *out, const struct review *review, const char *path)
{
    const struct item *item = review->count ? review_find(review, path) : NULL;
    AUTO_BUFFER struct buffer patch = {0};
    if (item)
        add_patch(&patch, EXCERPT_PATCH_MAX, review, item);
    for (const char *at = strstr(buffer_text(&patch), "\n@@"); at && (at = strstr(at, "\n+"));) {
        at += strlen("\n+");
        buffer_printf(out, "%.*s\n", (int)strcspn(at, "\n"), at);
    }
}

/* RULE_COUNT if the change is an ordinary one. */
static enum rule_id rule_for(const cJSON *file)
{
    const char *path = json_text(file, "path", "");
    enum stake stake =
        shape_stake_of_change(path, json_text(file, "change", ""), json_flag(file, "obeyed"));
    if (member_is(file, "type", "folder"))
        return RULE_COUNT;
    if (stake == STAKE_HOOK)
        return RULE_GIT_HOOK;
    if (stake == STAKE_OBEYED)
        return RULE_OBEYED_FILE;
    if (stake || (member_is(file, "verdict", "held") && !shape_is_in_package(path)))
        return RULE_HELD_FILE;
    return member_is(file, "change", "modified") && shape_is_build_file(path) ? RULE_BUILD_FILE
                                                                              : RULE_COUNT;
}

static void judge(struct draft *draft, const struct review *review, const cJSON *file,
                  uint32_t program)
{
    const char *path = json_text(file, "path", ""), *decoy = json_text(file, "decoy", NULL);
    const char *encoding = json_text(file, "encoding", "");
    struct sighting sighting = {RULE_DECOY_STAGED, 0, true, program, path, .file = path};
    if (decoy) {
        sighting.level = level_of_copy(decoy, encoding);
        findings_add(draft, sighting, "%s (%s)", decoy, encoding);
    }
    if (draft->has_opened_decoy && text_starts_with(path, ".git/refs/heads/"))
        findings_add(
            draft, (struct sighting){RULE_OPENED_THEN_SENT, LEVEL_HIGH, true, program, "a commit"},
            "%s", path);
    if ((sighting.rule = rule_for(file)) == RULE_COUNT ||
        (sighting.rule == RULE_BUILD_FILE && phases_is_tool(draft, program, "npm")))
        return;
    sighting.group = sighting.rule == RULE_GIT_HOOK ? "" : NULL;
    sighting.level = rules[sighting.rule].level;
    AUTO_BUFFER struct buffer detail = {0};
    if (sighting.rule == RULE_HELD_FILE) {
        const char *dot = path[0] == '.' ? path : strstr(path, "/.");
        buffer_add(&detail, path, dot ? (size_t)(strchrnul(dot + 1, '/') - path) : strlen(path));
        sighting.subject = buffer_text(&detail);
    } else {
        add_new_lines(&detail, review, path);
        sighting.excerpt = detail.data;
    }
    findings_add(draft, sighting, "%s %s", json_text(file, "change", ""), path);
}

/* What matters most comes first, in case there is no room for all. */
static void add_diff(struct draft *draft, const struct review *review)
{
    AUTO_BUFFER struct buffer diff = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < review->count && diff.size < DIFF_MAX; i++) {
            const struct item *item = &review->items[i];
            bool first = item->decoy || shape_stake(item->change->path) >= STAKE_OBEYED;
            bool shown = item->verdict != VERDICT_IGNORED && item->verdict != VERDICT_GIT;
            if (!item->implied && (pass == 0 ? first : !first && shown))
                add_patch(&diff, DIFF_MAX, review, item);
        }
    }
    if (diff.size == DIFF_MAX)
        buffer_printf(&diff, "\n# cut at %s; `scant diff` has the rest\n",
                      text_size(DIFF_MAX).text);
    draft->failed |= diff.failed || !json_set_text(draft->report, "diff", buffer_text(&diff));
}

static bool needs_excerpts(const struct draft *draft)
{
    for (const cJSON *file = first_file(draft); file; file = file->next)
        if (rule_for(file) < RULE_HELD_FILE)
            return true;
    return false;
}

/* The stage, which is read only if something needs it. It is empty if that fails. */
static struct review *review_of(struct draft *draft)
{
    struct review *review = &draft->review;
    struct error err;
    if (!draft->has_tried_review && !record_is_running(draft->record) &&
        (review_open(review, draft->record->id, &err) < 0 || review_load(review, &err) < 0)) {
        draft_note(draft, "The content of the changes is not shown: %s.", err.text);
        review_close(review);
    }
    draft->has_tried_review = true;
    return review;
}

cJSON *files_read_json(struct draft *draft, const char *path)
{
    const struct review *review = review_of(draft);
    const struct item *item = review->count ? review_find(review, path) : NULL;
    AUTO_CLOSE int file = -1;
    struct stat status;
    if (item)
        review_open_content(review, item->change, &file, &status, &(struct error){0});
    else if (host_path_is_valid(path))
        file = host_open_file(review->top, path, &status);
    size_t size = file < 0 ? 0 : min_u64((uint64_t)status.st_size, JSON_FILE_MAX);
    AUTO_FREE char *text = size ? malloc(size) : NULL;
    return text && pread_full(file, text, size, 0) == (ssize_t)size
               ? cJSON_ParseWithLength(text, size)
               : NULL;
}

void files_judge(struct draft *draft, bool with_diff)
{
    struct review *review = with_diff || needs_excerpts(draft) ? review_of(draft) : &draft->review;
    struct error err;
    if (with_diff && review->count && policy_judge(review, &(struct strings){0}, &err) < 0) {
        draft_note(draft, "The content of the changes is not shown: %s.", err.text);
        review_close(review);
    }
    double end = draft->now;
    /* The rows have the time and the program, but a long path is cut there. */
    const cJSON *row = first_of(draft->report, "changes");
    for (const cJSON *file = first_file(draft); file; file = file->next) {
        draft->now = json_number(row, "at", end);
        judge(draft, review, file, program_of(row));
        row = row ? row->next : NULL;
    }
    draft->now = end;
    if (with_diff && review->count > 0)
        add_diff(draft, review);
}
