#include "review/decoys.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "decoy/scan.h"

/* Holes are passed over, or a file of no cost to the guest could take for ever to read. */
static int scan_content(struct decoy_scan *scan, int fd)
{
    static char chunk[64 * KIB];
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
        off_t hole = lseek(fd, at, SEEK_HOLE);
        for (ssize_t got; at < hole; at += got) {
            if ((got = pread(fd, chunk, min_u64(sizeof chunk, hole - at), at)) <= 0)
                return (int)got;
            decoy_scan_feed(scan, chunk, (size_t)got);
        }
        if (hole < 0)
            break;
    }
    return errno == ENXIO ? 0 : -1;
}

static int judge(const struct review *review, struct item *item, const struct decoy_index *index,
                 struct error *err)
{
    const struct change *change = item->change;
    struct decoy_scan scan = {index};
    decoy_scan_feed(&scan, change->path, strlen(change->path));
    if (S_ISLNK(change->mode))
        decoy_scan_feed(&scan, change->text, strlen(change->text));
    if (S_ISREG(change->mode) && change->content && !item->unreadable) {
        struct stat status;
        AUTO_CLOSE int fd = -1;
        if (review_open_content(review, change, &fd, &status, err) < 0)
            return -1;
        if (scan_content(&scan, fd) < 0)
            return fail_errno(err, "search %s for decoys", change->path);
    }
    if (!scan.found)
        return 0;
    size_t first = decoy_take_first(&scan.found);
    item->decoy = decoy_kinds[first].place;
    item->encoding = decoy_encoding_text(scan.encodings[first]);
    item->verdict = VERDICT_NEVER;
    item->reason = "it holds the value of a decoy";
    return 0;
}

int decoys_judge(struct review *review, struct error *err)
{
    struct decoys decoys;
    int loaded = decoys_load(&decoys, (review->run ? review->run : &review->record)->dir, err);
    if (loaded <= 0)
        return loaded;
    AUTO_FREE struct decoy_index *index = decoy_index_make(&decoys);
    if (!index)
        return fail_memory(err);
    for (size_t i = 0; i < review->count; i++)
        if (judge(review, &review->items[i], index, err) < 0)
            return -1;
    return 0;
}

const struct item *decoys_first_holder(const struct review *review)
{
    for (size_t i = 0; i < review->count; i++)
        if (review->items[i].decoy)
            return &review->items[i];
    return NULL;
}
