/* Turns what the user typed for RUN into a record. */
#include "record/stored.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"

/* The current folder, as a record would have it. */
static cJSON *stored_folder(struct error *err)
{
    AUTO_FREE char *current = getcwd(NULL, 0);
    cJSON *stored = current ? json_bytes(current, strlen(current)) : NULL;
    if (!stored)
        error_set_errno(err, "find the current folder");
    return stored;
}

static const struct record *find_latest_here(const struct records *all, struct error *err)
{
    AUTO_JSON cJSON *here = stored_folder(err);
    if (!here)
        return NULL;
    for (size_t i = all->count; i-- > 0;)
        if (text_same(all->items[i].workspace, here->valuestring) ||
            text_same(all->items[i].directory, here->valuestring))
            return &all->items[i];
    error_set(err, "no run was started in %s. Name a run; `scant ps -a` lists them",
              here->valuestring);
    return NULL;
}

static const struct record *find_named(const struct records *all, const char *run,
                                       struct error *err)
{
    const struct record *found = NULL;
    size_t matches = 0;
    for (size_t i = all->count; i-- > 0;) {
        if (text_same(all->items[i].name, run))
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

/* An id, or as much of one as scant prints. */
static bool open_by_id(struct record *record, const char *run, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    const char *found = strlen(run) == RECORD_ID_SIZE - 1 ? run : NULL;
    if (strlen(run) < RECORD_SHORT_ID || run[strspn(run, "0123456789abcdef-")] ||
        (!found && records_list(&ids, err) < 0))
        return false;
    for (size_t i = 0; i < ids.count; i++) {
        if (!text_starts_with(ids.items[i], run))
            continue;
        if (found)
            return false;
        found = ids.items[i];
    }
    if (found && record_open(record, found, err) == 0)
        return true;
    record_close(record);
    return false;
}

static bool open_directly(struct record *record, const char *run, struct error *err)
{
    if (run)
        return record_open_indexed(record, RECORD_BY_NAME, run) || open_by_id(record, run, err);
    AUTO_JSON cJSON *here = stored_folder(err);
    return here && record_open_indexed(record, RECORD_BY_PLACE, here->valuestring);
}

int record_find(struct record *record, const char *run, struct error *err)
{
    *record = RECORD_NONE;
    if (open_directly(record, run, err))
        return 0;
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

/* An apply that is under way holds the lock on its stage. */
int record_check_workspace(const struct record *record, struct error *err)
{
    AUTO_RECORD struct record other = RECORD_NONE;
    if (!record->workspace || !record_open_indexed(&other, RECORD_BY_APPLY, record->workspace) ||
        strcmp(other.id, record->id) == 0 || !record_is_half_applied(&other))
        return 0;
    AUTO_CLOSE int stage = openat(other.dir, RECORD_STAGE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (stage < 0 || flock(stage, LOCK_SH | LOCK_NB) < 0 || !record_is_half_applied(&other))
        return 0;
    return fail(err,
                "an apply of run %.*s to this workspace was interrupted. `scant apply %.*s` "
                "finishes it, and `scant discard %.*s` undoes it",
                RECORD_SHORT_ID, other.id, RECORD_SHORT_ID, other.id, RECORD_SHORT_ID, other.id);
}
