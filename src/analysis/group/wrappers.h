/*
 * Unrelated locks that are all taken through one wrapper function would all be named after it. This
 * gives them names that differ.
 */
#pragma once

#include "profile/profile.h"

/* A copy in which each is named after the first caller that differs; NULL if there are none. */
struct profile *wrappers_rename(const struct profile *profile);
