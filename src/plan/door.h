/* Declared doors: the list that --door and --publish build. */
#pragma once

#include "base/json.h"
#include "plan/door_rules.h"

enum door_source {
    DOOR_NO_SECRET,
    DOOR_FROM_VARIABLE,
    DOOR_FROM_FILE,
    DOOR_FROM_COMMAND,
    DOOR_FROM_SETTINGS, /* the user and password in a mirror's URL */
};

#define DOOR_SECRET_SIZE 16384

struct door_secret {
    enum door_source source;
    char from[PATH_MAX];           /* the variable, the absolute path, or the command */
    char variable[DOOR_WORD_SIZE]; /* gets a placeholder in the guest, unless it is "" */
    uint64_t refresh;              /* nanoseconds for which a command's output is used */
    char value[DOOR_SECRET_SIZE];  /* "" if the source is a command, or is missing */
};

struct door_entry {
    struct door door;
    struct door_secret secret;
    const struct preset *preset;  /* or NULL */
    char subject[DOOR_PATH_SIZE]; /* what follows the preset's colon */
    /* Doors whose hosts overlap on one port share a listener in the guest. The first of them, their
     * front, takes its connections and passes on each request that is another's. */
    size_t front;
};

/* What presets give the guest, so that its clients ask for the hosts that the doors lead to. */
struct door_guest {
    struct strings variables; /* NAME=VALUE */
    struct strings files;     /* PATH=CONTENT */
};

struct door_list {
    struct door_entry entries[DOORS_MAX];
    size_t count;
    struct door_guest guest;
};

/* Adds the doors of one --door SPEC, or one --publish SPEC, making the list if it is NULL. `base`
 * is as for plan_set. A door replaces an earlier one with the same origin and rules. */
int door_list_add(struct door_list **list, const char *spec, const char *base, struct error *err);
int door_list_publish(struct door_list **list, const char *spec, struct error *err);
/* Checks the doors against each other. `list` may be NULL, here and below. */
int door_list_finish(struct door_list *list, struct error *err);
bool door_same_target(const struct door *one, const struct door *other);
/* `number` counts from 1. */
cJSON *door_describe(const struct door_entry *entry, size_t number);
/* As plan_write and plan_load. */
int door_list_write(const struct door_list *list, struct strings *words, struct strings *secrets,
                    struct error *err);
struct door_list *door_list_load(const struct strings *words, const struct strings *secrets,
                                 struct error *err);
/* An array for the log, with no secret in it. */
cJSON *door_list_describe(const struct door_list *list);
void door_list_free(struct door_list *list);

static inline void door_list_drop(struct door_list **list)
{
    door_list_free(*list);
}
#define AUTO_DOOR_LIST __attribute__((cleanup(door_list_drop)))
