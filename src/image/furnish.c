#include "image/furnish.h"

#include <string.h>

#include "base/text.h"
#include "guest_protocol.h"
#include "image/ext4.h"
#include "image/label.h"

#define ACCOUNTS_MAX (16 * MIB)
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

int furnish_tree(struct tree *tree, struct error *err)
{
    static const char users[] = "root:x:0:0:root:/root:/bin/sh\n" GUEST_USER ":x:" GUEST_ID
                                ":" GUEST_ID ":" GUEST_USER ":" GUEST_HOME ":/bin/sh\n";
    static const char groups[] = "root:x:0:\n" GUEST_USER ":x:" GUEST_ID ":\n";
    if (add_folders(tree, err) < 0 || furnish_accounts(tree, "/etc/passwd", users, err) < 0 ||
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
    return furnish_tree(tree, err) < 0 ? -1 : ext4_write(tree, label, fd, err);
}
