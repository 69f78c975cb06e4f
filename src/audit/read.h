/* scant-survey: reads, in a jail, the files that say what an audit is to do. */
#pragma once

#include "base/json.h"

#define READ_DEPTH_MAX 64
#define READ_OPENINGS_MAX 64
#define READ_OPENING_SIZE_MAX MIB /* recipes.sh sends one byte more */

/* read_yaml.c: YAML, or JSON. Each scalar is a string, and each value's `valueint` is its line. Of
 * two keys that are the same, the later holds. Several documents are merged. */
cJSON *read_yaml(const char *text, struct error *err);

struct locked {
    const char *kind, *name, *version; /* the last has its operator, such as "@1.0" or "==1.0" */
    int line;
    const char *hash;    /* that npm can be held to, or NULL */
    const char *content; /* any other text that changes with the package's files, or NULL */
    const char *problem; /* why it cannot be audited by name, or NULL */
};

#define READ_ELSEWHERE "It does not come from a registry, so it was not audited"

/* read_lockfile.c: a list of {"subject", "line", "hash", "content", "problem"}. */
cJSON *read_lockfile(char *text, bool is_pips, struct error *err);
void read_add_locked(cJSON *list, struct locked entry);
/* `hash` and `url` may be NULL. */
void read_add_npm(cJSON *list, const char *name, const char *version, int line, const char *hash,
                  const char *url);

/* read_lock_lines.c: the formats that have one thing on a line. */
int read_toml_lock(char *text, cJSON *list, struct error *err);
int read_old_yarn(char *text, cJSON *list, struct error *err);
int read_requirements(char *text, cJSON *list, struct error *err);
/* Fails if a comment would have pip read other text than scant does. */
int read_check_encoding(const char *text, struct error *err);

/* read_opening.c: takes names and contents, each with a NUL, and gives a list of {"file",
 * "command", "is_script"} or {"problem"}. */
cJSON *read_openings(char *files, size_t size);

static inline cJSON *read_member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}
