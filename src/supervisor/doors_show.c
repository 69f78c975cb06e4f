/* Tells the operator of a run's open questions. */
#include <signal.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/questions.h"
#include "supervisor/doors_questions.h"

static void run_hook(struct questions *all);

static void end_hook(struct questions *all)
{
    loop_watch(all->doors->host.loop, &all->hook_end, 0);
    process_end(&all->hook);
}

static void on_hook_end(struct watch *watch, uint32_t events)
{
    (void)events;
    struct questions *all = CONTAINER_OF(watch, struct questions, hook_end);
    end_hook(all);
    run_hook(all);
}

/* One at a time, so that a guest cannot start many. The guest's text is only in variables. */
static void run_hook(struct questions *all)
{
    const struct host *host = &all->doors->host;
    const struct question *next = all->list;
    while (next < all->list + all->count && next->number <= all->last_hooked)
        next++;
    if (!host->plan->ask.hook || all->hook.pidfd >= 0 || next == all->list + all->count)
        return;
    all->last_hooked = next->number;
    AUTO_STRINGS struct strings facts = {0};
    struct error err;
    strings_printf(&facts, "SCANT_RUN=%s", host->record->id);
    strings_printf(&facts, "SCANT_QUESTION=%ju", (uintmax_t)next->number);
    strings_printf(&facts, "SCANT_METHOD=%s", next->method);
    strings_printf(&facts, "SCANT_URL=%s", next->url.data);
    if (process_spawn_shell(host->plan->ask.hook, &facts, &all->hook, &err) < 0) {
        say("--on-ask: %s", err.text);
        return;
    }
    all->hook_end = (struct watch){all->hook.pidfd, on_hook_end};
    if (loop_watch(host->loop, &all->hook_end, EPOLLIN) < 0)
        process_end(&all->hook);
}

void questions_show(struct questions *all)
{
    const struct host *host = &all->doors->host;
    AUTO_JSON cJSON *list = cJSON_CreateArray();
    struct error err = {.text = "out of memory"};
    uint64_t wall = clock_read(CLOCK_REALTIME) - clock_now();
    bool whole = list != NULL;
    for (const struct question *question = all->list; question < all->list + all->count;
         question++) {
        cJSON *item = cJSON_CreateObject();
        whole = cJSON_AddItemToArray(list, item) && whole &&
                json_set_number(item, "question", (double)question->number) &&
                json_set_text(item, "method", question->method) &&
                json_set_text(item, "url", question->url.data) &&
                cJSON_AddBoolToObject(item, "websocket", question->upgrades) &&
                json_set_text(item, "until", text_time(wall + question->deadline).text);
    }
    if (!whole || record_write_questions(host->record, list, &err) < 0)
        doors_trip(all->doors, TRIGGER_FAILURE, "a question could not be shown: %s", err.text);
    struct itimerspec due = {.it_value = clock_timespec(all->count ? all->list[0].deadline : 0)};
    timerfd_settime(all->timer.fd, TFD_TIMER_ABSTIME, &due, NULL);
    run_hook(all);
}

void questions_hide(struct questions *all)
{
    end_hook(all);
    unlinkat(all->doors->host.record->dir, RECORD_QUESTIONS, 0);
}
