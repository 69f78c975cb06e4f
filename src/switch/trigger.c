#include "switch/trigger.h"

#include <signal.h>
#include <string.h>

#include "base/error.h"

static const struct trigger_info triggers[TRIGGER_COUNT] = {
    [TRIGGER_NONE] = {"", "", EXIT_REFUSED},
    [TRIGGER_EXIT] = {"exit", "the command ended", 0},
    [TRIGGER_FAILURE] = {"failure", "scant failed", EXIT_REFUSED},
    [TRIGGER_KILL] = {"kill", "`scant kill` was run", EXIT_TRIPPED},
    [TRIGGER_HALT] = {"halt", "all runs were halted; `scant resume` lifts that", EXIT_TRIPPED},
    [TRIGGER_SIGINT] = {"sigint", "interrupted", EXIT_SIGNAL_BASE + SIGINT},
    [TRIGGER_SIGTERM] = {"sigterm", "scant got SIGTERM", EXIT_TRIPPED},
    [TRIGGER_SIGHUP] = {"sighup", "scant got SIGHUP", EXIT_TRIPPED},
    [TRIGGER_KEYS] = {"keys", "the kill keys were pressed", EXIT_TRIPPED},
    [TRIGGER_OWNER] = {"owner", "the program that started it has gone", EXIT_TRIPPED},
    [TRIGGER_DESTROY] = {"destroy", "its domain was destroyed through libvirt", EXIT_TRIPPED},
    [TRIGGER_PARENT] = {"parent", "the run that it was forked from has ended", EXIT_TRIPPED},
    [TRIGGER_TIMEOUT] = {"timeout", "it ran out of time; --timeout sets the limit", EXIT_TRIPPED},
    [TRIGGER_CPU_TIME] = {"cpu-time", "it used up its CPU time; --cpu-time sets the limit",
                          EXIT_TRIPPED},
    [TRIGGER_KILL_FILE] = {"kill-file", "its --kill-file appeared", EXIT_TRIPPED},
    [TRIGGER_LEASE] = {"lease", "its lease lapsed; `scant renew` keeps one alive", EXIT_TRIPPED},
    [TRIGGER_DISK] = {"disk", "its disk reached a hard cap", EXIT_TRIPPED},
    [TRIGGER_STAGE] = {"stage", "its stage reached a hard cap", EXIT_TRIPPED},
    [TRIGGER_LOG] = {"log", "its log cannot be written", EXIT_TRIPPED},
    [TRIGGER_HELPER] = {"helper", "one of its processes died", EXIT_TRIPPED},
    [TRIGGER_DEVICE] = {"device", "the guest misused a device", EXIT_TRIPPED},
    [TRIGGER_BUDGET] = {"budget", "a door's budget is spent", EXIT_TRIPPED},
    [TRIGGER_TRIPWIRE] = {"tripwire", "it touched a tripwire", EXIT_TRIPPED},
};

const struct trigger_info *trigger_info(enum trigger trigger)
{
    return &triggers[trigger];
}

enum trigger trigger_named(const char *reason)
{
    for (enum trigger trigger = TRIGGER_EXIT; trigger < TRIGGER_COUNT; trigger++)
        if (strcmp(triggers[trigger].reason, reason) == 0)
            return trigger;
    return TRIGGER_NONE;
}
