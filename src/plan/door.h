/* Declared doors: parsing, presets, and the rules that each door enforces. */
#pragma once

#include "base/json.h"

struct door_list;

/* Adds the doors of one --door SPEC, or one --publish SPEC, making the list if it is NULL. `base`
 * is as for plan_set. */
int door_list_add(struct door_list **list, const char *spec, const char *base, struct error *err);
int door_list_publish(struct door_list **list, const char *spec, struct error *err);
/* Checks the doors against each other. `list` may be NULL, here and below. */
int door_list_finish(struct door_list *list, struct error *err);
/* An array for the log, with no secret in it. */
cJSON *door_list_describe(const struct door_list *list);
void door_list_free(struct door_list *list);
