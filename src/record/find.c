/* Turns what the user typed for RUN into a record. */
#include "record/record.h"

#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

static bool is_same(const char *text, const char *wanted)
{
    return text && strcmp(text, wanted) == 0;
}

static const struct record *find_latest_here(const struct records *all, struct error *err)
{
    AUTO_FREE char *current = getcwd(NULL, 0);
    AUTO_JSON cJSON *stored = current ? json_bytes(current, strlen(current)) : NULL;
    if (!stored) {
        error_set_errno(err, "find the current folder");
        return NULL;
    }
    for (size_t i = all->count; i-- > 0;)
        if (is_same(all->items[i].workspace, stored->valuestring) ||
            is_same(all->items[i].directory, stored->valuestring))
            return &all->items[i];
    error_set(err, "no run was started in %s. Name a run; `scant ps -a` lists them", current);
    return NULL;
}

static const struct record *find_named(const struct records *all, const char *run,
                                       struct error *err)
{
    const struct record *found = NULL;
    size_t matches = 0;
    for (size_t i = all->count; i-- > 0;) {
        if (is_same(all->items[i].name, run))
            return &all->items[i];
        if (run[0] && text_starts_with(all->items[i].id, run)) {
            found = &all->items[i];
            matches++;
        }
    }
    if (matches > 1)
        error_set(err, "%zu runs start with '%s'. Give more of the id", matches, run);
    if (matches == 0)
        error_set(err, "there is no run '%s'. `scant ps -a` lists them", run);
    return matches == 1 ? found : NULL;
}

int record_find(struct record *record, const char *run, struct error *err)
{
    *record = RECORD_NONE;
    /* A whole id needs no search, however many runs are kept. */
    if (run && strlen(run) == RECORD_ID_SIZE - 1 && !run[strspn(run, "0123456789abcdef-")]) {
        if (record_open(record, run, err) == 0)
            return 0;
        record_close(record);
    }
    AUTO_RECORDS struct records all = {0};
    if (records_read(&all, err) < 0)
        return -1;
    const struct record *found = run ? find_named(&all, run, err) : find_latest_here(&all, err);
    return found ? record_open(record, found->id, err) : -1;
}

int record_find_running(struct record *record, const char *run, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    AUTO_RECORDS struct records running = {0};
    *record = RECORD_NONE;
    if (records_settle(&ids, err) < 0 || records_open(&running, &ids, err) < 0)
        return -1;
    const struct record *found =
        run ? find_named(&running, run, err) : find_latest_here(&running, err);
    return found ? record_open(record, found->id, err) : record_find(record, run, err);
}
