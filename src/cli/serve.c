#include "serve/serve.h"

#include "cli/command.h"

static int run(const struct arguments *arguments, struct error *err)
{
    static struct serve_settings settings;
    return serve_settings_read(&settings, arguments, err) < 0 ? -1 : serve_run(&settings, err);
}

const struct command command_serve = {
    .name = "serve",
    .usage = "--key-file FILE [--template NAME=MANIFEST]... [NEEDS]",
    .summary = "serve sandboxes to programs that were written for E2B",
    .details =
        "A client chooses a template, and can only narrow it. Needs that are given here apply to "
        "every\n"
        "template. With no --template there is `base`, which has the everyday tools and no door.",
    .options = serve_options,
    .takes_needs = true,
    .run = run,
};
