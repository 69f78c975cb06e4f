/* Notices from doors: logging them, and the budgets that count requests. A door faces the guest, so
 * each notice is checked. A request is let through only by the answer that follows its log line. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/text.h"
#include "supervisor/doors_state.h"

#define SHOWN_URL_MAX 200

void doors_trip(struct doors *doors, const char *reason, const char *format, ...)
{
    char detail[ERROR_TEXT_MAX];
    va_list list;
    va_start(list, format);
    vsnprintf(detail, sizeof detail, format, list);
    va_end(list);
    if (!doors->stopped)
        doors->host.trip(doors->host.context, reason, detail);
    doors->stopped = true;
}

void gate_answer(struct gate *gate, bool proceed, const char *secret)
{
    struct door_answer answer;
    answer.proceed = proceed;
    text_copy(answer.secret, sizeof answer.secret, secret);
    size_t size = offsetof(struct door_answer, secret) + strlen(answer.secret) + 1;
    if (!gate->doors->stopped)
        message_send(gate->control.fd, &answer, size, NULL, MSG_DONTWAIT);
}

static cJSON *new_fields(const struct gate *gate)
{
    cJSON *fields = cJSON_CreateObject();
    json_set_number(fields, "door", (double)gate->number);
    return fields;
}

/* Takes `fields`. `whole` says whether all of them could be set. */
static bool log_event(struct gate *gate, const char *event, cJSON *fields, bool whole)
{
    struct doors *doors = gate->doors;
    if (doors->host.log(doors->host.context, event, fields) < 0)
        doors->stopped = true;
    else if (!whole)
        doors_trip(doors, "log", "a door's event could not be logged whole");
    return !doors->stopped;
}

static void trip_budget(struct gate *gate, const char *key)
{
    const struct door_budget *budget = &gate->entry->door.budget;
    AUTO_BUFFER struct buffer origin = {0}, amount = {0};
    door_format_origin(&origin, &gate->entry->door);
    if (strcmp(key, "requests") == 0)
        buffer_printf(&amount, "%" PRIu64, budget->requests);
    else if (strcmp(key, "rate") == 0)
        buffer_printf(&amount, "%" PRIu64 "/%s", budget->rate, text_duration(budget->period).text);
    else
        buffer_add_text(&amount, text_size(strcmp(key, "up") ? budget->down : budget->up).text);
    doors_trip(gate->doors, "budget", "the door to %s spent its budget %s=%s", buffer_text(&origin),
               key, buffer_text(&amount));
}

/* The budget that one more request would exceed, or NULL. */
static const char *exceeded_budget(const struct gate *gate, uint64_t now)
{
    const struct door_budget *budget = &gate->entry->door.budget;
    if (gate->requests >= budget->requests)
        return "requests";
    bool too_fast = gate->recent && gate->requests >= budget->rate &&
                    now - gate->recent[gate->requests % budget->rate] < budget->period;
    return too_fast ? "rate" : NULL;
}

static void log_refusal(struct gate *gate, const char *const *texts)
{
    static const char *const keys[DOOR_TEXT_COUNT] = {"method", "url", "rule", "reason", "hint"};
    cJSON *fields = new_fields(gate);
    bool whole = true;
    for (size_t i = 0; i < DOOR_TEXT_COUNT; i++)
        whole &= json_set_text(fields, keys[i], texts[i][0] ? texts[i] : NULL);
    gate->refused++;
    log_event(gate, "door_refused", fields, whole);
    const char *url = texts[DOOR_TEXT_URL], *hint = texts[DOOR_TEXT_HINT];
    int shown = (int)min_u64(strcspn(url, "?"), SHOWN_URL_MAX);
    if (hint[0] && strlen(hint) <= SHOWN_URL_MAX)
        tally_add(&gate->doors->refusals, "%.16s %.*s (%.16s); to allow it: --door '%s'",
                  texts[DOOR_TEXT_METHOD], shown, url, texts[DOOR_TEXT_RULE], hint);
    else
        tally_add(&gate->doors->refusals, "%.16s %.*s (%s)", texts[DOOR_TEXT_METHOD], shown, url,
                  texts[DOOR_TEXT_REASON]);
}

static void on_refused(struct gate *gate, const char *const *texts)
{
    if (gate->doors->plan->tripwire)
        doors_trip(gate->doors, "tripwire", "a door refused %.16s %.*s", texts[DOOR_TEXT_METHOD],
                   SHOWN_URL_MAX, texts[DOOR_TEXT_URL]);
    log_refusal(gate, texts);
    gate_answer(gate, false, "");
}

static cJSON *describe_request(const struct gate *gate, const char *const *texts, bool *whole)
{
    cJSON *fields = new_fields(gate);
    *whole = json_set_text(fields, "method", texts[DOOR_TEXT_METHOD]) &&
             json_set_text(fields, "url", texts[DOOR_TEXT_URL]);
    return fields;
}

/* The door holds the value back until it is answered, so after a trip none of that part leaves. */
static void on_decoy(struct gate *gate, size_t decoy, enum decoy_encoding encoding,
                     const char *const *texts)
{
    if (gate->doors->plan->tripwire)
        doors_trip(gate->doors, "tripwire", "the decoy %s was in a request to %.*s",
                   decoy_kinds[decoy].place, SHOWN_URL_MAX, texts[DOOR_TEXT_URL]);
    bool whole;
    cJSON *fields = describe_request(gate, texts, &whole);
    whole = whole && json_set_text(fields, "decoy", decoy_kinds[decoy].place) &&
            json_set_text(fields, "encoding", decoy_encoding_text(encoding)) &&
            json_set_text(fields, "in", gate->entry->door.sinkhole ? "sinkhole" : "request");
    log_event(gate, "decoy_seen", fields, whole);
    gate_answer(gate, true, "");
}

static void on_sunk(struct gate *gate, uint64_t body_size, const char *const *texts)
{
    if (gate->doors->plan->tripwire)
        doors_trip(gate->doors, "tripwire", "the sinkhole got %.16s %.*s", texts[DOOR_TEXT_METHOD],
                   SHOWN_URL_MAX, texts[DOOR_TEXT_URL]);
    bool whole;
    cJSON *fields = describe_request(gate, texts, &whole);
    whole = whole && json_set_text(fields, "headers", texts[DOOR_TEXT_RULE]) &&
            json_set_text(fields, "body", texts[DOOR_TEXT_REASON]) &&
            json_set_number(fields, "body_bytes", (double)body_size);
    gate->requests++;
    log_event(gate, "sinkhole_request", fields, whole);
    gate_answer(gate, true, "");
}

static void on_request(struct gate *gate, size_t slot, const char *const *texts)
{
    uint64_t now = clock_now();
    const char *budget = exceeded_budget(gate, now);
    if (budget || gate->doors->stopped) {
        if (budget)
            trip_budget(gate, budget);
        log_refusal(gate, (const char *[]){texts[DOOR_TEXT_METHOD], texts[DOOR_TEXT_URL],
                                           budget ? "budget" : "stopped",
                                           budget ? "the budget is spent" : "the run ended", ""});
        return;
    }
    if (gate->recent)
        gate->recent[gate->requests % gate->entry->door.budget.rate] = now;
    gate->requests++;
    gate->open[slot] = ++gate->doors->last_request;
    cJSON *fields = new_fields(gate);
    bool whole = json_set_number(fields, "request", (double)gate->open[slot]) &&
                 json_set_text(fields, "method", texts[DOOR_TEXT_METHOD]) &&
                 json_set_text(fields, "url", texts[DOOR_TEXT_URL]);
    if (!log_event(gate, "door_request", fields, whole))
        return;
    uint64_t refresh = gate->entry->secret.refresh;
    if (refresh && now - gate->secret_time >= refresh)
        gate_renew_secret(gate);
    else
        gate_answer(gate, true, "");
}

static void log_end(struct gate *gate, size_t slot, unsigned status, const uint64_t bytes[2],
                    const char *problem)
{
    cJSON *fields = new_fields(gate);
    bool whole =
        json_set_number(fields, "request", (double)gate->open[slot]) &&
        json_set(fields, "status", status ? cJSON_CreateNumber(status) : cJSON_CreateNull()) &&
        json_set_number(fields, "up", (double)bytes[DOOR_UP]) &&
        json_set_number(fields, "down", (double)bytes[DOOR_DOWN]) &&
        json_set_text(fields, "error", problem[0] ? problem : NULL);
    gate->open[slot] = 0;
    log_event(gate, "door_response", fields, whole);
}

static void on_ended(struct gate *gate, const struct door_notice *notice, const char *problem)
{
    if (!gate->open[notice->slot])
        return;
    log_end(gate, notice->slot, notice->status, notice->bytes, problem);
    if (problem[0] && strcmp(problem, DOOR_ADDRESS_REFUSED) != 0 &&
        strcmp(problem, DOOR_ABANDONED) != 0)
        tally_add(&gate->doors->failures, "%s: %s", gate->entry->door.at.host, problem);
}

void gate_close_requests(struct gate *gate)
{
    for (size_t slot = 0; slot < DOOR_CONNECTIONS_MAX; slot++) {
        if (!gate->open[slot])
            continue;
        const struct door_slot *state = &gate->meter->slots[slot];
        log_end(gate, slot, state->status,
                (uint64_t[]){state->bytes[DOOR_UP], state->bytes[DOOR_DOWN]}, "the run ended");
    }
}

static bool handle(struct gate *gate, const struct door_notice *notice, size_t size)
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
        on_request(gate, notice->slot, texts);
    else if (notice->type == DOOR_REFUSED)
        on_refused(gate, texts);
    else if (notice->type == DOOR_ENDED)
        on_ended(gate, notice, texts[DOOR_TEXT_REASON]);
    else if (notice->type == DOOR_DECOY && notice->slot < DECOY_COUNT &&
             notice->status < DECOY_ENCODINGS)
        on_decoy(gate, notice->slot, notice->status, texts);
    else if (notice->type == DOOR_SUNK)
        on_sunk(gate, notice->bytes[DOOR_UP], texts);
    else if (notice->type == DOOR_SPENT)
        trip_budget(gate, strcmp(texts[DOOR_TEXT_RULE], "up") == 0 ? "up" : "down");
    else
        return false;
    return true;
}

void gate_read_notices(struct gate *gate, size_t most)
{
    struct door_notice notice;
    for (size_t i = 0; i < most && gate->control.fd >= 0; i++) {
        ssize_t size =
            message_receive(gate->control.fd, &notice, sizeof notice, NULL, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            return;
        /* A door that was killed with an answer unread leaves an error ahead of its last notices.
         */
        if (size < 0 && errno == ECONNRESET)
            continue;
        if (size > 0 && handle(gate, &notice, (size_t)size))
            continue;
        if (size != 0)
            doors_trip(gate->doors, "helper", "door %zu sent a notice that makes no sense",
                       gate->number);
        loop_drop(gate->doors->host.loop, &gate->control);
    }
}
