/* What can be audited: a folder, an archive, a package by its name, or a repository by its URL. */
#pragma once

#include <limits.h>

#include "base/json.h"

#define SUBJECTS_MAX 20000 /* in one audit */

enum subject_kind {
    SUBJECT_FOLDER,
    SUBJECT_ARCHIVE,
    SUBJECT_GIT,
    SUBJECT_PACKAGE,
};

struct subject {
    enum subject_kind kind;
    const char *text;
    const char *registry; /* of a package: its prefix, without the colon */
    char name[PATH_MAX];  /* of a package, or the URL */
    char version[256];    /* or git's ref, or "" */
    char spec[PATH_MAX];  /* as its package manager takes it */
};

int subject_parse(struct subject *out, const char *text, struct error *err);
/* The packages of a lockfile that `since`, which may be NULL, does not have as they are there. Each
 * is an object with "subject", "line", and maybe a "hash" or a "problem". */
cJSON *subjects_of_lockfile(const char *path, const char *since, struct error *err);
