/* Makes an image from a Dockerfile. buildah does that in a guest, in a run like any other, and the
 * jailed image helper takes the result from the guest's disk. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/process.h"
#include "guest_protocol.h"
#include "image/path.h"
#include "image/request.h"
#include "image/store.h"
#include "supervisor/build_key.h"
#include "supervisor/supervisor.h"

#define NOTES "recipes" /* a folder of the cache */
#define LAYOUT "/var/tmp/built"
#define EMPTY_FOLDER GUEST_HOME

static void add_option(struct strings *words, const char *name, const struct recipe *recipe,
                       const char *real)
{
    strings_add(words, name);
    recipe_add_guest_path(words, recipe, real);
}

/* Only Docker's format has SHELL and HEALTHCHECK. The guest is the sandbox, so steps share its
 * network, where a door to localhost is too. */
static void make_command(struct strings *words, const struct recipe *recipe,
                         const char *ignore_file)
{
    static const char *const start[] = {"buildah", "build", "--format=docker", "--network=host"};
    for (size_t i = 0; i < ARRAY_SIZE(start); i++)
        strings_add(words, start[i]);
    strings_add(words, "--tag=oci:" LAYOUT);
    for (size_t i = 0; i < recipe->arguments.count; i++)
        strings_printf(words, "--build-arg=%s", recipe->arguments.items[i]);
    if (recipe->target)
        strings_printf(words, "--target=%s", recipe->target);
    if (*ignore_file)
        add_option(words, "--ignorefile", recipe, ignore_file);
    add_option(words, "--file", recipe, recipe->file);
    if (recipe->context)
        recipe_add_guest_path(words, recipe, recipe->context);
    else
        strings_add(words, EMPTY_FOLDER);
}

/* A run takes over its process's signals and streams, and the caller may have one to make next. */
static int run_apart(const struct plan *plan, int disk, struct error *err)
{
    pid_t parent = getpid();
    struct process child = {fork(), -1};
    if (child.pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
            _exit(EXIT_REFUSED);
        silence_fd(STDIN_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        int status =
            supervisor_run(plan, &(struct supervisor_options){.keep_disk = disk}, NULL, err);
        if (status < 0)
            say("%s", err->text);
        _exit(status < 0 ? EXIT_REFUSED : status);
    }
    if (child.pid < 0 || (child.pidfd = process_open(child.pid)) < 0)
        return fail_errno(err, "start the build");
    int status = process_wait(&child);
    return status < 0 ? fail_errno(err, "wait for the build") : status;
}

/* Of the image that has this name now; "" if none has. */
static struct digest stored_digest(const struct image_name *name)
{
    AUTO_LABEL struct label label = {0};
    AUTO_CLOSE int image = store_open(name, &label, &(struct error){0});
    return image < 0 ? (struct digest){""} : label.digest;
}

/* A note has an image's file name, and holds its key and its digest. The key is not in the label,
 * which a guest can read, since it also covers files that are hidden from the guest. */
static struct path note_for(const struct image_name *name, const struct build_key *key)
{
    return path_format("%s %s\n", key->digest.hex, stored_digest(name).hex);
}

static bool is_built(int notes, const struct image_name *name, const struct build_key *key)
{
    AUTO_BUFFER struct buffer text = {0};
    return file_read(notes, name->file, PATH_MAX, &text, &(struct error){0}) == 0 &&
           strcmp(buffer_text(&text), note_for(name, key).text) == 0;
}

static int keep(const struct plan *plan, const struct recipe *recipe, const char *name, int disk,
                struct error *err)
{
    AUTO_JSON cJSON *label = cJSON_CreateObject();
    AUTO_FREE char *text =
        json_set_text(label, "source", path_format("build from %s", recipe->file).text)
            ? cJSON_PrintUnformatted(label)
            : NULL;
    if (!text)
        return fail_memory(err);
    return image_request("keep", plan->quiet, (const char *[]){name, text, LAYOUT, NULL}, disk,
                         NULL, err);
}

int supervisor_build(const struct plan *plan, const struct recipe *recipe, const char *text,
                     enum build_mode mode, struct error *err)
{
    struct image_name name;
    struct build_key key, after;
    if (store_parse_new_name(text, &name, err) < 0 || build_key_make(&key, plan, recipe, err) < 0)
        return -1;
    AUTO_CLOSE int notes = store_folder(NOTES, err);
    if (notes < 0)
        return -1;
    if (mode != BUILD_ALWAYS && is_built(notes, &name, &key)) {
        if (mode == BUILD_IF_CHANGED && !plan->quiet)
            say("the image %s is up to date. --no-cache builds it again", name.text);
        return 0;
    }
    AUTO_FREE char *buildah = program_find("buildah");
    if (!buildah)
        return fail(err, "a Dockerfile is built by buildah, in a guest, and this host has none to "
                         "give it. Install buildah and crun");
    AUTO_STRINGS struct strings command = {0};
    make_command(&command, recipe, key.ignore_file);
    if (command.failed)
        return fail_memory(err);
    AUTO_PLAN const struct plan *own = plan_for_recipe(plan, recipe, command.items, err);
    AUTO_CLOSE int folder = own ? store_folder(STORE_NAMED, err) : -1;
    AUTO_CLOSE int disk = folder < 0 ? -1 : store_scratch(folder, err);
    int status = disk < 0 ? -1 : run_apart(own, disk, err);
    if (status != 0)
        return status;
    unlinkat(notes, name.file, 0);
    if (keep(plan, recipe, name.text, disk, err) < 0)
        return fail_within(err, "keep the image %s", name.text);
    /* If its files changed meanwhile, nobody knows what it was built from. */
    struct path note = note_for(&name, &key);
    if (build_key_make(&after, plan, recipe, err) < 0 ||
        (strcmp(after.digest.hex, key.digest.hex) == 0 &&
         file_replace(notes, name.file, note.text, strlen(note.text), err) < 0))
        return -1;
    if (!plan->quiet)
        say("made the image %s", name.text);
    return 0;
}
