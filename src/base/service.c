/*
 * With systemd's driver, a container is RUNTIME-ID.scope and a pod kubepods-CLASS-podUID.slice,
 * with underscores in the uid. With the cgroupfs driver they are ID and podUID.
 */
#include "base/service.h"

#include <string.h>

#define HEX "0123456789abcdef"
#define CONTAINER_ID_DIGITS 64
#define LEAST_ID_DIGITS 4
#define LEAST_UID_LENGTH 32

/* Returns where the id begins, or NULL. A conmon scope has a container's monitor. */
static const char *container_in(const char *part)
{
	const char *dash = strrchr(part, '-'), *id = dash ? dash + 1 : part;

	return strspn(id, HEX) == CONTAINER_ID_DIGITS && !strstr(part, "conmon") ? id : NULL;
}

static const char *pod_in(const char *part)
{
	const char *word = g_strrstr(part, "pod");

	return word && (word == part || word[-1] == '-') &&
			       strspn(word + strlen("pod"), HEX "-_") >= LEAST_UID_LENGTH
		       ? word + strlen("pod")
		       : NULL;
}

struct service service_of(const char *cgroup, const char *pod)
{
	g_auto(GStrv) parts = g_strsplit(cgroup ?: "", "/", -1);
	struct service service = { 0 };

	for (char **part = parts; *part; part++) {
		const char *id = container_in(*part), *uid = pod_in(*part);

		if (id) {
			g_strlcpy(service.container, id, sizeof(service.container));
			/* The unit above a container is that of its runtime. */
			*service.unit = 0;
		} else if (uid) {
			g_strlcpy(service.pod, uid,
				  MIN(strcspn(uid, ".") + 1, sizeof(service.pod)));
			g_strdelimit(service.pod, "_", '-');
		} else if (g_str_has_suffix(*part, ".service") ||
			   g_str_has_suffix(*part, ".scope")) {
			g_strlcpy(service.unit, *part, sizeof(service.unit));
		}
	}
	if (pod)
		g_strlcpy(service.pod, pod, sizeof(service.pod));
	return service;
}

char *service_describe(const struct service *service)
{
	const char *const parts[][2] = { { "pod", service->pod },
					 { "container", service->container },
					 { "unit", service->unit } };
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		if (*parts[i][1])
			g_string_append_printf(text, "%s%s %s", text->len ? ", " : "", parts[i][0],
					       parts[i][1]);
	return g_string_free(text, !text->len);
}

bool service_is_called(const char *cgroup, const char *pod, const char *name)
{
	g_auto(GStrv) parts = g_strsplit(cgroup ?: "", "/", -1);
	g_autofree char *unit = g_strconcat(name, ".service", NULL);
	struct service service = service_of(cgroup, pod);
	const char *slash = strchr(service.pod, '/');

	if (*name && (!strcmp(service.pod, name) || (slash && !strcmp(slash + 1, name))))
		return true;
	for (char **part = parts; *part; part++) {
		const char *id = container_in(*part);

		if (id && strlen(name) >= LEAST_ID_DIGITS && g_str_has_prefix(id, name))
			return true;
		if (!strcmp(*part, unit) || (strchr(name, '.') && !strcmp(*part, name)))
			return true;
	}
	return false;
}
