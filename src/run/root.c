#include "run/root.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/paths.h"
#include "image/label.h"

int root_image_open(struct root_image *image, const struct plan *plan, struct error *err)
{
    *image = (struct root_image){.fd = -1};
    bool is_base = !plan->image || strcmp(plan->image, "base") == 0;
    if (plan->tools.count > 0 || (!is_base && strcmp(plan->image, "nothing") != 0))
        return fail(err, "this build has only the images base and nothing, and no --tool");
    AUTO_FREE char *path = paths_libexec(is_base ? "base.img" : "nothing.img", err);
    if (!path)
        return -1;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "open %s", path);
    AUTO_LABEL struct label label = {0};
    if (label_read(fd, &label, err) < 0)
        return fail_within(err, "%s", path);
    label_strings(label.json, "env", &image->environment);
    image->digest = label.digest;
    image->has_shell = json_flag(label.json, "shell");
    image->fd = take_fd(&fd);
    return 0;
}

void root_image_close(struct root_image *image)
{
    close_fd(&image->fd);
    strings_free(&image->environment);
    strings_free(&image->command);
}
