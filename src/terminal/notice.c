#include "terminal/notice.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/thread.h"
#include "record/questions.h"

#define LOOK_PERIOD (200 * MILLISECOND)
#define SAVE_TITLE "\033[22;0t"
#define RESTORE_TITLE "\033[23;0t"
#define URL_SHOWN 400

/* It has a thread of its own, since a terminal may stall. */
static struct {
    char folder[PATH_MAX];
    char id[RECORD_SHORT_ID + 1];
    atomic_bool is_stopped, has_title;
} notice;

static void describe(struct buffer *out, const cJSON *question, int count)
{
    const char *url = json_text(question, "url", "");
    buffer_printf(out, "scant: question %.0f%s: %s ", json_number(question, "question", 0),
                  count > 1 ? " and others" : "",
                  json_flag(question, "websocket") ? "WebSocket"
                                                   : json_text(question, "method", ""));
    text_escape(out, url, strnlen(url, URL_SHOWN));
    buffer_printf(out, " (scant door ls %s)", notice.id);
}

static void show(const cJSON *list, double newest_shown)
{
    AUTO_BUFFER struct buffer out = {0};
    const cJSON *question;
    int count = cJSON_GetArraySize(list);
    if (!isatty(STDERR_FILENO)) {
        cJSON_ArrayForEach (question, list) {
            if (json_number(question, "question", 0) <= newest_shown)
                continue;
            describe(&out, question, 1);
            buffer_add_text(&out, "\n");
        }
    } else if (count > 0) {
        question = cJSON_GetArrayItem(list, count - 1);
        buffer_printf(&out, "%s\033]2;",
                      atomic_exchange(&notice.has_title, true) ? "" : SAVE_TITLE);
        describe(&out, question, count);
        buffer_printf(&out, "\033\\%s",
                      json_number(question, "question", 0) > newest_shown ? "\a" : "");
    } else if (atomic_exchange(&notice.has_title, false)) {
        buffer_add_text(&out, "\033]2;\033\\" RESTORE_TITLE);
    }
    (void)write_full(STDERR_FILENO, out.data, out.size);
}

static void *watch_questions(void *unused)
{
    double newest = 0;
    for (int count = 0; !notice.is_stopped; clock_sleep(LOOK_PERIOD)) {
        AUTO_JSON cJSON *list = record_read_questions(notice.folder);
        int now = cJSON_GetArraySize(list);
        double last = json_number(cJSON_GetArrayItem(list, now - 1), "question", 0);
        if (now != count || last > newest)
            show(list, newest);
        count = now;
        newest = last > newest ? last : newest;
    }
    return unused;
}

void notice_start(const struct record *record)
{
    sigset_t all, before;
    pthread_t thread;
    if (faccessat(record->dir, RECORD_QUESTIONS, F_OK, 0) < 0)
        return;
    text_copy(notice.folder, sizeof notice.folder, record->path);
    text_copy(notice.id, sizeof notice.id, record->id);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    thread_start(&thread, watch_questions, NULL, &(struct error){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void notice_stop(void)
{
    notice.is_stopped = true;
    if (notice.has_title && wait_for(STDERR_FILENO, POLLOUT, 100))
        show(NULL, 0);
}
