/* Symlinks from a digest to a run's folder, so that finding a run takes no search. One that is
 * missing or leads nowhere only costs that search, or a hint. */
#include "record/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"

#define FOLDER "index"
#define TARGET "../" RECORDS_FOLDER "/"

static char *link_path(enum record_key kind, const char *text)
{
    static const char *const kinds[] = {"name", "place", "apply", "stage"};
    char name[64];
    snprintf(name, sizeof name, FOLDER "/%s-%.32s", kinds[kind], digest_of(text, strlen(text)).hex);
    return paths_state(name, &(struct error){0});
}

static bool read_link(const char *path, char id[RECORD_ID_SIZE])
{
    char target[sizeof TARGET + RECORD_ID_SIZE] = "";
    bool is_there = path && readlink(path, target, sizeof target - 1) > 0;
    text_copy(id, RECORD_ID_SIZE, target + strlen(TARGET));
    return is_there && *id;
}

void record_index(const struct record *record, enum record_key kind, const char *text)
{
    AUTO_FREE char *path = text ? link_path(kind, text) : NULL;
    if (!path)
        return;
    char target[sizeof TARGET + RECORD_ID_SIZE];
    snprintf(target, sizeof target, TARGET "%s", record->id);
    bool is_drafted = symlinkat(target, record->dir, RECORD_LINK_DRAFT) == 0 || errno == EEXIST;
    if (is_drafted && renameat(record->dir, RECORD_LINK_DRAFT, AT_FDCWD, path) == 0)
        return;
    if (is_drafted && errno == ENOENT) {
        AUTO_CLOSE int folder = folder_make(record->dir, "../../" FOLDER, &(struct error){0});
        if (folder >= 0 && renameat(record->dir, RECORD_LINK_DRAFT, AT_FDCWD, path) == 0)
            return;
    }
    /* The old one would name the wrong run. */
    unlink(path);
    unlinkat(record->dir, RECORD_LINK_DRAFT, 0);
}

bool record_open_indexed(struct record *record, enum record_key kind, const char *text)
{
    char id[RECORD_ID_SIZE];
    AUTO_FREE char *path = link_path(kind, text);
    if (read_link(path, id) && record_open(record, id, &(struct error){0}) == 0)
        return true;
    record_close(record);
    return false;
}

static void unindex(const struct record *record, enum record_key kind, const char *text)
{
    char id[RECORD_ID_SIZE];
    AUTO_FREE char *path = text ? link_path(kind, text) : NULL;
    if (path && read_link(path, id) && strcmp(id, record->id) == 0)
        unlink(path);
}

void record_unindex(const struct record *record)
{
    unindex(record, RECORD_BY_NAME, record->name);
    unindex(record, RECORD_BY_PLACE, record->directory);
    unindex(record, RECORD_BY_PLACE, record->workspace);
    unindex(record, RECORD_BY_APPLY, record->workspace);
    unindex(record, RECORD_BY_STAGE, record->workspace);
}
