#include "door/control.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/text.h"

const struct door_setup *setup;

static struct door_meter *meter;
static struct door_pool *pool;
static atomic_bool spent;
/* Answers carry no number, so one question is open at a time. */
static pthread_mutex_t asking = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t renewing = PTHREAD_MUTEX_INITIALIZER;
static struct credential *current;
static const struct decoy_index *decoy_index;

int control_open(struct error *err)
{
    struct stat status;
    if (fstat(DOOR_FD_SETUP, &status) < 0 || (size_t)status.st_size <= sizeof *setup)
        return fail(err, "this helper is started by scant, not by hand");
    setup = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, DOOR_FD_SETUP, 0);
    meter = mmap(NULL, sizeof *meter, PROT_READ | PROT_WRITE, MAP_SHARED, DOOR_FD_METER, 0);
    pool = mmap(NULL, sizeof *pool, PROT_READ | PROT_WRITE, MAP_SHARED, DOOR_FD_POOL, 0);
    if (setup == MAP_FAILED || meter == MAP_FAILED || pool == MAP_FAILED)
        return fail_errno(err, "map the door's settings");
    close(DOOR_FD_SETUP);
    close(DOOR_FD_METER);
    close(DOOR_FD_POOL);
    if (setup->secret[0] && !(current = credential_make(setup->doors, setup->secret, NULL)))
        return fail_memory(err);
    if (setup->has_decoys && !(decoy_index = decoy_index_make(&setup->decoys)))
        return fail_memory(err);
    return 0;
}

/* The part of a notice that comes before its texts. */
struct heading {
    enum door_notice_type type;
    size_t slot;
    unsigned status;
    uint64_t bytes[2];
    const struct message_fds *fds;
};

/* A door that cannot reach the log has nothing left to do. */
static void notify(struct heading heading, const char *const *texts)
{
    struct door_notice notice;
    memset(&notice, 0, offsetof(struct door_notice, texts));
    notice.type = heading.type;
    notice.slot = (uint32_t)heading.slot;
    notice.status = heading.status;
    memcpy(notice.bytes, heading.bytes, sizeof notice.bytes);
    char *end = notice.texts;
    for (size_t i = 0; i < DOOR_TEXT_COUNT; i++) {
        if (texts[i])
            end = mempcpy(end, texts[i], strnlen(texts[i], DOOR_TEXT_MAX));
        *end++ = '\0';
    }
    if (message_send(DOOR_FD_CONTROL, &notice, (size_t)(end - (char *)&notice), heading.fds, 0) < 0)
        _exit(EXIT_REFUSED);
}

static void notify_one(struct heading heading, enum door_text which, const char *text)
{
    const char *texts[DOOR_TEXT_COUNT] = {0};
    texts[which] = text;
    notify(heading, texts);
}

static void renew(const char *secret)
{
    struct credential *old = current, *renewed = credential_make(setup->doors, secret, old);
    if (!renewed)
        _exit(EXIT_REFUSED);
    pthread_mutex_lock(&renewing);
    current = renewed;
    pthread_mutex_unlock(&renewing);
    credential_release(old);
}

static bool ask(struct heading heading, const char *const *texts)
{
    struct door_answer answer;
    pthread_mutex_lock(&asking);
    notify(heading, texts);
    if (message_receive(DOOR_FD_CONTROL, &answer, sizeof answer, NULL, 0) <= 0)
        _exit(EXIT_REFUSED);
    if (answer.secret[0])
        renew(answer.secret);
    pthread_mutex_unlock(&asking);
    return answer.proceed;
}

void control_announce(const struct error *failure)
{
    notify_one((struct heading){failure ? DOOR_FAILED : DOOR_READY}, DOOR_TEXT_REASON,
               failure ? failure->text : NULL);
}

bool control_request(size_t slot, const char *method, const char *url)
{
    meter->slots[slot].bytes[DOOR_UP] = 0;
    meter->slots[slot].bytes[DOOR_DOWN] = 0;
    meter->slots[slot].status = 0;
    meter->slots[slot].has_succeeded = false;
    return ask((struct heading){DOOR_REQUEST, slot}, (const char *[DOOR_TEXT_COUNT]){method, url});
}

void control_ended(size_t slot, const char *problem)
{
    const struct door_slot *state = &meter->slots[slot];
    notify_one(
        (struct heading){
            DOOR_ENDED, slot, state->status, {state->bytes[DOOR_UP], state->bytes[DOOR_DOWN]}},
        DOOR_TEXT_REASON, problem);
}

int control_route(struct request *request, const char *method, int guest)
{
    struct door_route route = {"abandoned", "the guest did not wait for an answer"};
    AUTO_BUFFER struct buffer place = {0};
    door_endpoint_format(&place, &request->at, 0);
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    AUTO_CLOSE int near = ends[0], far = ends[1];
    if (near >= 0) {
        notify((struct heading){DOOR_ROUTE, .status = request->upgrades,
                                .fds = &(struct message_fds){{far}, 1}},
               (const char *[DOOR_TEXT_COUNT]){method, buffer_text(&place),
                                               buffer_text(&request->path),
                                               buffer_text(&request->query)});
        close_fd(&far);
        struct pollfd waits[] = {{near, POLLIN}, {guest, 0}};
        if (poll(waits, ARRAY_SIZE(waits), -1) > 0 && !waits[1].revents)
            read_full(near, &route, sizeof route);
    }
    if (!route.rule[0])
        return take_fd(&near);
    text_copy(request->own_rule, sizeof request->own_rule, route.rule);
    request->rule = request->own_rule;
    error_set(&request->reason, "%s", route.reason);
    return -1;
}

void control_tell(enum door_notice_type type, const char *name)
{
    notify_one((struct heading){type}, DOOR_TEXT_URL, name);
}

void control_refused(const char *const texts[DOOR_TEXT_COUNT])
{
    ask((struct heading){DOOR_REFUSED}, texts);
}

void control_sunk(const struct sunk *sunk, const char *url)
{
    ask((struct heading){DOOR_SUNK, .bytes[DOOR_UP] = sunk->body_size},
        (const char *[DOOR_TEXT_COUNT]){sunk->method.data, url, sunk->headers.data,
                                        sunk->body.data});
}

struct decoy_scan control_new_search(void)
{
    return (struct decoy_scan){decoy_index};
}

void control_search(struct decoy_scan *scan, const char *method, const char *url, const char *data,
                    size_t size)
{
    for (uint32_t found = decoy_scan_feed(scan, data, size); found;) {
        size_t decoy = decoy_take_first(&found);
        ask((struct heading){DOOR_DECOY, decoy, scan->encodings[decoy]},
            (const char *[DOOR_TEXT_COUNT]){method, url});
    }
}

struct credential *control_credential(void)
{
    pthread_mutex_lock(&renewing);
    struct credential *held = credential_hold(current);
    pthread_mutex_unlock(&renewing);
    return held;
}

void control_count(size_t slot, enum door_direction direction, size_t size)
{
    const struct door_budget *budget = &setup->doors[0].budget;
    uint64_t limit = direction == DOOR_UP ? budget->up : budget->down;
    uint64_t used = pool->bytes[direction];
    while (!spent && size <= limit - used) {
        if (atomic_compare_exchange_weak(&pool->bytes[direction], &used, used + size)) {
            meter->bytes[direction] += size;
            meter->slots[slot].bytes[direction] += size;
            return;
        }
    }
    if (!atomic_exchange(&spent, true))
        notify_one((struct heading){DOOR_SPENT, slot}, DOOR_TEXT_RULE,
                   direction == DOOR_UP ? "up" : "down");
    for (;;)
        clock_sleep(3600 * SECOND);
}

void control_status(size_t slot, unsigned status)
{
    meter->slots[slot].status = status;
}

void control_succeeded(size_t slot)
{
    meter->slots[slot].has_succeeded = true;
}
