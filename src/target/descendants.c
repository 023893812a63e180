/* Not every kernel has /proc/PID/task/TID/children, so this asks each process for its parent. */
#include "target/descendants.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/ids.h"
#include "target/status.h"

static void add_child(GHashTable *children, uint32_t parent, uint32_t pid)
{
	GArray *pids = g_hash_table_lookup(children, GUINT_TO_POINTER(parent));

	if (!pids) {
		pids = ids_create();
		g_hash_table_insert(children, GUINT_TO_POINTER(parent), pids);
	}
	g_array_append_val(pids, pid);
}

/* For each parent, an array of its children. */
static GHashTable *read_children(const GArray *roots)
{
	GHashTable *children =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
	const char *name;

	while (folder && (name = g_dir_read_name(folder))) {
		uint32_t pid = strtoul(name, NULL, 10);
		struct status status;

		if (pid && pid != (uint32_t)getpid() && !ids_contain(roots, pid) &&
		    status_of(pid, &status) && !status.exited)
			add_child(children, status.parent, pid);
	}
	return children;
}

GArray *descendants_list(const GArray *roots)
{
	g_autoptr(GHashTable) children = read_children(roots);
	GArray *found = g_array_copy((GArray *)roots);

	for (guint i = 0; i < found->len; i++) {
		const GArray *pids = g_hash_table_lookup(
			children, GUINT_TO_POINTER(g_array_index(found, uint32_t, i)));

		if (pids)
			g_array_append_vals(found, pids->data, pids->len);
	}
	return g_array_remove_range(found, 0, roots->len);
}
