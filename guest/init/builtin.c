#include "builtin.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"

static const struct {
    const char *name;
    size_t word_count;
    int (*run)(char **words, struct error *err);
} builtins[] = {
    {"read", 4, builtin_read},     {"write", 2, builtin_write},   {"edit", 2, builtin_edit},
    {"list", 2, builtin_list},     {"search", 4, builtin_search}, {"pack", 1, builtin_pack},
    {"unpack", 2, builtin_unpack}, {"status", 2, builtin_status}, {"folder", 1, builtin_folder},
    {"move", 2, builtin_move},     {"remove", 1, builtin_remove}, {"give", 1, builtin_give},
    {"take", 1, builtin_take},     {"watch", 2, builtin_watch},   {"connect", 1, builtin_connect},
    {"usage", 0, builtin_usage},
};

static int dispatch(char **arguments, struct error *err)
{
    size_t count = 0;
    while (arguments[count + 1])
        count++;
    for (size_t i = 0; i < ARRAY_SIZE(builtins); i++)
        if (strcmp(builtins[i].name, arguments[0]) == 0 && builtins[i].word_count == count)
            return builtins[i].run(arguments + 1, err);
    return fail(err, "init has no tool %s that takes %zu words", arguments[0], count);
}

_Noreturn void builtin_run(char **arguments, char **variables)
{
    environ = variables;
    /* No exec closes init's descriptors here. */
    close_range(STDERR_FILENO + 1, ~0u, 0);
    struct error err;
    int result = dispatch(arguments, &err);
    if (fflush(stdout) != 0 && result == 0)
        result = fail_errno(&err, "write the output");
    if (result < 0)
        (void)write_full(STDERR_FILENO, err.text, strlen(err.text));
    _exit(result == 0 ? 0 : err.code > 0 && err.code < EXIT_TRIPPED ? err.code : EINVAL);
}

int builtin_make_parents(char *path, uid_t owner, struct error *err)
{
    int result = 0;
    for (char *slash = path; result == 0 && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        bool made = mkdir(path, 0755) == 0;
        if (made ? owner != BUILTIN_SAME_OWNER && chown(path, owner, owner) < 0 : errno != EEXIST)
            result = fail_errno(err, "make the folder %s", path);
        *slash = '/';
    }
    return result;
}
