/* How far a fleet has got, from its Job, its pods and the heads of its results. */
#pragma once

#include "fleet/fleet.h"

struct task_status {
    cJSON *task;    /* as tasks.h has it */
    cJSON *heads;   /* a list, of attempts too */
    cJSON *result;  /* one of those, or NULL */
    cJSON *attempt; /* the latest, or NULL */
    cJSON *pod; /* of the latest: its "name", "node", "phase", "created" and "trouble"; or NULL */
    bool has_failed;
};

struct status {
    cJSON *settings, *job, *sheets;
    struct task_status *tasks;
    size_t count;
};

int status_read(struct status *status, struct fleet *fleet, struct error *err);
void status_free(struct status *status);
#define AUTO_STATUS __attribute__((cleanup(status_free)))

/* "done", "running", "failed" or "waiting". */
const char *status_of_task(const struct task_status *task);
/* What keeps it from being done, or "". */
const char *status_trouble(const struct status *status, const struct task_status *task);
/* Of a Job or a server: "running", "halted", "done" or "failed". */
const char *status_of_work(const cJSON *work);
/* Why a pod does not run, or "". */
const char *status_of_pod(const cJSON *pod);
/* If a Job, a server or a drill has no pod at work and the cluster says why, this tells the user,
 * unless `told` has that already. */
void status_tell_obstacle(struct fleet *fleet, const cJSON *work, struct error *told);
/* That of scant's container, which need not be the pod's first. NULL if there is none yet. */
const cJSON *status_of_container(const cJSON *pod);
