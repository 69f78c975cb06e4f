/* Whether an image of the host's tools is still current, in a few system calls. The helper notes
 * each thing about the host that its choice of files rested on, and the supervisor looks at those
 * things again. Only paths, sizes and times count, so that two views of one file system agree. */
#pragma once

#include <limits.h>

#include "base/digest.h"
#include "base/json.h"

#define STAMPS_VERSION 2
#define STAMPS_SUFFIX ".json"
#define STAMPS_FILE_MAX (16u << 20)

/* What a run asks for. */
struct tool_request {
    const struct strings *tools; /* names, or absolute paths */
    const char *workspace;       /* or NULL */
    struct digest base;
};

/* The file in STORE_TOOLS that holds {"version", "image", "stamps"} for a request. */
struct stamps_file {
    char name[NAME_MAX + 1];
};
struct stamps_file stamps_file(const struct tool_request *request);

/* Each notes the present state in the object `stamps`. The last two also return it. */
void stamps_add_file(cJSON *stamps, const char *path);
const char *stamps_add_variable(cJSON *stamps, const char *name);
/* The program `name` on PATH, after passing over `skip` matches and any in the workspace. */
const char *stamps_add_program(cJSON *stamps, const char *name, unsigned skip,
                               const char *workspace);
bool stamps_hold(const cJSON *stamps, const char *workspace);
