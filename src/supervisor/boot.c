/* A guest until it is ready: its template, the wait, and what is said when either fails. */
#include "base/clock.h"
#include "supervisor/internal.h"

void boot_choose_template(struct run *run)
{
    struct cached_template *cached = &run->cached;
    template_open(cached, &run->engine, run->plan, run->image.fd, &run->image.digest);
    if (cached->why.text[0] && (cached->is_news || run->plan->verbose))
        say("booting without a template: %s", cached->why.text);
}

/* Once the guest is ready, untrusted code may have run, and the VMM's word counts for nothing. */
void boot_lose_template(struct run *run, bool is_hosts_fault, const char *why)
{
    struct cached_template *cached = &run->cached;
    if (run->agent.connected || cached->fd < 0)
        return;
    template_reject(cached, is_hosts_fault, why);
    say("the template failed: %s", cached->why.text);
    json_set(run->record.json, "template", cJSON_CreateFalse());
    json_set_text(run->record.json, "template_fallback", cached->why.text);
    cJSON *fields = cJSON_CreateObject();
    json_set_text(fields, "fallback", cached->why.text);
    run_log(run, "template", fields);
}

void boot_fail(struct run *run, const char *why)
{
    struct error text;
    if (run_is_over(run))
        return;
    error_set(&text,
              "%s. `scant doctor --full` tries this host, and prints what a bug report needs", why);
    run_stop(run, TRIGGER_FAILURE, text.text);
    if (switch_trigger(&run->kill_switch) != TRIGGER_FAILURE)
        return;
    if (!run->console.show)
        console_recall(&run->console, run_show_console_line);
    boot_lose_template(run, true, "the guest did not resume");
}

void boot_await(struct run *run)
{
    /* This clock stands still while the host sleeps, as the boot does. */
    uint64_t deadline = clock_read(CLOCK_MONOTONIC) + ENGINE_BOOT_SECONDS * SECOND;
    while (!run->agent.connected && !run_is_over(run)) {
        if (clock_read(CLOCK_MONOTONIC) < deadline)
            run_step(run, 1000);
        else
            boot_fail(run, "the guest did not finish booting");
    }
}
