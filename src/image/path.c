#include "image/path.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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
