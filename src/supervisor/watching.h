/* The supervisor's side of --watch and --decoys: tells init what to plant, and logs what is seen.
 * It trusts nothing in an event. */
#pragma once

#include "decoy/scan.h"
#include "supervisor/host.h"

#define WATCHING_READERS_MAX 256

/* Starts as {0}. */
struct watching {
    const struct host *host;
    struct decoys decoys;
    struct decoy_index *index; /* NULL if the run has no decoys */
    uint32_t programs;         /* how many the guest has reported */
    /* The latest programs that have a decoy for their own file, as a ring. */
    struct {
        uint32_t program, decoys;
    } readers[WATCHING_READERS_MAX];
    size_t reader_count;
};

/* Makes the run's decoys, if it has any, and sets their variables. If `snapshot` is that of a
 * folder with decoys, the guest has those already. */
int watching_prepare(struct watching *watching, const struct host *host, int snapshot,
                     struct strings *environment, struct error *err);
/* Queues the request to init. It goes after all files, since a decoy replaces none. */
int watching_start(struct watching *watching, struct error *err);
/* The body of a GUEST_EVENTS frame. Returns false if it is misshapen. */
bool watching_hear(struct watching *watching, const char *body, size_t size);
/* The guest has read this file of the workspace for the first time. */
void watching_note_read(struct watching *watching, const char *path);
/* A decoy's value has come on a command's stream 1 or 2. */
void watching_note_output(struct watching *watching, uint32_t command, int fd, size_t decoy,
                          enum decoy_encoding encoding);
void watching_free(struct watching *watching);
