/* Making a fleet's objects, and handing them to the cluster. */
#pragma once

#include "fleet/fleet.h"

#define POD_HOME "/home/scant"
#define POD_LEASE "30s"
#define POD_LEASE_VARIABLE "SCANT_POD_LEASE" /* has it for the keeper's child */
#define POD_GRACE_SECONDS 10

struct pod {
    const char *const *command; /* what `scant fleet keep` runs */
    uint64_t cpus, memory;      /* that its guests have */
    uint64_t guests, disk;
    uint64_t drain;   /* or 0 */
    const char *more; /* JSON to merge into the spec, or NULL */
};

/* Adds one with the fleet's labels to `list`, unless that is NULL. The format makes a JSON object
 * of further members, so it is given no text that has not been checked. */
cJSON *objects_add(cJSON *list, const struct fleet *fleet, const char *kind, const char *name,
                   const char *part, const char *format, ...) PRINTF_LIKE(6);
/* A ConfigMap that cannot be changed, for fleet_content. */
cJSON *objects_add_map(cJSON *list, const struct fleet *fleet, const char *name, const char *part,
                       cJSON *content);
/* An account of that name, with a Role whose rules are returned. */
cJSON *objects_add_account(cJSON *list, const struct fleet *fleet, const char *name);
cJSON *objects_add_rule(cJSON *rules, const char *group, const char *resources, const char *verbs);
/* The fleet's own Lease, and the account with which its pods see it. Returns the account's rules.
 */
cJSON *objects_add_switch(cJSON *list, const struct fleet *fleet, struct error *err);
/* A pod's template. */
cJSON *objects_pod(const struct fleet *fleet, const struct pod *pod, struct error *err);
/* The file of --pod, or an empty object. */
cJSON *objects_pod_patch(const struct fleet *fleet, struct error *err);
/* Adds a word that Kubernetes is not to look for variables in. */
void objects_add_word(struct strings *words, const char *start, const char *text);
/* The flag that says on which engine its guests may run. */
const char *objects_engine(const struct fleet *fleet);

/* Fails if no pod of the fleet could start: under a halt, or with no KVM. */
int objects_check_cluster(struct fleet *fleet, struct error *err);
/* Prints them with --dry-run. Otherwise it creates or replaces each, in order. */
int objects_send(struct fleet *fleet, cJSON *list, struct error *err);
