/* Downloads an image's blobs. Nothing but JSON is parsed here; the jail unpacks the rest. */
#pragma once

#include "base/buffer.h"

/* Writes this machine's manifest, its configuration and its layers one after another into `spool`,
 * and adds DIGEST:SIZE for each to `blobs`. */
int pull_download(const char *reference, int spool, struct strings *blobs, struct error *err);
