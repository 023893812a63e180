/*
 * Keeps track of the cgroup that -G names. A restart of its service removes it, and makes another.
 */
#pragma once

#include "capture/capture.h"
#include "target/cgroups.h"

/* All zeros stand for no such target. */
struct cgroup_target {
	struct cgroups *cgroups;
	const char *name;
	uint64_t id;
};

/* `name` may be NULL. Both must outlive the target. */
bool cgroup_target_find(struct cgroup_target *target, struct cgroups *cgroups, const char *name,
			GError **error);
/* Looks for it anew if it is gone, and tells the kernel side. Call it now and then. */
void cgroup_target_follow(struct cgroup_target *target, struct capture *capture);
/* Returns its processes, in an array of uint32_t to unref. */
GArray *cgroup_target_list_processes(const struct cgroup_target *target);
