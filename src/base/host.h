/* The name of this machine. */
#pragma once

#include <glib.h>

/* In a pod the host name is the pod's own, so its manifest passes the node's in LOCKPROF_HOST. */
static inline const char *host_name(void)
{
	const char *given = g_getenv("LOCKPROF_HOST");

	return given && *given ? given : g_get_host_name();
}
