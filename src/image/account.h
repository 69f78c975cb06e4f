/* Who a run's commands are, by the accounts in its image's label. */
#pragma once

#include "base/json.h"
#include "guest_protocol.h"
#include "plan/plan.h"

struct account {
    struct guest_user ids;
    char name[64], home[256];
};

extern const struct account account_root;

int account_choose(struct account *account, const struct plan *plan, const cJSON *label,
                   struct error *err);
/* Adds a path that a plan has in the usual user's home as it is in this one's; any other as it is.
 */
void account_add_path(struct buffer *out, const struct account *account, const char *path);
