/*
 * What a cgroup's path tells of the service in it, as systemd and container runtimes name cgroups.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define SERVICE_NAME_BYTES 256
/* Tools show a container by so many digits of its id. */
#define CONTAINER_ID_SHOWN 12

/* A member is empty if there is no such thing. All are untrusted. */
struct service {
	char unit[SERVICE_NAME_BYTES];
	char container[CONTAINER_ID_SHOWN + 1];
	char pod[SERVICE_NAME_BYTES]; /* "namespace/name", or else its uid */
};

/* Both may be NULL. `pod` is the pod's name, which the path does not have. */
struct service service_of(const char *cgroup, const char *pod);
/* Returns "unit app.service" or "pod shop/web, container 3f2a9c0d11be", to be freed; or NULL. */
char *service_describe(const struct service *service);
/*
 * Whether the cgroup is in a unit, a container or a pod that goes by this name. A unit may lack
 * ".service", a pod its namespace, and a container all but four digits.
 */
bool service_is_called(const char *cgroup, const char *pod, const char *name);
