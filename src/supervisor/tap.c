/* Output that is searched for decoys or kept with the record passes through here. Any other goes
 * from the VMM straight to its reader. */
#include "base/fd.h"
#include "base/memory.h"
#include "supervisor/relay.h"
#include "supervisor/state.h"

struct tap {
    struct relay relay;
    struct run *run;
    uint32_t command;
    int fd;
    struct decoy_scan scan;
    struct kept_output *kept; /* or NULL */
    struct tap *next;
};

static void keep(struct kept_output *kept, const char *data, size_t size)
{
    size_t fits = min_u64(size, RUN_KEPT_MAX - kept->size);
    if (write_full(kept->file, data, fits) < 0)
        fits = 0;
    kept->size += fits;
    kept->cut = fits < size;
}

static void pass(struct relay *relay, const char *data, size_t size)
{
    struct tap *tap = CONTAINER_OF(relay, struct tap, relay);
    if (tap->kept && !tap->kept->cut)
        keep(tap->kept, data, size);
    for (uint32_t found = decoy_scan_feed(&tap->scan, data, size); found;) {
        size_t decoy = decoy_take_first(&found);
        watching_note_output(&tap->run->watching, tap->command, tap->fd, decoy,
                             tap->scan.encodings[decoy]);
    }
    buffer_add(&relay->pending, data, size);
}

static void sweep(struct run *run, bool all)
{
    for (struct tap **link = &run->taps; *link;) {
        struct tap *tap = *link;
        if (all || relay_is_done(&tap->relay)) {
            *link = tap->next;
            relay_close(&tap->relay);
            free(tap);
        } else {
            link = &tap->next;
        }
    }
}

int tap_stream(struct run *run, const struct run_command *command, int fd, int *stream,
               struct error *err)
{
    bool is_kept = run->plan->keep_output && command == &run->lead.command;
    if (!is_kept && !run->watching.index)
        return 0;
    sweep(run, false);
    struct tap *tap = malloc(sizeof *tap);
    if (!tap)
        return fail_memory(err);
    *tap = (struct tap){.run = run,
                        .command = command->id,
                        .fd = fd,
                        .scan.index = run->watching.index,
                        .kept = is_kept ? &run->lead.kept[fd - 1] : NULL,
                        .next = run->taps};
    run->taps = tap;
    relay_open(&tap->relay, &run->loop, *stream, -1);
    tap->relay.pass = pass;
    if ((*stream = relay_connect(&tap->relay, &tap->relay.sink, err)) < 0) {
        relay_close(&tap->relay);
        return -1;
    }
    relay_move(&tap->relay);
    return 0;
}

bool taps_move(struct run *run)
{
    for (struct tap *tap = run->taps; tap; tap = tap->next)
        relay_move(&tap->relay);
    sweep(run, false);
    return run->taps != NULL;
}

void taps_free(struct run *run)
{
    sweep(run, true);
}
