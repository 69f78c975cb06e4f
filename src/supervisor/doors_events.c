/* Notices from doors: logging them, and the budgets that count requests. A door faces the guest, so
 * each notice is checked. A request is let through only by the answer that follows its log line. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/text.h"
#include "supervisor/doors_state.h"

#define SHOWN_URL_MAX 200

void doors_trip(struct doors *doors, enum trigger trigger, const char *format, ...)
{
    char detail[ERROR_TEXT_MAX];
    va_list list;
    va_start(list, format);
    vsnprintf(detail, sizeof detail, format, list);
    va_end(list);
    if (!doors->stopped)
        doors->host.trip(doors->host.context, trigger, detail);
    doors->stopped = true;
}

void live_door_answer(struct live_door *live, bool proceed, const char *secret)
{
    struct door_answer answer;
    answer.proceed = proceed;
    text_copy(answer.secret, sizeof answer.secret, secret);
    size_t size = offsetof(struct door_answer, secret) + strlen(answer.secret) + 1;
    if (!live->doors->stopped)
        message_send(live->control.fd, &answer, size, NULL, MSG_DONTWAIT);
}

static cJSON *new_fields(const struct live_door *live)
{
    cJSON *fields = cJSON_CreateObject();
    json_set_number(fields, "door", (double)live->number);
    return fields;
}

/* Takes `fields`. `whole` says whether all of them could be set. */
static bool log_event(struct live_door *live, const char *event, cJSON *fields, bool whole)
{
    struct doors *doors = live->doors;
    if (doors->host.log(doors->host.context, event, fields) < 0)
        doors->stopped = true;
    else if (!whole)
        doors_trip(doors, TRIGGER_LOG, "a door's event could not be logged whole");
    return !doors->stopped;
}

static void trip_budget(struct live_door *live, const char *key)
{
    const struct door_budget *budget = &live->entry->door.budget;
    AUTO_BUFFER struct buffer origin = {0}, amount = {0};
    door_format_origin(&origin, &live->entry->door);
    if (strcmp(key, "requests") == 0)
        buffer_printf(&amount, "%" PRIu64, budget->requests);
    else if (strcmp(key, "rate") == 0)
        buffer_printf(&amount, "%" PRIu64 "/%s", budget->rate, text_duration(budget->period).text);
    else
        buffer_add_text(&amount, text_size(strcmp(key, "up") ? budget->down : budget->up).text);
    doors_trip(live->doors, TRIGGER_BUDGET, "the door to %s spent its budget %s=%s",
               buffer_text(&origin), key, buffer_text(&amount));
}

/* Counts one more request. Returns the budget that it exceeds, or NULL. */
static const char *spend(const struct live_door *live)
{
    const struct door_budget *budget = &live->entry->door.budget;
    uint64_t before = live->account->requests++, now = clock_now();
    if (before >= budget->requests)
        return "requests";
    if (budget->rate == DOOR_UNLIMITED)
        return NULL;
    uint64_t then = atomic_exchange(&live->account->recent[before % budget->rate], now);
    return before >= budget->rate && (then > now || now - then < budget->period) ? "rate" : NULL;
}

static void log_refusal(struct live_door *live, const char *const *texts)
{
    static const char *const keys[DOOR_TEXT_COUNT] = {"method", "url", "rule", "reason", "hint"};
    cJSON *fields = new_fields(live);
    bool whole = true;
    for (size_t i = 0; i < DOOR_TEXT_COUNT; i++)
        whole &= json_set_text(fields, keys[i], texts[i][0] ? texts[i] : NULL);
    live->refused++;
    log_event(live, "door_refused", fields, whole);
    const char *url = texts[DOOR_TEXT_URL], *hint = texts[DOOR_TEXT_HINT];
    int shown = (int)min_u64(strcspn(url, "?"), SHOWN_URL_MAX);
    if (hint[0] && strlen(hint) <= SHOWN_URL_MAX)
        tally_add(&live->doors->refusals, "%.16s %.*s (%.16s); to allow it: --door '%s'",
                  texts[DOOR_TEXT_METHOD], shown, url, texts[DOOR_TEXT_RULE], hint);
    else
        tally_add(&live->doors->refusals, "%.16s %.*s (%s)", texts[DOOR_TEXT_METHOD], shown, url,
                  texts[DOOR_TEXT_REASON]);
}

void live_door_refuse(struct live_door *live, const char *const *texts)
{
    if (live->doors->plan->tripwire)
        doors_trip(live->doors, TRIGGER_TRIPWIRE, "a door refused %.16s %.*s",
                   texts[DOOR_TEXT_METHOD], SHOWN_URL_MAX, texts[DOOR_TEXT_URL]);
    log_refusal(live, texts);
}

static void on_refused(struct live_door *live, const char *const *texts)
{
    live_door_refuse(live, texts);
    live_door_answer(live, false, "");
}

static void on_distrusted(struct live_door *live, const char *name)
{
    if (!tally_add(&live->doors->distrusted, "%.253s", name))
        return;
    cJSON *fields = new_fields(live);
    log_event(live, "door_distrusted", fields, json_set_text(fields, "name", name));
}

static cJSON *describe_request(const struct live_door *live, const char *const *texts, bool *whole)
{
    cJSON *fields = new_fields(live);
    *whole = json_set_text(fields, "method", texts[DOOR_TEXT_METHOD]) &&
             json_set_text(fields, "url", texts[DOOR_TEXT_URL]);
    return fields;
}

/* The door holds the value back until it is answered, so after a trip none of that part leaves. */
static void on_decoy(struct live_door *live, size_t decoy, enum decoy_encoding encoding,
                     const char *const *texts)
{
    if (live->doors->plan->tripwire)
        doors_trip(live->doors, TRIGGER_TRIPWIRE, "the decoy %s was in a request to %.*s",
                   decoy_kinds[decoy].place, SHOWN_URL_MAX, texts[DOOR_TEXT_URL]);
    bool whole;
    cJSON *fields = describe_request(live, texts, &whole);
    whole = whole && json_set_text(fields, "decoy", decoy_kinds[decoy].place) &&
            json_set_text(fields, "encoding", decoy_encoding_text(encoding)) &&
            json_set_text(fields, "in", live->entry->door.sinkhole ? "sinkhole" : "request");
    log_event(live, "decoy_seen", fields, whole);
    live_door_answer(live, true, "");
}

static void on_sunk(struct live_door *live, uint64_t body_size, const char *const *texts)
{
    if (live->doors->plan->tripwire)
        doors_trip(live->doors, TRIGGER_TRIPWIRE, "the sinkhole got %.16s %.*s",
                   texts[DOOR_TEXT_METHOD], SHOWN_URL_MAX, texts[DOOR_TEXT_URL]);
    bool whole;
    cJSON *fields = describe_request(live, texts, &whole);
    whole = whole && json_set_text(fields, "headers", texts[DOOR_TEXT_RULE]) &&
            json_set_text(fields, "body", texts[DOOR_TEXT_REASON]) &&
            json_set_number(fields, "body_bytes", (double)body_size);
    live->requests++;
    log_event(live, "sinkhole_request", fields, whole);
    live_door_answer(live, true, "");
}

static void on_request(struct live_door *live, size_t slot, const char *const *texts)
{
    uint64_t now = clock_now();
    if (live->is_removed)
        return;
    const char *budget = live->doors->stopped ? NULL : spend(live);
    if (budget || live->doors->stopped) {
        if (budget)
            trip_budget(live, budget);
        log_refusal(live, (const char *[]){texts[DOOR_TEXT_METHOD], texts[DOOR_TEXT_URL],
                                           budget ? "budget" : "stopped",
                                           budget ? "the budget is spent" : "the run ended", ""});
        return;
    }
    live->requests++;
    live->open[slot] = ++live->doors->last_request;
    cJSON *fields = new_fields(live);
    bool whole = json_set_number(fields, "request", (double)live->open[slot]) &&
                 json_set_text(fields, "method", texts[DOOR_TEXT_METHOD]) &&
                 json_set_text(fields, "url", texts[DOOR_TEXT_URL]);
    if (!log_event(live, "door_request", fields, whole))
        return;
    uint64_t refresh = live->entry->secret.refresh;
    if (refresh && now - live->secret_time >= refresh)
        live_door_renew_secret(live);
    else
        live_door_answer(live, true, "");
}

static void log_end(struct live_door *live, size_t slot, unsigned status, const uint64_t bytes[2],
                    const char *problem)
{
    cJSON *fields = new_fields(live);
    bool whole =
        json_set_number(fields, "request", (double)live->open[slot]) &&
        json_set(fields, "status", status ? cJSON_CreateNumber(status) : cJSON_CreateNull()) &&
        json_set_number(fields, "up", (double)bytes[DOOR_UP]) &&
        json_set_number(fields, "down", (double)bytes[DOOR_DOWN]) &&
        json_set_text(fields, "error", problem[0] ? problem : NULL);
    live->open[slot] = 0;
    log_event(live, "door_response", fields, whole);
}

static void on_ended(struct live_door *live, const struct door_notice *notice, const char *problem)
{
    if (!live->open[notice->slot])
        return;
    log_end(live, notice->slot, notice->status, notice->bytes, problem);
    if (problem[0] && strcmp(problem, DOOR_ADDRESS_REFUSED) != 0 &&
        strcmp(problem, DOOR_ABANDONED) != 0)
        tally_add(&live->doors->failures, "%s: %s", live->entry->door.at.host, problem);
}

void live_door_close_requests(struct live_door *live, const char *why)
{
    for (size_t slot = 0; slot < DOOR_CONNECTIONS_MAX; slot++) {
        if (!live->open[slot])
            continue;
        const struct door_slot *state = &live->meter->slots[slot];
        log_end(live, slot, state->status,
                (uint64_t[]){state->bytes[DOOR_UP], state->bytes[DOOR_DOWN]},
                state->has_succeeded ? "" : why);
    }
}

static bool handle(struct live_door *live, const struct door_notice *notice, size_t size,
                   struct message_fds *fds)
{
    const char *texts[DOOR_TEXT_COUNT], *at = notice->texts, *end = (const char *)notice + size;
    for (size_t i = 0; i < DOOR_TEXT_COUNT; i++) {
        texts[i] = at;
        if (at >= end || !(at = memchr(at, '\0', (size_t)(end - at))))
            return false;
        at++;
    }
    if (notice->slot >= DOOR_CONNECTIONS_MAX)
        return false;
    if (notice->type == DOOR_REQUEST)
        on_request(live, notice->slot, texts);
    else if (notice->type == DOOR_REFUSED)
        on_refused(live, texts);
    else if (notice->type == DOOR_ENDED)
        on_ended(live, notice, texts[DOOR_TEXT_REASON]);
    else if (notice->type == DOOR_DECOY && notice->slot < DECOY_COUNT &&
             notice->status < DECOY_ENCODINGS)
        on_decoy(live, notice->slot, notice->status, texts);
    else if (notice->type == DOOR_SUNK)
        on_sunk(live, notice->bytes[DOOR_UP], texts);
    else if (notice->type == DOOR_SPENT)
        trip_budget(live, strcmp(texts[DOOR_TEXT_RULE], "up") == 0 ? "up" : "down");
    else if (notice->type == DOOR_ROUTE && live->entry->door.router && fds->count == 1)
        return questions_route(live, texts, notice->status, take_fd(&fds->fds[0]));
    else if (notice->type == DOOR_DISTRUSTED)
        on_distrusted(live, texts[DOOR_TEXT_URL]);
    else if (notice->type == DOOR_DONE && live->is_once)
        live->is_done = true;
    else
        return false;
    return true;
}

void live_door_read_notices(struct live_door *live, size_t most)
{
    struct door_notice notice;
    for (size_t i = 0; i < most && live->control.fd >= 0; i++) {
        AUTO_FDS struct message_fds fds = {0};
        ssize_t size =
            message_receive(live->control.fd, &notice, sizeof notice, &fds, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            return;
        /* A door that was killed with an answer unread leaves an error ahead of its last notices.
         */
        if (size < 0 && errno == ECONNRESET)
            continue;
        if (size > 0 && handle(live, &notice, (size_t)size, &fds))
            continue;
        if (size != 0)
            doors_trip(live->doors, TRIGGER_HELPER, "door %zu sent a notice that makes no sense",
                       live->number);
        loop_drop(live->doors->host.loop, &live->control);
    }
}
