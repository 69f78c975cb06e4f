/* The engines, as all of scant but this folder sees them. guest.h runs a guest on one. */
#pragma once

#include <sys/types.h>

#include "base/digest.h"
#include "plan/plan.h"

struct engine;

/* Starts nothing, and does not wait for a boot to find that an engine cannot work. */
struct engine *engine_choose(enum engine_name wanted, struct error *err);
void engine_free(struct engine **engine);
#define AUTO_ENGINE __attribute__((cleanup(engine_free)))

struct engine_facts {
    enum engine_name name; /* never ENGINE_AUTO */
    const char *boundary;  /* what stands between a guest and the host, as a clause */
    const char *emulator;  /* the path of the program that scant runs for it, or NULL */
    const char
        *fallback; /* why the CPU's virtualization is not used though it was wanted, or NULL */
    const char *warning; /* what that means, if there is a fallback */
    bool has_templates;
};

struct engine_facts engine_facts(const struct engine *engine);
/* Changes whenever the supervisor, the VMM, the kernel or init does. */
int engine_build_id(struct digest *id, struct error *err);
/* The same on every boot of a host that can resume this one's saved memory. */
int engine_resume_id(struct digest *id, struct error *err);

/* For `scant doctor`, two steps of a start alone: a guest's nameless disk in that folder, and a
 * helper's way into its jail. */
int engine_try_disk(int folder, struct error *err);
int engine_try_jail(struct error *err);
/* For the drill, which takes no supervisor's word: whether a daemon runs this process for a run. */
bool engine_delegated(pid_t pid, const char *process_name, const char *id);
