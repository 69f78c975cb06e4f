/* Files of checksummed records: the stage's journal, and the lists of changes made from it. The
 * format is in docs/stage-format.md. The reader trusts nothing in the file. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/buffer.h"
#include "stage/host.h"

#define JOURNAL_VERSION 2
#define JOURNAL_NAME "journal"
/* A list of changes that a continued run starts from. While there, it stands in for the journal. */
#define JOURNAL_INHERITED "inherited"
#define JOURNAL_TOP_NODE 1
/* The VMM numbers its files from 1, and others who add files to a stage from here on. */
#define JOURNAL_OTHERS_FILES (UINT64_C(1) << 62)

enum journal_type {
    JOURNAL_START = 1, /* number: the version; text: "scant stage" */
    /* node, folder, state, text: a host file by the name it had when first seen; number: its base;
     * other_node: the file with what it shows, if it is not written */
    JOURNAL_HOST,
    JOURNAL_NEW,      /* node, number: its mode; text: a symlink's target */
    JOURNAL_NAME_SET, /* folder, text: a name; node: what it now stands for, or 0 */
    JOURNAL_MOVE,     /* as NAME_SET, and at once also other_folder, other_text, other_node */
    JOURNAL_MODE,     /* node, number: its permission bits */
    JOURNAL_CONTENT,  /* node, number: the file that has its content from now on */
    JOURNAL_DROP,     /* node: it is gone for good, or is the host's again */
    JOURNAL_CHANGE,   /* in lists only; see changes.h */
    JOURNAL_END,      /* in lists only; number: how many changes came before */
    JOURNAL_BASE,     /* text: a host path; state, number: what changes to it now start from */
    JOURNAL_TAKEN,    /* number: the last round of applied changes that the journal accounts for */
};

/* A record takes room only for the fields that are not zero or empty. */
struct journal_record {
    enum journal_type type;
    uint64_t node, folder, number, other_node, other_folder;
    struct host_state state;
    const char *text, *other_text; /* shorter than PATH_MAX; never NULL once read */
};

void journal_encode_start(struct buffer *out);
void journal_encode(struct buffer *out, const struct journal_record *record);

/* Calls `visit` for each record after the first, until it returns -1. A last record that is cut
 * short, as when its writer was killed, is passed over. Does not take `fd`. */
int journal_read(int fd, int (*visit)(void *context, const struct journal_record *, struct error *),
                 void *context, struct error *err);

/* The name of a content file. */
struct content_name {
    char text[24];
};
struct content_name journal_content_name(uint64_t number);
