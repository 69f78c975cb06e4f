/* The options for a run that nobody watches: a result file, a hook, and kept output. */
#pragma once

#include "plan/plan.h"

#define UNATTENDED_RESULT                                                                          \
    {                                                                                              \
        "result", "FILE", "write the outcome there as JSON"                                        \
    }
#define UNATTENDED_HOOK                                                                            \
    {                                                                                              \
        "on-exit", "COMMAND", "run this shell command on the host, in /, once the VM is gone"      \
    }
#define UNATTENDED_OUTPUT                                                                          \
    {                                                                                              \
        "keep-output", NULL, "also keep stdout and stderr with the run's record"                   \
    }

extern const struct option_spec unattended_options[];

struct unattended {
    int file;
    const char *hook;
    cJSON *result; /* for run_close to fill in */
};

int unattended_begin(struct unattended *unattended, const struct arguments *arguments,
                     struct error *err);
/* `status` is the run's, or -1 if it was refused. Returns the same, unless the result is lost. */
int unattended_end(struct unattended *unattended, int status, const struct error *refusal);

/* A foreground run between those two. `plan` is NULL if it was refused, and `err` then says why.
 * `files` is as in struct run_options. Returns the exit status, or -1. */
int unattended_run(const struct plan *plan, char *const *command, const char *const *files,
                   const struct arguments *arguments, struct error *err);
