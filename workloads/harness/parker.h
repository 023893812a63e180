/* A futex word on which one thread sleeps until another wakes it. A wake is never lost. */
#pragma once

#include <stdatomic.h>

struct parker {
	atomic_int is_woken;
};

void parker_sleep(struct parker *parker);
void parker_wake(struct parker *parker);
