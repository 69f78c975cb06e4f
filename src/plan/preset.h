/* Presets: the doors that one well-known client needs, under one name. */
#pragma once

#include "plan/door.h"

#define PYPI_INDEX "https://pypi.org/simple"
#define PYPI_JSON "https://pypi.org/pypi"
#define PYPI_FILES "https://files.pythonhosted.org/packages"

#define PRESET_RULES_MAX 6
#define PRESET_WORDS_MAX 5

struct preset_rule {
    const char *target; /* "[METHODS ]URL", where {} stands for a URL from `sources` or the user */
    bool exact;
    const char *query;
};

/* What the user's own settings come to. It starts as {guest}. */
struct preset_sources {
    struct door_guest *guest;  /* gets what names them there */
    struct strings urls;       /* these may be private */
    struct strings implied;    /* public ones, where those keep some of their files */
    struct strings with_login; /* hosts, each with its port if that is written */
    const char *const *keys;   /* in place of the preset's, or NULL */
    bool is_guess;             /* no setting names a host, so none gets a secret unasked */
};

/* A model's API, and the variables by which its agents are sent elsewhere. */
struct gateway {
    const char *usual, *variable;
    const char *token[3];  /* the keys for another kind of secret, if its variable is set */
    const char *clouds[4]; /* switches to services that the preset has no door for */
};

struct preset {
    const char *name;
    bool takes_url;    /* it is written NAME:URL */
    bool is_fetcher;   /* a registry that fetches what it is asked for from elsewhere */
    bool only_reads;   /* its POST is a query, and changes nothing */
    bool may_take_url; /* in place of what `sources` would find */
    int (*sources)(struct preset_sources *found, struct error *err);
    const struct gateway *gateway;
    /* Or else adds the targets of all its rules, for what follows its colon. */
    int (*targets)(const char *subject, struct strings *targets, struct error *err);
    struct preset_rule rules[PRESET_RULES_MAX]; /* those of one origin make one door */
    const char *keys[PRESET_WORDS_MAX];         /* defaults for the first door */
    const char *environment[PRESET_WORDS_MAX];
    const char *basic_user; /* a secret with no header goes as Basic, with this user by default */
};

/* Or NULL. */
const struct preset *preset_named(const char *name);
/* Whether a spec's first part is a preset's, and no URL with its methods. */
bool preset_is_meant(const char *target);
/* Adds the doors that `target` stands for to an empty list. `*owner` gets the index of the one that
 * a secret is for, or SIZE_MAX if that cannot be told. */
int preset_expand(struct door_list *fresh, const char *target, size_t *owner, struct error *err);
/* Fills in what depends on the keys that the user gave. */
int preset_finish(struct door_entry *entry, struct error *err);

/* These read the environment, the home folder and the system's settings, never the workspace. */
int preset_npm_sources(struct preset_sources *found, struct error *err);
int preset_pypi_sources(struct preset_sources *found, struct error *err);
int preset_conda_sources(struct preset_sources *found, struct error *err);
int preset_apt_sources(struct preset_sources *found, struct error *err);
int preset_gateway_sources(const struct gateway *gateway, struct preset_sources *found,
                           struct error *err);
extern const struct gateway preset_anthropic, preset_openai, preset_gemini;
const char *preset_gateway_url(const struct gateway *gateway);
/* A target that ends with "$" is exact. */
int preset_registry_targets(const char *subject, struct strings *targets, struct error *err);
/* Copies a URL without its USER:PASSWORD@, which goes to `login` if that is not NULL. */
void preset_split_login(const char *url, struct buffer *bare, struct buffer *login);
