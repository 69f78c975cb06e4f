#include "drill/host_facts.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"
#include "engine/engine.h"
#include "protocol/vmm.h"

/* Arm's CPUs have numbers in place of a name. */
static void add_cpu_model(struct buffer *out)
{
    static const char *const fields[] = {"model name", "CPU implementer", "CPU part"};
    FILE *info = fopen("/proc/cpuinfo", "re");
    char line[256];
    while (info && fgets(line, sizeof line, info) && strcmp(line, "\n") != 0) {
        const char *value = strstr(line, ": ");
        for (size_t i = 0; value && i < ARRAY_SIZE(fields); i++)
            if (text_starts_with(line, fields[i]))
                buffer_printf(out, " %.*s", (int)strcspn(value + 2, "\n"), value + 2);
    }
    if (info)
        fclose(info);
}

void host_facts_describe(struct buffer *out)
{
    struct utsname system = {0};
    uname(&system);
    buffer_printf(out, "scant " SCANT_VERSION " on Linux %s, %s, %ld x", system.release,
                  system.machine, sysconf(_SC_NPROCESSORS_ONLN));
    add_cpu_model(out);
}

/* NOLINTNEXTLINE(misc-no-recursion): the JSON is scant's own, and three deep */
static void replace(cJSON *json, const char *folder, const char *name)
{
    for (cJSON *child = json->child; child; child = child->next)
        replace(child, folder, name);
    const char *rest = cJSON_GetStringValue(json);
    if (!rest || !folder || strlen(folder) < 2)
        return;
    AUTO_BUFFER struct buffer text = {0};
    for (const char *found; (found = strstr(rest, folder)); rest = found + strlen(folder))
        buffer_printf(&text, "%.*s%s", (int)(found - rest), rest, name);
    buffer_printf(&text, "%s", rest);
    cJSON_SetValuestring(json, buffer_text(&text));
}

void host_facts_conceal(cJSON *json)
{
    struct error ignored;
    AUTO_FREE char *state = paths_state(NULL, &ignored), *cache = paths_cache(NULL, &ignored);
    AUTO_FREE char *helpers = paths_libexec(VMM_PROGRAM, &ignored);
    AUTO_ENGINE struct engine *engine = engine_choose(ENGINE_QEMU, &ignored);
    AUTO_FREE char *emulator = engine ? strdup(engine_facts(engine).emulator) : NULL;
    replace(json, state, "$STATE");
    replace(json, cache, "$CACHE");
    replace(json, helpers ? dirname(helpers) : NULL, "$LIBEXEC");
    if (emulator)
        replace(json, emulator, basename(emulator));
    replace(json, paths_home(), "$HOME");
}
