#include "review/report.h"
#include "decoy/decoy.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "review/patch.h"
#include "review/shapes.h"
#include "stage/glob.h"

/* More than this many under one held name get one line between them. */
#define GROUP_LISTED_MAX 20
#define IGNORED_LINES_MAX 20
#define LOGGED_FILES_MAX 1000
#define LOGGED_PATH_BYTES_MAX (128 * KIB)

static const char *const verdict_names[] = {"apply", "held", "ignored", "never", "git", "later"};

static const struct {
    const char *name, *note;
} outcomes[] = {
    [OUTCOME_OVERWRITTEN] = {"overwritten", "over the host's version"},
    [OUTCOME_MERGED] = {"merged", "merged"},
    [OUTCOME_MARKED] = {"marked", "merged, with conflict markers"},
    [OUTCOME_PARTIAL] = {"partial", "some hunks"},
};

static bool is_listed(const struct item *item)
{
    return item->named && !item->implied;
}

static uint32_t type_of(const struct item *item)
{
    return (item->mode ? item->mode : item->change->before.mode) & S_IFMT;
}

const char *report_kind(const struct item *item)
{
    return !item->mode ? "deleted" : item->change->before.mode ? "modified" : "added";
}

void report_add_path(struct buffer *out, const struct item *item)
{
    buffer_printf(out, "%s%s", print_quote("", item->change->path),
                  S_ISDIR(type_of(item)) ? "/" : "");
}

struct tally report_tally(const struct review *review)
{
    struct tally tally = {0};
    for (size_t i = 0; i < review->count; i++) {
        const struct item *item = &review->items[i];
        tally.verdicts[item->verdict] += is_listed(item);
        if (item->renamed)
            tally.renamed += item->mode != 0;
        else if (item->selected && !item->implied)
            ++*(!item->mode                 ? &tally.deleted
                : item->change->before.mode ? &tally.modified
                                            : &tally.added);
    }
    return tally;
}

void report_add_kinds(struct buffer *out, const struct tally *tally)
{
    const size_t counts[] = {tally->added, tally->modified, tally->deleted, tally->renamed};
    const char *const kinds[] = {"added", "modified", "deleted", "renamed"}, *before = " (";
    size_t total = counts[0] + counts[1] + counts[2] + counts[3];
    buffer_printf(out, "%zu file%s", total, plural(total));
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        if (counts[i]) {
            buffer_printf(out, "%s%zu %s", before, counts[i], kinds[i]);
            before = ", ";
        }
    }
    buffer_add_text(out, total ? ")" : "");
}

static void print_item(const struct item *item, const struct printer *printer, const char *figures)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "  %-9s %s", item->renamed ? "renamed" : report_kind(item), figures);
    if (item->renamed)
        buffer_printf(&line, "%s -> ", print_quote("", item->renamed->change->path));
    report_add_path(&line, item);
    bool held = item->verdict == VERDICT_HELD;
    if (held)
        buffer_printf(&line, "  (held: %s)", item->reason);
    if (item->verdict == VERDICT_IGNORED)
        buffer_add_text(&line, "  (ignored by git)");
    if (item->conflict)
        buffer_printf(&line, "  (conflict: %s)", item->conflict);
    if (outcomes[item->outcome].note)
        buffer_printf(&line, "  (%s)", outcomes[item->outcome].note);
    if (item->renamed && item->renamed->verdict == VERDICT_HELD)
        buffer_printf(&line, "  (its old name is held: %s)", item->renamed->reason);
    if (item->is_build_file)
        buffer_add_text(&line, "  (build file)");
    if (S_ISREG(item->mode) && (item->change->mode & (S_ISUID | S_ISGID)))
        buffer_add_text(&line, "  (without its setuid or setgid bit)");
    print_line(printer, held || item->conflict ? TONE_WARNING : TONE_PLAIN, buffer_text(&line),
               line.size);
}

void report_selected(const struct review *review, const struct printer *printer, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < review->count; i++)
        if (review->items[i].selected && !review->items[i].implied &&
            (!review->items[i].renamed || review->items[i].mode) && count++ < most)
            print_item(&review->items[i], printer, "");
    if (count > most)
        print_text(printer, TONE_PLAIN, "  and %zu more", count - most);
}

int report_stat(const struct review *review, const struct printer *printer, struct error *err)
{
    size_t added = 0, removed = 0;
    for (size_t i = 0; i < review->count && !ferror(printer->to); i++) {
        const struct item *item = &review->items[i];
        struct line_counts lines;
        if (!item->selected || (item->renamed && !item->mode))
            continue;
        if (patch_count(review, item, &lines, err) < 0)
            return -1;
        char figures[48], padded[64];
        snprintf(figures, sizeof figures, "+%zu -%zu", lines.added, lines.removed);
        snprintf(padded, sizeof padded, "%-12s ", lines.binary ? "binary" : figures);
        print_item(item, printer, padded);
        added += lines.added;
        removed += lines.removed;
    }
    AUTO_BUFFER struct buffer kinds = {0};
    struct tally tally = report_tally(review);
    report_add_kinds(&kinds, &tally);
    print_text(printer, TONE_HEADER, "%s, +%zu -%zu", buffer_text(&kinds), added, removed);
    return 0;
}

/* Ignored files are counted by the folder that is ignored, or else by the one that holds them. */
static size_t group_size(const struct item *item)
{
    const char *path = item->change->path;
    if (item->verdict != VERDICT_IGNORED || path[item->group] || S_ISDIR(type_of(item)))
        return item->group;
    size_t folder = (size_t)(path_last_name(path) - path);
    return folder ? folder - 1 : 0;
}

static int compare_groups(const void *a, const void *b)
{
    const struct item *one = *(const struct item *const *)a,
                      *other = *(const struct item *const *)b;
    if (one->verdict != other->verdict)
        return (int)one->verdict - (int)other->verdict;
    size_t size = group_size(one), other_size = group_size(other);
    int order = memcmp(one->change->path, other->change->path, min_u64(size, other_size));
    return order ? order : (size > other_size) - (size < other_size);
}

static int compare_left(const void *a, const void *b)
{
    const struct item *one = *(const struct item *const *)a,
                      *other = *(const struct item *const *)b;
    int order = compare_groups(a, b);
    return order ? order : (one > other) - (one < other);
}

static void print_group(const struct item *const *items, size_t count,
                        const struct printer *printer)
{
    const struct item *first = items[0];
    size_t size = group_size(first);
    const char *folder = size ? print_quote_part("", first->change->path, size) : ".";
    const char *label = first->verdict == VERDICT_NEVER ? "refused" : verdict_names[first->verdict];
    if (first->verdict == VERDICT_IGNORED) {
        print_text(printer, TONE_PLAIN, "  ignored   %s/: %zu file%s that git ignores%s%s%s",
                   folder, count, plural(count), count == 1 ? " (" : "",
                   count == 1 ? print_quote("", path_last_name(first->change->path)) : "",
                   count == 1 ? ")" : "");
    } else if (first->verdict == VERDICT_GIT) {
        print_text(printer, TONE_PLAIN,
                   "  left      %s/: %zu file%s of git's own; for commits, use "
                   "`scant apply --branch NAME`",
                   folder, count, plural(count));
    } else if (count > GROUP_LISTED_MAX) {
        print_text(printer, TONE_WARNING, "  %-9s %s/: %zu files: %s", label, folder, count,
                   first->reason);
    } else {
        for (size_t i = 0; i < count; i++) {
            AUTO_BUFFER struct buffer path = {0};
            report_add_path(&path, items[i]);
            print_text(printer, TONE_WARNING, "  %-9s %s: %s", label, buffer_text(&path),
                       items[i]->reason);
        }
    }
}

void report_left(const struct review *review, const struct printer *printer, unsigned verdicts)
{
    AUTO_FREE const struct item **left = calloc(review->count + 1, sizeof(struct item *));
    size_t count = 0, ignored_lines = 0, more_ignored = 0;
    for (size_t i = 0; left && i < review->count; i++)
        if (is_listed(&review->items[i]) && (verdicts & 1u << review->items[i].verdict))
            left[count++] = &review->items[i];
    if (count > 1)
        qsort(left, count, sizeof(struct item *), compare_left);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && compare_groups(&left[start], &left[end]) == 0)
            end++;
        if (left[start]->verdict == VERDICT_IGNORED && ++ignored_lines > IGNORED_LINES_MAX)
            more_ignored += end - start;
        else
            print_group(left + start, end - start, printer);
    }
    if (more_ignored)
        print_text(printer, TONE_PLAIN, "  ignored   %zu more file%s in other folders",
                   more_ignored, plural(more_ignored));
    if (review->changes.too_long)
        print_text(printer, TONE_WARNING, "  refused   %" PRIu64 " with paths over %d bytes long",
                   review->changes.too_long, PATH_MAX - 1);
}

void report_conflicts(const struct review *review, const struct printer *printer)
{
    for (size_t i = 0; i < review->count; i++) {
        const struct item *item = &review->items[i];
        if (item->selected && item->conflict)
            print_text(printer, TONE_WARNING, "  conflict  %s: %s",
                       print_quote("", item->change->path), item->conflict);
    }
}

static cJSON *describe(const struct item *item)
{
    uint32_t type = type_of(item);
    cJSON *json = cJSON_CreateObject();
    json_set_text(json, "path", item->change->path);
    json_set_text(json, "change", report_kind(item));
    json_set_text(json, "type",
                  S_ISREG(type)   ? "file"
                  : S_ISDIR(type) ? "folder"
                  : S_ISLNK(type) ? "symlink"
                                  : "special");
    json_set_text(json, "verdict", verdict_names[item->verdict]);
    if (item->made_obeyed)
        json_set(json, "obeyed", cJSON_CreateTrue());
    if (item->decoy) {
        json_set_text(json, "decoy", item->decoy);
        json_set_text(json, "encoding", item->encoding);
    }
    return json;
}

static int add_detail(const struct review *review, const struct item *item,
                      enum report_purpose purpose, cJSON *json, struct error *err)
{
    char mode[8];
    snprintf(mode, sizeof mode, "%03o", item->mode & ACCESSPERMS);
    json_set_text(json, "reason", item->reason);
    json_set_text(json, "conflict", item->conflict);
    json_set(json, "build_file", cJSON_CreateBool(item->is_build_file));
    json_set_text(json, "mode", item->mode ? mode : NULL);
    json_set_number(json, "size", (double)item->size);
    json_set_text(json, "target", S_ISLNK(item->mode) ? item->change->text : NULL);
    if (purpose != REPORT_DIFF) {
        if (item->outcome)
            json_set_text(json, "resolved", outcomes[item->outcome].name);
        json_set(json, "applied", cJSON_CreateBool(item->selected && purpose != REPORT_REFUSED));
        return 0;
    }
    struct line_counts lines = {.binary = true};
    if (item->selected && patch_count(review, item, &lines, err) < 0)
        return -1;
    json_set(json, "lines_added",
             lines.binary ? cJSON_CreateNull() : cJSON_CreateNumber((double)lines.added));
    json_set(json, "lines_removed",
             lines.binary ? cJSON_CreateNull() : cJSON_CreateNumber((double)lines.removed));
    return 0;
}

int report_json(const struct review *review, enum report_purpose purpose, FILE *to,
                struct error *err)
{
    AUTO_JSON cJSON *head = cJSON_CreateObject();
    AUTO_BUFFER struct buffer text = {0};
    json_set_number(head, "version", REPORT_JSON_VERSION);
    json_set_text(head, "run", review->record.id);
    json_set_text(head, "workspace", review->workspace);
    if (purpose != REPORT_DIFF)
        json_set(head, "dry_run", cJSON_CreateBool(purpose == REPORT_DRY_RUN));
    json_format(&text, head);
    if (text.failed || text.size == 0)
        return fail_memory(err);
    fprintf(to, "%.*s,\"changes\":[", (int)text.size - 1, text.data);
    for (size_t i = 0, listed = 0; i < review->count; i++) {
        if (!is_listed(&review->items[i]))
            continue;
        AUTO_JSON cJSON *json = describe(&review->items[i]);
        if (add_detail(review, &review->items[i], purpose, json, err) < 0)
            return -1;
        buffer_resize(&text, 0);
        json_format(&text, json);
        if (text.failed)
            return fail_memory(err);
        fprintf(to, "%s%s", listed++ ? "," : "", buffer_text(&text));
    }
    fputs("]}\n", to);
    return 0;
}

/* The first five are in the order of their findings' levels, and each of their files is a finding.
 */
enum {
    TURN_HOOK,
    TURN_DECOY,
    TURN_PLAIN_VARIABLE,
    TURN_OBEYED,
    TURN_BUILD_FILE,
    TURN_FIRST_VERDICT,
    TURN_COUNT = TURN_FIRST_VERDICT + VERDICT_COUNT
};

/* If not all fit in the log, what a report would rank highest matters most, then what scant would
 * not apply, and git's own files least. */
static unsigned char turn_of(const struct item *item)
{
    static const unsigned char later[VERDICT_COUNT] = {
        [VERDICT_NEVER] = 0, [VERDICT_HELD] = 1,    [VERDICT_APPLY] = 2,
        [VERDICT_LATER] = 3, [VERDICT_IGNORED] = 4, [VERDICT_GIT] = 5};
    enum stake stake =
        item->verdict == VERDICT_APPLY || S_ISDIR(type_of(item))
            ? STAKE_NONE
            : shape_stake_of_change(item->change->path, report_kind(item), item->made_obeyed);
    if (stake == STAKE_HOOK)
        return TURN_HOOK;
    if (item->decoy)
        return decoy_is_plain_variable(item->decoy, item->encoding) ? TURN_PLAIN_VARIABLE
                                                                    : TURN_DECOY;
    if (stake == STAKE_OBEYED)
        return TURN_OBEYED;
    return shape_is_build_file(item->change->path) && strcmp(report_kind(item), "modified") == 0
               ? TURN_BUILD_FILE
               : TURN_FIRST_VERDICT + later[item->verdict];
}

/* Each early turn leaves room for those after it, so that a flood of one kind hides no other. */
static void list_files(const struct review *review, const unsigned char *turns, cJSON *files)
{
    enum {
        SHARES = 16
    };
    size_t logged = 0, bytes = 0;
    for (unsigned turn = 0; turn < TURN_COUNT; turn++) {
        size_t shares = SHARES - (turn < TURN_BUILD_FILE ? TURN_BUILD_FILE - turn : 0);
        for (size_t i = 0; i < review->count && logged < LOGGED_FILES_MAX * shares / SHARES; i++) {
            size_t size = turns[i] == turn ? strlen(review->items[i].change->path) : 0;
            if (size == 0 || bytes + size > LOGGED_PATH_BYTES_MAX * shares / SHARES)
                continue;
            bytes += size;
            logged += (size_t)cJSON_AddItemToArray(files, describe(&review->items[i]));
        }
    }
}

cJSON *report_for_log(const struct review *review)
{
    cJSON *json = cJSON_CreateObject(), *files = cJSON_CreateArray();
    struct tally tally = report_tally(review);
    size_t total = 0;
    for (size_t verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        total += tally.verdicts[verdict];
        json_set_number(json, verdict_names[verdict], (double)tally.verdicts[verdict]);
    }
    AUTO_FREE unsigned char *turns = malloc(review->count + 1);
    for (size_t i = 0; turns && i < review->count; i++)
        turns[i] = is_listed(&review->items[i]) ? turn_of(&review->items[i]) : TURN_COUNT;
    if (turns)
        list_files(review, turns, files);
    json_set_number(json, "count", (double)total);
    json_set(json, "files", files);
    return json;
}
