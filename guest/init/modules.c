#include "modules.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "disk.h"
#include "guest_protocol.h"

#define INDEX_SIZE 65536
#define MODULES_MAX 256
#define START ((off_t)(GUEST_MODULES_BLOCK * GUEST_BLOCK_SIZE))

struct module {
    char *name, *needs, *aliases;
    unsigned long offset, size;
    bool is_tried;
};

static struct module modules[MODULES_MAX];
static size_t count;
static int disk;

int modules_offer(struct error *err)
{
    AUTO_CLOSE int setting = open("/proc/sys/kernel/modprobe", O_WRONLY | O_CLOEXEC);
    if (write_full(setting, MODULES_LOADER, strlen(MODULES_LOADER)) < 0 ||
        mknod("/dev/loop-control", S_IFCHR | 0600, makedev(10, 237)) < 0 ||
        mkdir("/dev/net", 0755) < 0 || mknod("/dev/net/tun", S_IFCHR | 0666, makedev(10, 200)) < 0)
        return fail_errno(err, "offer the kernel's modules");
    return 0;
}

int modules_bar(struct error *err)
{
    AUTO_CLOSE int setting = open("/proc/sys/kernel/modprobe", O_WRONLY | O_CLOEXEC);
    return write_full(setting, "\n", 1) < 0 ? fail_errno(err, "bar the kernel's modules") : 0;
}

static int read_index(struct error *err)
{
    static char text[INDEX_SIZE + 1];
    disk = open(DISK_DEVICE, O_RDONLY | O_CLOEXEC);
    if (disk < 0 || pread_full(disk, text, INDEX_SIZE, START) != INDEX_SIZE)
        return fail_errno(err, "read the list of modules");
    for (char *rest = text, *line; count < MODULES_MAX && (line = strsep(&rest, "\n"));) {
        char *fields[4];
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
            fields[i] = strsep(&line, " ");
        if (line)
            modules[count++] =
                (struct module){fields[0], fields[3], line, strtoul(fields[1], NULL, 10),
                                strtoul(fields[2], NULL, 10)};
    }
    return count > 0 ? 0 : fail(err, "this scant was built without the kernel's modules");
}

/* In a module's name, a dash is an underscore. */
static bool answers_to(const struct module *module, const char *name)
{
    size_t same = 0;
    while (name[same] && module->name[same] == (name[same] == '-' ? '_' : name[same]))
        same++;
    bool matches = !name[same] && !module->name[same];
    AUTO_FREE char *aliases = strdup(module->aliases);
    for (char *rest = aliases, *alias; !matches && (alias = strsep(&rest, " "));)
        matches = *alias && fnmatch(alias, name, 0) == 0;
    return matches;
}

static int load_named(const char *name, struct error *err);

static int load(struct module *module, struct error *err)
{
    if (module->is_tried)
        return 0;
    module->is_tried = true;
    for (char *rest = module->needs, *name; (name = strsep(&rest, ","));)
        if (*name && load_named(name, err) < 0)
            return -1;
    char state[128];
    snprintf(state, sizeof state, "/sys/module/%s/initstate", module->name);
    AUTO_CLOSE int known = open(state, O_RDONLY | O_CLOEXEC);
    if (known >= 0 && read(known, state, 1) == 1 && state[0] == 'l') /* "live" */
        return 0;
    AUTO_FREE char *image = malloc(module->size);
    if (!image || pread_full(disk, image, module->size, START + (off_t)module->offset) < 0 ||
        (syscall(SYS_init_module, image, module->size, "") < 0 && errno != EEXIST))
        return fail_errno(err, "load %s", module->name);
    return 0;
}

static int load_named(const char *name, struct error *err)
{
    bool found = false;
    for (struct module *module = modules; module < modules + count; module++) {
        if (!answers_to(module, name))
            continue;
        if (load(module, err) < 0)
            return -1;
        found = true;
    }
    return found ? 0 : fail(err, "the guest's kernel has no module %s", name);
}

int modules_main(char **words)
{
    struct error err;
    int result = read_index(&err);
    for (; result == 0 && *words; words++)
        if (**words != '-')
            result = load_named(*words, &err);
    if (result < 0)
        fprintf(stderr, "modprobe: %s\n", err.text);
    return result < 0;
}
