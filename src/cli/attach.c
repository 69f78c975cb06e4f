#include <errno.h>
#include <signal.h>

#include "cli/command.h"
#include "cli/interact.h"
#include "terminal/streams.h"

/* `err` says why there is no seat. If that is the run's end, its status is ours. */
static int report_end(const struct scant_vm *vm, struct error *err)
{
    if (err->code != ESRCH)
        return -1;
    say("%s", err->text);
    AUTO_RECORD struct record now = RECORD_NONE;
    if (record_open(&now, scant_id(vm), err) < 0)
        return -1;
    if (record_has_stage(&now))
        say("to see its changes: scant diff %.*s", RECORD_SHORT_ID, now.id);
    return now.status;
}

static int run(const struct arguments *arguments, struct error *err)
{
    signal(SIGPIPE, SIG_IGN);
    AUTO_RECORD struct record found = RECORD_NONE;
    if (record_find_running(&found, arguments->words[0], err) < 0)
        return -1;
    AUTO_VM struct scant_vm *vm = scant_attach(found.id, PUBLIC(err));
    if (!vm)
        return -1;
    struct streams_terminal own = streams_describe();
    AUTO_PROCESS struct scant_process *seat =
        client_take_seat(vm, own.flags ? own.window : (struct guest_window){0}, err);
    if (!seat)
        return report_end(vm, err);
    struct interaction interaction;
    if (interact(vm, seat, own.flags, true, &interaction, err) < 0)
        return -1;
    if (interaction.left || interaction.signal_number) {
        streams_say_left(found.id);
        return interaction.left ? 0 : EXIT_SIGNAL_BASE + interaction.signal_number;
    }
    client_await_seat(seat, err);
    return report_end(vm, err);
}

const struct command command_attach = {
    .name = "attach",
    .usage = "[RUN]",
    .summary = "take the terminal of a run that was detached or left",
    .details =
        "Shows its recent output, and takes it from any other terminal. Ctrl-] and then d leaves "
        "it\ngoing, as closing this terminal does, and Ctrl-] three times trips the kill switch. "
        "When the\nrun ends, the exit status is the run's.",
    .words_max = 1,
    .run = run,
};
