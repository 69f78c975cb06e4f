/* The kill switch: holds a run's processes by pidfd, and kills them, doors first. Tripping it asks
 * nothing of the guest, touches no file and waits for no one, so a signal handler may do it, and so
 * may the warden, which shares its state. The first trigger is the one that counts. */
#pragma once

#include <stdatomic.h>

#include "switch/marker.h"
#include "switch/trigger.h"

struct switch_state {
    _Atomic enum trigger trigger;
    _Atomic uint64_t time;
    struct {
        _Atomic pid_t pid;     /* of a guest's process that has not been reaped, or 0 */
        _Atomic uint64_t time; /* that is in the family's total */
    } counted[MARKER_PROCESSES_MAX];
};

#define FAMILY_FORKS_MAX 256 /* at once */

/* What a run and all its forks have between them. Only supervisors and wardens map it. */
struct family {
    char founder[MARKER_ID_SIZE];
    uint64_t started;
    _Atomic uint64_t more_time; /* that the operator has added to the timeout */
    _Atomic uint64_t cpu_time, forks;
};

struct kill_switch {
    struct switch_state *state; /* shared with the warden */
    struct family *family;
    int family_file;
    struct {
        struct process process;
        enum marker_role role;
    } held[MARKER_PROCESSES_MAX];
    atomic_size_t count;
    uint64_t doors_dead, vm_dead; /* how long after the trip, once it is confirmed */
};

/* Takes `family_file`, which is -1 for a run that founds one. */
int switch_open(struct kill_switch *kill_switch, int family_file, struct error *err);
void switch_close(struct kill_switch *kill_switch);
/* Takes the process, and names it in the marker. On failure it is still killed with the rest.
 * Returns its index in `held`. */
int switch_hold(struct kill_switch *kill_switch, struct marker *marker, enum marker_role role,
                struct process *process, struct error *err);
/* Kills and reaps one process, and leaves its place for another. */
void switch_release(struct kill_switch *kill_switch, size_t index);
/* Returns whether this was the first trigger. `time` is when it fired. */
bool switch_trip(struct kill_switch *kill_switch, enum trigger trigger, uint64_t time);
enum trigger switch_trigger(const struct kill_switch *kill_switch);
/* Adds the CPU time that the guest has used since the last call, and gives the family's total. */
uint64_t switch_count_cpu(const struct kill_switch *kill_switch);
/* After a trip: waits until every process is dead, and reaps it. */
void switch_confirm(struct kill_switch *kill_switch);

/* Makes SIGINT, SIGTERM and SIGHUP trip this switch, or with NULL end the process again. A hang-up
 * that was being ignored, as under nohup, stays ignored. */
void switch_catch_signals(struct kill_switch *kill_switch);

/* From any process: trips the switch of a live run and of its descendants, and waits until their
 * doors and VMs are dead. It needs nothing of the run's supervisor. Returns 1, 0 if the run was not
 * live, or -1. */
int switch_trip_run(const char *id, enum trigger trigger, struct error *err);
/* The same for several, which all die before any is waited for. Returns how many were live. */
int switch_trip_runs(const struct strings *ids, enum trigger trigger, struct error *err);
/* The same for only the descendants of a run. */
int switch_trip_forks(const char *id, struct error *err);
/* Sets the halt latch, and then trips every run. Returns how many were live. */
int switch_halt(const char *why, struct error *err);
