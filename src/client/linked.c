/* What differs when the library is part of one of scant's own programs. */
#include "base/paths.h"
#include "client/client.h"

char *client_find_helper(const char *name, struct error *err)
{
    return paths_libexec(name, err);
}
