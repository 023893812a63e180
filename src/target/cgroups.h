/*
 * Translates between the ids and paths of cgroups, wherever version 2 of the hierarchy is mounted.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct cgroups;

/* Never fails: without cgroup v2, nothing is found. */
struct cgroups *cgroups_create(void);
void cgroups_destroy(struct cgroups *cgroups);

/* `path` is as /proc/PID/cgroup gives it, or a folder in the mounted hierarchy. */
bool cgroups_find(const struct cgroups *cgroups, const char *path, uint64_t *id, GError **error);
/* Returns the path as /proc/PID/cgroup gives it, or NULL. It lives until cgroups_forget(). */
const char *cgroups_path(struct cgroups *cgroups, uint64_t id);
void cgroups_forget(struct cgroups *cgroups);
