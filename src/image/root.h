/* The supervisor's side of images: finds the root image for a plan, building it first if need be.
 * The image's layout is in docs/images.md; init relies on it to size the disk. */
#pragma once

#include "base/digest.h"
#include "image/account.h"
#include "plan/plan.h"

struct root_image {
    int fd;                     /* read-only; holding it keeps the image from being removed */
    struct digest digest;       /* differs whenever the content does */
    struct strings environment; /* NAME=VALUE, with PATH */
    struct strings command;     /* what to run when none is given; may be empty */
    struct account account;     /* that the plan's commands have */
    char *folder;               /* for them to start in, as the plan asks; or NULL */
    cJSON *label;
    bool has_shell;
};

/* For a built-in image with no tools this starts no other process. Takes `given`, a
 * snapshot's image, which stands in for the plan's unless it is -1. */
int root_image_open(struct root_image *image, const struct plan *plan, int given,
                    struct error *err);
void root_image_close(struct root_image *image);
