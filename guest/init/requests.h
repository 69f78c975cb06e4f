/* Does what the supervisor's frames ask, and takes the streams that it opens. It trusts the host.
 */
#pragma once

#include "base/loop.h"

int requests_open(struct loop *loop, struct error *err);
