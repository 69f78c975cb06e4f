#include "run/doors.h"

#include "guest_protocol.h"

int doors_start(struct doors **doors, const struct plan *plan, const struct door_host *host,
                int ports[DOORS_MAX], size_t *port_count, struct strings *environment,
                struct error *err)
{
    (void)ports;
    (void)environment;
    *doors = NULL;
    *port_count = 0;
    if (plan->doors)
        return fail(err, "this build cannot open doors yet");
    host->send(host->context, GUEST_DOORS, "", 0);
    return 0;
}

void doors_guest_report(struct doors *doors, const char *kind, const char *text)
{
    (void)doors;
    (void)kind;
    (void)text;
}

cJSON *doors_finish(struct doors *doors)
{
    (void)doors;
    return NULL;
}

void doors_free(struct doors *doors)
{
    (void)doors;
}
