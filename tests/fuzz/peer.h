/* A server for a target that is a client. It takes one connection at a time, in a thread. */
#pragma once

#include <sys/socket.h>

#include "fuzz.h"

/* Binds, and fills in the port. `check` sees the first bytes of each request, as a string. */
void peer_start(struct sockaddr *address, socklen_t size, void (*check)(const char *request));
/* Each connection gets what comes before the next byte 0x01, and is then closed. */
void peer_answer_with(struct input replies);
