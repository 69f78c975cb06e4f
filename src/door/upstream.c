#include "door/upstream.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "door/client.h"
#include "door/control.h"

#define REUSE_SECONDS 50L /* less than most servers keep an idle connection */
#define POLL_MS 1000
#define CHUNK_SIZE 65536

static void count(struct upstream *upstream, enum door_direction direction, size_t size)
{
    upstream->last_progress = 0;
    if (upstream->metered)
        control_count(upstream->slot, direction, size);
}

/* The first problem is the cause; libcurl's account of being stopped would only hide it. */
static size_t note_problem(struct upstream *upstream, const char *problem)
{
    if (!upstream->problem[0])
        text_copy(upstream->problem, sizeof upstream->problem, problem);
    return 0;
}

static size_t on_read(char *data, size_t one, size_t capacity, void *context)
{
    struct upstream *upstream = context;
    size_t size = min_u64(one * capacity, upstream->input_size);
    if (size == 0) {
        upstream->paused = !upstream->input_ended;
        return upstream->paused ? CURL_READFUNC_PAUSE : 0;
    }
    count(upstream, DOOR_UP, size);
    memcpy(data, upstream->input, size);
    upstream->input += size;
    upstream->input_size -= size;
    upstream->input_left -= size;
    return size;
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    struct upstream *upstream = context;
    count(upstream, DOOR_DOWN, size);
    if ((upstream->head_size += one * size) > UPSTREAM_HEAD_MAX)
        return note_problem(upstream, "the head of the server's reply is too large");
    long status = 0;
    curl_easy_getinfo(upstream->client->easy, CURLINFO_RESPONSE_CODE, &status);
    if (size <= 2 && strchr("\r\n", line[0]) && (status >= 200 || status == UPSTREAM_SWITCHING)) {
        upstream->status = (unsigned)status;
        if (upstream->metered)
            control_status(upstream->slot, upstream->status);
    }
    return size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct upstream *upstream = context;
    struct scrub *body = &upstream->body;
    if (body->bytes.size - body->taken + one * size > UPSTREAM_BACKLOG_MAX)
        return note_problem(upstream, "the server sent too much before the guest could take it");
    count(upstream, DOOR_DOWN, size);
    scrub_add(body, data, size);
    return body->bytes.failed ? note_problem(upstream, "the door is out of memory") : size;
}

static int on_connected(void *context, char *peer, char *own, int peer_port, int own_port)
{
    (void)peer, (void)own, (void)peer_port, (void)own_port;
    struct upstream *upstream = context;
    struct client *client = upstream->client;
    struct error err;
    if (trust_check(client->easy, upstream->host, &client->verified, &err) == 0)
        return CURL_PREREQFUNC_OK;
    note_problem(upstream, err.text);
    return CURL_PREREQFUNC_ABORT;
}

static bool set_trust(struct upstream *upstream, const struct request *request)
{
    CURL *easy = upstream->client->easy;
    if (!upstream->metered || setup->doors[0].kind != DOOR_HTTPS)
        return true;
    upstream->host = request->at.host;
    return trust_prepare(easy) == 0 &&
           !curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected) &&
           !curl_easy_setopt(easy, CURLOPT_PREREQDATA, upstream);
}

static bool add_header(struct upstream *upstream, const char *line)
{
    struct curl_slist *longer = curl_slist_append(upstream->headers, line);
    if (longer)
        upstream->headers = longer;
    return longer;
}

static bool set_headers(struct upstream *upstream, const struct request *request)
{
    bool whole = true;
    for (size_t i = 0; i < request->headers.count; i++)
        whole = whole && add_header(upstream, request->headers.items[i]);
    if (upstream->credential && request->door == 0)
        whole = whole && add_header(upstream, upstream->credential->header.data);
    /* A name with no value keeps libcurl from adding that header of its own accord. */
    return whole && add_header(upstream, "Accept:") && add_header(upstream, "Expect:") &&
           (!request->upgrades || add_header(upstream, "Transfer-Encoding:")) &&
           !curl_easy_setopt(upstream->client->easy, CURLOPT_HTTPHEADER, upstream->headers);
}

/* After an upgrade, what the guest sends is a body of unknown size with no framing. */
static bool set_body(struct upstream *upstream, const struct request *request)
{
    CURL *easy = upstream->client->easy;
    upstream->input_left = request->upgrades ? REQUEST_SIZE_UNKNOWN : request->body_size;
    if (request->method == DOOR_HEAD)
        return !curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    if (upstream->input_left == 0 && !(request->method & (DOOR_POST | DOOR_PUT | DOOR_PATCH)))
        return true;
    return !curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L) &&
           !curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)upstream->input_left) &&
           !curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)request->upgrades) &&
           !curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_read) &&
           !curl_easy_setopt(easy, CURLOPT_READDATA, upstream);
}

static bool set_options(struct upstream *upstream, const struct request *request,
                        const char *method)
{
    CURL *easy = upstream->client->easy;
    AUTO_BUFFER struct buffer url = {0};
    buffer_printf(&url, "%s%s", upstream->metered ? door_kind_text(setup->doors[0].kind) : "http",
                  strchr(request->url.data, ':'));
    /* Asking for "identity" also makes libcurl decode a reply that is compressed regardless. */
    return !url.failed && !curl_easy_setopt(easy, CURLOPT_URL, url.data) &&
           !curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L) &&
           !curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method) &&
           !curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           !curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING,
                             upstream->credential ? "identity" : NULL) &&
           !curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, REUSE_SECONDS) &&
           !curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)CHUNK_SIZE) &&
           !curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, upstream->detail) &&
           !curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header) &&
           !curl_easy_setopt(easy, CURLOPT_HEADERDATA, upstream) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEDATA, upstream) && set_headers(upstream, request) &&
           set_body(upstream, request) && set_trust(upstream, request) &&
           dial_prepare(&upstream->dial, easy, request->door, request->at.host) == 0;
}

void upstream_open(struct upstream *upstream, const struct request *request, const char *method,
                   size_t slot)
{
    upstream->slot = slot;
    upstream->upgrades = request->upgrades;
    upstream->idle = setup->doors[request->door].idle;
    upstream->metered = request->door == 0 && !upstream->dial.routed;
    if (upstream->metered && !control_request(slot, method, request->url.data)) {
        upstream_finish(upstream, "the door's secret could not be renewed");
        return;
    }
    size_t head_size = request->url.size;
    for (size_t i = 0; i < request->headers.count; i++)
        head_size += strlen(request->headers.items[i]);
    count(upstream, DOOR_UP, head_size);
    upstream->credential = control_credential();
    upstream->body.spellings = upstream->credential ? &upstream->credential->spellings : NULL;
    if (!(upstream->client = client_take()) || !set_options(upstream, request, method) ||
        curl_multi_add_handle(upstream->client->multi, upstream->client->easy))
        upstream_finish(upstream, "the door could not start the request");
}

void upstream_finish(struct upstream *upstream, const char *problem)
{
    if (upstream->done)
        return;
    upstream->done = true;
    if (dial_was_refused(&upstream->dial))
        problem = DOOR_ADDRESS_REFUSED;
    if (problem)
        note_problem(upstream, problem);
    else
        scrub_end(&upstream->body);
    scrub_text(upstream->body.spellings, upstream->problem, strlen(upstream->problem));
    /* A success is told once the guest has its reply, which need not wait for that. */
    if (upstream->metered && upstream->problem[0])
        control_ended(upstream->slot, upstream->problem);
    else if (upstream->metered)
        control_succeeded(upstream->slot);
}

static void resume(struct upstream *upstream)
{
    upstream->paused = false;
    curl_easy_pause(upstream->client->easy, CURLPAUSE_CONT);
}

/* Moves what can be moved without waiting. */
static void advance(struct upstream *upstream)
{
    CURLM *multi = upstream->client->multi;
    if (upstream->paused && (upstream->input_size > 0 || upstream->input_ended))
        resume(upstream);
    int running, queued;
    CURLMcode code = curl_multi_perform(multi, &running);
    const CURLMsg *message = curl_multi_info_read(multi, &queued);
    if (code != CURLM_OK)
        upstream_finish(upstream, curl_multi_strerror(code));
    else if (message && message->data.result == CURLE_OK)
        upstream_finish(upstream, NULL);
    else if (message)
        upstream_finish(upstream, upstream->detail[0] ? upstream->detail
                                                      : curl_easy_strerror(message->data.result));
}

static int on_interest(CURL *easy, curl_socket_t fd, int interest, void *stopped_reading, void *own)
{
    (void)easy, (void)fd, (void)own;
    *(bool *)stopped_reading = interest == CURL_POLL_OUT;
    return 0;
}

/* libcurl does not report that the server has closed for as long as there could be more to send. It
 * only stops waiting to read, and it says what it waits for when sending is resumed. */
static void advance_tunnel(struct upstream *upstream)
{
    CURLM *multi = upstream->client->multi;
    bool stopped_reading = false;
    advance(upstream);
    bool is_declined = upstream->status && upstream->status != UPSTREAM_SWITCHING;
    if (upstream->done || !upstream->paused || is_declined)
        return;
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, on_interest);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, &stopped_reading);
    resume(upstream);
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, NULL);
    if (stopped_reading)
        upstream_finish(upstream, upstream->status ? NULL : "the server closed the connection");
    else
        advance(upstream);
}

static void advance_until(struct upstream *upstream, bool (*reached)(const struct upstream *))
{
    upstream->last_progress = 0;
    while (!upstream->done && !reached(upstream)) {
        (upstream->upgrades && !upstream->status ? advance_tunnel : advance)(upstream);
        if (upstream->done || reached(upstream))
            break;
        uint64_t now = clock_now();
        if (upstream->last_progress == 0)
            upstream->last_progress = now;
        if (now - upstream->last_progress >= upstream->idle) {
            upstream->timed_out = true;
            upstream_finish(upstream, "the server made no progress within the door's idle time");
        } else {
            struct curl_waitfd hang_up = {upstream->guest};
            curl_multi_poll(upstream->client->multi, &hang_up, 1, POLL_MS, NULL);
            if (hang_up.revents)
                upstream_finish(upstream, DOOR_ABANDONED);
        }
    }
}

/* libcurl asks for more only when it has written what it took. */
static bool has_sent(const struct upstream *upstream)
{
    return upstream->input_size == 0 && (upstream->paused || upstream->input_left == 0);
}

static bool has_head(const struct upstream *upstream)
{
    return upstream->status != 0;
}

static bool has_body(const struct upstream *upstream)
{
    return upstream->body.ready > upstream->body.taken;
}

void upstream_send(struct upstream *upstream, const char *data, size_t size)
{
    upstream->input = data;
    upstream->input_size = size;
    advance_until(upstream, has_sent);
    upstream->input_size = 0;
}

bool upstream_await_reply(struct upstream *upstream)
{
    upstream->input_ended = !upstream->upgrades;
    advance_until(upstream, has_head);
    if (upstream->status == UPSTREAM_SWITCHING && !upstream->upgrades) {
        upstream_finish(upstream, "the server switched protocols unasked");
        return false;
    }
    upstream->input_ended = upstream->status != UPSTREAM_SWITCHING;
    /* libcurl notices the end of a reply only once it has noticed the end of the request. */
    if (upstream->upgrades && upstream->input_ended && !upstream->done)
        advance(upstream);
    return upstream->status != 0;
}

static bool is_decoded(const struct upstream *upstream)
{
    struct curl_header *header;
    return upstream->credential && curl_easy_header(upstream->client->easy, "Content-Encoding", 0,
                                                    CURLH_HEADER, -1, &header) == CURLHE_OK;
}

void upstream_headers(const struct upstream *upstream,
                      void (*add)(void *context, const char *name, const char *value),
                      void *context)
{
    CURL *easy = upstream->client->easy;
    unsigned origin = upstream->status == UPSTREAM_SWITCHING ? CURLH_1XX : CURLH_HEADER;
    AUTO_BUFFER struct buffer copy = {0}, options = {0};
    for (struct curl_header *at = NULL; (at = curl_easy_nextheader(easy, origin, -1, at));)
        if (strcasecmp(at->name, "Connection") == 0)
            buffer_printf(&options, "%s,", at->value);
    for (struct curl_header *at = NULL; (at = curl_easy_nextheader(easy, origin, -1, at));) {
        if (!request_keeps_reply_header(at->name) ||
            request_connection_lists(buffer_text(&options), at->name) ||
            (upstream->credential && strcasecmp(at->name, "Content-Encoding") == 0))
            continue;
        size_t name_size = strlen(at->name) + 1;
        copy.size = 0;
        buffer_add(&copy, at->name, name_size);
        buffer_add_text(&copy, at->value);
        if (copy.failed)
            return;
        scrub_text(upstream->body.spellings, copy.data, copy.size);
        add(context, copy.data, copy.data + name_size);
    }
}

uint64_t upstream_body_size(const struct upstream *upstream)
{
    curl_off_t size = -1;
    curl_easy_getinfo(upstream->client->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
    return size < 0 || is_decoded(upstream) ? REQUEST_SIZE_UNKNOWN : (uint64_t)size;
}

size_t upstream_receive(struct upstream *upstream, char *data, size_t capacity)
{
    advance_until(upstream, has_body);
    const char *ready;
    size_t size = min_u64(capacity, scrub_peek(&upstream->body, &ready));
    memcpy(data, ready, size);
    scrub_take(&upstream->body, size);
    return size;
}

void upstream_tunnel(struct upstream *upstream, const struct stream *guest, const char *early,
                     size_t early_size)
{
    char chunk[CHUNK_SIZE];
    upstream->input = early;
    upstream->input_size = early_size;
    for (;;) {
        if (!upstream->done)
            advance_tunnel(upstream);
        const char *ready;
        size_t size = scrub_peek(&upstream->body, &ready);
        if (!stream_write(guest, ready, size) || upstream->done)
            break;
        scrub_take(&upstream->body, size);
        bool wants_input = has_sent(upstream);
        ssize_t got = wants_input ? stream_read(guest, chunk, sizeof chunk) : 0;
        if (got < 0)
            break;
        if (got > 0) {
            upstream->input = chunk;
            upstream->input_size = (size_t)got;
        } else {
            struct curl_waitfd readable = {guest->fd, CURL_WAIT_POLLIN, 0};
            curl_multi_poll(upstream->client->multi, &readable, wants_input, POLL_MS, NULL);
        }
    }
    upstream->input = NULL;
    upstream->input_size = 0;
    upstream_finish(upstream, NULL);
}

void upstream_close(struct upstream *upstream)
{
    upstream_finish(upstream, DOOR_ABANDONED);
    if (upstream->metered && !upstream->problem[0])
        control_ended(upstream->slot, "");
    if (upstream->client) {
        curl_multi_remove_handle(upstream->client->multi, upstream->client->easy);
        client_return(upstream->client);
    }
    curl_slist_free_all(upstream->headers);
    dial_free(&upstream->dial);
    credential_release(upstream->credential);
    buffer_free(&upstream->body.bytes);
}
