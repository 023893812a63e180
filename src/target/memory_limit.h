/* How much memory a process's cgroups allow it, in version 1 or 2 of the hierarchy. */
#pragma once

#include <stdint.h>

/* Each is the lowest over the process's cgroup and those above it, or huge if none has a limit. */
struct memory_limit {
	uint64_t limit_bytes;
	uint64_t available_bytes; /* less what is in use there and cannot be reclaimed */
};

/* `proc_folder` has the process's `cgroup` and `mountinfo`, as /proc/self does. */
struct memory_limit memory_limit_read(const char *proc_folder);
