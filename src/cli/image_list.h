/* `scant image ls`: the built-in images, the named ones, and the cache of tools. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

int image_list_print(bool as_json, struct error *err);
