/* The plan: all that one run may have, from flags and a manifest. It is built by plan_set, closed
 * by plan_finish, and passed as const from then on. Nothing in it is read from the workspace. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/options.h"

#define PLAN_CPUS_MAX 64
#define PLAN_NAME_MAX 64
#define PLAN_MEMORY_UNIT (2u << 20) /* memory is rounded up to whole huge pages */

enum engine_name {
    ENGINE_AUTO,
    ENGINE_KVM,
    ENGINE_QEMU,
    ENGINE_LIBVIRT
};
enum stage_fate {
    STAGE_KEEP,
    STAGE_APPLY,
    STAGE_DISCARD
};

struct door_list;

struct plan {
    char *workspace; /* absolute, with no symlink in it; NULL with --no-workspace */
    char *archive;   /* what `scant audit` unpacked to make the workspace, or NULL */
    bool no_workspace, read_only;
    struct strings hide, only;
    enum stage_fate fate;
    struct strings allow; /* held paths that --apply may write */
    uint64_t stage_bytes, stage_files;

    char *image;
    struct strings tools;
    struct door_list *doors; /* NULL if there are none; see plan/door.h */
    bool tripwire, sinkhole;
    bool watch, decoys;         /* decoys are always watched */
    struct strings environment; /* NAME=VALUE */
    struct strings copies;      /* pairs: an absolute path on the host, then "/..." or "~/..." */
    bool root;

    uint64_t cpus, memory, disk, log_bytes;
    uint64_t timeout, cpu_time, lease, require_drill; /* nanoseconds; 0 for none */
    char *kill_file;

    enum engine_name engine;
    char *name;
    bool no_template, quiet, verbose;
};

/* One row for each need. Its name is the flag and the manifest's key. */
extern const struct option_spec plan_options[];

/* Fills in the defaults. */
void plan_init(struct plan *plan);
void plan_free(struct plan *plan);
#define AUTO_PLAN __attribute__((cleanup(plan_free)))

/* Whether plan_set knows this name: every row of plan_options but "manifest". */
bool plan_has_need(const char *name);
/* Sets one need from its text; `value` is "" for a need that takes none. A relative path is taken
 * from the folder `base`, or from the current one if that is NULL. */
int plan_set(struct plan *plan, const char *need, const char *value, const char *base,
             struct error *err);
/* Checks the needs against each other and settles the workspace. */
int plan_finish(struct plan *plan, struct error *err);
/* All three steps for a command line. A manifest is read first, so that flags override it. */
int plan_from_arguments(struct plan *plan, const struct arguments *arguments, struct error *err);
/* For the log. It holds the names of variables, and no value or secret. */
cJSON *plan_describe(const struct plan *plan);
const char *plan_engine_text(enum engine_name engine);
