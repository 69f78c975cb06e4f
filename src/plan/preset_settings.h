/* Reads the settings of the user's own package managers, for the presets. Programs that are asked
 * run in /, so that no project's settings reach them. */
#pragma once

#include "base/memory.h"
#include "plan/preset.h"

#define SETTINGS_MAX (4 * MIB)
#define GAPS " \t\r\n"

/* NULL if it is not set, or is empty. */
const char *settings_variable(const char *name);
int settings_ask(char *const *argv, struct buffer *answer, struct error *err);
/* Takes white space and quotes off both ends. */
char *settings_trim(char *text);
/* Adds each setting of an INI file as SECTION.KEY=VALUE, replacing earlier ones. In a file with
 * sections, an indented line continues the value before it. A file that is missing or forbidden
 * adds nothing, since pip and npm pass over it too. */
int settings_read(const char *folder, const char *name, struct strings *settings,
                  struct error *err);
const char *settings_find(const struct strings *settings, const char *key);
/* Sets a variable of the guest to a list of URLs, without their passwords. */
void settings_export_urls(struct door_guest *guest, const char *name, const char *urls);
