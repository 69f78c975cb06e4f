/* The tree of programs. A run may start millions, and any of them may be behind a finding, so a
 * file holds where each is in the log, and only those to be shown are read back. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/log.h"
#include "report/draft.h"
#include "report/sections.h"
#include "stage/glob.h"

#define ARGUMENTS_MAX 64

struct place {
    uint64_t offset, size;
    double started, ended, status; /* the last two are negative until it ends */
};

struct listed {
    uint32_t number;
    cJSON *row;
    struct listed *first_child, *sibling;
    bool has_parent;
};

int programs_open(struct draft *draft, struct error *err)
{
    draft->log = openat(draft->record->dir, LOG_NAME, O_RDONLY | O_CLOEXEC);
    draft->programs = openat(draft->record->dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (draft->log < 0 || draft->programs < 0)
        return fail_errno(err, "make an index of the log in %s", draft->record->path);
    return 0;
}

static int read_place(const struct draft *draft, uint32_t number, struct place *place,
                      struct error *err)
{
    if (pread_full(draft->programs, place, sizeof *place, (off_t)(number * sizeof *place)) !=
        sizeof *place)
        return fail_errno(err, "read the index of the log");
    return 0;
}

static int write_place(const struct draft *draft, uint32_t number, const struct place *place,
                       struct error *err)
{
    if (pwrite_full(draft->programs, place, sizeof *place, (off_t)(number * sizeof *place)) < 0)
        return fail_errno(err, "write an index of the log in %s", draft->record->path);
    return 0;
}

static int note_end(const struct draft *draft, uint32_t number, double status, struct error *err)
{
    struct place place;
    if (number == 0 || number > draft->program_count)
        return 0;
    if (read_place(draft, number, &place, err) < 0)
        return -1;
    place.ended = draft->now;
    place.status = status;
    return write_place(draft, number, &place, err);
}

int programs_take(struct draft *draft, const cJSON *event, uint64_t offset, size_t size,
                  struct error *err)
{
    if (member_is(event, "event", "program_exit"))
        return note_end(draft, program_of(event), json_number(event, "status", -1), err);
    if (!member_is(event, "event", "program") || program_of(event) != draft->program_count + 1)
        return 0;
    if (json_flag(event, "replaces") &&
        note_end(draft, (uint32_t)json_number(event, "parent", 0), -1, err) < 0)
        return -1;
    struct place place = {offset, size, draft->now, -1, -1};
    return write_place(draft, ++draft->program_count, &place, err);
}

void report_add_command(struct buffer *out, const cJSON *arguments)
{
    for (const cJSON *item = arguments ? arguments->child : NULL; item; item = item->next) {
        buffer_add_text(out, item == arguments->child ? "" : " ");
        text_add_shell_word(out, text_of(item));
    }
}

/* Returns whether that is all of them. */
static bool copy_arguments(cJSON *row, const cJSON *event)
{
    cJSON *arguments = cJSON_AddArrayToObject(row, "arguments");
    size_t room = REPORT_TEXT_MAX, count = 0;
    json_copy_exact(row, event, "arguments", 2 * REPORT_TEXT_MAX);
    for (const cJSON *item = first_of(event, "arguments"); item; item = item->next) {
        const char *word = text_of(item);
        if (++count > ARGUMENTS_MAX)
            return false;
        cJSON_AddItemToArray(arguments, draft_text(word, room));
        if (strlen(word) > room)
            return false;
        room -= strlen(word);
    }
    return !json_flag(event, "cut");
}

/* A program chooses its own first argument, so its path is given if that has another name. */
static void add_honest_command(struct buffer *out, const cJSON *row)
{
    const char *path = json_text(row, "path", "");
    const char *typed = cJSON_GetStringValue(first_of(row, "arguments"));
    if (!typed || (strcmp(path_last_name(typed), path_last_name(path)) != 0 &&
                   strcmp(path, "/proc/self/exe") != 0))
        buffer_printf(out, "%s%s", path, typed ? ", as: " : "");
    report_add_command(out, member(row, "arguments"));
}

static cJSON *number_or_null(double number)
{
    return number < 0 ? cJSON_CreateNull() : cJSON_CreateNumber(number);
}

static cJSON *load(struct draft *draft, uint32_t number, struct error *err)
{
    struct place place;
    if (read_place(draft, number, &place, err) < 0)
        return NULL;
    AUTO_FREE char *line = malloc(place.size);
    if (!line || pread_full(draft->log, line, place.size, (off_t)place.offset) < 0) {
        error_set_errno(err, "read the log");
        return NULL;
    }
    AUTO_JSON cJSON *event = cJSON_ParseWithLength(line, place.size), *row = cJSON_CreateObject();
    AUTO_BUFFER struct buffer command = {0};
    draft_copy(draft, row, event, (const char *[]){"program", "parent", "path", "folder", NULL});
    bool whole = copy_arguments(row, event);
    add_honest_command(&command, row);
    if (!event || !cJSON_AddBoolToObject(row, "cut", !whole) ||
        !json_set_text(row, "command", buffer_text(&command)) ||
        !json_set_number(row, "at", place.started) ||
        !json_set(row, "ended", number_or_null(place.ended)) ||
        !json_set(row, "status", number_or_null(place.status))) {
        error_set(err, "out of memory");
        return NULL;
    }
    return take_pointer(&row);
}

/* Adds a program, and those above it, up to `most` in all. */
static int include(struct draft *draft, cJSON *rows, uint32_t number, size_t most,
                   struct error *err)
{
    for (; number && number <= draft->program_count && most > 0; most--) {
        struct memo *memo = draft_memo(draft, true, "program %u", number);
        if (!memo)
            return fail_memory(err);
        if (!memo->row && !cJSON_AddItemToArray(rows, memo->row = load(draft, number, err)))
            return -1;
        number = (uint32_t)json_number(memo->row, "parent", 0);
    }
    return 0;
}

static int include_named(struct draft *draft, cJSON *rows, const char *list, size_t most,
                         struct error *err)
{
    for (const cJSON *row = first_of(draft->report, list); row; row = row->next)
        if (include(draft, rows, program_of(row), most, err) < 0)
            return -1;
    return 0;
}

static int compare_numbers(const void *a, const void *b)
{
    uint32_t one = ((const struct listed *)a)->number, other = ((const struct listed *)b)->number;
    return (one > other) - (one < other);
}

static void add_tree(cJSON *to, cJSON *from, const struct listed *top, size_t depth)
{
    json_set_number(top->row, "depth", (double)depth);
    cJSON_AddItemToArray(to, cJSON_DetachItemViaPointer(from, top->row));
    for (const struct listed *child = top->first_child; child; child = child->sibling)
        add_tree(to, from, child, depth + 1);
}

static int arrange(cJSON *to, cJSON *rows, struct error *err)
{
    size_t count = 0;
    AUTO_FREE struct listed *all = calloc((size_t)cJSON_GetArraySize(rows) + 1, sizeof *all);
    if (!all)
        return fail_memory(err);
    for (cJSON *row = rows->child; row; row = row->next)
        all[count++] = (struct listed){program_of(row), row};
    qsort(all, count, sizeof *all, compare_numbers);
    for (size_t i = count; i-- > 0;) {
        struct listed key = {(uint32_t)json_number(all[i].row, "parent", 0)};
        struct listed *parent = bsearch(&key, all, i, sizeof *all, compare_numbers);
        if ((all[i].has_parent = parent)) {
            all[i].sibling = parent->first_child;
            parent->first_child = &all[i];
        }
    }
    for (size_t i = 0; i < count; i++)
        if (!all[i].has_parent)
            add_tree(to, rows, &all[i], 0);
    return 0;
}

int programs_list(struct draft *draft, struct error *err)
{
    AUTO_JSON cJSON *rows = cJSON_CreateArray();
    if (!rows)
        return fail_memory(err);
    for (uint32_t number = 1; number <= REPORT_ROWS_MAX; number++)
        if (include(draft, rows, number, 1, err) < 0)
            return -1;
    if (include_named(draft, rows, "findings", PROGRAMS_CHAIN_MAX, err) < 0)
        return -1;
    for (const struct section *section = sections; section->list; section++)
        if (include_named(draft, rows, section->list, 1, err) < 0)
            return -1;
    draft_omit(draft, "programs", (double)draft->program_count - cJSON_GetArraySize(rows));
    return arrange(member(draft->report, "programs"), rows, err);
}

const cJSON *report_program(const cJSON *report, uint32_t number)
{
    const cJSON *program = number ? first_of(report, "programs") : NULL;
    while (program && program_of(program) != number)
        program = program->next;
    return program;
}
