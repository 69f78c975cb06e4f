/* A run's control socket, and the link to a supervisor that is being started. Both
 * ends are the same user's. A connection carries one request and what follows from it, and closing
 * it takes the request back. */
#pragma once

#include "base/buffer.h"
#include "base/message.h"
#include "guest_protocol.h"
#include "record/record.h"

#define SUPERVISOR_PROGRAM "scant-supervisor"
#define CONTROL_WHY_NONE "an older scant started it, or the state folder can hold no socket"
#define CONTROL_VERSION 1
#define CONTROL_WORDS_MAX (8u << 20) /* bytes */

/* The numbers stay as they are, since a run may outlive the scant that started it. */
enum control_type {
    /* Requests on the link, answered by CONTROL_DONE with the run's id, or by CONTROL_REFUSED. */
    CONTROL_START = 1,      /* words: options, which the supervisor resolves */
    CONTROL_START_PLAN = 8, /* words: `number` of a written plan, then its secrets; `window` */
    /* The same, and a fork's directory and description before them; then one message for each of
     * the descriptors in supervisor/fork.c. */
    CONTROL_START_FORK = 16,
    /* Requests on the socket, answered by one of the same two. */
    CONTROL_EXEC = 2, /* words: folder, `number` arguments, variables. The answer has 3 streams */
    CONTROL_EXEC_AS_ROOT = 9,
    CONTROL_ATTACH = 10, /* the answer has the input and the output of the run's own command */
    CONTROL_PAUSE = 3,   /* the VM stands still from the answer until the connection closes */
    CONTROL_SYNC = 11,   /* answered once the guest sees the host's files as they are now */
    /* The answer to each of these has lines that say what was done. */
    CONTROL_ADD_DOORS = 12,   /* words: `number` of a written list of doors, then its secrets */
    CONTROL_REMOVE_DOOR = 13, /* words: which */
    CONTROL_ANSWER = 14,      /* `number`: the question, or 0; `flags`: enum control_answer */
    CONTROL_EXTEND = 15,      /* `timeout`: from now */
    CONTROL_FINISH = 4,       /* end the run in good order */
    /* words: a snapshot's name. With "", it is given one, and lasts until the connection closes.
     * The answer has the name, and CONTROL_NO_MEMORY; with CONTROL_KEEP, the state, the disk and
     * the image, and the connection stays open for as long as the run lives. */
    CONTROL_SNAPSHOT = 17,
    CONTROL_DROP_SNAPSHOT = 18,
    CONTROL_ROLLBACK = 19, /* the answer may have CONTROL_NO_MEMORY */
    CONTROL_FORK = 20, /* with CONTROL_LASTING, and where its notices go; the answer has its link,
                          and CONTROL_NO_MEMORY */
    /* After an answer with streams; not answered. */
    CONTROL_SIGNAL = 5,
    CONTROL_RESIZE = 6,
    CONTROL_CANCEL = 7,
    /* From the supervisor. */
    CONTROL_DONE = 64,
    CONTROL_REFUSED, /* words: why */
    CONTROL_EXITED,
};

enum {
    CONTROL_LASTING = 1 << 0,   /* CONTROL_START: the run outlives the link */
    CONTROL_TIMED_OUT = 1 << 1, /* CONTROL_EXITED */
    CONTROL_CANCELLED = 1 << 2,
    CONTROL_KEEP = 1 << 3,
    CONTROL_NO_MEMORY = 1 << 4, /* the guest boots afresh, on the disk and the stage */
};

enum control_answer {
    CONTROL_DENY,
    CONTROL_ALLOW_ONCE,
    CONTROL_ALLOW_DOOR, /* the narrowest that covers the request */
    CONTROL_ALLOW_HOST, /* one for its method on its whole host */
};

struct control_header {
    uint32_t version, type;
    uint32_t flags; /* for CONTROL_EXEC, GUEST_EXEC_* */
    uint32_t number;
    uint64_t timeout; /* nanoseconds, or 0 */
    struct guest_window window;
    struct guest_exit how;
    uint64_t words_size;
};

struct control_message {
    struct control_header header;
    struct strings words;
    struct message_fds fds;
};

void control_message_free(struct control_message *message);
#define AUTO_CONTROL __attribute__((cleanup(control_message_free)))

/* Parts the words into the first `number`, and the secrets after them. */
void control_split_words(const struct control_message *message, struct strings *words,
                         struct strings *secrets);
/* Adds a plan's written form, and sets `number` to where its secrets start. */
int control_add_plan(struct control_message *message, const struct plan *plan, struct error *err);
/* Never waits. */
int control_send(int socket, const struct control_message *message, struct error *err);
int control_send_text(int socket, enum control_type type, const char *text, struct error *err);
/* Fails with ECONNRESET at the end of the connection. */
int control_receive(int socket, struct control_message *message, struct error *err);
/* Sends a request, unless it is NULL, and waits for its answer. A refusal is a failure. */
int control_ask(int socket, const struct control_message *request, struct control_message *answer,
                struct error *err);

int control_listen(const struct record *record, struct error *err);
/* Fails with ENOENT if no supervisor listens there. */
int control_connect(const struct record *record, struct error *err);
/* One request to a run, on a connection of its own. */
int control_call(const struct record *record, const struct control_message *request,
                 struct control_message *answer, struct error *err);
/* Has the guest write out its changes, and stops the VM until the descriptor that is returned is
 * closed. Meanwhile the stage is as a kill would leave it. Fails as control_connect does. */
int control_pause(const struct record *record, struct error *err);
