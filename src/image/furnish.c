#include "image/furnish.h"

#include <string.h>

#include "base/text.h"
#include "guest_protocol.h"
#include "image/ext4.h"
#include "image/label.h"
#include "image/path.h"

#define ACCOUNTS_MAX (16 * MIB)
#define SMALL_FILE_MAX (64 * KIB)
#define JAVA_DEPTH_MAX 10 /* of its lib folder */
#define QUOTE(number) #number
#define ID_TEXT(number) QUOTE(number)
#define GUEST_ID ID_TEXT(GUEST_UID)

static const struct {
    const char *path;
    uint32_t mode, owner;
    bool is_mount_point; /* then a symlink to a folder will not do */
} folders[] = {
    {"/dev", 0755, 0, true},
    {"/proc", 0555, 0, true},
    {"/sys", 0555, 0, true},
    {GUEST_WORKSPACE, 0755, GUEST_UID, true},
    {"/etc", 0755},
    {"/home", 0755},
    {GUEST_HOME, 0755, GUEST_UID},
    {"/root", 0700},
    {"/run", 0755},
    {"/tmp", 01777},
};

static int put_text(struct tree *tree, const char *path, const char *text, struct error *err)
{
    return tree_put(tree, path, tree_text_node(tree, S_IFREG | 0644, text, err), err);
}

static int add_folders(struct tree *tree, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        struct node *node = tree_find(tree, folders[i].path, !folders[i].is_mount_point);
        if (node && S_ISDIR(node->mode))
            continue;
        node = tree_node(tree, S_IFDIR | folders[i].mode, err);
        if (tree_put(tree, folders[i].path, node, err) < 0)
            return -1;
        node->uid = node->gid = folders[i].owner;
    }
    return 0;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return *line ? line + 1 : line;
}

/* Compares the first and the third field. */
static bool same_account(const char *one, const char *other)
{
    for (int field = 0; field < 3; field++) {
        size_t length = strcspn(one, ":\n"), other_length = strcspn(other, ":\n");
        if (one[length] != ':' || other[other_length] != ':' ||
            (field != 1 && (length != other_length || memcmp(one, other, length) != 0)))
            return false;
        one += length + 1;
        other += other_length + 1;
    }
    return true;
}

int furnish_accounts(struct tree *tree, const char *path, const char *lines, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    const struct node *old = tree_find(tree, path, true);
    if (old && S_ISREG(old->mode) && tree_read_all(old, ACCOUNTS_MAX, &text, err) < 0)
        return fail_within(err, "%s", path);
    size_t old_size = text.size;
    for (const char *line = lines; *line; line = next_line(line)) {
        const char *known = buffer_text(&text);
        while (*known && !same_account(known, line))
            known = next_line(known);
        if (*known)
            continue;
        if (text.size > 0 && text.data[text.size - 1] != '\n')
            buffer_add_text(&text, "\n");
        buffer_add(&text, line, (size_t)(next_line(line) - line));
    }
    if (text.failed)
        return fail_memory(err);
    return text.size == old_size ? 0 : put_text(tree, path, text.data, err);
}

/* A line is "TYPE PATH MODE USER ...". A service runs as the guest's user here, or by sudo as its
 * own, so a folder that is not root's is everyone's. One that cannot be made is passed over. */
static void add_declared_folder(struct tree *tree, char *line)
{
    struct error ignored;
    const char *fields[4];
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (!(fields[i] = strtok_r(NULL, " \t", &line)))
            fields[i] = "-";
    const char *below = path_below(fields[1], "/var/run");
    below = below ? below : path_below(fields[1], "/run");
    if (!strchr("dD", fields[0][0]) || !below || !*below || strpbrk(below, "%*"))
        return;
    if (!tree_find(tree, "/var/run", false))
        tree_put(tree, "/var/run", tree_text_node(tree, S_IFLNK | 0777, "/run", &ignored),
                 &ignored);
    struct node *folder =
        tree_find(tree, fields[1], false) ? NULL : tree_folder(tree, fields[1], &ignored);
    bool is_roots = strcmp(fields[3], "-") == 0 || strcmp(fields[3], "root") == 0;
    uint32_t mode = (uint32_t)strtoul(fields[2], NULL, 8) & ALLPERMS;
    if (folder)
        folder->mode = S_IFDIR | (!is_roots ? 01777 : mode ? mode : 0755);
}

/* What systemd-tmpfiles would make under /run at each boot. */
static int add_declared_folders(struct tree *tree, struct error *err)
{
    const struct node *folder = tree_find(tree, "/usr/lib/tmpfiles.d", true);
    if (!folder || !S_ISDIR(folder->mode))
        return 0;
    AUTO_FREE struct tree_entry **entries = tree_list(folder, NULL, err);
    for (struct tree_entry **at = entries; at && *at; at++) {
        AUTO_BUFFER struct buffer text = {0};
        if (!S_ISREG((*at)->node->mode) || (*at)->node->size > SMALL_FILE_MAX)
            continue;
        if (tree_read_all((*at)->node, SMALL_FILE_MAX, &text, err) < 0)
            return -1;
        for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
            add_declared_folder(tree, line);
    }
    return entries ? 0 : -1;
}

/* Java prefers jssecacerts to the cacerts beside it. In a run with no CA, the link leads nowhere.
 */
static int link_java_stores(struct tree *tree, struct node *folder, unsigned depth,
                            struct error *err)
{
    struct tree_entry *security = tree_entry(folder, "security");
    if (security && S_ISDIR(security->node->mode) && tree_entry(security->node, "cacerts") &&
        !tree_entry(security->node, "jssecacerts")) {
        struct node *link = tree_text_node(tree, S_IFLNK | 0777, GUEST_JAVA_CAS, err);
        return link ? tree_link(tree, security->node, "jssecacerts", link, err) : -1;
    }
    AUTO_FREE struct tree_entry **entries = tree_list(folder, NULL, err);
    for (struct tree_entry **at = entries; at && *at && depth < JAVA_DEPTH_MAX; at++)
        if (S_ISDIR((*at)->node->mode) && link_java_stores(tree, (*at)->node, depth + 1, err) < 0)
            return -1;
    return entries ? 0 : -1;
}

int furnish_tree(struct tree *tree, struct error *err)
{
    static const char users[] = "root:x:0:0:root:/root:/bin/sh\n" GUEST_USER ":x:" GUEST_ID
                                ":" GUEST_ID ":" GUEST_USER ":" GUEST_HOME ":/bin/sh\n";
    static const char groups[] = "root:x:0:\n" GUEST_USER ":x:" GUEST_ID ":\n";
    if (add_folders(tree, err) < 0 || add_declared_folders(tree, err) < 0 ||
        link_java_stores(tree, tree->root, 0, err) < 0 ||
        furnish_accounts(tree, "/etc/passwd", users, err) < 0 ||
        furnish_accounts(tree, "/etc/group", groups, err) < 0 ||
        put_text(tree, "/etc/hosts", "127.0.0.1 localhost scant\n::1 localhost\n", err) < 0 ||
        put_text(tree, "/etc/resolv.conf", "nameserver 127.0.0.1\n", err) < 0)
        return -1;
    if (tree_find(tree, "/etc/nsswitch.conf", true))
        return 0;
    return put_text(tree, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n",
                    err);
}

bool furnish_has_shell(struct tree *tree)
{
    static const char *const shells[] = {
        "/bin/sh",     "/bin/bash",     "/bin/dash",     "/bin/zsh",     "/bin/busybox",
        "/usr/bin/sh", "/usr/bin/bash", "/usr/bin/dash", "/usr/bin/zsh", "/usr/bin/busybox",
    };
    for (size_t i = 0; i < ARRAY_SIZE(shells); i++)
        if (tree_find(tree, shells[i], true))
            return true;
    return false;
}

static bool is_on_path(struct tree *tree, const char *search, const char *name)
{
    for (const char *at = search; *(at += strspn(at, ":")); at += strcspn(at, ":"))
        if (tree_find(tree, path_format("%.*s/%s", (int)strcspn(at, ":"), at, name).text, true))
            return true;
    return false;
}

/* What a run must know of the tree before its guest starts. */
static int describe_tree(struct tree *tree, const char *search, cJSON *label, struct error *err)
{
    static const char *const files[] = {"passwd", "group"};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_BUFFER struct buffer text = {0};
        const struct node *file = tree_find(tree, path_format("/etc/%s", files[i]).text, true);
        if (file && S_ISREG(file->mode) && file->size <= SMALL_FILE_MAX &&
            tree_read_all(file, SMALL_FILE_MAX, &text, err) < 0)
            return -1;
        if (!json_set(label, files[i], json_bytes(buffer_text(&text), text.size)))
            return fail_memory(err);
    }
    bool has_pip = is_on_path(tree, search, "pip") || is_on_path(tree, search, "pip3");
    return json_set(label, "npm", cJSON_CreateBool(is_on_path(tree, search, "npm"))) &&
                   json_set(label, "pip", cJSON_CreateBool(has_pip))
               ? 0
               : fail_memory(err);
}

int furnish_and_write(struct tree *tree, cJSON *label, int fd, struct error *err)
{
    AUTO_STRINGS struct strings given = {0}, environment = {0};
    label_strings(label, "env", &given);
    strings_add(&environment, "PATH=" LABEL_DEFAULT_PATH);
    for (size_t i = 0; i < given.count; i++)
        if (given.items[i][0] != '=' && strchr(given.items[i], '='))
            strings_set_variable(&environment, given.items[i]);
    if (given.failed || environment.failed || !json_set_strings(label, "env", &environment) ||
        !json_set(label, "shell", cJSON_CreateBool(furnish_has_shell(tree))))
        return fail_memory(err);
    const char *search = environment.items[0] + strlen("PATH=");
    if (furnish_tree(tree, err) < 0 || describe_tree(tree, search, label, err) < 0)
        return -1;
    return ext4_write(tree, label, fd, err);
}
