#include "image/root.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/paths.h"
#include "image/request.h"
#include "image/stamps.h"
#include "image/store.h"

/* Another scant's trimming can remove a new image before this one has opened it. */
#define BUILD_ATTEMPTS 3

/* A bare word that names no image is more likely a slip than a wish to reach a registry. */
static int open_named(const struct plan *plan, const char *given, struct image_name *name,
                      struct label *label, struct error *err)
{
    if (store_parse_name(given, name, err) < 0)
        return -1;
    int fd = store_open(name, label, err);
    if (fd >= 0 || err->code != ENOENT)
        return fd;
    /* A pull would call a host of that file's choosing, with the user's logins. */
    if (plan->devcontainer.names_image)
        return fail(err, "%s names an image that is not here. If you want it: scant image pull %s",
                    plan->devcontainer.path, name->text);
    if (!strpbrk(given, ":/@"))
        return store_fail_missing(given, err);
    if (!plan->quiet)
        say("pulling the image %s, which is not here yet", given);
    if (image_request("pull", plan->quiet, (const char *[]){given, given, NULL}, -1, NULL, err) < 0)
        return -1;
    return store_open(name, label, err);
}

/* The helper starts in another folder, so it is given whole paths. */
static int list_tools(const struct plan *plan, struct strings *tools, struct error *err)
{
    for (size_t i = 0; i < plan->tools.count; i++) {
        const char *tool = plan->tools.items[i];
        char here[PATH_MAX];
        if (tool[0] == '/' || (!strchr(tool, '/') && tool[strspn(tool, ".")]))
            strings_add(tools, tool);
        else if (getcwd(here, sizeof here))
            strings_printf(tools, "%s/%s", here, tool);
        else
            return fail_errno(err, "--tool %s: find the current folder", tool);
    }
    return tools->failed ? fail_memory(err) : 0;
}

static int open_if_current(const struct tool_request *request, struct label *label)
{
    struct error ignored;
    AUTO_BUFFER struct buffer name = {0};
    buffer_printf(&name, STORE_TOOLS "/%s", stamps_file(request).name);
    AUTO_FREE char *path = paths_cache(buffer_text(&name), &ignored);
    AUTO_JSON cJSON *json = path ? json_read_file(AT_FDCWD, path, STAMPS_FILE_MAX, &ignored) : NULL;
    if (json_number(json, "version", 0) != STAMPS_VERSION ||
        !stamps_hold(cJSON_GetObjectItemCaseSensitive(json, "stamps"), request->workspace))
        return -1;
    return store_open_file(STORE_TOOLS, json_text(json, "image", ""), label, &ignored);
}

static int build_and_open(const struct tool_request *request, const char *base, bool quiet,
                          struct label *label, struct error *err)
{
    AUTO_STRINGS struct strings words = {0};
    strings_add(&words, base);
    strings_add(&words, request->workspace ? request->workspace : "");
    for (size_t i = 0; i < request->tools->count; i++)
        strings_add(&words, request->tools->items[i]);
    if (words.failed)
        return fail_memory(err);
    for (int attempt = 1;; attempt++) {
        AUTO_BUFFER struct buffer file = {0};
        if (image_request("tools", quiet, (const char *const *)words.items, -1, &file, err) < 0)
            return -1;
        int fd = store_open_file(STORE_TOOLS, buffer_text(&file), label, err);
        if (fd >= 0 || err->code != ENOENT || attempt == BUILD_ATTEMPTS)
            return fd;
    }
}

/* Replaces the base image's label with that of the image which has the tools too. */
static int open_with_tools(const struct plan *plan, const char *base, struct label *label,
                           struct error *err)
{
    AUTO_STRINGS struct strings tools = {0};
    if (list_tools(plan, &tools, err) < 0)
        return -1;
    struct tool_request request = {&tools, plan->workspace, label->digest};
    label_free(label);
    int fd = open_if_current(&request, label);
    if (fd < 0 && (fd = build_and_open(&request, base, plan->quiet, label, err)) < 0)
        return -1;
    futimens(fd, NULL); /* the cache drops what was used longest ago */
    const char *tool = json_text(label->json, "shell_for", NULL);
    if (tool && !plan->quiet)
        say("the image %s has no shell, but --tool %s needs one, so this guest has one", base,
            tool);
    return fd;
}

static int choose_folder(struct root_image *image, const char *wanted, struct error *err)
{
    if (wanted && strcmp(wanted, PLAN_IMAGES_OWN) == 0) {
        if (!json_text(image->label, "passwd", NULL))
            return fail(err,
                        "the image was stored without its WorkingDir. Import, pull or build it "
                        "again, or name the folder");
        wanted = json_text(image->label, "workdir", "/");
    }
    return wanted && !(image->folder = strdup(wanted)) ? fail_memory(err) : 0;
}

static int open_for_plan(const struct plan *plan, struct label *label, struct error *err)
{
    struct image_name name;
    AUTO_CLOSE int base = open_named(plan, plan->image ? plan->image : "base", &name, label, err);
    return base >= 0 && plan->tools.count ? open_with_tools(plan, name.text, label, err)
                                          : take_fd(&base);
}

int root_image_open(struct root_image *image, const struct plan *plan, int given, struct error *err)
{
    AUTO_LABEL struct label label = {0};
    *image = (struct root_image){.fd = given >= 0 ? given : open_for_plan(plan, &label, err)};
    if (image->fd < 0 || (given >= 0 && label_read(given, &label, err) < 0))
        return -1;
    label_strings(label.json, "env", &image->environment);
    label_strings(label.json, "command", &image->command);
    image->digest = label.digest;
    image->has_shell = json_flag(label.json, "shell");
    image->label = take_pointer(&label.json);
    if (image->environment.failed || image->command.failed)
        error_set(err, "out of memory");
    else if (account_choose(&image->account, plan, image->label, err) == 0 &&
             choose_folder(image, plan->workdir, err) == 0)
        return 0;
    root_image_close(image);
    return -1;
}

void root_image_close(struct root_image *image)
{
    close_fd(&image->fd);
    strings_free(&image->environment);
    strings_free(&image->command);
    free(take_pointer(&image->folder));
    cJSON_Delete(take_pointer(&image->label));
}
