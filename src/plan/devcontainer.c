/* Reads a devcontainer.json, as containers.dev specifies it. Its writer may be hostile: what would
 * act on the host, or give the guest more, is left out, and the plan lists that. */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <regex.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest_protocol.h"
#include "plan/draft.h"
#include "plan/manifest.h"
#include "plan/manifest_text.h"

#define DOCKERFILE_MAX MIB
#define LEFT_OUT_MAX 64
#define MEMBERS_MAX 1000 /* of one object */
#define BUILT_PREFIX "devcontainer-"
/* The keys that are taken, and those that are only for editors. */
#define KNOWN_KEYS                                                                                 \
    "@(image|build|dockerFile|context|@(container|remote)@(Env|User)|"                             \
    "@(onCreate|updateContent|postCreate|postStart)Command|"                                       \
    "$schema|name|customizations|settings|extensions)"

struct reader {
    struct plan *plan;
    struct devcontainer *into;
    const cJSON *json;
    char *folder;
};

static const cJSON *member(const cJSON *object, const char *key)
{
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNull(value) ? NULL : value;
}

static void leave_out(const struct reader *reader, const char *prefix, const char *what)
{
    struct strings *list = &reader->into->left_out;
    struct error text;
    error_set(&text, "%s%.80s", prefix, what);
    if (list->count < LEFT_OUT_MAX && !strings_has(list, text.text))
        strings_add(list, text.text);
}

/* Returns false if the text wants a variable of the host's, and gives no default for it. */
static bool expand(const struct reader *reader, const char *text, struct buffer *out)
{
    const char *guest = plan_guest_workspace(reader->plan), *host = reader->plan->workspace;
    const char *const known[][2] = {
        {"${containerWorkspaceFolder}", guest},
        {"${localWorkspaceFolder}", guest},
        {"${containerWorkspaceFolderBasename}", basename(guest)},
        {"${localWorkspaceFolderBasename}", basename(host ? host : guest)},
    };
    bool is_whole = true;
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));) {
        char word[PATH_MAX];
        text_copy(word, min_u64(sizeof word, (size_t)(end - start) + 2), start);
        buffer_add(out, text, (size_t)(start - text));
        text = end + 1;
        size_t i = 0;
        while (i < ARRAY_SIZE(known) && strcmp(word, known[i][0]) != 0)
            i++;
        if (i < ARRAY_SIZE(known)) {
            buffer_add_text(out, known[i][1]);
        } else if (text_starts_with(word, "${localEnv:") || text_starts_with(word, "${env:")) {
            const char *name = strchr(start, ':') + 1, *fallback = name + strcspn(name, ":}");
            leave_out(reader, "", word);
            is_whole = is_whole && fallback < end;
            if (fallback < end)
                buffer_add(out, fallback + 1, (size_t)(end - fallback - 1));
        } else {
            buffer_add(out, start, (size_t)(text - start));
        }
    }
    buffer_add_text(out, text);
    return is_whole;
}

/* Leaves `*out` as it is if there is no such member. */
static int take_text(const struct reader *reader, const cJSON *object, const char *key, char **out,
                     struct error *err)
{
    const cJSON *value = member(object, key);
    AUTO_BUFFER struct buffer text = {0};
    if (value && !cJSON_IsString(value))
        return fail(err, "\"%s\" must be a string in double quotes", key);
    if (!value || !expand(reader, value->valuestring, &text) || text.size == 0)
        return text.failed ? fail_memory(err) : 0;
    free(*out);
    *out = take_pointer(&text.data);
    return 0;
}

static int take_variables(const struct reader *reader, const cJSON *object, const char *key,
                          struct strings *out, struct error *err)
{
    const cJSON *variables = member(object, key), *item;
    if (variables && !cJSON_IsObject(variables))
        return fail(err, "\"%s\" must be an object, such as {\"NAME\": \"value\"}", key);
    if (cJSON_GetArraySize(variables) > MEMBERS_MAX)
        return fail(err, "\"%s\" has more than the limit of %d members", key, MEMBERS_MAX);
    cJSON_ArrayForEach (item, variables) {
        AUTO_BUFFER struct buffer assignment = {0};
        buffer_printf(&assignment, "%s=", item->string);
        if (!*item->string || strchr(item->string, '=') || cJSON_IsArray(item) ||
            cJSON_IsObject(item))
            return fail(err, "\"%s\" in \"%s\" is not a variable's name with a string",
                        item->string, key);
        if (cJSON_IsNumber(item) || cJSON_IsBool(item))
            json_format(&assignment, item);
        else if (cJSON_IsNull(item) || !expand(reader, item->valuestring, &assignment))
            continue;
        strings_add(out, buffer_text(&assignment));
        out->failed |= assignment.failed;
    }
    return out->failed ? fail_memory(err) : 0;
}

/* A string is for the shell, a list is a program's words, and an object has several of those. */
static int take_command(const struct reader *reader, const char *key, const cJSON *value,
                        bool is_part, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    const cJSON *item;
    bool fits =
        cJSON_IsString(value) || cJSON_IsArray(value) || (cJSON_IsObject(value) && !is_part);
    if (cJSON_IsString(value))
        expand(reader, value->valuestring, &line);
    cJSON_ArrayForEach (item, value) {
        AUTO_BUFFER struct buffer word = {0};
        if (fits && cJSON_IsObject(value) && take_command(reader, key, item, true, err) < 0)
            return -1;
        if (cJSON_IsObject(value) || !(fits = fits && cJSON_IsString(item)))
            continue;
        expand(reader, item->valuestring, &word);
        buffer_add_text(&line, line.size ? " " : "");
        text_add_shell_word(&line, buffer_text(&word));
    }
    if (!fits)
        return fail(err, "\"%s\" must be a string, a list of strings, or an object of those", key);
    if (line.size > 0) {
        strings_add(&reader->into->commands, key);
        strings_add(&reader->into->commands, line.data);
    }
    return line.failed || reader->into->commands.failed ? fail_memory(err) : 0;
}

static int locate(const struct reader *reader, const char *named, char **real, struct error *err)
{
    const char *workspace = reader->plan->workspace;
    const char *below = workspace ? path_below(named, plan_guest_workspace(reader->plan)) : NULL;
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/%s",
                  below           ? workspace
                  : *named == '/' ? ""
                                  : reader->folder,
                  below ? below : named);
    return recipe_locate(NULL, buffer_text(&path), real, err);
}

static int fail_outside(const char *path, struct error *err)
{
    return fail(err,
                "%s is outside the workspace, and a build reads nothing else. Move it there, or "
                "name a folder that holds it with --workspace",
                path);
}

/* Most take nothing from a context that is the whole project. They are then given none, and are
 * not built again at every edit. */
static int drop_unused_context(struct recipe *recipe, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    regex_t uses;
    if (file_read_plain(AT_FDCWD, recipe->file, DOCKERFILE_MAX, &text, err) < 0)
        return -1;
    if (regcomp(&uses, "^[ \t]*(copy|add|onbuild)|--mount", REG_EXTENDED | REG_ICASE | REG_NEWLINE))
        return fail_memory(err);
    if (regexec(&uses, buffer_text(&text), 0, NULL, 0) != 0)
        free(take_pointer(&recipe->context));
    regfree(&uses);
    return 0;
}

/* There is one image for each file and each view of the workspace. */
static int name_built_image(struct plan *plan, struct error *err)
{
    AUTO_BUFFER struct buffer facts = {0}, name = {0};
    buffer_add_text(&facts, plan->devcontainer.path);
    for (size_t i = 0; i < plan->hide.count; i++)
        buffer_printf(&facts, "%chide %s", 0, plan->hide.items[i]);
    for (size_t i = 0; i < plan->only.count; i++)
        buffer_printf(&facts, "%conly %s", 0, plan->only.items[i]);
    buffer_printf(&name, BUILT_PREFIX "%.16s", digest_of(buffer_text(&facts), facts.size).hex);
    return facts.failed ? fail_memory(err) : plan_set(plan, "image", buffer_text(&name), NULL, err);
}

static int take_build(const struct reader *reader, const char *file, struct error *err)
{
    const cJSON *build = member(reader->json, "build"), *item;
    const char *workspace = reader->plan->workspace;
    struct recipe *recipe = &reader->into->recipe;
    AUTO_FREE char *context = NULL;
    cJSON_ArrayForEach (item, build)
        if (item->string &&
            fnmatch("@(docker[fF]ile|context|target|args)", item->string, FNM_EXTMATCH) != 0)
            leave_out(reader, "build.", item->string);
    if (workspace && !(recipe->top = strdup(workspace)))
        return fail_memory(err);
    if (take_text(reader, reader->json, "context", &context, err) < 0 ||
        take_text(reader, build, "context", &context, err) < 0 ||
        take_text(reader, build, "target", &recipe->target, err) < 0 ||
        take_variables(reader, build, "args", &recipe->arguments, err) < 0 ||
        locate(reader, file, &recipe->file, err) < 0 ||
        locate(reader, context ? context : ".", &recipe->context, err) < 0)
        return -1;
    /* A file that is not the workspace's may have its Dockerfile beside it. */
    if (!path_is_within(recipe->file, reader->folder) && !path_is_within(recipe->file, workspace))
        return fail_outside(recipe->file, err);
    if (drop_unused_context(recipe, err) < 0)
        return -1;
    if (recipe->context && !path_is_within(recipe->context, workspace))
        return fail_outside(recipe->context, err);
    return name_built_image(reader->plan, err);
}

static int take_image(const struct reader *reader, struct error *err)
{
    const cJSON *build = member(reader->json, "build");
    AUTO_FREE char *file = NULL;
    if (reader->plan->image)
        return 0;
    if (take_text(reader, reader->json, "dockerFile", &file, err) < 0 ||
        take_text(reader, build, "dockerFile", &file, err) < 0 ||
        take_text(reader, build, "dockerfile", &file, err) < 0)
        return -1;
    if (file)
        return take_build(reader, file, err);
    if (take_text(reader, reader->json, "image", &reader->plan->image, err) < 0)
        return -1;
    if (!(reader->into->names_image = reader->plan->image != NULL))
        return fail(err,
                    "it has no \"image\" and no \"build\" with a \"dockerfile\"%s. Name an "
                    "image with --image",
                    member(reader->json, "dockerComposeFile") ? ", and scant reads no compose file"
                                                              : "");
    const char *built = strcasestr(reader->plan->image, BUILT_PREFIX);
    if (built && strspn(built + strlen(BUILT_PREFIX), "0123456789abcdefABCDEF") >= 16)
        return fail(err,
                    "it names the image of another dev container. To allow that, pass --image");
    return 0;
}

static int take_all(const struct reader *reader, struct error *err)
{
    static const char *const commands[] = {"onCreateCommand", "updateContentCommand",
                                           "postCreateCommand", "postStartCommand"};
    const cJSON *json = reader->json, *item;
    struct devcontainer *into = reader->into;
    if (cJSON_GetArraySize(json) > MEMBERS_MAX)
        return fail(err, "it has more than the limit of %d keys", MEMBERS_MAX);
    cJSON_ArrayForEach (item, json) {
        if (cJSON_GetObjectItemCaseSensitive(json, item->string) != item)
            return fail(err, "\"%s\" is given twice. Keep one", item->string);
        if (fnmatch(KNOWN_KEYS, item->string, FNM_EXTMATCH) != 0)
            leave_out(reader, "", item->string);
    }
    if (take_image(reader, err) < 0 ||
        take_text(reader, json, "containerUser", &into->user, err) < 0 ||
        take_text(reader, json, "remoteUser", &into->user, err) < 0 ||
        take_variables(reader, json, "containerEnv", &into->variables, err) < 0 ||
        take_variables(reader, json, "remoteEnv", &into->variables, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if ((item = member(json, commands[i])) &&
            take_command(reader, commands[i], item, false, err) < 0)
            return -1;
    return into->left_out.failed ? fail_memory(err) : 0;
}

int devcontainer_load(struct plan *plan, struct error *err)
{
    struct devcontainer *into = &plan->devcontainer;
    struct stat status;
    if (recipe_locate(plan->workspace, into->path, &into->path, err) < 0)
        return fail_within(err, "--devcontainer");
    if (stat(into->path, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(err, "--devcontainer %s is not a file. Name the devcontainer.json", into->path);
    AUTO_MANIFEST_TEXT struct manifest_text file = {0};
    if (manifest_text_read(&file, into->path, MANIFEST_SIZE_MAX, err) < 0)
        return -1;
    if (file.text.data)
        json_blank_extras(file.text.data);
    const char *stop = buffer_text(&file.text);
    AUTO_JSON cJSON *json = cJSON_ParseWithOpts(stop, &stop, true);
    if (!cJSON_IsObject(json)) {
        error_set(err, json ? "it must hold one object, in braces"
                            : "this is not JSON with comments. Look here for a missing comma, "
                              "bracket or plain double quote");
        return manifest_text_blame(&file, json ? buffer_text(&file.text) : stop, err);
    }
    AUTO_FREE char *folder = strndup(into->path, (size_t)(strrchr(into->path, '/') - into->path));
    if (!folder)
        return fail_memory(err);
    return take_all(&(struct reader){plan, into, json, folder}, err) < 0
               ? fail_within(err, "%s", into->path)
               : 0;
}

cJSON *devcontainer_describe(const struct devcontainer *devcontainer)
{
    if (!devcontainer->path)
        return cJSON_CreateNull();
    AUTO_STRINGS struct strings names = {0}, commands = {0};
    for (size_t i = 0; i < devcontainer->variables.count; i++) {
        const char *assignment = devcontainer->variables.items[i];
        strings_printf(&names, "%.*s", (int)strcspn(assignment, "="), assignment);
    }
    for (size_t i = 1; i < devcontainer->commands.count; i += 2)
        strings_add(&commands, devcontainer->commands.items[i]);
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    bool whole = !names.failed && !commands.failed &&
                 json_set_text(json, "file", devcontainer->path) &&
                 json_set_text(json, "dockerfile", devcontainer->recipe.file) &&
                 json_set_text(json, "user", devcontainer->user) &&
                 json_set_strings(json, "variables", &names) &&
                 json_set_strings(json, "commands", &commands) &&
                 json_set_strings(json, "left_out", &devcontainer->left_out);
    return whole ? take_pointer(&json) : NULL;
}

void devcontainer_clear(struct devcontainer *devcontainer)
{
    free(devcontainer->path);
    free(devcontainer->user);
    recipe_clear(&devcontainer->recipe);
    strings_free(&devcontainer->variables);
    strings_free(&devcontainer->commands);
    strings_free(&devcontainer->left_out);
}
