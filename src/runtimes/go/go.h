#pragma once

#include "profile/profile.h"

/* Whether its waiters are goroutines, whose threads do other work meanwhile. */
bool go_lock_parks_goroutines(const struct lock_info *info);
