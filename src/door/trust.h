/* Verifies servers against one list of CAs that all connections share. libcurl on GnuTLS would load
 * the list again for each connection, which takes megabytes for a system's store. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

#include "base/error.h"

#define TRUST_FILE "/ca/file" /* in the jail */
#define TRUST_FOLDER "/ca/folder"
#define TRUST_ID_SIZE 32

/* Names the last connection that passed, so that its next request need not be checked again. */
struct trust_memory {
    bool known;
    unsigned char id[TRUST_ID_SIZE];
};

/* Sets the options of `easy` for TLS. The caller must then call trust_check, from libcurl's
 * CURLOPT_PREREQFUNCTION, before each request that goes over TLS. */
int trust_prepare(CURL *easy);
int trust_check(CURL *easy, const char *host, struct trust_memory *memory, struct error *err);
