/* The REST side: sandboxes and snapshots. */
#include "serve/front.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"

/* The SDKs ask nothing of this version that scant lacks, and say so themselves of later features.
 */
#define ENVD_VERSION "0.5.7"
#define EVERYWHERE "0.0.0.0/0"
#define PAGE_MAX 100
#define SECONDS_MAX (UINT64_C(3650) * 86400)

static bool is(const cJSON *object, const char *key, const char *text)
{
    return strcmp(json_text(object, key, ""), text) == 0;
}

static cJSON *describe(const cJSON *entry, bool with_tokens)
{
    static const char *const texts[][2] = {
        {"sandboxID", "id"},          {"templateID", "template"},
        {"alias", "template"},        {"state", "state"},
        {"startedAt", "started"},     {"endAt", "ends"},
        {"envdAccessToken", "token"}, {"trafficAccessToken", "port_token"}};
    cJSON *json = cJSON_CreateObject();
    for (size_t i = 0; i < ARRAY_SIZE(texts) - (with_tokens ? 0 : 2); i++)
        json_set_text(json, texts[i][0], json_text(entry, texts[i][1], ""));
    json_set_text(json, "clientID", "scant");
    json_set_text(json, "envdVersion", ENVD_VERSION);
    json_set_text(json, "domain", front_settings.domain);
    json_set_number(json, "cpuCount", json_number(entry, "cpus", 0));
    json_set_number(json, "memoryMB", json_number(entry, "memory", 0) / (double)MIB);
    json_set_number(json, "diskSizeMB",
                    (double)(uint64_t)(json_number(entry, "disk", 0) / (double)MIB));
    json_set(json, "metadata", cJSON_Parse(json_text(entry, "metadata", "{}")));
    return json;
}

static cJSON *describe_snapshot(const cJSON *entry)
{
    cJSON *json = cJSON_CreateObject();
    json_set_text(json, "snapshotID", json_text(entry, "id", ""));
    json_set_words(json, "names", (char *[]){(char *)json_text(entry, "name", NULL), NULL});
    return json;
}

/* `result` may be NULL. */
static int call(struct exchange *exchange, struct control_header header, char *const *words,
                cJSON **result, struct error *err)
{
    uint64_t seconds = 0;
    if (front_number(exchange->json, "timeout", SECONDS_MAX, &seconds, err) < 0)
        return -1;
    if (cJSON_IsFalse(front_member(exchange->json, "memory")))
        return refuse(
            err, 400,
            "scant always keeps a sandbox's memory where its engine can. Leave the mode out");
    header.timeout = front_member(exchange->json, "timeout") ? max_u64(seconds * SECOND, 1) : 0;
    return link_call(exchange, header, words, result, NULL, err);
}

static int call_for_sandbox(struct exchange *exchange, struct control_header header,
                            char *const *words, struct error *err)
{
    AUTO_JSON cJSON *entry = NULL;
    if (call(exchange, header, words, &entry, err) < 0)
        return -1;
    exchange->result = describe(entry, true);
    return 0;
}

static int read_network(const cJSON *json, struct control_header *header, struct strings *hosts,
                        struct error *err)
{
    const cJSON *network = front_member(json, "network"), *item;
    bool is_closed = cJSON_IsFalse(front_member(json, "allow_internet_access"));
    cJSON_ArrayForEach (item, network)
        if (!item->string || (!cJSON_IsNull(item) && strcmp(item->string, "allowOut") != 0 &&
                              strcmp(item->string, "denyOut") != 0 &&
                              strcmp(item->string, "allowPublicTraffic") != 0))
            return refuse(
                err, 400,
                "scant does not support network.%.60s. A template's doors hold such rules",
                item->string ? item->string : "");
    cJSON_ArrayForEach (item, front_member(network, "denyOut")) {
        if (!text_same(cJSON_GetStringValue(item), EVERYWHERE))
            return refuse(err, 400,
                          "denyOut takes only " EVERYWHERE ". List the hosts to keep in allowOut");
        is_closed = true;
    }
    cJSON_ArrayForEach (item, front_member(network, "allowOut")) {
        if (!cJSON_IsString(item) || !is_closed)
            return refuse(
                err, 400,
                "allowOut lists hosts of the template's doors, and needs denyOut: [\"" EVERYWHERE
                "\"]");
        strings_add(hosts, item->valuestring);
        header->number++;
    }
    header->flags = (is_closed ? CALL_NARROWS : 0) |
                    (json_flag(network, "allowPublicTraffic") ? CALL_OPEN_PORTS : 0);
    return 0;
}

static int create(struct exchange *exchange, struct error *err)
{
    AUTO_STRINGS struct strings words = {0};
    AUTO_BUFFER struct buffer metadata = {0};
    const cJSON *json = exchange->json, *given = front_member(json, "metadata"), *item;
    struct control_header header = {.type = CALL_CREATE};
    if (json_flag(front_member(json, "autoResume"), "enabled"))
        return refuse(err, 400, "scant does not support the option autoResume");
    bool is_plain = !given || cJSON_IsObject(given);
    cJSON_ArrayForEach (item, given)
        is_plain = is_plain && cJSON_IsString(item);
    if (!is_plain)
        return refuse(err, 400, "metadata must be an object of strings");
    if (given)
        json_format(&metadata, given);
    strings_add(&words, json_text(json, "templateID", "base"));
    strings_add(&words, given ? buffer_text(&metadata) : "{}");
    strings_add(&words, front_header(exchange, "Idempotency-Key"));
    if (read_network(json, &header, &words, err) < 0 ||
        front_variables(front_member(json, "envVars"), &words, err) < 0)
        return -1;
    exchange->status = 201;
    return words.failed ? fail_memory(err) : call_for_sandbox(exchange, header, words.items, err);
}

static int get(struct exchange *exchange, struct error *err)
{
    return call_for_sandbox(exchange, (struct control_header){.type = CALL_GET}, NULL, err);
}

static int connect_to(struct exchange *exchange, struct error *err)
{
    return call_for_sandbox(exchange, (struct control_header){.type = CALL_CONNECT}, NULL, err);
}

#define PLAIN(name, kind)                                                                          \
    static int name(struct exchange *exchange, struct error *err)                                  \
    {                                                                                              \
        return call(exchange, (struct control_header){.type = (kind)}, NULL, NULL, err);           \
    }
PLAIN(kill_it, CALL_KILL)
PLAIN(pause_it, CALL_PAUSE)
PLAIN(forget, CALL_FORGET)
PLAIN(health, CALL_HEALTH)

static int set_timeout(struct exchange *exchange, struct error *err)
{
    if (!front_member(exchange->json, "timeout"))
        return refuse(err, 400, "give a timeout, in seconds");
    return call(exchange, (struct control_header){.type = CALL_TIMEOUT}, NULL, NULL, err);
}

static int counts(struct exchange *exchange, struct error *err)
{
    return call(exchange, (struct control_header){.type = CALL_COUNTS}, NULL, &exchange->result,
                err);
}

static int snapshot(struct exchange *exchange, struct error *err)
{
    AUTO_JSON cJSON *entry = NULL;
    if (call(exchange, (struct control_header){.type = CALL_SNAPSHOT},
             (char *[]){(char *)json_text(exchange->json, "name", ""), NULL}, &entry, err) < 0)
        return -1;
    exchange->status = 201;
    exchange->result = describe_snapshot(entry);
    return 0;
}

static int fork_it(struct exchange *exchange, struct error *err)
{
    AUTO_JSON cJSON *entries = NULL;
    const cJSON *entry;
    uint64_t count = 1;
    if (front_number(exchange->json, "count", CALL_FORKS_MAX, &count, err) < 0 ||
        call(exchange, (struct control_header){.type = CALL_FORK, .number = (uint32_t)count}, NULL,
             &entries, err) < 0)
        return -1;
    exchange->status = 201;
    exchange->result = cJSON_CreateArray();
    cJSON_ArrayForEach (entry, entries) {
        cJSON *item = cJSON_CreateObject();
        json_set(item, "sandbox", describe(entry, true));
        cJSON_AddItemToArray(exchange->result, item);
    }
    return 0;
}

/* The SDKs encode each key and value twice more. */
static bool has_metadata(const cJSON *entry, const char *query)
{
    AUTO_JSON cJSON *metadata = cJSON_Parse(json_text(entry, "metadata", ""));
    AUTO_FREE char *copy = strdup(query);
    for (char *rest = copy, *value; (value = strsep(&rest, "&"));) {
        char *key = strsep(&value, "=");
        for (int turn = 0; value && turn < 2; turn++) {
            MHD_http_unescape(key);
            MHD_http_unescape(value);
        }
        if (*key && !text_same(json_text(metadata, key, NULL), value ? value : ""))
            return false;
    }
    return copy;
}

static bool passes(const struct exchange *exchange, const cJSON *entry, const char *parameter,
                   const char *key)
{
    return !*front_query(exchange, parameter) || is(entry, key, front_query(exchange, parameter));
}

static bool is_wanted(const struct exchange *exchange, const cJSON *entry, bool of_snapshots)
{
    const char *states = front_query(exchange, "state");
    if (of_snapshots || is(entry, "state", "snapshot"))
        return of_snapshots && is(entry, "state", "snapshot") &&
               passes(exchange, entry, "sandboxID", "of") &&
               passes(exchange, entry, "name", "name");
    return (!*states || strstr(states, json_text(entry, "state", ""))) &&
           passes(exchange, entry, "template", "template") &&
           strcmp(json_text(entry, "started", ""), front_query(exchange, "startedAfter")) > 0 &&
           has_metadata(entry, front_query(exchange, "metadata"));
}

/* A page's token is the time and the id of its last entry, so none is missed if others go. */
static int list_page(struct exchange *exchange, bool of_snapshots, struct error *err)
{
    AUTO_JSON cJSON *entries = NULL, *page = cJSON_CreateArray();
    AUTO_STRINGS struct strings order = {0};
    AUTO_BUFFER struct buffer text = {0};
    const char *after = front_query(exchange, "nextToken"), *last = NULL;
    const cJSON *entry;
    uint64_t limit = PAGE_MAX;
    int way = strcmp(front_query(exchange, "order"), "asc") == 0 ? 1 : -1;
    if (*front_query(exchange, "limit") &&
        text_parse_count(front_query(exchange, "limit"), 1, UINT32_MAX, &limit, err) < 0)
        return refuse(err, 400, "limit is a whole number from 1");
    if (call(exchange, (struct control_header){.type = CALL_LIST}, NULL, &entries, err) < 0)
        return -1;
    cJSON_ArrayForEach (entry, entries)
        if (is_wanted(exchange, entry, of_snapshots))
            strings_printf(&order, "%s_%s", json_text(entry, "started", ""),
                           json_text(entry, "id", ""));
    strings_sort(&order);
    size_t i = 0;
    for (limit = min_u64(limit, PAGE_MAX); i < order.count && limit > 0; i++) {
        const char *place = order.items[way > 0 ? i : order.count - 1 - i];
        if (*after && (way > 0 ? strcmp(place, after) : strcmp(after, place)) <= 0)
            continue;
        for (entry = entries->child; entry->next && !is(entry, "id", strchr(place, '_') + 1);)
            entry = entry->next;
        cJSON_AddItemToArray(page,
                             of_snapshots ? describe_snapshot(entry) : describe(entry, false));
        last = place;
        limit--;
    }
    json_format(&text, page);
    if (text.failed || !(exchange->response = MHD_create_response_from_buffer(
                             text.size, text.data, MHD_RESPMEM_MUST_COPY)))
        return fail_memory(err);
    MHD_add_response_header(exchange->response, "Content-Type", "application/json");
    if (i < order.count)
        MHD_add_response_header(exchange->response, "X-Next-Token", last);
    return 0;
}

static int list(struct exchange *exchange, struct error *err)
{
    return list_page(exchange, false, err);
}

static int list_snapshots(struct exchange *exchange, struct error *err)
{
    return list_page(exchange, true, err);
}

/* One sample, taken now by the guest. */
static int metrics(struct exchange *exchange, struct error *err)
{
    AUTO_COMMAND struct command command = COMMAND_NONE;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON cJSON *entry = NULL;
    double now = (double)time(NULL), numbers[6];
    const char *end = front_query(exchange, "end");
    if (call(exchange, (struct control_header){.type = CALL_GET}, NULL, &entry, err) < 0)
        return -1;
    exchange->result = cJSON_CreateArray();
    if (!is(entry, "state", "running") || strtod(front_query(exchange, "start"), NULL) > now + 1 ||
        (*end && strtod(end, NULL) < now - 1))
        return 0;
    if (command_start_tool(exchange, (const char *[]){"usage", NULL}, &command, err) < 0 ||
        command_finish_tool(&command, &text, err) < 0)
        return -1;
    char *at = (char *)buffer_text(&text);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        numbers[i] = (double)strtoull(at, &at, 10);
    double cpus = json_number(entry, "cpus", 1), busy = 100 - 10 * numbers[0] / cpus;
    cJSON *sample = cJSON_CreateObject();
    cJSON_AddItemToArray(exchange->result, sample);
    json_set_text(sample, "timestamp", text_timestamp().text);
    json_set_number(sample, "timestampUnix", now);
    json_set_number(sample, "cpuCount", cpus);
    json_set_number(sample, "cpuUsedPct", busy > 0 ? busy : 0);
    json_set_number(sample, "memTotal", numbers[1] * 1024);
    json_set_number(sample, "memUsed", (numbers[1] - numbers[2]) * 1024);
    json_set_number(sample, "memCache", numbers[3] * 1024);
    json_set_number(sample, "diskTotal", numbers[4]);
    json_set_number(sample, "diskUsed", numbers[4] - numbers[5]);
    return 0;
}

const struct route sandbox_routes[] = {
    {"GET", "/health", FORM_OPEN, health},
    {"GET", "/metrics", FORM_API, counts},
    {"POST", "/sandboxes", FORM_API, create,
     " templateID metadata envVars timeout secure allow_internet_access network autoResume "},
    {"GET", "/sandboxes", FORM_API, list},
    {"GET", "/sandboxes/*", FORM_API, get},
    {"DELETE", "/sandboxes/*", FORM_API, kill_it},
    {"GET", "/sandboxes/*/metrics", FORM_API, metrics},
    {"POST", "/sandboxes/*/timeout", FORM_API, set_timeout, " timeout "},
    {"POST", "/sandboxes/*/connect", FORM_API, connect_to, " timeout memory "},
    {"POST", "/sandboxes/*/resume", FORM_API, connect_to, " timeout memory "},
    {"POST", "/sandboxes/*/pause", FORM_API, pause_it, " memory "},
    {"POST", "/sandboxes/*/snapshots", FORM_API, snapshot, " name memory "},
    {"POST", "/sandboxes/*/fork", FORM_API, fork_it, " timeout count "},
    {"GET", "/snapshots", FORM_API, list_snapshots},
    {"DELETE", "/templates/*", FORM_API, forget},
    {0},
};
