/*
 * Translates between the ids and paths of cgroups, wherever version 2 of the hierarchy is mounted.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/service.h"

struct cgroups;

/* Never fails: without cgroup v2, nothing is found. */
struct cgroups *cgroups_create(void);
void cgroups_destroy(struct cgroups *cgroups);

/*
 * `name` is a path as /proc/PID/cgroup gives it, a folder in the mounted hierarchy, or what
 * service_is_called() takes. It fails, with the remedy, unless that is exactly one cgroup.
 */
bool cgroups_find(struct cgroups *cgroups, const char *name, uint64_t *id, GError **error);
/* Returns the processes in a cgroup and those nested in it, in an array of uint32_t to unref. */
GArray *cgroups_list_processes(struct cgroups *cgroups, uint64_t id);
/* Whether the cgroup still exists, and has a process. */
bool cgroups_is_populated(struct cgroups *cgroups, uint64_t id);
/* Returns the name of the pod that has this path, or NULL. It lives until cgroups_forget(). */
const char *cgroups_pod(struct cgroups *cgroups, const char *path);
struct service cgroups_service_of_process(struct cgroups *cgroups, uint32_t pid);
/* Returns the path as /proc/PID/cgroup gives it, or NULL. It lives until cgroups_forget(). */
const char *cgroups_path(struct cgroups *cgroups, uint64_t id);
void cgroups_forget(struct cgroups *cgroups);
