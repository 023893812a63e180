/* A cgroup that has no process is as good as gone: a pod may be replaced before its cgroup is
 * removed. */
#include "trace/cgroup_target.h"

#include "base/ids.h"

bool cgroup_target_find(struct cgroup_target *target, struct cgroups *cgroups, const char *name,
			GError **error)
{
	*target = (struct cgroup_target){ cgroups, name, 0 };
	return !name || cgroups_find(cgroups, name, &target->id, error);
}

void cgroup_target_follow(struct cgroup_target *target, struct capture *capture)
{
	if (target->name && !cgroups_is_populated(target->cgroups, target->id))
		cgroups_find(target->cgroups, target->name, &target->id, NULL);
	capture_set_cgroup(capture, target->id);
}

GArray *cgroup_target_list_processes(const struct cgroup_target *target)
{
	return target->name ? cgroups_list_processes(target->cgroups, target->id) : ids_create();
}
