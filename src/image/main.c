/* scant-image makes images. It is started by the build and by scant; see request.h. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "image/builtin.h"
#include "image/intake.h"
#include "image/jailed.h"
#include "image/progress.h"
#include "image/tool_cache.h"

/* OUTPUT [BUSYBOX APPLET_LIST]... */
static int job_builtin(char **words, struct error *err)
{
    return builtin_write(words[0], words + 1, err);
}

/* BASE WORKSPACE TOOL..., with "" for no workspace. The result is the image's file. */
static int job_tools(char **words, struct error *err)
{
    struct image_name base;
    AUTO_STRINGS struct strings tools = {0};
    for (char **tool = words + 2; *tool; tool++)
        strings_add(&tools, *tool);
    if (tools.failed)
        return fail_memory(err);
    char file[NAME_MAX + 1];
    if (store_parse_name(words[0], &base, err) < 0 ||
        tool_cache_fill(&base, &tools, *words[1] ? words[1] : NULL, file, err) < 0)
        return -1;
    return fputs(file, stdout) < 0 ? fail_errno(err, "report the image") : 0;
}

static int job_drop_tools(char **words, struct error *err)
{
    (void)words;
    AUTO_CLOSE int folder = store_folder(STORE_TOOLS, err);
    return folder < 0 ? -1 : tool_cache_trim(folder, 0, 0, NULL, err);
}

static const struct {
    const char *name;
    int words_min;
    int (*run)(char **words, struct error *err);
} jobs[] = {
    {"builtin", 1, job_builtin},
    {"tools", 3, job_tools},
    {"drop-tools", 0, job_drop_tools},
    {"import", 3, intake_import},
    {"pull", 2, intake_pull},
    {"keep", 2, intake_keep},
    {"jailed-import", 4, jailed_import},
    {"jailed-unpack", 2, jailed_unpack},
    {"jailed-copy", 1, jailed_copy},
};

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a write past `ulimit -f` then fails like one to a full disk */
    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
        if (argc < 3 + jobs[i].words_min || strcmp(argv[1], jobs[i].name) != 0)
            continue;
        struct error err = {0};
        progress_set_style(argv[2]);
        int result = jobs[i].run(argv + 3, &err);
        progress_clear();
        if (result < 0)
            fputs(err.text, stdout);
        return result < 0 ? EXIT_REFUSED : 0;
    }
    say("this helper is started by scant, not by hand");
    return EXIT_REFUSED;
}
