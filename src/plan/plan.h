/* The plan: all that one run may have and is to do. It is resolved once, from flags, a manifest and
 * a preset, and never changes. Nothing in it that widens a run is read from the workspace. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/options.h"

#define PLAN_CPUS_MAX 64
#define PLAN_NAME_MAX 64
#define PLAN_MOUNTS_MAX 16
#define PLAN_LASTING_TIMEOUT "1h"
#define PLAN_AGENT_TIMEOUT "2h"
#define PLAN_AGENT_MEMORY "4G"
#define PLAN_COPY_BYTES_MAX (256u << 20) /* of all copies together */
#define PLAN_COPY_ENTRY_BYTES 4096       /* that each file counts for, beside its content */
#define PLAN_MEMORY_UNIT (2u << 20)      /* memory is rounded up to whole huge pages */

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

/* What an agent has by default it goes without where it cannot be had. */
enum wish {
    WISH_NONE,
    WISH_IF_POSSIBLE,
    WISH_FIRM
};

struct door_list;

#define PLAN_IMAGES_OWN "image" /* as the value of --user or --workdir */

/* How buildah, in a guest, is to make an image. Its paths are real. */
struct recipe {
    char *top;     /* the workspace of that guest */
    char *file;    /* the Dockerfile; NULL if there is no recipe */
    char *context; /* within `top`; NULL for an empty one */
    char *target;
    struct strings arguments; /* NAME=VALUE */
};

/* What is taken from a devcontainer.json. It may come from the workspace, so all of it acts inside
 * the guest. Its texts may still hold ${containerEnv:NAME}. */
struct devcontainer {
    char *path; /* NULL if there is none */
    bool names_image;
    struct recipe recipe;
    char *user;
    struct strings variables;
    struct strings commands; /* pairs: a key of the file's, and a line for the shell */
    struct strings left_out;
};

#define PLAN_ASK_WAIT "5m"

/* Whether, and how far, the operator may widen the run. */
struct asking {
    bool is_on;
    uint64_t wait; /* nanoseconds for which a question stays open */
    char *hook;
    char *policy;              /* a manifest, or NULL for no bound */
    struct door_list *allowed; /* its doors; NULL if it has none */
    uint64_t timeout_max;      /* its timeout, or 0 */
};

struct plan {
    char *workspace; /* absolute, with no symlink in it; NULL with --no-workspace */
    char *archive;   /* what `scant audit` unpacked to make the workspace, or NULL */
    bool no_workspace, read_only;
    struct strings hide, only;
    enum stage_fate fate;
    struct strings allow; /* held paths that --apply may write */
    uint64_t stage_bytes, stage_files;
    bool follow, repo, identity;
    enum wish same_path;   /* none, or else possible, once the plan is finished */
    struct strings mounts; /* pairs: a real folder of the host's, then an absolute path */
    char *history;         /* a folder in the guest that is kept for a later run, or NULL */
    char *continues;       /* that run, as it was named; or NULL */

    char *image;
    struct strings tools;
    struct door_list *doors; /* NULL if there are none; see plan/door.h */
    struct asking ask;
    bool tripwire, sinkhole;
    bool watch, decoys;          /* decoys are always watched */
    struct strings environment;  /* NAME=VALUE */
    struct strings copies;       /* pairs: an absolute path on the host, then "/..." or "~/..." */
    bool root, sudo, containers; /* containers bring sudo */
    char *user, *workdir;        /* NULL for the usual ones */
    struct devcontainer devcontainer;

    uint64_t cpus, memory, disk, log_bytes;
    uint64_t timeout, cpu_time, lease, require_drill; /* nanoseconds; 0 for none */
    char *kill_file;

    enum engine_name engine;
    char *name;
    bool no_template, quiet, verbose;

    /* These are no needs, so no manifest can set them. */
    bool has_command;        /* which the run ends with */
    struct strings command;  /* empty for the image's own */
    struct strings resuming; /* in its place if there is a history to go on from; may be empty */
    struct strings
        settings; /* pairs: a path in the guest, and its content unless a file is there */
    bool lasting; /* it outlives what started it, and so has a timeout or a lease */
    bool keep_output, is_audit, is_served;
    char *result, *hook;
    char *from;        /* the kept snapshot that it starts from, or NULL */
    char *from_digest; /* of the plan that this one was checked against */
    bool fits_memory;  /* of that snapshot: the two guests have the same shape */
};

/* One row for each need. Its name is the flag and the manifest's key. */
extern const struct option_spec plan_options[];

/* Rows for the tables of the commands that take them. plan_resolve reads them beside the needs. */
/* clang-format off */
#define PLAN_RESULT {"result", "FILE", "write the outcome there as JSON"}
#define PLAN_HOOK {"on-exit", "COMMAND", "run this shell command on the host, in /, once the VM is gone"}
#define PLAN_OUTPUT {"keep-output", NULL, "also keep stdout and stderr with the run's record"}
#define PLAN_FROM {"from", "NAME", "start from a kept snapshot, with its machine, workspace and limits"}
#define PLAN_DETACH {"detach", NULL, "print the run's id and leave it going, for `scant attach`"}
/* clang-format on */

/* Of two sources that set one need, the later in this struct wins. Any may be NULL. */
struct plan_sources {
    const char *agent;
    const char *const *defaults; /* pairs of a need and its value, ending with NULL */
    const char *manifest;
    const struct arguments *arguments; /* their manifests first, and then their flags */
    const char *const *overrides;
    char *const *command; /* after the agent's own words; NULL if the run has none */
    const char *from;     /* a kept snapshot, whose needs come after the defaults */
    bool lasting, is_audit;
    bool names_workspace; /* or else it has none */
    bool is_bound; /* it is only compared with, so the files that it names need not be there */
};

const struct plan *plan_resolve(const struct plan_sources *sources, struct error *err);
void plan_free(const struct plan **plan);
#define AUTO_PLAN __attribute__((cleanup(plan_free)))
/* Fails, naming the package, unless that agent is known and is on PATH. */
int plan_find_agent(const char *name, struct error *err);

/* The written form is a list of words, KEY=VALUE, and holds no secret: those go to a list of their
 * own. The values of variables, and the lines of commands for the host, count as secrets. */
int plan_write(const struct plan *plan, struct strings *words, struct strings *secrets,
               struct error *err);
const struct plan *plan_load(const struct strings *words, const struct strings *secrets,
                             struct error *err);
/* Each returns another plan, which is the same but for that. */
const struct plan *plan_with_timeout(const struct plan *plan, uint64_t timeout, struct error *err);
const struct plan *plan_with_archive(const struct plan *plan, const char *archive, const char *tree,
                                     struct error *err);

/* That of a fork, on this engine and with these doors, which may be NULL. */
const struct plan *plan_for_fork(const struct plan *plan, enum engine_name engine,
                                 const struct door_list *doors, bool lasting, struct error *err);

/* That of a sandbox of `scant serve`, whose published ports are the server's to carry. It keeps the
 * doors to `hosts`, or with NULL all. `name` and `from` may be NULL. */
const struct plan *plan_for_sandbox(const struct plan *plan, const char *name,
                                    const struct strings *hosts, uint64_t lease, const char *from,
                                    struct error *err);

/* That of the run which follows a recipe. It has this plan's doors and limits, and none of its
 * files but for `recipe->top`. `command` finds the recipe's files by recipe_add_guest_path. */
const struct plan *plan_for_recipe(const struct plan *plan, const struct recipe *recipe,
                                   char *const *command, struct error *err);

/* Sets `*real`, which is to be freed. A symlink in the folder `top` may not lead out of that. */
int recipe_locate(const char *top, const char *path, char **real, struct error *err);
void recipe_add_guest_path(struct strings *out, const struct recipe *recipe, const char *real);
void recipe_clear(struct recipe *recipe);
#define AUTO_RECIPE __attribute__((cleanup(recipe_clear)))

/* Adds one file of a --copy to `spent`. Fails if it cannot be copied, or is past the limit. */
struct walk_place;
int plan_count_copy(const struct walk_place *place, uint64_t *spent, struct error *err);

/* For the name of a run or of a snapshot. */
int plan_check_name(const char *name, struct error *err);
/* Whether the guest is served any folder. */
bool plan_has_mount(const struct plan *plan);
/* Where in the guest commands find the workspace. */
const char *plan_guest_workspace(const struct plan *plan);
/* Why this folder of the host's cannot be at the same path in the guest, or NULL. */
const char *plan_own_path_problem(const char *path);
/* Adds the user's name and then their address, each "" if git's settings have none. It starts a
 * helper, and reads nothing but the user's and the system's own settings. */
int plan_find_identity(const struct plan *plan, struct strings *out, struct error *err);

/* For the log. It holds the names of variables, and no value or secret. */
cJSON *plan_describe(const struct plan *plan);
const char *plan_engine_text(enum engine_name engine);

/* For a command with an option that is spelt as a need is: reads it into `values`, which starts as
 * {0} and is no plan. */
int plan_read_need(struct plan *values, const struct arguments *arguments, const char *name,
                   struct error *err);
void plan_clear(struct plan *values);
#define AUTO_PLAN_VALUES __attribute__((cleanup(plan_clear)))
