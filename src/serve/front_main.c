/* scant-serve: the jailed front of `scant serve`. */
#include <malloc.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "jail/jail.h"
#include "serve/front.h"

#define ARENAS 4 /* or each thread would keep one */

static int start(const struct strings *words, struct error *err)
{
    struct sockaddr_storage place;
    socklen_t size = sizeof place;
    char port[NI_MAXSERV];
    if (words->count < 2 || getsockname(FRONT_FD_LISTENER, (void *)&place, &size) < 0 ||
        getnameinfo((void *)&place, size, NULL, 0, port, sizeof port, NI_NUMERICSERV) != 0)
        return fail(err, "this helper is started by scant, not by hand");
    front_settings = (struct front_settings){words->items[0], words->items[1], words->items + 2};
    snprintf(front_settings.domain, sizeof front_settings.domain, "%s:%s",
             words->items[2] ? words->items[2] : "localhost", port);
    tzset();
    if (jail_enter(&jail_filter_serve, NULL, 0, err) < 0)
        return -1;
    if (!front_open(FRONT_FD_LISTENER))
        return fail(err,
                    *words->items[0]
                        ? "the TLS certificate and key cannot be used, or do not belong together"
                        : "libmicrohttpd did not start");
    return 0;
}

int main(void)
{
    static struct control_message settings;
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, ARENAS);
    if (control_receive(FRONT_FD_LINK, &settings, &err) < 0 || start(&settings.words, &err) < 0) {
        say("%s", err.text);
        control_send_text(FRONT_FD_LINK, CONTROL_REFUSED, err.text, &(struct error){0});
        return EXIT_REFUSED;
    }
    control_send_text(FRONT_FD_LINK, CONTROL_DONE, "", &err);
    for (;; clock_sleep(SECOND))
        front_sweep();
}
