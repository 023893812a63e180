/*
 * A process goes by its own name, which for a script is the script's, and by that of its program's
 * file. Its command line is not read, as that would wait for a stuck mmap_lock.
 */
#include "target/programs.h"

#include "base/each.h"
#include "base/error.h"
#include "base/ids.h"
#include "base/nearest.h"
#include "target/cgroups.h"
#include "target/status.h"

#define COMM_LENGTH 15
#define MOST_LISTED 8
#define MOST_GENERATIONS 64
#define DELETED " (deleted)"

/* `all_names` gets the names that it goes by. */
static bool is_called(uint32_t pid, const char *name, GPtrArray *all_names)
{
	g_autofree char *link = g_strdup_printf("/proc/%u/exe", pid);
	g_autofree char *path = g_file_read_link(link, NULL);
	struct status_names own;
	struct status status;
	bool is_match;

	if (!status_of(pid, &status) || !status_read_names(pid, &own) ||
	    (status.exited && own.thread_count <= 1))
		return false;
	is_match = !strncmp(own.comm, name, COMM_LENGTH);
	g_ptr_array_add(all_names, g_strdup(own.comm));
	if (!path)
		return is_match;
	if (g_str_has_suffix(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = 0;
	g_ptr_array_add(all_names, g_path_get_basename(path));
	return is_match || !strcmp(path, name) ||
	       !strcmp(all_names->pdata[all_names->len - 1], name);
}

static bool descends_from_any(uint32_t pid, const GArray *pids)
{
	struct status status;

	for (int i = 0; i < MOST_GENERATIONS && status_of(pid, &status) && status.parent; i++) {
		pid = status.parent;
		if (ids_contain(pids, pid))
			return true;
	}
	return false;
}

static bool refuse_unknown(const char *name, GPtrArray *all_names, GError **error)
{
	g_autofree char *nearest = nearest_names(name, all_names);

	if (nearest)
		return fail(error, "no process is called '%s'; did you mean %s?", name, nearest);
	return fail(error,
		    "no process is called '%s'; find it with ps or pgrep, or name its unit or "
		    "container with -G",
		    name);
}

static bool refuse_several(const char *name, const GArray *roots, GError **error)
{
	g_autoptr(GString) list = g_string_new(NULL);
	struct cgroups *cgroups = cgroups_create();

	for (guint i = 0; i < MIN(roots->len, MOST_LISTED); i++) {
		uint32_t pid = g_array_index(roots, uint32_t, i);
		struct service service = cgroups_service_of_process(cgroups, pid);
		g_autofree char *where = service_describe(&service);

		g_string_append_printf(list, "%s%u", i ? ", " : "", pid);
		if (where)
			g_string_append_printf(list, " (%s)", where);
	}
	cgroups_destroy(cgroups);
	return fail(
		error,
		"%u unrelated processes are called '%s': %s%s; choose with -p PID[,PID], or take "
		"all with --comm",
		roots->len, name, list->str, roots->len > MOST_LISTED ? " and more" : "");
}

bool programs_find(const char *name, bool with_workers, GArray *pids, GError **error)
{
	g_autoptr(GPtrArray) all_names = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GArray) all = status_list_processes();
	g_autoptr(GArray) called = ids_create();
	g_autoptr(GArray) roots = ids_create();

	FOR_EACH (const uint32_t, pid, all)
		if (is_called(*pid, name, all_names))
			g_array_append_val(called, *pid);
	FOR_EACH (const uint32_t, pid, called)
		if (!descends_from_any(*pid, called))
			g_array_append_val(roots, *pid);
	if (roots->len != 1)
		return roots->len ? refuse_several(name, roots, error)
				  : refuse_unknown(name, all_names, error);
	FOR_EACH (const uint32_t, pid, with_workers ? called : roots)
		if (!ids_contain(pids, *pid))
			g_array_append_val(pids, *pid);
	return true;
}
