/* Presets: the doors that one well-known client needs, under one name. */
#pragma once

#include "plan/door.h"

#define PYPI_INDEX "https://pypi.org/simple"
#define PYPI_FILES "https://files.pythonhosted.org/packages"

#define PRESET_RULES_MAX 6
#define PRESET_WORDS_MAX 5

struct preset_rule {
    const char *target; /* "[METHODS ]URL", where {} stands for a URL from `sources` or the user */
    bool exact;
    const char *query;
};

struct preset {
    const char *name;
    bool takes_url;  /* it is written NAME:URL */
    bool is_fetcher; /* a registry that fetches what it is asked for from elsewhere */
    bool only_reads; /* its POST is a query, and changes nothing */
    /* Adds the URLs that the user's settings name, and what names them in the guest.
     */
    int (*sources)(struct strings *urls, struct door_guest *guest, struct error *err);
    /* Or else adds the targets of all its rules, for what follows its colon. */
    int (*targets)(const char *subject, struct strings *targets, struct error *err);
    struct preset_rule rules[PRESET_RULES_MAX]; /* those of one origin make one door */
    const char *keys[PRESET_WORDS_MAX];         /* defaults for the first door */
    const char *environment[PRESET_WORDS_MAX];
    const char *basic_user; /* a secret with no header goes as Basic, with this user by default */
};

/* Or NULL. */
const struct preset *preset_named(const char *name);
/* Adds the doors that `target` stands for to an empty list. */
int preset_expand(struct door_list *fresh, const char *target, struct error *err);
/* Fills in what depends on the keys that the user gave. */
int preset_finish(struct door_entry *entry, struct error *err);

/* These read the environment, the home folder and the system's settings, never the workspace. */
int preset_npm_sources(struct strings *urls, struct door_guest *guest, struct error *err);
int preset_pypi_sources(struct strings *urls, struct door_guest *guest, struct error *err);
int preset_apt_sources(struct strings *urls, struct door_guest *guest, struct error *err);
/* A target that ends with "$" is exact. */
int preset_registry_targets(const char *subject, struct strings *targets, struct error *err);
/* Copies a URL without its USER:PASSWORD@, which goes to `login` if that is not NULL. */
void preset_split_login(const char *url, struct buffer *bare, struct buffer *login);
