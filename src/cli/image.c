/* scant image: the named images. Everything heavy is done by the image helper. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/image_list.h"
#include "image/request.h"
#include "image/root.h"
#include "image/store.h"
#include "supervisor/supervisor.h"

static const struct option_spec options[] = {
    {"from", "TAG", "import: which image to take from an archive that holds several"},
    {"file", "DOCKERFILE", "build: follow this file, with the workspace as its context"},
    {"build-arg", "NAME[=VALUE]", "build --file: set an ARG, or copy it from the host"},
    {"target", "STAGE", "build --file: stop at this stage"},
    {"no-cache", NULL, "build --file: even if nothing has changed"},
    {"json", NULL, "ls: print JSON"},
    {"tools", NULL, "rm: remove the cached images that --tool made"},
    {0},
};

/* The image's name goes to stdout, for scripts. */
static int request_image(const char *job, const struct arguments *arguments,
                         const char *const *words, int fd, struct error *err)
{
    AUTO_BUFFER struct buffer name = {0};
    if (image_request(job, arguments_has(arguments, "quiet"), words, fd, &name, err) < 0)
        return -1;
    puts(buffer_text(&name));
    return 0;
}

static int image_import(const struct arguments *arguments, struct error *err)
{
    const char *file = arguments->words[1], *name = arguments_value(arguments, "name");
    const char *from = arguments_value(arguments, "from");
    bool is_stdin = strcmp(file, "-") == 0;
    struct image_name parsed;
    char path[PATH_MAX] = "";
    if (name && store_parse_new_name(name, &parsed, err) < 0)
        return -1;
    if (is_stdin && isatty(STDIN_FILENO))
        return fail(err, "import - reads an archive from stdin, which is a terminal");
    AUTO_CLOSE int input = is_stdin ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_CLOEXEC);
    if (input < 0)
        return fail_errno(err, "open %s", file);
    if (!is_stdin && !realpath(file, path))
        path[0] = '\0'; /* a pipe, such as a shell's <(...) */
    const char *words[] = {path, name ? name : "", from ? from : "", NULL};
    if (request_image("import", arguments, words, input, err) < 0)
        return fail_within(err, "import %s", is_stdin ? "from stdin" : file);
    return 0;
}

static int image_pull(const struct arguments *arguments, struct error *err)
{
    const char *reference = arguments->words[1], *name = arguments_value(arguments, "name");
    const char *words[] = {reference, name ? name : reference, NULL};
    struct image_name parsed;
    if (store_parse_new_name(words[1], &parsed, err) < 0)
        return -1;
    return request_image("pull", arguments, words, -1, err);
}

/* The new image has the variables and the command of the one that it is built on, and nothing of
 * the run's own: --env may hold a secret. */
static char *make_label(const struct plan *plan, struct error *err)
{
    struct root_image root;
    if (root_image_open(&root, plan, -1, err) < 0)
        return NULL;
    AUTO_BUFFER struct buffer source = {0};
    buffer_printf(&source, "build on %s", plan->image);
    for (size_t i = 0; i < plan->tools.count; i++)
        buffer_printf(&source, " + %s", plan->tools.items[i]);
    AUTO_JSON cJSON *label = cJSON_CreateObject();
    bool whole = json_set_strings(label, "env", &root.environment) &&
                 json_set_strings(label, "command", &root.command) &&
                 json_set_text(label, "source", source.data);
    static const char *const kept[] = {"user", "workdir"};
    for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
        if (json_text(root.label, kept[i], NULL))
            whole = whole && json_set_text(label, kept[i], json_text(root.label, kept[i], ""));
    root_image_close(&root);
    char *text = whole ? cJSON_PrintUnformatted(label) : NULL;
    if (!text)
        error_set(err, "out of memory");
    return text;
}

static int explain_status(const char *name, int status)
{
    if (status > 0)
        say("the image %s was not made, because the run ended with status %d", name, status);
    return status;
}

static int read_recipe(struct recipe *recipe, const struct plan *plan,
                       const struct arguments *arguments, struct error *err)
{
    const char *target = arguments_value(arguments, "target");
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *word = arguments->options[i].value;
        if (strcmp(arguments->options[i].spec->name, "build-arg") != 0)
            continue;
        const char *value = strchr(word, '=') ? "" : getenv(word);
        if (!value || word[0] == '=')
            return fail(err, "--build-arg %s has no name, or no value here. Write NAME=VALUE",
                        word);
        strings_printf(&recipe->arguments, "%s%s%s", word, strchr(word, '=') ? "" : "=", value);
    }
    if (recipe->arguments.failed || (target && !(recipe->target = strdup(target))) ||
        (plan->workspace && (!(recipe->top = strdup(plan->workspace)) ||
                             !(recipe->context = strdup(plan->workspace)))))
        return fail_memory(err);
    return recipe_locate(recipe->top, arguments_value(arguments, "file"), &recipe->file, err) < 0
               ? fail_within(err, "--file")
               : 0;
}

static int image_build_file(const struct arguments *arguments, struct error *err)
{
    const char *name = arguments->words[1];
    AUTO_PLAN const struct plan *plan =
        plan_resolve(&(struct plan_sources){.arguments = arguments}, err);
    AUTO_RECIPE struct recipe recipe = {0};
    if (!plan || read_recipe(&recipe, plan, arguments, err) < 0)
        return -1;
    enum build_mode mode = arguments_has(arguments, "no-cache") ? BUILD_ALWAYS : BUILD_IF_CHANGED;
    return explain_status(name, supervisor_build(plan, &recipe, name, mode, err));
}

static int image_build(const struct arguments *arguments, struct error *err)
{
    struct image_name name;
    if (store_parse_new_name(arguments->words[1], &name, err) < 0)
        return -1;
    struct plan_sources sources = {.arguments = arguments, .command = arguments->words + 2};
    AUTO_PLAN const struct plan *plan = plan_resolve(&sources, err);
    AUTO_FREE char *label = plan ? make_label(plan, err) : NULL;
    AUTO_CLOSE int folder = label ? store_folder(STORE_NAMED, err) : -1;
    AUTO_CLOSE int disk = folder < 0 ? -1 : store_scratch(folder, err);
    if (disk < 0)
        return -1;
    int status = supervisor_run(plan, &(struct supervisor_options){.keep_disk = disk}, NULL, err);
    if (status != 0)
        return explain_status(name.text, status);
    const char *words[] = {name.text, label, NULL};
    if (image_request("keep", plan->quiet, words, disk, NULL, err) < 0)
        return fail_within(err, "keep the image %s", name.text);
    if (!plan->quiet)
        say("made the image %s", name.text);
    return 0;
}

static int image_ls(const struct arguments *arguments, struct error *err)
{
    return image_list_print(arguments_has(arguments, "json"), err);
}

static int remove_named(const char *text, struct error *err)
{
    struct image_name name;
    if (store_parse_new_name(text, &name, err) < 0)
        return -1;
    AUTO_CLOSE int folder = store_folder(STORE_NAMED, err);
    if (folder < 0)
        return -1;
    if (store_remove(folder, name.file, err) == 0)
        return 0;
    if (err->code == EWOULDBLOCK)
        return fail(err, "the image %s is in use. See `scant ps`", name.text);
    return err->code == ENOENT ? store_fail_missing(name.text, err) : -1;
}

static int image_rm(const struct arguments *arguments, struct error *err)
{
    bool tools = arguments_has(arguments, "tools");
    if (!tools && arguments->word_count < 2)
        return fail(err, "name the images to remove, or give --tools");
    if (tools && image_request("drop-tools", true, (const char *[]){NULL}, -1, NULL, err) < 0)
        return -1;
    int status = 0;
    for (char **name = arguments->words + 1; *name; name++) {
        if (remove_named(*name, err) < 0) {
            say("%s", err->text);
            status = EXIT_REFUSED;
        }
    }
    return status;
}

static const struct action {
    const char *name, *usage;
    size_t words_min, words_max; /* after the action's name */
    const char *options;         /* a pattern for those that apply */
    int (*run)(const struct arguments *arguments, struct error *err);
    const char *chosen_by; /* an option without which a later row has its name; may be NULL */
} actions[] = {
    {"import", "FILE [--name NAME] [--from TAG]", 1, 1, "@(name|from|quiet)", image_import},
    {"pull", "REFERENCE [--name NAME]", 1, 1, "@(name|quiet)", image_pull},
    {"build", "NAME --file DOCKERFILE [DOORS AND LIMITS]", 1, 1,
     "!(from|json|tools|image|tool|devcontainer|env|copy|mount|user|workdir|apply|allow|continue|"
     "history|repo|identity|follow|same-path)",
     image_build_file, "file"},
    {"build", "NAME [NEEDS] -- COMMAND [ARG...]", 2, ANY_WORDS,
     "!(from|json|tools|build-arg|target|no-cache)", image_build},
    {"ls", "[--json]", 0, 0, "json", image_ls},
    {"rm", "[--tools] [NAME...]", 0, ANY_WORDS, "tools", image_rm},
};

static int run_action(const struct action *action, const struct arguments *arguments,
                      struct error *err)
{
    size_t count = arguments->word_count - 1;
    if (count < action->words_min || count > action->words_max)
        return fail(err, "usage: scant image %s %s", action->name, action->usage);
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *name = arguments->options[i].spec->name;
        if (fnmatch(action->options, name, FNM_EXTMATCH) != 0)
            return fail(err, "--%s does not go with `scant image %s %s`", name, action->name,
                        action->usage);
    }
    return action->run(arguments, err);
}

static int image_main(const struct arguments *arguments, struct error *err)
{
    const char *word = arguments->word_count ? arguments->words[0] : "";
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
        if (strcmp(word, actions[i].name) == 0 &&
            (!actions[i].chosen_by || arguments_has(arguments, actions[i].chosen_by)))
            return run_action(&actions[i], arguments, err);
    return fail(err, "`scant image` goes on with import, pull, build, ls or rm. See its --help");
}

const struct command command_image = {
    .name = "image",
    .usage = "import|pull|build|ls|rm ...",
    .summary = "manage the images that --image names",
    .details =
        "  import FILE [--name NAME] [--from TAG]\n"
        "      an OCI layout, a `docker save` archive or a root file system's tar; - is stdin\n"
        "  pull REFERENCE [--name NAME]\n"
        "      from a registry, with Docker's logins\n"
        "  build NAME [NEEDS] -- COMMAND [ARG...]\n"
        "      run a command as `scant run` would, and keep the root that it leaves\n"
        "  build NAME --file DOCKERFILE [--build-arg NAME=VALUE]... [--target STAGE] [--door "
        "SPEC]...\n"
        "      have buildah follow that file, in a guest\n"
        "  ls [--json]\n"
        "  rm [--tools] [NAME...]\n"
        "\n"
        "For import and pull, --name is the image's name. The other needs are for build.",
    .options = options,
    .takes_needs = true,
    .options_end_at_word = 3,
    .words_max = ANY_WORDS,
    .run = image_main,
};
