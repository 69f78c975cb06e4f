/* The supervisor's side of --watch and --decoys: tells init what to plant, and logs what is seen.
 * It trusts nothing in an event. */
#pragma once

#include "decoy/scan.h"

#define WATCHING_READERS_MAX 256

struct run;

/* Starts as {0}. */
struct watching {
    struct decoys decoys;
    struct decoy_index *index; /* NULL if the run has no decoys */
    uint32_t programs;         /* how many the guest has reported */
    /* The latest programs that have a decoy for their own file, as a ring. */
    struct {
        uint32_t program, decoys;
    } readers[WATCHING_READERS_MAX];
    size_t reader_count;
};

/* Makes the run's decoys, if it has any, and sets their variables. */
int watching_prepare(struct run *run, struct error *err);
/* Queues the request to init. It goes after all files, since a decoy replaces none. */
int watching_start(struct run *run, struct error *err);
/* The body of a GUEST_EVENTS frame. Returns false if it is misshapen. */
bool watching_hear(struct run *run, const char *body, size_t size);
/* The guest has read this file of the workspace for the first time. */
void watching_note_read(struct run *run, const char *path);
/* A decoy's value has come on the command's stream 1 or 2. */
void watching_note_output(struct run *run, int fd, size_t decoy, enum decoy_encoding encoding);
