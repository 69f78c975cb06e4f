/* Starting a VM from a resolved plan. Only scant's own programs do; libscant holds no plans. */
#include <unistd.h>

#include "client/client.h"

struct scant_vm *client_start(const struct plan *plan, struct guest_window window,
                              struct error *err)
{
    AUTO_CONTROL struct control_message request = {{.type = CONTROL_START_PLAN, .window = window}};
    AUTO_STRINGS struct strings secrets = {0};
    if (plan_write(plan, &request.words, &secrets, err) < 0)
        return NULL;
    request.header.number = (uint32_t)request.words.count;
    for (size_t i = 0; i < secrets.count; i++)
        strings_add(&request.words, secrets.items[i]);
    return client_ask_start(&request, plan->lasting, STDERR_FILENO, err);
}
