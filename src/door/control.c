#include "door/control.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/message.h"

const struct door_setup *setup;

static struct door_meter *meter;
static atomic_bool spent;
/* Answers carry no number, so one question is open at a time. */
static pthread_mutex_t asking = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t renewing = PTHREAD_MUTEX_INITIALIZER;
static struct credential *current;

int control_open(struct error *err)
{
    struct stat status;
    if (fstat(DOOR_FD_SETUP, &status) < 0 || (size_t)status.st_size <= sizeof *setup)
        return fail(err, "this helper is started by scant, not by hand");
    setup = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, DOOR_FD_SETUP, 0);
    meter = mmap(NULL, sizeof *meter, PROT_READ | PROT_WRITE, MAP_SHARED, DOOR_FD_METER, 0);
    if (setup == MAP_FAILED || meter == MAP_FAILED)
        return fail_errno(err, "map the door's settings");
    close(DOOR_FD_SETUP);
    close(DOOR_FD_METER);
    if (setup->secret[0] && !(current = credential_make(setup->doors, setup->secret, NULL)))
        return fail_memory(err);
    return 0;
}

/* A door that cannot reach the log has nothing left to do. */
static void notify(enum door_notice_type type, size_t slot, const char *const *texts)
{
    struct door_notice notice;
    memset(&notice, 0, offsetof(struct door_notice, texts));
    notice.type = type;
    notice.slot = (uint32_t)slot;
    if (type == DOOR_ENDED) {
        notice.status = meter->slots[slot].status;
        notice.bytes[DOOR_UP] = meter->slots[slot].bytes[DOOR_UP];
        notice.bytes[DOOR_DOWN] = meter->slots[slot].bytes[DOOR_DOWN];
    }
    char *end = notice.texts;
    for (size_t i = 0; i < DOOR_TEXT_COUNT; i++) {
        if (texts[i])
            end = mempcpy(end, texts[i], strnlen(texts[i], DOOR_TEXT_MAX));
        *end++ = '\0';
    }
    if (message_send(DOOR_FD_CONTROL, &notice, (size_t)(end - (char *)&notice), NULL, 0) < 0)
        _exit(EXIT_REFUSED);
}

static void notify_one(enum door_notice_type type, size_t slot, enum door_text which,
                       const char *text)
{
    const char *texts[DOOR_TEXT_COUNT] = {0};
    texts[which] = text;
    notify(type, slot, texts);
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

static bool ask(enum door_notice_type type, size_t slot, const char *const *texts)
{
    struct door_answer answer;
    pthread_mutex_lock(&asking);
    notify(type, slot, texts);
    if (message_receive(DOOR_FD_CONTROL, &answer, sizeof answer, NULL, 0) <= 0)
        _exit(EXIT_REFUSED);
    if (answer.secret[0])
        renew(answer.secret);
    pthread_mutex_unlock(&asking);
    return answer.proceed;
}

void control_announce(const struct error *failure)
{
    notify_one(failure ? DOOR_FAILED : DOOR_READY, 0, DOOR_TEXT_REASON,
               failure ? failure->text : NULL);
}

bool control_request(size_t slot, const char *method, const char *url)
{
    meter->slots[slot].bytes[DOOR_UP] = 0;
    meter->slots[slot].bytes[DOOR_DOWN] = 0;
    meter->slots[slot].status = 0;
    return ask(DOOR_REQUEST, slot, (const char *[DOOR_TEXT_COUNT]){method, url});
}

void control_ended(size_t slot, const char *problem)
{
    notify_one(DOOR_ENDED, slot, DOOR_TEXT_REASON, problem);
}

void control_refused(const char *const texts[DOOR_TEXT_COUNT])
{
    ask(DOOR_REFUSED, 0, texts);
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
    uint64_t used = meter->bytes[direction];
    while (!spent && size <= limit - used) {
        if (atomic_compare_exchange_weak(&meter->bytes[direction], &used, used + size)) {
            meter->slots[slot].bytes[direction] += size;
            return;
        }
    }
    if (!atomic_exchange(&spent, true))
        notify_one(DOOR_SPENT, slot, DOOR_TEXT_RULE, direction == DOOR_UP ? "up" : "down");
    for (;;)
        clock_sleep(3600 * SECOND);
}

void control_status(size_t slot, unsigned status)
{
    meter->slots[slot].status = status;
}
