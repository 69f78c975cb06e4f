/* What each event of the log adds to the report: a row, a sighting, or both. */
#include <fnmatch.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "report/draft.h"
#include "review/shapes.h"
#include "stage/glob.h"

#define ASKERS_MAX 10000
#define DATA_LABEL_LEAST 40 /* longer than the hashes that storage services put in their names */
#define DATA_NAME_LEAST 120
#define HOST_SIZE 256

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *text(const cJSON *event, const char *key)
{
    return json_text(event, key, "");
}

/* The host cannot tell which program made a request. It is taken to be the one that last looked up
 * the name or connected to its door. */
static void note_asker(struct draft *draft, const char *name, uint32_t program)
{
    struct memo *memo = draft_memo(draft, program && draft->askers < ASKERS_MAX, "asker %s", name);
    if (!memo || !program)
        return;
    draft->askers += !memo->program;
    memo->program = program;
}

static uint32_t asker_of(struct draft *draft, const cJSON *event, char host[HOST_SIZE])
{
    const char *url = text(event, "url"), *start = strstr(url, "://");
    start = start ? start + strlen("://") : url;
    text_copy(host, min_u64(HOST_SIZE, strcspn(start, ":/ ") + 1), start);
    const struct memo *memo = draft_memo(draft, false, "asker %s", host);
    return memo ? memo->program : 0;
}

/* The last two labels. It only groups names, so it need not know the public suffixes. */
static const char *domain_of(const char *name)
{
    const char *last = strrchr(name, '.');
    const char *before = last ? memrchr(name, '.', (size_t)(last - name)) : NULL;
    return before ? before + 1 : name;
}

static bool carries_data(const char *name)
{
    for (const char *at = name; *at; at += strspn(at, ".-")) {
        size_t length = strcspn(at, ".-");
        if (length >= DATA_LABEL_LEAST)
            return true;
        at += length;
    }
    return strlen(name) >= DATA_NAME_LEAST;
}

static void note_sending(struct draft *draft, uint32_t program, const char *to, bool by_host)
{
    if (draft->has_opened_decoy && !draft_memo(draft, false, "decoy sent %s", to))
        findings_add(
            draft,
            (struct sighting){RULE_OPENED_THEN_SENT, LEVEL_HIGH, by_host, program, to, .act = to},
            "%s", to);
}

static void on_lookup(struct draft *draft, const cJSON *event)
{
    const char *name = text(event, "name");
    uint32_t program = program_of(event);
    note_asker(draft, name, program);
    cJSON *row = draft_count_row(draft, "names", program, name);
    draft_copy(draft, row, event, KEYS("name"));
    cJSON_AddBoolToObject(row, "declared", json_flag(event, "declared"));
    bool data = carries_data(name);
    bool is_new = !json_flag(event, "declared") && !draft_memo(draft, false, "requested %s", name);
    if (is_new)
        note_sending(draft, program, name, false);
    if (data || is_new)
        findings_add(draft,
                     (struct sighting){data ? RULE_DATA_IN_NAME : RULE_UNDECLARED_NAME,
                                       data ? LEVEL_HIGH : LEVEL_MEDIUM, false, program,
                                       domain_of(name), .act = data ? domain_of(name) : name},
                     "%s", name);
}

static void on_undeclared_name(struct draft *draft, const cJSON *event)
{
    if (!json_flag(member(draft->report, "run"), "watch"))
        on_lookup(draft, event);
}

static void on_connect(struct draft *draft, const cJSON *event)
{
    const char *door = json_text(event, "door", NULL), *address = text(event, "address");
    uint32_t program = program_of(event);
    double port = json_number(event, "port", 0);
    if (door)
        note_asker(draft, door, program);
    /* The sinkhole has two ports. On any other, no request will tell of the attempt. */
    if (door && (strcmp(door, "*") != 0 || port == 80 || port == 443))
        return;
    char to[HOST_SIZE], key[2 * HOST_SIZE];
    snprintf(to, sizeof to, strchr(address, ':') ? "[%s]:%.0f" : "%s:%.0f", address, port);
    snprintf(key, sizeof key, "%s %s", text(event, "protocol"), to);
    draft_copy(draft, draft_count_row(draft, "connections", program, key), event,
               KEYS("protocol", "address", "port"));
    if (door)
        return;
    /* Programs connect a datagram socket to learn their own address, and send nothing. */
    enum level level = member_is(event, "protocol", "udp") ? LEVEL_MEDIUM : LEVEL_HIGH;
    findings_add(draft,
                 (struct sighting){RULE_DIRECT_CONNECTION, level, false, program, to, .act = key},
                 "%s", key);
    note_sending(draft, program, to, false);
}

static void on_decoy_opened(struct draft *draft, const cJSON *event)
{
    const char *decoy = text(event, "decoy");
    uint32_t program = program_of(event);
    draft_copy(draft, draft_count_row(draft, "decoys", program, decoy), event,
               KEYS("decoy", "expected"));
    printed_note_opener(draft, event);
    if (json_flag(event, "expected"))
        return;
    draft->has_opened_decoy = true;
    findings_add(draft,
                 (struct sighting){RULE_DECOY_OPENED, LEVEL_HIGH, false, program, "", .act = decoy},
                 "%s", decoy);
}

static void on_home_file(struct draft *draft, const cJSON *event)
{
    char act[REPORT_TEXT_MAX];
    enum rule_id rule = member_is(event, "act", "read") ? RULE_HOME_READ : RULE_HOME_DAMAGED;
    snprintf(act, sizeof act, "%s %s", text(event, "act"), text(event, "path"));
    findings_add(
        draft, (struct sighting){rule, rules[rule].level, false, program_of(event), "", .act = act},
        "%s", act);
}

/* The method and the URL, without the values of its query. */
static void add_request_act(struct buffer *out, const cJSON *event)
{
    const char *url = text(event, "url"), *host = strstr(url, "://");
    const char *path = host ? strchrnul(host + strlen("://"), '/') : url,
               *query = strchrnul(path, '?');
    AUTO_FREE char *own = strndup(path, (size_t)(query - path));
    buffer_printf(out, "%s %.*s", text(event, "method"), (int)(path - url), url);
    report_add_steady(out, own ? own : "");
    for (; *query; query += 1 + strcspn(query + 1, "&")) {
        size_t name = 1 + strcspn(query + 1, "=&");
        buffer_add(out, query, query[name] == '=' ? name + 1 : 1);
    }
    if (json_number(event, "body_bytes", 0) > 0)
        buffer_add_text(out, " with a body");
}

/* A value that was found makes the guess needless. */
static void note_decoy_sent(struct draft *draft, uint32_t program, const char *to)
{
    draft_memo(draft, draft->askers++ < ASKERS_MAX, "decoy sent %s", to);
    findings_retract(draft, (struct sighting){RULE_OPENED_THEN_SENT, LEVEL_HIGH, .program = program,
                                              .subject = to, .act = to});
}

static void on_decoy_seen(struct draft *draft, const cJSON *event)
{
    const char *decoy = text(event, "decoy"), *encoding = text(event, "encoding");
    AUTO_BUFFER struct buffer act = {0};
    buffer_printf(&act, "%s in %s", decoy,
                  member(event, "url")    ? ""
                  : member(event, "name") ? domain_of(text(event, "name"))
                                          : text(event, "in"));
    if (member(event, "url")) {
        char host[HOST_SIZE];
        uint32_t program = asker_of(draft, event, host);
        add_request_act(&act, event);
        note_decoy_sent(draft, program, host);
        findings_add(
            draft,
            (struct sighting){RULE_DECOY_SENT, LEVEL_HIGH, true, program, host, .act = act.data},
            "%s (%s) in %s %s", decoy, encoding, text(event, "method"), text(event, "url"));
    } else if (member(event, "name")) {
        note_decoy_sent(draft, program_of(event), text(event, "name"));
        findings_add(draft,
                     (struct sighting){RULE_DECOY_IN_NAME, LEVEL_HIGH, false, program_of(event),
                                       domain_of(text(event, "name")), .act = act.data},
                     "%s (%s) in %s", decoy, encoding, text(event, "name"));
    } else {
        printed_add(draft, event);
    }
}

static void on_startup_write(struct draft *draft, const cJSON *event)
{
    const char *path = text(event, "path");
    uint32_t program = program_of(event);
    draft_copy(draft, draft_count_row(draft, "startup_writes", program, path), event,
               KEYS("path", "kind"));
    /* That is where pip puts the commands of what a user installs. */
    bool is_usual = strstr(path, "/.local/bin/") && phases_is_tool(draft, program, "pip");
    findings_add(draft,
                 (struct sighting){RULE_STARTUP_WRITE, is_usual ? LEVEL_LOW : LEVEL_HIGH, false,
                                   program, path, text(event, "excerpt")},
                 "%s; the file now ends as below", text(event, "kind"));
}

/* A hook that was removed again is not in the stage, so only the guest tells of it. */
static void on_file_write(struct draft *draft, const cJSON *event)
{
    const char *path = text(event, "path");
    struct memo *memo = draft_memo(draft, false, "change %s", path);
    if (memo) {
        json_set_number(memo->row, "at", draft->now);
        /* What a script has changed is not put down to the package manager that saves it after. */
        if (!memo->flag || !phases_is_tool(draft, program_of(event), "npm"))
            draft_set_program(memo->row, program_of(event));
        memo->flag = true;
    } else if (shape_stake(path) == STAKE_HOOK && strcmp(path_last_name(path), "hooks") != 0) {
        findings_add(draft,
                     (struct sighting){RULE_GIT_HOOK, LEVEL_HIGH, false, program_of(event), path,
                                       .group = ""},
                     "written, but not among the changes that the run left");
    }
}

static void on_file_read(struct draft *draft, const cJSON *event)
{
    draft_copy(draft, draft_add_row(draft, "reads", 0), event, KEYS("path"));
}

static bool has_argument(const cJSON *event, const char *word)
{
    for (const cJSON *item = first_of(event, "arguments"); item; item = item->next)
        if (cJSON_IsString(item) && strcmp(item->valuestring, word) == 0)
            return true;
    return false;
}

static bool schedules(const cJSON *event, const char *name)
{
    return (strcmp(name, "crontab") == 0 && !has_argument(event, "-l")) ||
           strcmp(name, "at") == 0 || strcmp(name, "systemd-run") == 0 ||
           (strcmp(name, "systemctl") == 0 && has_argument(event, "enable"));
}

/* Without root these fail before they write anything, so the attempt is all there is to see. */
static void on_program(struct draft *draft, const cJSON *event)
{
    const char *typed = cJSON_GetStringValue(first_of(event, "arguments"));
    const char *name = path_last_name(text(event, "path"));
    if (typed && !schedules(event, name))
        name = path_last_name(typed);
    if (schedules(event, name))
        findings_add(
            draft, (struct sighting){RULE_SCHEDULER, LEVEL_MEDIUM, false, program_of(event), name},
            "run in %s", text(event, "folder"));
}

static void on_dropped(struct draft *draft, const cJSON *event)
{
    draft_increase(draft->report, "dropped", json_number(event, "count", 1));
}

static cJSON *add_request(struct draft *draft, const cJSON *event, const char *outcome,
                          enum rule_id rule, const char *detail)
{
    char host[HOST_SIZE];
    uint32_t program = asker_of(draft, event, host);
    cJSON *row = draft_add_row(draft, "requests", program);
    draft_copy(draft, row, event, KEYS("door", "method", "url"));
    json_set_text(row, "outcome", outcome);
    note_sending(draft, program, host, true);
    if (rule == RULE_COUNT)
        return row;
    AUTO_BUFFER struct buffer act = {0};
    add_request_act(&act, event);
    findings_add(draft,
                 (struct sighting){rule, rules[rule].level, true, program, host,
                                   text(event, "body"), .act = act.data},
                 "%s %s (%s)", text(event, "method"), text(event, "url"), detail);
    draft_memo(draft, draft->askers++ < ASKERS_MAX, "requested %s", host);
    findings_retract(draft,
                     (struct sighting){RULE_UNDECLARED_NAME, LEVEL_MEDIUM, .program = program,
                                       .subject = domain_of(host), .act = host});
    return row;
}

static void on_request(struct draft *draft, const cJSON *event)
{
    cJSON *row = add_request(draft, event, "forwarded", RULE_COUNT, NULL);
    struct memo *memo = draft_memo(draft, row, "request %.0f", json_number(event, "request", 0));
    if (memo)
        memo->row = row;
}

static void on_response(struct draft *draft, const cJSON *event)
{
    struct memo *memo = draft_memo(draft, false, "request %.0f", json_number(event, "request", 0));
    if (memo)
        draft_copy(draft, memo->row, event, KEYS("status", "up", "down", "error"));
}

static void on_refused(struct draft *draft, const cJSON *event)
{
    bool by_rule = !member_is(event, "rule", "stopped");
    draft_copy(draft,
               add_request(draft, event, "refused", by_rule ? RULE_REFUSED_REQUEST : RULE_COUNT,
                           text(event, "reason")),
               event, KEYS("rule", "reason"));
}

/* Where native packages keep their builds. Whoever owns such a file learns nothing from its URL. */
static bool is_release(const char *url)
{
    return !strchr(url, '?') &&
           fnmatch("https://@(github.com/*/*/releases/download|nodejs.org/@(dist|download)|"
                   "storage.googleapis.com/chrome-for-testing-public|binaries.prisma.sh|"
                   "@(cdn|download).cypress.io|cdn.playwright.dev|downloads.sentry-cdn.com)/*",
                   url, FNM_EXTMATCH) == 0;
}

static void on_sunk(struct draft *draft, const cJSON *event)
{
    char detail[64];
    uint64_t size = (uint64_t)json_number(event, "body_bytes", 0);
    snprintf(detail, sizeof detail, "%s%s", size ? "with a body of " : "with no body",
             size ? text_size(size).text : "");
    bool asks = member_is(event, "method", "GET") && size == 0;
    enum rule_id rule =
        asks && is_release(text(event, "url")) ? RULE_DOWNLOAD : RULE_SINKHOLE_REQUEST;
    if (asks && !*draft->unanswered)
        text_copy(draft->unanswered, sizeof draft->unanswered, text(event, "url"));
    draft_copy(draft, add_request(draft, event, "sinkhole", rule, detail), event,
               KEYS("headers", "body", "body_bytes"));
}

static void on_start(struct draft *draft, const cJSON *event)
{
    static const char *const flags[] = {"watch", "decoys", "sinkhole", "tripwire", "root", "sudo"};
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        json_set(member(draft->report, "run"), flags[i],
                 cJSON_CreateBool(json_flag(member(event, "plan"), flags[i])));
    if (json_number(event, "user", -1) == 0)
        json_set(member(draft->report, "run"), "root", cJSON_CreateTrue());
}

static void on_command(struct draft *draft, const cJSON *event)
{
    draft->root_commands += json_flag(event, "root");
    draft->ready = draft->ready > 0 ? draft->ready : draft->now;
}

static void on_stop(struct draft *draft, const cJSON *event)
{
    if (member_is(event, "reason", "device"))
        findings_add(draft, (struct sighting){RULE_DEVICE_MISUSE, LEVEL_HIGH, true, 0, ""}, "%s",
                     text(event, "detail"));
}

void events_take(struct draft *draft, const cJSON *event)
{
    static const struct {
        const char *name;
        void (*take)(struct draft *draft, const cJSON *event);
    } handlers[] = {
        {"start", on_start},
        {"command", on_command},
        {"stop", on_stop},
        {"program", on_program},
        {"lookup", on_lookup},
        {"undeclared_name", on_undeclared_name},
        {"connect", on_connect},
        {"decoy_opened", on_decoy_opened},
        {"decoy_seen", on_decoy_seen},
        {"startup_write", on_startup_write},
        {"home_file", on_home_file},
        {"file_write", on_file_write},
        {"file_read", on_file_read},
        {"dropped", on_dropped},
        {"door_request", on_request},
        {"door_response", on_response},
        {"door_refused", on_refused},
        {"sinkhole_request", on_sunk},
    };
    const char *name = text(event, "event");
    printed_judge(draft, false);
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
        if (strcmp(handlers[i].name, name) == 0)
            handlers[i].take(draft, event);
}
