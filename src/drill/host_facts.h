/* What a bug report may say of the host: its kind, and nothing about whose it is. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* Adds scant's version, the CPU's model and count, and the kernel's release. */
void host_facts_describe(struct buffer *out);
/* In each text within `json`, replaces the user's folders by names such as $HOME. */
void host_facts_conceal(cJSON *json);
