#include "image/interpreter.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "image/path.h"

#define STEPS_MAX 16

static bool is_inside(const char *workspace, const struct path *path)
{
    char folder[PATH_MAX];
    return realpath(path_folder(path->text).text, folder) && path_is_within(folder, workspace);
}

static bool read_interpreter(struct path *path)
{
    char line[256] = "";
    AUTO_CLOSE int fd = open(path->text, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || pread(fd, line, sizeof line - 1, 0) < 0 || !text_starts_with(line, "#!"))
        return false;
    const char *start = line + 2 + strspn(line + 2, " \t");
    size_t size = strcspn(start, " \t\n");
    *path = path_format("%.*s", (int)size, start);
    return *start == '/' && !memchr(start, '\r', size);
}

void interpreter_advise(struct buffer *flags, const char *workspace, const char *program,
                        bool lacks_same_path)
{
    struct path path = path_format("%s", program);
    bool names_workspace = false;
    int steps = 0;
    for (; steps < STEPS_MAX && is_inside(workspace, &path); steps++) {
        if (path_follow(path.text, &path))
            continue;
        if (!read_interpreter(&path))
            return;
        names_workspace |= path_is_within(path.text, workspace);
    }
    /* The workspace chose this path, and --tool would take a whole folder. */
    struct stat status;
    if (steps == 0 || steps == STEPS_MAX || stat(path.text, &status) < 0 ||
        !S_ISREG(status.st_mode) || access(path.text, X_OK) < 0)
        return;
    buffer_add_text(flags,
                    names_workspace && lacks_same_path ? " --same-path --tool " : " --tool ");
    text_add_shell_word(flags, path.text);
}
