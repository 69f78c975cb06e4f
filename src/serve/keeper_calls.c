/* What the front can ask for, and on whose word. */
#include "serve/keeper.h"

#include <errno.h>
#include <inttypes.h>
#include <nettle/memops.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "plan/door.h"
#include "switch/halt.h"

static bool is_secret(const struct digest *given, const char *secret)
{
    return memeql_sec(given->hex, digest_of(secret, strlen(secret)).hex, sizeof given->hex);
}

/* The connection has had its one request, so the front can only steer that command with it. */
static int pass_on(struct call *call, const struct control_message *request, struct error *err)
{
    AUTO_RECORD struct record record = RECORD_NONE;
    AUTO_CONTROL struct control_message answer = {0};
    char run[RECORD_ID_SIZE];
    text_copy(run, sizeof run, json_text(call->entry, "run", ""));
    pthread_mutex_unlock(&keeper.lock);
    AUTO_CLOSE int connection =
        record_open(&record, run, err) < 0 ? -1 : control_connect(&record, err);
    int result = connection < 0 ? -1 : control_ask(connection, request, &answer, err);
    pthread_mutex_lock(&keeper.lock);
    if (result < 0 && (err->code == ENOENT || err->code == ECONNRESET))
        return refuse(err, 502, CALL_GONE);
    if (result < 0)
        return err->code =
                   strstr(err->text, "at once") || strstr(err->text, "too many") ? 429 : 400,
               -1;
    *call->fds = answer.fds;
    answer.fds.count = 0;
    call->fds->fds[call->fds->count++] = take_fd(&connection);
    return 0;
}

static int execute(struct call *call, struct error *err)
{
    const struct control_header *header = call->header;
    const struct template *template = entry_template(call->entry);
    const cJSON *variable;
    bool as_root = header->flags & CALL_AS_ROOT;
    if (as_root && !(template && (template->plan->root || template->plan->sudo)))
        return refuse(err, 403,
                      "the template does not allow root. Its manifest needs \"sudo\": true");
    AUTO_CONTROL struct control_message request = {
        {.type = as_root ? CONTROL_EXEC_AS_ROOT : CONTROL_EXEC,
         .flags = header->flags &
                  (GUEST_EXEC_TERMINAL | GUEST_EXEC_TERMINAL_STDERR | GUEST_EXEC_BUILTIN),
         .number = header->number,
         .timeout = header->timeout,
         .window = header->window}};
    for (size_t i = 0; i < call->count; i++) {
        strings_add(&request.words, call->words[i]);
        if (i == header->number)
            cJSON_ArrayForEach (variable, cJSON_GetObjectItem(call->entry, "variables"))
                strings_add(&request.words, variable->valuestring);
    }
    return pass_on(call, &request, err);
}

static int open_port(struct call *call, struct error *err)
{
    const struct template *template = entry_template(call->entry);
    const struct door_list *doors = template ? template->plan->doors : NULL;
    AUTO_CONTROL struct control_message request = {
        {.type = CONTROL_EXEC, .flags = GUEST_EXEC_BUILTIN, .number = 2}};
    strings_add(&request.words, "/");
    strings_add(&request.words, "connect");
    strings_printf(&request.words, "%u", call->header->number);
    for (size_t i = 0; doors && i < doors->count; i++)
        if (doors->entries[i].door.kind == DOOR_INWARD &&
            doors->entries[i].door.to.port == call->header->number)
            return pass_on(call, &request, err);
    return refuse(err, 403, "the template does not publish port %u", call->header->number);
}

static int count_all(struct call *call, struct error *err)
{
    static const char *const states[] = {RUNNING, PAUSED, POOLED, SNAPSHOT};
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, "# TYPE scant_sandboxes gauge\n");
    for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
        size_t count = 0;
        EACH_ENTRY (entry)
            count += entry_is(entry, "state", states[i]) && !sandbox_is_gone(entry) &&
                     !entry_is_busy(entry);
        buffer_printf(&text, "scant_sandboxes{state=\"%s\"} %zu\n", states[i], count);
    }
    const struct {
        const char *name;
        uint64_t value;
    } counters[] = {{"requests", keeper.requests},
                    {"refusals", keeper.refusals},
                    {"sandboxes_created", keeper.created},
                    {"pool_hits", keeper.from_pool}};
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        buffer_printf(&text, "# TYPE scant_%s_total counter\nscant_%s_total %" PRIu64 "\n",
                      counters[i].name, counters[i].name, counters[i].value);
    return (call->result = cJSON_CreateString(buffer_text(&text))) ? 0 : fail_memory(err);
}

/* A key may make a second's worth of requests at once. Its ports may be public, so they are
 * counted apart. */
static int count_request(uint64_t *due, struct error *err)
{
    uint64_t now = clock_now(), next = max_u64(*due, now) + SECOND / keeper.settings->rate;
    if (next > now + SECOND)
        return refuse(err, 429, "a key makes at most %" PRIu64 " requests a second",
                      keeper.settings->rate);
    *due = next;
    return 0;
}

static cJSON *find_by_token(const char *token, const char *id, bool for_port, struct error *err)
{
    struct digest given = digest_of(token, strlen(token));
    cJSON *found = NULL;
    bool is_known = false;
    EACH_ENTRY (entry) {
        bool is_named = entry_is(entry, "id", id),
             is_live = entry_is(entry, "state", RUNNING) && json_text(entry, "run", NULL);
        bool fits = is_secret(&given, json_text(entry, for_port ? "port_token" : "token", "")) ||
                    (for_port && is_named && json_flag(entry, "open_ports"));
        is_known |= is_named && is_live;
        found = fits && is_live && (is_named || !*id) ? entry : found;
    }
    if (found && entry_time_left(found))
        return found;
    (void)(!found && is_known ? refuse(err, 401, "that is not the sandbox's access token")
                              : refuse(err, 502, CALL_GONE));
    return NULL;
}

enum subject {
    NO_SANDBOX,
    ANY_SANDBOX,
    LIVE_SANDBOX,
    A_SNAPSHOT
};

static const struct kind {
    int (*answer)(struct call *call, struct error *err);
    enum subject subject;
    bool takes_token;
} kinds[] = {
    [0] = {sandbox_get, NO_SANDBOX, true},
    [CALL_COUNTS - CALL_ADMIT] = {count_all},
    [CALL_CREATE - CALL_ADMIT] = {sandbox_create},
    [CALL_GET - CALL_ADMIT] = {sandbox_get, ANY_SANDBOX},
    [CALL_LIST - CALL_ADMIT] = {sandbox_list},
    [CALL_KILL - CALL_ADMIT] = {sandbox_end, ANY_SANDBOX},
    [CALL_TIMEOUT - CALL_ADMIT] = {sandbox_set_timeout, LIVE_SANDBOX},
    [CALL_CONNECT - CALL_ADMIT] = {sandbox_connect, ANY_SANDBOX},
    [CALL_PAUSE - CALL_ADMIT] = {sandbox_pause, ANY_SANDBOX},
    [CALL_SNAPSHOT - CALL_ADMIT] = {sandbox_snapshot, LIVE_SANDBOX},
    [CALL_FORGET - CALL_ADMIT] = {sandbox_end, A_SNAPSHOT},
    [CALL_FORK - CALL_ADMIT] = {sandbox_fork, LIVE_SANDBOX},
    [CALL_EXEC - CALL_ADMIT] = {execute, LIVE_SANDBOX, true},
    [CALL_PORT - CALL_ADMIT] = {open_port, LIVE_SANDBOX, true},
};

static int admit(struct call *call, const struct kind *kind, char *const *words, struct error *err)
{
    const struct serve_settings *settings = keeper.settings;
    const struct control_header *header = call->header;
    bool for_port = header->type == CALL_PORT || (header->type == CALL_ADMIT && header->number);
    bool by_token = kind->takes_token && !*words[CALL_KEY] && (*words[CALL_TOKEN] || for_port);
    if (by_token &&
        !(call->entry = find_by_token(words[CALL_TOKEN], words[CALL_ID], for_port, err)))
        return -1;
    struct digest given = digest_of(words[CALL_KEY], strlen(words[CALL_KEY]));
    if (by_token)
        text_copy(given.hex, sizeof given.hex, json_text(call->entry, "owner", ""));
    size_t key = settings->key_count;
    for (size_t i = 0; i < settings->key_count; i++)
        key = memeql_sec(given.hex, settings->keys[i].hex, sizeof given.hex) ? i : key;
    if (key == settings->key_count)
        return refuse(err, 401, "that is none of the server's keys");
    call->owner = settings->keys[key].hex;
    if (header->type == CALL_ADMIT)
        return count_request(&keeper.next_request[for_port][key], err);
    if (!by_token && kind->subject != NO_SANDBOX)
        call->entry = kind->subject == A_SNAPSHOT
                          ? sandbox_find_snapshot(call, words[CALL_ID])
                          : sandbox_find(call, "id", words[CALL_ID], false, true);
    if (kind->subject != NO_SANDBOX && (!call->entry || (kind->subject == LIVE_SANDBOX &&
                                                         !entry_is(call->entry, "state", RUNNING))))
        return refuse(err, 404, "%s",
                      kind->subject == A_SNAPSHOT ? "there is no such snapshot"
                      : call->entry               ? "the sandbox is paused"
                                                  : CALL_GONE);
    return 0;
}

int keeper_answer(const struct control_message *message, struct control_message *answer,
                  struct error *err)
{
    size_t row = message->header.type - (size_t)CALL_ADMIT;
    if (row >= ARRAY_SIZE(kinds) || message->words.count < CALL_WORDS)
        return fail(err, "the call is misshapen");
    if (message->header.type == CALL_HEALTH)
        return keeper.is_draining || halt_check(err) < 0
                   ? refuse(err, 503, "the server starts no sandbox now")
                   : 0;
    struct call call = {&message->header, message->words.items + CALL_WORDS,
                        message->words.count - CALL_WORDS, .fds = &answer->fds};
    keeper.requests += message->header.type == CALL_ADMIT;
    int result = admit(&call, &kinds[row], message->words.items, err) < 0
                     ? -1
                     : kinds[row].answer(&call, err);
    AUTO_JSON cJSON *json = call.result;
    AUTO_BUFFER struct buffer text = {0};
    keeper.refusals += result < 0 && (err->code == 401 || err->code == 429);
    /* Whoever has only a token learns no other. */
    if (message->header.type == CALL_ADMIT) {
        cJSON_DeleteItemFromObject(json, "token");
        cJSON_DeleteItemFromObject(json, "port_token");
    }
    if (json)
        json_format(&text, json);
    strings_add(&answer->words, buffer_text(&text));
    return result;
}
