/* scant-image, while it reads an archive, a registry's blobs or a guest's disk. libext2fs probes
 * for block devices with calls that it can do without, so those fail and do not kill. */
#include "jail/role.h"

#include <errno.h>
#include <fcntl.h>

static const struct jail_rule image_rules[] = {
    /* The files of an OCI layout, which is the only folder in the jail. */
    {"openat", 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY},
    {"ftruncate"},
    {"fsync"},
    {0},
};

const struct jail_role jail_role_image = {ENOSYS, {jail_rules_basic, image_rules}};
