/* Reads a repository as the guest left it, to find the commit that `apply --branch` brings. */
#pragma once

#include "review/git.h"
#include "review/review.h"

struct staged_repository {
    const struct review *review;
    char folder[PATH_MAX]; /* git's folder in the review's workspace; "" if it is that itself */
};

/* Sets `folder`, for a review of a workspace that has been judged. */
int tip_find_repository(struct staged_repository *staged, struct error *err);
/* A change's path as seen from git's folder, or NULL if it is elsewhere. */
const char *tip_path_inside(const struct staged_repository *staged, const struct item *item);
int tip_find(const struct staged_repository *staged, git_repository *repository,
             const char *reference, git_oid *tip, struct error *err);
