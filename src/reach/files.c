#include "reach/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <regex.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "plan/reach.h"
#include "stage/host.h"
#include "stage/tracked.h"
#include "stage/view.h"

#define SNIFF_SIZE 16384
#define KEY_TEXT "-----BEGIN [A-Z ]*PRIVATE KEY"
#define LOGIN_TEXT "://[^/@:[:space:]]+:[^/@[:space:]$]+@"

/* A pattern is matched against the end of the path. Where a name alone would often be wrong, the
 * file's start must match too. */
static const struct {
    const char *pattern, *content;
} suspects[] = {
    {"*/.env", "(KEY|TOKEN|SECRET|PASSWORD)[A-Z_]*=[^[:space:]]|" LOGIN_TEXT},
    {"*/.env.*", "(KEY|TOKEN|SECRET|PASSWORD)[A-Z_]*=[^[:space:]]{16}"},
    {"*/.envrc", "(KEY|TOKEN|SECRET|PASSWORD)[A-Z_]*=[^[:space:]$]"},
    {"*/.npmrc", "_(auth|authToken|password) *= *[^[:space:]$]"},
    {"*/.git/config", "extraheader *=|" LOGIN_TEXT},
    {"*/.docker/config.json", "\"auth\""},
    {"*/pip.conf", LOGIN_TEXT},
    {"*.pem", KEY_TEXT},
    {"*.key", KEY_TEXT},
    {"*/id_*", KEY_TEXT},
    {"*account*.json", KEY_TEXT},
    {"*kubeconfig*", "client-key-data|token:"},
    {"*/.kube/config"},
    {"*/.netrc"},
    {"*/.pypirc"},
    {"*/.pgpass"},
    {"*/.git-credentials"},
    {"*/credentials"},
    {"*/credentials.json"},
    {"*/credentials.toml"},
    {"*/secrets.y*ml"},
    {"*.p12"},
    {"*.pfx"},
    {"*.jks"},
    {"*.kdbx"},
    {"*.tfstate"},
};

struct survey {
    struct view view;
    struct strings folders; /* found so far; `folder` is the one being listed */
    const char *folder;
    struct strings hidden, suspect;
    size_t shown, hidden_count;
    bool partial;
};

static bool starts_like(int top, const char *path, const char *content)
{
    struct stat status;
    char start[SNIFF_SIZE] = "";
    regex_t pattern;
    AUTO_CLOSE int fd = host_open_file(top, path, &status);
    if (fd < 0 || read_full(fd, start, sizeof start - 1) < 0 ||
        regcomp(&pattern, content, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&pattern, start, 0, NULL, 0) == 0;
    regfree(&pattern);
    return matches;
}

/* `rooted` is the path with a slash before it. */
static bool is_suspect(int top, const char *rooted)
{
    for (size_t i = 0; i < ARRAY_SIZE(suspects); i++)
        if (fnmatch(suspects[i].pattern, rooted, 0) == 0 &&
            (!suspects[i].content || starts_like(top, rooted + 1, suspects[i].content)))
            return true;
    return false;
}

static int visit(void *context, const char *name, mode_t type)
{
    struct survey *survey = context;
    char rooted[PATH_MAX + 1] = "/", *path = rooted + 1;
    if (survey->shown + survey->hidden_count >= REACH_FILES_MAX ||
        host_path_join(path, survey->folder, name) < 0)
        return -1;
    if (view_judge(&survey->view, path, S_ISDIR(type)) != VIEW_SHOWN) {
        if (survey->hidden_count++ < REACH_LISTED_MAX)
            strings_printf(&survey->hidden, "%s%s", path, S_ISDIR(type) ? "/" : "");
        return 0;
    }
    survey->shown++;
    if (S_ISDIR(type))
        strings_add(&survey->folders, path);
    else if (S_ISREG(type) && survey->suspect.count < REACH_LISTED_MAX &&
             is_suspect(survey->view.top, rooted))
        strings_add(&survey->suspect, path);
    return 0;
}

/* A folder that cannot be read is closed to the guest too. */
static void walk(struct survey *survey)
{
    strings_add(&survey->folders, "");
    for (size_t i = 0; i < survey->folders.count; i++) {
        survey->folder = survey->folders.items[i];
        AUTO_CLOSE int folder = host_open_folder(survey->view.top, survey->folder);
        if ((folder < 0 || host_list(folder, visit, survey) < 0) && errno != EACCES)
            survey->partial = true;
    }
    strings_sort(&survey->hidden);
    strings_sort(&survey->suspect);
}

static bool report(cJSON *files, cJSON *warnings, const struct survey *survey)
{
    bool whole = !survey->folders.failed && !survey->hidden.failed && !survey->suspect.failed &&
                 json_set_number(files, "shown", (double)survey->shown) &&
                 json_set_number(files, "hidden_count", (double)survey->hidden_count) &&
                 json_set_strings(files, "hidden", &survey->hidden);
    for (size_t i = 0; whole && i < survey->suspect.count; i++)
        whole =
            reach_warn(warnings, "credential", 0, survey->suspect.items[i],
                       "looks like a credential, and the guest can read it; --hide leaves it out");
    return whole && (!survey->partial || reach_warn(warnings, "partial", 0, NULL,
                                                    "not all of the workspace was looked through"));
}

int reach_files(cJSON *reach, cJSON *warnings, const struct plan *plan, struct error *err)
{
    if (!plan->workspace)
        return json_set_text(reach, "files", NULL) ? 0 : fail_memory(err);
    AUTO_CLOSE int top = open(plan->workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return fail_errno(err, "open the workspace %s", plan->workspace);
    struct repository_place repository;
    bool tracked = tracked_find_repository(plan->workspace, &repository);
    AUTO_CLOSE int index = tracked ? tracked_open_index(&repository) : -1;
    struct survey survey = {
        .view = {plan->hide, plan->only, top, index, tracked ? (char *)repository.prefix : NULL}};
    walk(&survey);
    bool whole = report(cJSON_AddObjectToObject(reach, "files"), warnings, &survey);
    strings_free(&survey.folders);
    strings_free(&survey.hidden);
    strings_free(&survey.suspect);
    return whole ? 0 : fail_memory(err);
}
