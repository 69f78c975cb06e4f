#include "image/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define ID_MAX (UINT32_MAX - 1)

const struct account account_root = {.name = "root", .home = "/root"};
static const struct account account_guest = {{GUEST_UID, GUEST_UID}, GUEST_USER, GUEST_HOME};

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}
#define AUTO_FILE __attribute__((cleanup(close_file)))

static FILE *open_member(const cJSON *label, const char *key)
{
    const char *text = json_text(label, key, "");
    return fmemopen((char *)text, strlen(text), "r");
}

static bool read_id(const char *text, uint32_t *id)
{
    uint64_t number;
    if (text_parse_count(text, 0, ID_MAX, &number, &(struct error){0}) < 0)
        return false;
    *id = (uint32_t)number;
    return true;
}

/* As for Docker, a number needs no account. */
static int find_user(struct account *account, const cJSON *label, const char *name,
                     struct error *err)
{
    *account = (struct account){0};
    bool is_number = read_id(name, &account->ids.id);
    AUTO_FILE FILE *file = open_member(label, "passwd");
    const struct passwd *user = NULL;
    while (file && (user = fgetpwent(file)) &&
           (is_number ? user->pw_uid != account->ids.id : strcmp(user->pw_name, name) != 0))
        continue;
    if (!user && !is_number)
        return fail(err, "the image has no user called %.80s", name);
    account->ids.id = user ? user->pw_uid : account->ids.id;
    account->ids.group = user ? user->pw_gid : account->ids.id;
    if (account->ids.id > ID_MAX || account->ids.group > ID_MAX)
        return fail(err, "the image's user %.80s has an id that Linux does not take", name);
    text_copy(account->name, sizeof account->name, user ? user->pw_name : name);
    if (user && user->pw_dir[0] == '/' && user->pw_dir[1] && !strstr(user->pw_dir, "/nonexistent"))
        text_copy(account->home, sizeof account->home, user->pw_dir);
    else
        snprintf(account->home, sizeof account->home, "/home/%u", account->ids.id);
    return 0;
}

/* With `wanted`, the user has that group alone. */
static int find_groups(struct account *account, const cJSON *label, const char *wanted,
                       struct error *err)
{
    struct guest_user *ids = &account->ids;
    if (wanted && read_id(wanted, &ids->group))
        return 0;
    AUTO_FILE FILE *file = open_member(label, "group");
    for (const struct group *group; file && (group = fgetgrent(file));) {
        if (wanted && strcmp(group->gr_name, wanted) == 0) {
            ids->group = group->gr_gid;
            return 0;
        }
        for (char **member = group->gr_mem; !wanted && *member; member++)
            if (strcmp(*member, account->name) == 0 && ids->group_count < ARRAY_SIZE(ids->groups))
                ids->groups[ids->group_count++] = group->gr_gid;
    }
    return wanted ? fail(err, "the image has no group called %.80s", wanted) : 0;
}

static int find(struct account *account, const cJSON *label, const char *wanted, struct error *err)
{
    if (!json_text(label, "passwd", NULL))
        return fail(err, "the image was stored without its users. Import, pull or build it again");
    AUTO_FREE char *copy = strdup(wanted ? wanted : json_text(label, "user", "0"));
    char *group = copy, *name = strsep(&group, ":");
    if (!name)
        return fail_memory(err);
    return find_user(account, label, name, err) < 0 ? -1 : find_groups(account, label, group, err);
}

int account_choose(struct account *account, const struct plan *plan, const cJSON *label,
                   struct error *err)
{
    const struct devcontainer *file = &plan->devcontainer;
    *account = plan->root ? account_root : account_guest;
    if (plan->user)
        return find(account, label, strcmp(plan->user, PLAN_IMAGES_OWN) ? plan->user : NULL, err) <
                       0
                   ? fail_within(err, "--user %s", plan->user)
                   : 0;
    if (plan->root || !file->path)
        return 0;
    if (find(account, label, file->user, err) < 0)
        return fail_within(err, "%s", file->path);
    if (account->ids.id != 0 || plan->sudo)
        return 0;
    if (!plan->quiet)
        say("the dev container's user is root, which takes --root or --sudo, so it is " GUEST_USER);
    *account = account_guest;
    return 0;
}

void account_add_path(struct buffer *out, const struct account *account, const char *path)
{
    const char *below = account->ids.id != 0 ? path_below(path, GUEST_HOME) : NULL;
    buffer_printf(out, "%s%s", below ? account->home : "", below ? below : path);
}
