/* The methods. The newest revision has no handshake and names its version in every request. The
 * earlier ones start with "initialize". Both are served. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "mcp/machine.h"
#include "mcp/mcp.h"
#include "mcp/tool.h"

#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define VERSION_WITH_BATCHES "2025-03-26"
#define TICK_MS 500
#define CACHE_MS 3600000

#define INSTRUCTIONS                                                                               \
    "These tools work inside a disposable VM that has only what the person declared; reach says "  \
    "what that is. The project is at /workspace. Your changes to it are staged: diff shows them, " \
    "and only the person can apply them, with `scant apply`."

/* Newest first. All but the first have the handshake. */
static const char *const versions[] = {"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
                                       "2024-11-05"};
static bool initialized;

static int find_version(const char *version)
{
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
        if (strcmp(versions[i], version) == 0)
            return (int)i;
    return -1;
}

static cJSON *list_versions(void)
{
    return cJSON_CreateStringArray(versions, ARRAY_SIZE(versions));
}

static cJSON *introduction(void)
{
    cJSON *result = cJSON_Parse("{\"capabilities\":{\"tools\":{}}}");
    json_set_text(result, "instructions", INSTRUCTIONS);
    return result;
}

static void answer_cacheable(const struct wire_request *request, cJSON *result)
{
    if (request->stateless) {
        json_set_number(result, "ttlMs", CACHE_MS);
        json_set_text(result, "cacheScope", "private");
    }
    wire_result(request, result);
}

static void on_initialize(struct wire_request *request)
{
    const char *wanted = json_text(request->params, "protocolVersion", NULL);
    if (!wanted) {
        wire_error(request, WIRE_INVALID_PARAMS, NULL, "initialize needs a protocolVersion");
        return;
    }
    cJSON *result = introduction();
    json_set_text(result, "protocolVersion", find_version(wanted) > 0 ? wanted : versions[1]);
    json_set(result, "serverInfo", wire_server_info());
    initialized = true;
    wire_allow_batches(strcmp(wanted, VERSION_WITH_BATCHES) == 0);
    wire_result(request, result);
}

static void on_discover(struct wire_request *request)
{
    cJSON *result = introduction();
    json_set(result, "supportedVersions", list_versions());
    request->stateless = true;
    answer_cacheable(request, result);
}

static void on_ping(struct wire_request *request)
{
    wire_result(request, cJSON_CreateObject());
}

static void on_list(struct wire_request *request)
{
    if (json_text(request->params, "cursor", NULL)) {
        wire_error(request, WIRE_INVALID_PARAMS, NULL, "the list has one page, and no cursor");
        return;
    }
    cJSON *result = cJSON_CreateObject();
    json_set(result, "tools", tool_list());
    answer_cacheable(request, result);
}

static void on_call(struct wire_request *request)
{
    const char *name = json_text(request->params, "name", "");
    const cJSON *arguments = cJSON_GetObjectItemCaseSensitive(request->params, "arguments");
    const struct tool *tool = tool_find(name);
    if (!tool)
        wire_error(request, WIRE_INVALID_PARAMS, NULL, "there is no tool \"%.100s\"", name);
    else if (arguments && !cJSON_IsObject(arguments) && !cJSON_IsNull(arguments))
        wire_error(request, WIRE_INVALID_PARAMS, NULL, "the arguments must be an object");
    else
        calls_start(request, tool);
}

static const struct method {
    const char *name;
    void (*answer)(struct wire_request *request);
    bool needs_no_version;
} methods[] = {
    {"initialize", on_initialize, true},
    {"ping", on_ping, true},
    {"server/discover", on_discover},
    {"tools/list", on_list},
    {"tools/call", on_call},
};

/* Answers the request if it is not in a version that is spoken here. */
static bool settle_version(struct wire_request *request)
{
    const cJSON *meta = cJSON_GetObjectItemCaseSensitive(request->params, "_meta");
    const char *version = json_text(meta, META_VERSION, NULL);
    if (version && find_version(version) < 0) {
        cJSON *data = cJSON_CreateObject();
        json_set(data, "supported", list_versions());
        json_set_text(data, "requested", version);
        wire_error(request, WIRE_UNSUPPORTED_VERSION, data, "unsupported protocol version");
        return false;
    }
    request->stateless = version != NULL;
    if (version ? cJSON_IsObject(cJSON_GetObjectItemCaseSensitive(meta, META_CAPABILITIES))
                : initialized)
        return true;
    wire_error(request, WIRE_INVALID_PARAMS, NULL,
               "put " META_VERSION " and " META_CAPABILITIES " in _meta, or initialize first");
    return false;
}

static void take(struct wire_request *request)
{
    if (!request->id) {
        if (strcmp(request->method, "notifications/cancelled") == 0)
            calls_cancel(cJSON_GetObjectItemCaseSensitive(request->params, "requestId"));
        return;
    }
    for (const struct method *method = methods; method < methods + ARRAY_SIZE(methods); method++) {
        if (strcmp(method->name, request->method) != 0)
            continue;
        if (method->needs_no_version || settle_version(request))
            method->answer(request);
        return;
    }
    wire_error(request, WIRE_NO_METHOD, NULL, "there is no method \"%.100s\"", request->method);
}

_Noreturn void mcp_serve(const struct plan *plan)
{
    signal(SIGPIPE, SIG_IGN);
    machine_open(plan);
    for (bool open = true; open;) {
        /* stdout is there for its errors: a client that no longer reads has gone too. */
        struct pollfd waited[] = {{STDIN_FILENO, POLLIN}, {STDOUT_FILENO, 0}};
        if (poll(waited, ARRAY_SIZE(waited), calls_report_progress() ? TICK_MS : -1) > 0)
            open = !waited[1].revents && wire_read(take);
    }
    machine_end();
    /* Calls may still be under way, so nothing is torn down beneath them. */
    _exit(0);
}
