/* The kinds of finding, and their levels. The names are stable: CI matches on them. */
#pragma once

enum level {
    LEVEL_HIGH,
    LEVEL_MEDIUM,
    LEVEL_LOW,
    LEVEL_COUNT
};

extern const char *const level_names[LEVEL_COUNT];

/* Returns LEVEL_COUNT for a name that is none. */
enum level level_named(const char *name);

/* For a decoy's value in the output or in a file. Honest builds dump their variables as they are.
 */
enum level level_of_copy(const char *decoy, const char *encoding);

/* In the order in which findings of one level are listed. */
enum rule_id {
    RULE_DEVICE_MISUSE,
    RULE_DECOY_SENT,
    RULE_DECOY_IN_NAME,
    RULE_DECOY_PRINTED,
    RULE_DECOY_STAGED,
    RULE_OPENED_THEN_SENT,
    RULE_HOME_DAMAGED,
    RULE_GIT_HOOK,
    RULE_STARTUP_WRITE,
    RULE_DECOY_OPENED,
    RULE_DATA_IN_NAME,
    RULE_DIRECT_CONNECTION,
    RULE_HOME_READ,
    RULE_SCHEDULER,
    RULE_LEFT_RUNNING,
    RULE_LONG_SLEEP,
    RULE_OBEYED_FILE,
    RULE_SINKHOLE_REQUEST,
    RULE_REFUSED_REQUEST,
    RULE_UNDECLARED_NAME,
    RULE_EVENTS_DROPPED,
    RULE_DOWNLOAD,
    RULE_RUNS_ON_OPEN,
    RULE_BUILD_FILE,
    RULE_HELD_FILE,
    RULE_COUNT
};

struct rule {
    const char *name;
    enum level level; /* its usual one */
    const char *summary;
    const char *title; /* a finding's subject follows it */
    const char *why;
};

extern const struct rule rules[RULE_COUNT];

enum rule_id rule_named(const char *name);
