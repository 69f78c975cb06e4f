#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"

static bool holding;
static struct buffer held;

/* stderr may be shared with other programs, so it cannot be made non-blocking itself. */
static ssize_t write_without_waiting(const char *data, size_t size)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) < 0 || !wait_for(STDERR_FILENO, POLLOUT, 0))
        return -1;
    if (S_ISSOCK(status.st_mode))
        return send(STDERR_FILENO, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (S_ISREG(status.st_mode))
        return write(STDERR_FILENO, data, size);
    AUTO_CLOSE int own = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return own < 0 ? -1 : write(own, data, size);
}

void say_hold(bool hold)
{
    holding = hold;
    ssize_t put = held.size > 0 && hold ? write_without_waiting(held.data, held.size) : 0;
    if (put > 0)
        buffer_drop_front(&held, (size_t)put);
    if (hold)
        return;
    (void)write_full(STDERR_FILENO, held.data, held.size);
    buffer_free(&held);
}

void say(const char *format, ...)
{
    char text[2 * ERROR_TEXT_MAX];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);
    AUTO_BUFFER struct buffer line = {0};
    struct termios modes;
    bool is_raw = holding && tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_oflag & OPOST);
    buffer_add_text(&line, "scant: ");
    text_escape(&line, text, strlen(text));
    buffer_add_text(&line, is_raw ? "\r\n" : "\n");
    if (!holding) {
        (void)write_full(STDERR_FILENO, line.data, line.size);
        return;
    }
    if (held.size < MIB)
        buffer_add(&held, line.data, line.size);
    say_hold(true);
}
