#include <string.h>

#include "base/text.h"
#include "vmm/vmm.h"

void vmm_report_with(uint32_t type, const char *kind, const char *text,
                     const struct message_fds *fds)
{
    struct vmm_event event = {.type = type};
    text_copy(event.kind, sizeof event.kind, kind);
    text_copy(event.text, sizeof event.text, text);
    message_send(VMM_FD_CONTROL, &event, offsetof(struct vmm_event, text) + strlen(event.text), fds,
                 0);
}

void vmm_report(uint32_t type, const char *kind, const char *text)
{
    vmm_report_with(type, kind, text, NULL);
}
