#include "image/builtin.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "image/elf_needs.h"
#include "image/furnish.h"

#define BUSYBOX_MAX (64 * MIB)
#define APPLET_LIST_MAX 65536

/* /bin, /sbin and /lib lead into /usr, as on the hosts whose tools are laid over this image. */
static int add_layout(struct tree *tree, struct error *err)
{
    static const char *const merged[] = {"usr/bin", "usr/sbin", "usr/lib"};
    for (size_t i = 0; i < ARRAY_SIZE(merged); i++)
        if (!tree_folder(tree, merged[i], err) ||
            tree_put(tree, strchr(merged[i], '/'),
                     tree_text_node(tree, S_IFLNK | 0777, merged[i], err), err) < 0)
            return -1;
    /* What mount tries when it is given no type. The kernel lists only those that are loaded. */
    static const char types[] = "ext4\nsquashfs\niso9660\nvfat\nexfat\n";
    if (tree_put(tree, "/etc/filesystems", tree_text_node(tree, S_IFREG | 0644, types, err), err) <
        0)
        return -1;
    return tree_put(tree, "/var/tmp", tree_node(tree, S_IFDIR | 01777, err), err);
}

static int add_busybox(struct tree *tree, const char *busybox, const char *applet_list,
                       const char *path, struct error *err)
{
    AUTO_ELF struct elf_needs needs = {0};
    if (!elf_read(busybox, &needs) || needs.interpreter)
        return fail(err, "%s is not a static program. Install busybox-static", busybox);
    AUTO_BUFFER struct buffer program = {0}, applets = {0};
    if (file_read(AT_FDCWD, busybox, BUSYBOX_MAX, &program, err) < 0 ||
        file_read(AT_FDCWD, applet_list, APPLET_LIST_MAX, &applets, err) < 0)
        return -1;
    for (char *rest = applets.data, *applet; (applet = strsep(&rest, "\n"));) {
        /* Those outside the folders of programs are for booting. */
        if (strchr(applet, '/') && !tree_find(tree, applet, false) &&
            tree_put(tree, applet, tree_text_node(tree, S_IFLNK | 0777, path, err), err) < 0)
            return -1;
    }
    struct node *node = tree_node(tree, S_IFREG | 0755, err);
    if (!node || !(node->text = tree_keep(tree, program.data, program.size, err)))
        return -1;
    node->size = program.size;
    return tree_put(tree, path, node, err);
}

int builtin_write(const char *output, char **boxes, struct error *err)
{
    AUTO_TREE struct tree tree = {0};
    AUTO_JSON cJSON *label = cJSON_CreateObject();
    if (!json_set_text(label, "source", "built in"))
        return fail_memory(err);
    if (tree_init(&tree, err) < 0 || (*boxes && add_layout(&tree, err) < 0))
        return -1;
    for (char **box = boxes; box[0] && box[1]; box += 2)
        if (add_busybox(&tree, box[0], box[1],
                        box == boxes ? BUILTIN_BUSYBOX : BUILTIN_BUSYBOX_EXTRA, err) < 0)
            return -1;
    /* A run may still be reading the old file. */
    unlink(output);
    AUTO_CLOSE int fd = open(output, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return fail_errno(err, "create %s", output);
    return furnish_and_write(&tree, label, fd, err);
}
