#include "events.h"

#include <string.h>

#include "base/buffer.h"
#include "channel.h"
#include "guest_protocol.h"

static bool watching;
static struct buffer batch, latest;
/* The last program that was noted; and at the restart, that one and the host's count. */
static uint32_t last_program, last_unknown, hosts_count;

bool events_are_on(void)
{
    return watching;
}

void events_begin(void)
{
    watching = true;
}

void events_restart(uint32_t programs)
{
    last_unknown = last_program;
    hosts_count = programs;
    buffer_free(&batch);
    buffer_free(&latest);
}

static uint32_t for_host(uint32_t program)
{
    return program > last_unknown ? program - last_unknown + hosts_count : 0;
}

void events_send(void)
{
    if (batch.size > 0)
        channel_send(GUEST_EVENTS, 0, batch.data, batch.size);
    if (batch.failed)
        buffer_free(&batch);
    buffer_resize(&batch, 0);
}

void events_note_packed(struct guest_event event, const char *texts)
{
    size_t size = sizeof event + event.size;
    if (event.kind == GUEST_EVENT_PROGRAM) {
        last_program = event.program;
        event.number = for_host(event.number);
    }
    event.program = for_host(event.program);
    if (event.kind != GUEST_EVENT_DROPPED && latest.size == size &&
        memcmp(latest.data, &event, sizeof event) == 0 &&
        memcmp(latest.data + sizeof event, texts, event.size) == 0)
        return;
    buffer_resize(&latest, 0);
    buffer_add(&latest, &event, sizeof event);
    buffer_add(&latest, texts, event.size);
    if (batch.size + size > GUEST_REPLY_MAX)
        events_send();
    if (latest.failed)
        buffer_free(&latest);
    buffer_add(&batch, latest.data, latest.size);
}

void events_note(struct guest_event event, const char *const *texts)
{
    AUTO_BUFFER struct buffer packed = {0};
    for (; texts && *texts; texts++)
        buffer_add(&packed, *texts, strlen(*texts) + 1);
    event.size = (uint32_t)packed.size;
    if (packed.failed)
        event = (struct guest_event){GUEST_EVENT_DROPPED, .number = 1};
    events_note_packed(event, buffer_text(&packed));
}
