/* Starting a VM from a resolved plan. Only scant's own programs do; libscant holds no plans. */
#include <unistd.h>

#include "client/client.h"

struct scant_vm *client_start(const struct plan *plan, struct guest_window window,
                              struct error *err)
{
    AUTO_CONTROL struct control_message request = {{.type = CONTROL_START_PLAN, .window = window}};
    if (control_add_plan(&request, plan, err) < 0)
        return NULL;
    return client_ask_start(&request, plan->lasting, STDERR_FILENO, err);
}
