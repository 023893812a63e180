/* Not every kernel has /proc/PID/task/TID/children, so this asks each process for its parent. */
#include "target/descendants.h"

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
	g_autoptr(GArray) pids = status_list_processes();
	struct status status;

	FOR_EACH (const uint32_t, pid, pids)
		if (!ids_contain(roots, *pid) && status_of(*pid, &status) && !status.exited)
			add_child(children, status.parent, *pid);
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

/* The link's text is compared, as to open or stat the file may wait for its file system. */
static char *read_program(uint32_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/exe", pid);

	return g_file_read_link(path, NULL);
}

bool descendants_is_worker(uint32_t pid, const GArray *roots)
{
	g_autofree char *program = read_program(pid);

	FOR_EACH (const uint32_t, root, roots) {
		g_autofree char *roots_program = program ? read_program(*root) : NULL;

		if (program && !g_strcmp0(program, roots_program))
			return true;
	}
	return false;
}
