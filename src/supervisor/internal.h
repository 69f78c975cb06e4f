/* What the files behind run.h share. */
#pragma once

#include "supervisor/run.h"

/* events.c */
extern const struct agent_handlers run_agent_handlers;
/* Gives a process to the switch, which trips if it dies. */
int run_hold(struct run *run, enum marker_role role, struct process *process, struct error *err);
int run_watch_guest(struct run *run, struct error *err);
/* Obeys a `scant kill` or `scant halt` that has been asked for. */
void run_check_requests(struct run *run);
/* Handles all that the VM's processes have said so far. */
void run_hear_guest(struct run *run);
void run_show_console_line(const char *line);

/* boot.c */
void boot_choose_template(struct run *run);
void boot_await(struct run *run);
/* Says and records that the template did not work. */
void boot_lose_template(struct run *run, bool is_hosts_fault, const char *why);
/* Stops a run whose guest never became ready, after showing its kernel's last lines. */
void boot_fail(struct run *run, const char *why);

/* wall_clock.c */
int wall_clock_watch(struct run *run, struct error *err);

/* command.c */
void run_command_exited(struct run *run, uint32_t id, const struct guest_exit *how);
/* `more` may be NULL. */
void run_set_variables(struct strings *environment, const struct strings *more);
cJSON *run_describe_command(char *const *arguments);

/* finish.c */
void run_free(struct run *run);
