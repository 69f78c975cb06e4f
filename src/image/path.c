#include "image/path.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct path path_format(const char *format, ...)
{
    struct path path;
    va_list list;
    va_start(list, format);
    if (vsnprintf(path.text, sizeof path.text, format, list) >= (int)sizeof path.text)
        path.text[0] = '\0';
    va_end(list);
    return path;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct path path_folder(const char *path)
{
    int length = (int)(path_name(path) - path);
    return path_format("%.*s", length > 0 ? length - 1 : 0, path);
}

bool path_read_link(const char *path, struct path *target)
{
    ssize_t length = readlink(path, target->text, sizeof target->text - 1);
    target->text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool path_follow(const char *real, struct path *next)
{
    struct path target;
    if (!path_read_link(real, &target))
        return false;
    *next =
        target.text[0] == '/' ? target : path_format("%s/%s", path_folder(real).text, target.text);
    return true;
}
