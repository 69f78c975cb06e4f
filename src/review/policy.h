/* Gives each change its verdict. Nothing that the guest wrote has a say in it. */
#pragma once

#include "review/review.h"

int policy_judge(struct review *review, const struct strings *allow, struct error *err);
