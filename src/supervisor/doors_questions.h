/* The open questions of a run with --ask: what doors_ask.c, which settles them, shares with
 * doors_show.c, which tells the operator. */
#pragma once

#include "supervisor/doors_state.h"

struct question {
    struct live_door *router;
    uint64_t number, deadline;
    char method[8];
    struct door_endpoint at;
    struct buffer path, query, url;
    bool upgrades;
};

struct questions {
    struct doors *doors;
    struct question list[QUESTIONS_MAX]; /* oldest first */
    size_t count;
    struct waiter {
        uint64_t question;
        int socket;
    } waiters[QUESTION_WAITERS_MAX];
    size_t waiter_count;
    uint64_t last, last_hooked; /* numbers of questions */
    bool one_has_lapsed;        /* so the one that is open may not be the one that was seen */
    struct watch timer, hook_end;
    struct process hook;
};

/* After any change: writes the list to the record, sets the timer, and runs --on-ask. */
void questions_show(struct questions *all);
void questions_hide(struct questions *all);
