/* The guest's side of an inspected door: libmicrohttpd, with a thread for each connection. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#define SERVER_HEAD_TIME                                                                           \
    (60 * SECOND)                    /* for a whole head, from the connection or the last reply    \
                                      */
#define SERVER_DRAIN_MAX (64u << 20) /* of a refused body, read so that the refusal is too */

int server_start(struct error *err);
/* Takes a connection from the guest, or from the door's front. */
void server_add(int fd);
