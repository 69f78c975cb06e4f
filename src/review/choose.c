#include "review/choose.h"

#include <string.h>
#include <unistd.h>

#include "review/patch.h"
#include "review/report.h"

#define HELP_OF_FILE                                                                               \
    "y: apply this file\nn: leave it staged\na: apply it and all the rest\n"                       \
    "d: leave it and all the rest, and apply those chosen so far\nq: apply nothing\n"
#define HELP_OF_PICKING "p: pick some of its hunks\n"
#define HELP_OF_HUNK                                                                               \
    "y: apply this hunk\nn: leave it staged\na: apply it and the file's other hunks\n"             \
    "d: leave it and the file's other hunks\nq: apply nothing\n"

/* Returns one of the letters in `answers`. The end of the input is q. */
static char ask(const char *question, const char *answers, const char *help)
{
    for (;;) {
        fflush(stdout);
        fprintf(stderr, "%s? [%s,?] ", question, answers);
        AUTO_FREE char *line = NULL;
        size_t capacity = 0;
        bool ended = getline(&line, &capacity, stdin) < 0;
        if (ended || !isatty(STDIN_FILENO))
            fputc('\n', stderr);
        if (ended)
            return 'q';
        if (line[0] && line[0] != ',' && strchr(answers, line[0]))
            return line[0];
        fputs(help, stderr);
    }
}

static void print_hunk(git_patch *patch, size_t index, const struct printer *printer)
{
    const git_diff_hunk *hunk;
    const git_diff_line *line;
    size_t count;
    git_patch_get_hunk(&hunk, &count, patch, index);
    print_line(printer, TONE_HUNK, hunk->header, strcspn(hunk->header, "\n"));
    for (size_t i = 0; i < count && git_patch_get_line_in_hunk(&line, patch, index, i) == 0; i++)
        patch_print_line(NULL, hunk, line, (void *)printer);
}

/* How far the old file has been taken over. */
struct cursor {
    const char *at, *end;
    int line; /* that starts at `at` */
};

/* Moves on to a line, and adds those on the way to `out` unless that is NULL. */
static void advance(struct cursor *cursor, int line, struct buffer *out)
{
    for (; cursor->line < line && cursor->at < cursor->end; cursor->line++) {
        const char *newline = memchr(cursor->at, '\n', (size_t)(cursor->end - cursor->at));
        const char *next = newline ? newline + 1 : cursor->end;
        if (out)
            buffer_add(out, cursor->at, (size_t)(next - cursor->at));
        cursor->at = next;
    }
}

static void take_hunk(git_patch *patch, size_t index, struct cursor *cursor, struct buffer *out)
{
    const git_diff_hunk *hunk;
    const git_diff_line *line;
    size_t count;
    git_patch_get_hunk(&hunk, &count, patch, index);
    advance(cursor, hunk->old_start, out);
    advance(cursor, hunk->old_start + hunk->old_lines, NULL);
    for (size_t i = 0; i < count && git_patch_get_line_in_hunk(&line, patch, index, i) == 0; i++)
        if (line->origin == GIT_DIFF_LINE_CONTEXT || line->origin == GIT_DIFF_LINE_ADDITION)
            buffer_add(out, line->content, line->content_len);
}

/* Returns the answer for the file as a whole. */
static char pick_hunks(struct item *item, const struct side *old, git_patch *patch,
                       const struct printer *printer)
{
    const char *text = buffer_text(&old->data);
    struct cursor cursor = {text, text + old->data.size, 1};
    size_t count = git_patch_num_hunks(patch), taken = 0;
    char answer = 'y';
    for (size_t i = 0; i < count && answer != 'd' && answer != 'q'; i++) {
        char question[64];
        snprintf(question, sizeof question, "Apply hunk %zu of %zu", i + 1, count);
        if (answer != 'a') {
            print_hunk(patch, i, printer);
            answer = ask(question, "y,n,a,d,q", HELP_OF_HUNK);
        }
        if (answer == 'y' || answer == 'a') {
            take_hunk(patch, i, &cursor, &item->result);
            taken++;
        }
    }
    advance(&cursor, INT_MAX, &item->result);
    if (taken > 0 && taken < count)
        item->outcome = OUTCOME_PARTIAL;
    return answer == 'q' ? 'q' : taken > 0 ? 'y' : 'n';
}

/* Returns the answer, or -1. */
static int ask_of_file(const struct review *review, struct item *item,
                       const struct printer *printer, struct error *err)
{
    AUTO_SIDE struct side old = {0}, new = {0};
    AUTO_GIT(git_patch) patch = NULL;
    AUTO_BUFFER struct buffer question = {0};
    bool is_edit = S_ISREG(item->mode) && S_ISREG(item->now.mode) && !item->conflict &&
                   !item->host_closed && item->outcome == OUTCOME_GUESTS;
    if (patch_print(review, item, printer, err) < 0 ||
        (is_edit &&
         (side_of_host(review, item, &old, err) < 0 || side_of_guest(review, item, &new, err) < 0)))
        return -1;
    if (is_edit && !old.too_large && !new.too_large && !side_is_binary(&old) &&
        !side_is_binary(&new) && sides_compare(&old, &new, &patch, err) < 0)
        return -1;
    buffer_add_text(&question, "Apply ");
    report_add_path(&question, item);
    buffer_printf(&question, " (%s)", report_kind(item));
    if (!patch || git_patch_num_hunks(patch) < 2)
        return ask(buffer_text(&question), "y,n,a,d,q", HELP_OF_FILE);
    char answer = ask(buffer_text(&question), "y,n,p,a,d,q", HELP_OF_PICKING HELP_OF_FILE);
    if (answer == 'p')
        answer = pick_hunks(item, &old, patch, printer);
    return item->result.failed ? fail_memory(err) : answer;
}

int choose_changes(struct review *review, struct error *err)
{
    struct printer printer = printer_for(stdout, "auto");
    printer.escape = true;
    int answer = 'y';
    for (size_t i = 0; i < review->count && answer != 'q'; i++) {
        struct item *item = &review->items[i];
        if (!item->selected)
            continue;
        if (answer != 'a' && answer != 'd' &&
            (answer = ask_of_file(review, item, &printer, err)) < 0)
            return -1;
        item->selected = answer == 'y' || answer == 'a';
    }
    return answer != 'q';
}
