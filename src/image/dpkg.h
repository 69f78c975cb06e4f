/* The host's dpkg database, read from its files, and the packages in it as parts of an image. */
#pragma once

#include "image/host.h"

#define DPKG_FOLDER "/var/lib/dpkg"

struct package {
    char *name, *architecture;
    const char *stanza;               /* its paragraph of the status file */
    struct buffer files;              /* its list, with a newline in front, once it has been read */
    bool has_files, has_dependencies; /* in the image */
};

struct dpkg {
    struct buffer status;
    struct package *packages; /* installed, and for this machine */
    size_t count;
    struct map by_name, by_provided;
    bool for_installing; /* the guest will install packages, so it needs a consistent database */
};

/* Sets `*dpkg` to NULL on a host that has no database. */
int dpkg_open(struct dpkg **dpkg, cJSON *stamps, struct error *err);
void dpkg_close(struct dpkg *dpkg);

/* The first line of a field, to the end of the stanza; "" if there is none. */
const char *dpkg_field(const struct package *package, const char *name);
/* The path of one of a package's files in the database, such as "list". */
struct path dpkg_info_path(const struct package *package, const char *kind);
const char *dpkg_files(struct package *package);
/* These three take a NULL `dpkg`, and return NULL if there is no such package. */
struct package *dpkg_named(struct dpkg *dpkg, const char *name);
struct package *dpkg_owner(struct dpkg *dpkg, const char *real);
/* The package that meets the relation "a (>= 1) | b" at `*relations`, which is moved past it. */
struct package *dpkg_next_relation(struct dpkg *dpkg, const char **relations);

/* In packages.c. */
int packages_add(struct host *host, struct package *package, bool with_dependencies,
                 struct error *err);
/* Adds what dpkg and apt take for granted. */
int packages_add_essential(struct host *host, struct error *err);
/* Last of all: the alternatives links, and the database if it is wanted. */
int packages_finish(struct host *host, struct error *err);
