/* Where a router's requests go: to the door that allows them, or into a question for the operator.
 * A router faces the guest, so what is shown, logged and allowed is rebuilt here from checked
 * parts. The door that gets a request checks it again. No name is looked up before it has a door.
 */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/text.h"
#include "plan/door_spec.h"
#include "plan/reach.h"
#include "supervisor/doors_questions.h"

static void on_timer(struct watch *watch, uint32_t events);

int questions_open(struct doors *doors, struct error *err)
{
    struct questions *all = doors->questions = calloc(1, sizeof *all);
    if (!all)
        return fail_memory(err);
    all->doors = doors;
    all->hook.pidfd = all->hook_end.fd = -1;
    all->timer =
        (struct watch){timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK), on_timer};
    if (all->timer.fd < 0 || loop_watch(doors->host.loop, &all->timer, EPOLLIN) < 0)
        return fail_errno(err, "time the questions");
    questions_show(all);
    return 0;
}

static void question_free(struct question *question)
{
    buffer_free(&question->path);
    buffer_free(&question->query);
    buffer_free(&question->url);
}

static struct door_ask ask_of(const struct question *question)
{
    return (struct door_ask){question->at.host,
                             buffer_text(&question->path),
                             buffer_text(&question->query),
                             door_method(question->method, strlen(question->method)),
                             false,
                             question->upgrades,
                             question->router->entry->door.kind,
                             question->at.port};
}

/* As door_choose does it: the narrowest host, then the longest path, then the last. */
static struct live_door *find_door(struct doors *doors, const struct question *question)
{
    struct door_ask ask = ask_of(question);
    struct live_door *best = NULL;
    for (struct live_door *live = doors->list; live < doors->list + doors->count; live++) {
        size_t chosen;
        if (!live_door_is_open(live) ||
            door_choose(&live->entry->door, 1, &ask, &chosen) != DOOR_ALLOWED)
            continue;
        if (best)
            door_choose((struct door[]){best->entry->door, live->entry->door}, 2, &ask, &chosen);
        best = !best || chosen == 1 ? live : best;
    }
    return best;
}

/* Both close the socket. A client that has given up is gone from its other end. */
static bool pass(int socket, const struct live_door *door)
{
    AUTO_CLOSE int own = socket;
    struct door_route route = {0};
    return send(own, &route, sizeof route, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof route &&
           message_send(door->far, "", 1, &(struct message_fds){{own}, 1}, MSG_DONTWAIT) == 0;
}

static void turn_away(int socket, const char *rule, const char *reason)
{
    AUTO_CLOSE int own = socket;
    struct door_route route = {0};
    text_copy(route.rule, sizeof route.rule, rule);
    text_copy(route.reason, sizeof route.reason, reason);
    send(own, &route, sizeof route, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void log_refusal(const struct question *question, const char *rule, const char *reason)
{
    live_door_refuse(
        question->router,
        (const char *[]){question->method, buffer_text(&question->url), rule, reason, ""});
}

static int log_about(struct doors *doors, const char *event, const struct question *question,
                     const char *answer)
{
    cJSON *fields = cJSON_CreateObject();
    json_set_number(fields, "question", (double)question->number);
    json_set_text(fields, "method", question->method);
    json_set_text(fields, "url", buffer_text(&question->url));
    if (answer)
        json_set_text(fields, "answer", answer);
    return doors->host.log(doors->host.context, event, fields);
}

/* Those of its requests that `door` does not take are refused, by the rule that the answer names.
 */
static void settle(struct questions *all, struct question *question, const char *answer,
                   struct live_door *door, const char *reason)
{
    struct doors *doors = all->doors;
    if (log_about(doors, "answer", question, answer) < 0)
        door = NULL;
    if (!door)
        log_refusal(question, answer, reason);
    bool was_passed = false;
    for (size_t i = 0; i < all->waiter_count;) {
        struct waiter waiter = all->waiters[i];
        if (waiter.question != question->number) {
            i++;
            continue;
        }
        all->waiters[i] = all->waiters[--all->waiter_count];
        if (door && !(door->is_once && was_passed))
            was_passed |= pass(waiter.socket, door);
        else
            turn_away(waiter.socket, answer, reason);
    }
    if (door && door->is_once && !was_passed)
        live_door_end(door);
    question_free(question);
    memmove(question, question + 1,
            (size_t)(all->list + --all->count - question) * sizeof *question);
}

static void on_timer(struct watch *watch, uint32_t events)
{
    (void)events;
    struct questions *all = CONTAINER_OF(watch, struct questions, timer);
    while (all->count > 0 && all->list[0].deadline <= clock_now()) {
        settle(all, all->list, "unanswered", NULL,
               "no door allows it, and the operator did not answer in time");
        all->one_has_lapsed = true;
    }
    questions_show(all);
}

void questions_review(struct doors *doors)
{
    struct questions *all = doors->questions;
    for (size_t i = 0; i < all->count;) {
        struct live_door *door = find_door(doors, &all->list[i]);
        if (door)
            settle(all, &all->list[i], "door", door, "");
        else
            i++;
    }
    questions_show(all);
}

static void forget_departed(struct questions *all)
{
    for (size_t i = all->waiter_count; i-- > 0;) {
        if (!wait_for(all->waiters[i].socket, POLLRDHUP, 0))
            continue;
        close_fd(&all->waiters[i].socket);
        all->waiters[i] = all->waiters[--all->waiter_count];
    }
}

static bool policy_allows(const struct asking *ask, const struct question *question)
{
    struct door_ask wanted = ask_of(question);
    for (size_t i = 0; ask->allowed && i < ask->allowed->count; i++)
        if (door_choose(&ask->allowed->entries[i].door, 1, &wanted, &(size_t){0}) == DOOR_ALLOWED)
            return true;
    return !ask->policy;
}

/* A question outlasts its client, so that a guest cannot put another in its place unseen. Takes
 * `fresh` if it is a new one. Returns NULL, or why the request cannot wait. */
static const char *add_waiter(struct questions *all, struct question *fresh, int socket)
{
    struct question *same = all->list;
    while (same < all->list + all->count &&
           (strcmp(same->method, fresh->method) != 0 || same->upgrades != fresh->upgrades ||
            strcmp(same->url.data, fresh->url.data) != 0))
        same++;
    if (all->waiter_count == QUESTION_WAITERS_MAX)
        forget_departed(all);
    if (all->waiter_count == QUESTION_WAITERS_MAX || same == all->list + QUESTIONS_MAX)
        return "no door allows it, and too many questions are open to ask one more";
    if (same == all->list + all->count) {
        *same = *fresh;
        *fresh = (struct question){0};
        same->number = ++all->last;
        same->deadline = clock_now() + all->doors->plan->ask.wait;
        all->count++;
        log_about(all->doors, "question", same, NULL);
        questions_show(all);
    }
    all->waiters[all->waiter_count++] = (struct waiter){same->number, socket};
    return NULL;
}

static bool read_question(struct question *question, const char *const *texts)
{
    const struct door *router = &question->router->entry->door;
    const char *place = texts[DOOR_TEXT_URL], *path = texts[DOOR_TEXT_RULE];
    const char *method = texts[DOOR_TEXT_METHOD], *query = texts[DOOR_TEXT_REASON];
    struct error ignored;
    if (!door_method(method, strlen(method)) ||
        door_endpoint_parse(&question->at, place, strlen(place), 0, &ignored) < 0 ||
        door_host_is_wildcard(question->at.host) || question->at.port != router->at.port ||
        door_path_normalize(&question->path, path, strlen(path), &ignored) < 0)
        return false;
    text_copy(question->method, sizeof question->method, method);
    text_escape(&question->query, query, strlen(query));
    buffer_printf(&question->url, "%s://", door_kind_text(router->kind));
    door_endpoint_format(&question->url, &question->at, door_default_port(router->kind));
    buffer_printf(&question->url, "%s%s%s", buffer_text(&question->path), *query ? "?" : "",
                  buffer_text(&question->query));
    return !question->url.failed;
}

bool questions_route(struct live_door *router, const char *const *texts, bool upgrades, int socket)
{
    struct doors *doors = router->doors;
    __attribute__((cleanup(question_free))) struct question question = {router,
                                                                        .upgrades = upgrades};
    if (!read_question(&question, texts)) {
        close_fd(&socket);
        return false;
    }
    const char *rule = "busy", *reason = NULL;
    struct live_door *door = doors->questions ? find_door(doors, &question) : NULL;
    if (doors->stopped) {
        close_fd(&socket);
    } else if (door) {
        pass(socket, door);
    } else if (!doors->questions) {
        rule = "removed";
        reason = "the operator has removed its door";
    } else if (!policy_allows(&doors->plan->ask, &question)) {
        rule = "policy";
        reason = "no door allows it, and the run's policy allows none that would";
    } else {
        reason = add_waiter(doors->questions, &question, socket);
    }
    if (reason) {
        log_refusal(&question, rule, reason);
        turn_away(socket, rule, reason);
    }
    return true;
}

/* Under a policy it leads where the policy's door does, and has what is left of its budgets. */
static int take_from_policy(struct door *door, const struct doors *doors, bool is_once,
                            struct error *err)
{
    const struct door_list *allowed = doors->plan->ask.allowed;
    const struct door_entry *cover = reach_find_cover(allowed, door);
    if (!cover)
        return 0;
    const struct door_budget *left = &doors->policy_left[cover - allowed->entries];
    door->to = cover->door.to;
    door->may_be_private = cover->door.may_be_private;
    text_copy(door->ca, sizeof door->ca, cover->door.ca);
    door->budget = *left;
    door->budget.requests = is_once ? 1 : left->requests;
    if (!left->requests || !left->up || !left->down || !left->rate)
        return fail(err, "the policy's budget for it has been given to other doors");
    return 0;
}

/* To the path and all below it; or to the path alone, for one request or where the policy allows no
 * more; or to its query too. */
static void narrow(struct door *door, const struct door_ask *ask, const struct door_list *allowed,
                   bool is_once)
{
    struct door_rule *rule = door->rules;
    size_t size = strlen(ask->path);
    while (size > 0 && ask->path[size - 1] == '/')
        size--;
    text_copy(rule->path, size + 1, ask->path);
    if (!is_once && (!allowed || reach_find_cover(allowed, door)))
        return;
    rule->exact = true;
    text_copy(rule->path, sizeof rule->path, ask->path);
    if (allowed && !reach_find_cover(allowed, door))
        text_copy(rule->query, sizeof rule->query, ask->query);
}

static int make_door(struct door_entry *entry, const struct question *question,
                     enum control_answer answer, struct error *err)
{
    struct door *door = &entry->door;
    struct door_ask ask = ask_of(question);
    enum door_address address = door_address_of_text(ask.host);
    if (address != DOOR_ADDRESS_NONE && address != DOOR_ADDRESS_PUBLIC)
        return fail(err, "%s is not a public address. If you mean it, use `scant door add`",
                    ask.host);
    /* A new door would take that one's requests, without its budgets. */
    struct question plain = *question;
    plain.upgrades = false;
    const struct live_door *open = ask.upgrades ? find_door(question->router->doors, &plain) : NULL;
    if (open)
        return fail(err,
                    "it asks for WebSocket, which door %zu lacks. Give that door again with "
                    "`scant door add` and the key websocket",
                    open->number);
    door_spec_init(entry);
    door->kind = ask.kind;
    door->at = question->at;
    door->websocket = ask.upgrades;
    struct door_rule *rule = &door->rules[door->rule_count++];
    rule->methods = ask.method & DOOR_READS ? DOOR_READS : ask.method;
    if (answer != CONTROL_ALLOW_HOST) {
        if (strlen(ask.path) >= sizeof rule->path)
            return fail(err, "its path is too long for a door. Use --host, or `scant door add`");
        narrow(door, &ask, question->router->doors->plan->ask.allowed,
               answer == CONTROL_ALLOW_ONCE);
    }
    door->budget.requests = answer == CONTROL_ALLOW_ONCE ? 1 : DOOR_UNLIMITED;
    if (take_from_policy(door, question->router->doors, answer == CONTROL_ALLOW_ONCE, err) < 0)
        return -1;
    return door_spec_finish(entry, err);
}

static struct question *find_question(struct questions *all, uint64_t number, struct error *err)
{
    for (size_t i = 0; all && i < all->count; i++)
        if (number ? all->list[i].number == number : all->count == 1 && !all->one_has_lapsed)
            return &all->list[i];
    if (!all)
        error_set(err,
                  "it was started without --ask, so it asks nothing, and nothing can widen it");
    else if (number || all->count == 0)
        error_set(err, "it has no such question open. `scant door ls` lists them");
    else if (all->count == 1)
        error_set(err,
                  "an earlier question has lapsed. Name this one by its number in `scant door ls`");
    else
        error_set(err, "it has %zu questions open. Name one by its number in `scant door ls`",
                  all->count);
    return NULL;
}

static bool has_waiter(struct questions *all, const struct question *question)
{
    forget_departed(all);
    for (size_t i = 0; i < all->waiter_count; i++)
        if (all->waiters[i].question == question->number)
            return true;
    return false;
}

int doors_answer(struct doors *doors, uint64_t number, enum control_answer answer,
                 struct strings *said, struct error *err)
{
    struct questions *all = doors->questions;
    struct question *question = find_question(all, number, err);
    AUTO_DOOR_LIST struct door_list *list = calloc(1, sizeof *list);
    AUTO_STRINGS struct strings no_variables = {0};
    if (!question || !list)
        return question ? fail_memory(err) : -1;
    if (answer != CONTROL_DENY &&
        make_door(&list->entries[list->count++], question, answer, err) < 0)
        return -1;
    if (answer == CONTROL_ALLOW_DOOR || answer == CONTROL_ALLOW_HOST)
        return doors_add(doors, list, &no_variables, said, err);
    struct live_door *door = NULL;
    if (answer == CONTROL_ALLOW_ONCE && !has_waiter(all, question))
        return fail(err,
                    "its client has stopped waiting. Leave out --once, so that it can try again");
    if (answer == CONTROL_ALLOW_ONCE && !(door = doors_add_once(doors, list->entries, err)))
        return -1;
    strings_printf(said, "%s %s %s", door ? "allowed once:" : "denied", question->method,
                   question->url.data);
    settle(all, question, door ? "once" : "denied", door,
           door ? "the operator allowed only one such request" : "the operator denied it");
    questions_show(all);
    return 0;
}

void questions_close(struct doors *doors)
{
    AUTO_FREE struct questions *all = take_pointer(&doors->questions);
    if (!all)
        return;
    while (all->count > 0)
        settle(all, all->list, "unanswered", NULL,
               "no door allows it, and the run ended before an answer");
    questions_hide(all);
    loop_drop(doors->host.loop, &all->timer);
}
