/* The tools. One table gives each its schema and the check of its arguments. */
#pragma once

#include "mcp/call.h"

#define TOOL_OUTPUT_MAX 65536 /* bytes of a file or a listing; a program's two streams share it */
#define TOOL_IMAGE_MAX (4u << 20)
#define TOOL_SECONDS 120 /* for a file tool, and for a program unless the call says otherwise */

enum parameter_type {
    PARAMETER_TEXT,
    PARAMETER_TEXTS,
    PARAMETER_COUNT, /* a whole number from `least` up */
    PARAMETER_FLAG,
    PARAMETER_ENCODING, /* "text" or "base64" */
};

struct parameter {
    const char *name;
    enum parameter_type type;
    const char *description;
    bool required;
    unsigned least;
};

enum tool_effect {
    TOOL_READS,
    TOOL_WRITES,
    TOOL_RUNS, /* and so can use the doors */
};

struct tool {
    const char *name, *description;
    enum tool_effect effect;
    int (*run)(struct call *call, struct error *err);
    struct parameter parameters[8];
};

const struct tool *tool_find(const char *name);
cJSON *tool_list(void);
int tool_check(const struct tool *tool, const cJSON *arguments, struct error *err);

/* tool_vm.c */
int tool_run(struct call *call, struct error *err);
int tool_diff(struct call *call, struct error *err);
int tool_reach(struct call *call, struct error *err);
int tool_reset(struct call *call, struct error *err);
/* tool_snapshots.c */
int tool_snapshot(struct call *call, struct error *err);
int tool_rollback(struct call *call, struct error *err);
int tool_fork(struct call *call, struct error *err);
int tool_end_fork(struct call *call, struct error *err);
/* tool_files.c */
int tool_read_file(struct call *call, struct error *err);
int tool_write_file(struct call *call, struct error *err);
int tool_edit_file(struct call *call, struct error *err);
int tool_list_files(struct call *call, struct error *err);
int tool_search(struct call *call, struct error *err);
