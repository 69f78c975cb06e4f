/* The jobs that read what strangers or guests wrote. Each is started in the jail with the new image
 * and a scratch file, and has no other way to write. */
#pragma once

#include "base/error.h"
#include "image/request.h"

#define JAILED_MEMORY_MAX (UINT64_C(3) << 30)
#define JAILED_CPU_SECONDS_MAX 1800 /* for input that is slow to read without being large */

enum {
    JAILED_INPUT = REQUEST_FD,
    JAILED_SPOOL,
    JAILED_OUTPUT,
};

/* SOURCE FOLDER WANTED strict|loose. Reads the folder, or with "" the input. The result is the name
 * that the input gives the image, or nothing. */
int jailed_import(char **words, struct error *err);
/* SOURCE BLOB..., each as DIGEST:SIZE. They lie in that order in the spool, the manifest first. */
int jailed_unpack(char **words, struct error *err);
/* LABEL [LAYOUT]. The input is a guest's disk. The image is its root, or else the one in the OCI
 * layout at that path. */
int jailed_copy(char **words, struct error *err);
