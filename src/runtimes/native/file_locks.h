/* What the locks that are built on file locks share with them. */
#pragma once

#include "runtimes/runtime.h"

/* A process that holds a lock on the file, in the way of this waiter. */
struct owner file_locks_find_owner(const struct announced_lock *lock,
				   const struct thread_snapshot *waiter);
