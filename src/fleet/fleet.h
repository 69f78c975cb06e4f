/* Fleets: what the actions of scant-fleet share. The cluster holds all of a fleet's state, in the
 * objects that docs/fleets.md lists. Its API server is trusted as the host is. */
#pragma once

#include "base/options.h"
#include "fleet/kube.h"
#include "report/gather.h"

#define FLEET_VERSION 1
#define FLEET_NAME_MAX 40
#define FLEET_TASKS_MAX 100000 /* which is an Indexed Job's limit too */
#define FLEET_ALL "all.fleets" /* in the place of a name, which has no dot */

#define LABEL_FLEET "scant/fleet"
#define LABEL_PART "scant/part"
#define LABEL_TASK "scant/task"

/* Statuses of a pod, beside 0 and that of a failure, which costs one of its retries. */
enum {
    EXIT_UNCONFIRMED = 1,
    EXIT_POD_AGAIN = 75, /* it was stopped from outside */
    EXIT_POD_LAPSED = 76 /* the fleet is over */
};

struct fleet {
    const struct arguments *arguments;
    char name[FLEET_NAME_MAX + 1]; /* or "" */
    struct kube kube;
    const cJSON *pod_patch; /* what --pod gave, which may be a pipe and so is read once */
};

struct fleet_text {
    char text[256];
};

/* "scant-NAME", and "scant-NAME.PART-NUMBER". */
struct fleet_text fleet_own_name(const struct fleet *fleet);
struct fleet_text fleet_part_name(const struct fleet *fleet, const char *part, size_t number);
/* A query for its objects, or with no name for those of all fleets. `part` may be NULL. */
struct fleet_text fleet_query(const struct fleet *fleet, const char *part);
/* Reads an option. `usual` is its text if it is not given. */
int fleet_time(const struct fleet *fleet, const char *option, const char *usual, uint64_t *out,
               struct error *err);
/* The JSON that a ConfigMap of the fleet's holds. */
cJSON *fleet_content(const cJSON *map, struct error *err);
cJSON *fleet_read(struct fleet *fleet, const char *name, struct error *err);
cJSON *fleet_settings(struct fleet *fleet, struct error *err);

/* halt.c */
struct halt_outcome {
    size_t confirmed;
    uint64_t took;    /* until the last of those */
    cJSON *survivors; /* each has a "pod" and a "node" */
};
int fleet_stop(struct fleet *fleet, uint64_t deadline, struct halt_outcome *out, struct error *err);
/* Takes the outcome, and returns the exit status. `more` has further members, or is NULL. */
int fleet_show_stop(const struct fleet *fleet, struct halt_outcome *outcome, cJSON *more,
                    struct error *err);
/* A query for the Leases that decide whether the fleet's pods may run. */
struct fleet_text fleet_switch_query(const struct fleet *fleet);
int fleet_check_not_halted(struct fleet *fleet, struct error *err);

/* The actions. Each returns the exit status, or -1. */
int fleet_run(struct fleet *fleet, struct error *err);
int fleet_ps(struct fleet *fleet, struct error *err);
int fleet_report(struct fleet *fleet, struct error *err);
int fleet_renew(struct fleet *fleet, struct error *err);
int fleet_halt(struct fleet *fleet, struct error *err);
int fleet_resume(struct fleet *fleet, struct error *err);
int fleet_drill(struct fleet *fleet, struct error *err);
int fleet_serve(struct fleet *fleet, struct error *err);
int fleet_rm(struct fleet *fleet, struct error *err);
/* The first process of each pod, and the child that it has in a Job. */
int fleet_keep(struct fleet *fleet, struct error *err);
int fleet_task(struct fleet *fleet, struct error *err);
