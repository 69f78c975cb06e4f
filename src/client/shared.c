/* What differs when the library is loaded into someone else's program. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "client/client.h"

static char own_folder[PATH_MAX];

/* At load time, because the library's path may be relative to a folder that the program leaves. */
__attribute__((constructor)) static void find_own_folder(void)
{
    Dl_info info;
    if (dladdr(own_folder, &info) && realpath(info.dli_fname, own_folder))
        *strrchr(own_folder, '/') = '\0';
}

char *client_find_helper(const char *name, struct error *err)
{
    /* In a build tree, under lib, under lib/ARCHITECTURE, and where it was meant to be installed.
     */
    static const char *const places[] = {"/src/libexec", "/../" SCANT_LIBEXEC,
                                         "/../../" SCANT_LIBEXEC, SCANT_LIBEXEC_INSTALLED};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        char *path;
        if (asprintf(&path, "%s%s/%s", i + 1 < ARRAY_SIZE(places) ? own_folder : "", places[i],
                     name) < 0)
            break;
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    error_set(err, "cannot find %s in a libexec folder near %s. Build or install scant again", name,
              own_folder);
    return NULL;
}

/* The linker sends every use of say here. */
void __wrap_say(const char *format, ...);
void __wrap_say(const char *format, ...)
{
    (void)format;
}
