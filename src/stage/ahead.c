/* Notices a guest that looks up one name of a folder after another, as `git status` does. A listing
 * brings some 25 names in each request, so the guest is then told to list that folder. */
#include "stage/node.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>

#include "base/text.h"

/* A listing costs at most this many times what the lookups before it did. */
#define NAMES_FOR_EACH_LOOKUP 16
#define LOOKUPS_LEAST 4
#define NAMES_LEFT_LEAST 8

void ahead_note_lookup(struct stage *stage, struct node *folder)
{
    struct folder *own = folder->folder;
    if (own->shown || ++own->lookups < LOOKUPS_LEAST ||
        own->lookups * NAMES_FOR_EACH_LOOKUP < own->entry_count ||
        own->lookups + NAMES_LEFT_LEAST > own->entry_count || stage->wanted_count == WANTED_MAX)
        return;
    own->shown = true;
    stage->wanted[stage->wanted_count++] = folder;
    eventfd_write(stage->setup.news->bell, 1);
}

int stage_wanted_folder(struct stage *stage, char *out)
{
    if (news_waits(stage->setup.news)) {
        text_copy(out, PATH_MAX, "/");
        return 0;
    }
    if (stage->wanted_count > 0)
        return node_host_path(stage->wanted[--stage->wanted_count], out);
    if (!stage->ticket)
        return -EAGAIN;
    *stage->ticket = STAGE_TICKET_WANTED;
    return -EINPROGRESS;
}
