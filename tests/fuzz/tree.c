#include "tree.h"

#include <limits.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHANGES (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE)
#define INSIDE(path) TREE_WORKSPACE "/" path

static const char *const folders[] = {INSIDE("."), INSIDE("d"), INSIDE("d/e")};

int tree_watch_outside(void)
{
    int watcher = inotify_init1(IN_CLOEXEC);
    close(scratch_folder("outside"));
    scratch_write("outside/f", TREE_SECRET, sizeof TREE_SECRET);
    require(inotify_add_watch(watcher, "outside", IN_ALL_EVENTS) >= 0);
    return watcher;
}

int tree_make(void)
{
    int top = scratch_folder(TREE_WORKSPACE);
    require(mkdir(folders[1], 0755) == 0 && mkdir(folders[2], 0755) == 0);
    scratch_write(INSIDE("f"), "top\n", 4);
    scratch_write(INSIDE("d/f"), "inner\n", 6);
    scratch_write(INSIDE("d/.env"), TREE_SECRET, sizeof TREE_SECRET);
    scratch_write(INSIDE(TREE_HIDDEN), TREE_SECRET, sizeof TREE_SECRET);
    require(link(INSIDE("d/f"), INSIDE("d/a")) == 0 && symlink("../outside", INSIDE("l")) == 0 &&
            symlink("../../outside/f", INSIDE("d/l")) == 0 && mkfifo(INSIDE("pipe"), 0644) == 0);
    return top;
}

void tree_watch_workspace(int watcher)
{
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        require(inotify_add_watch(watcher, folders[i], CHANGES) >= 0);
}

void tree_require_untouched(int watcher)
{
    require(!wait_for(watcher, POLLIN, 0));
}

const char *tree_name(struct input *in)
{
    /* seeds_guest.py picks these by their place, so new ones go last. */
    static const char *const names[] = {
        "a",
        "b",
        "d",
        "e",
        "f",
        "l",
        "big",
        TREE_HIDDEN,
        ".env",
        "pipe",
        "",
        ".",
        "..",
        "../outside",
        "l/f",
        "/",
        ".git",
        "user.a",
        "trusted.b",
        "user.",
        "user.scant.requests",
        "\033[2J\n\xff",
        "AGENTS.md",
        "Makefile",
        "trusted.scant.clock",
        "trusted.scant.wanted",
    };
    static char longest[PATH_MAX + 1];
    static const size_t lengths[] = {NAME_MAX, NAME_MAX + 1, PATH_MAX - 1, PATH_MAX};
    unsigned choice = input_choice(in, 256);
    if (!longest[0])
        memset(longest, 'n', PATH_MAX);
    if (choice >= 0xfc)
        return longest + PATH_MAX - lengths[choice - 0xfc];
    return names[choice < ARRAY_SIZE(names) ? choice : choice % 6];
}

uint32_t tree_mode(struct input *in)
{
    static const uint32_t bits[] = {0644, 0755, 0, 07777, 02755, 04644, 0600, 010000644};
    unsigned choice = input_choice(in, 128);
    return (choice & 15) << 12 | bits[choice >> 4];
}
