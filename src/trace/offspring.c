/* A fork makes a worker, and an exec of another program makes an untraced child of it. */
#include "trace/offspring.h"

#include "base/ids.h"
#include "target/descendants.h"

struct offspring {
	const struct trace_options *options;
	const GArray *roots;
	GHashTable *workers; /* a set of pids */
	uint32_t untraced;
};

struct offspring *offspring_create(const struct trace_options *options, const GArray *roots)
{
	struct offspring *offspring = g_new(struct offspring, 1);

	*offspring = (struct offspring){ options, roots, .workers = g_hash_table_new(NULL, NULL) };
	return offspring;
}

void offspring_destroy(struct offspring *offspring)
{
	g_hash_table_unref(offspring->workers);
	g_free(offspring);
}

static bool is_worker(const struct offspring *offspring, uint32_t pid)
{
	return g_hash_table_contains(offspring->workers, GUINT_TO_POINTER(pid));
}

GArray *offspring_list_traced(struct offspring *offspring)
{
	const struct trace_options *options = offspring->options;
	bool takes_workers = trace_takes_workers(options);
	g_autoptr(GArray) all = NULL;
	GArray *traced = ids_create();

	if (!offspring->roots->len || !(options->children || options->no_children || takes_workers))
		return traced;
	all = descendants_list(offspring->roots);
	FOR_EACH (const uint32_t, pid, all) {
		if (takes_workers && descendants_is_worker(*pid, offspring->roots))
			g_hash_table_add(offspring->workers, GUINT_TO_POINTER(*pid));
		if (options->children || is_worker(offspring, *pid))
			g_array_append_val(traced, *pid);
	}
	offspring->untraced += all->len - traced->len;
	return traced;
}

void offspring_update(struct offspring *offspring, const struct sideband_event *event)
{
	void *pid = GUINT_TO_POINTER(event->pid);

	if (event->kind == SIDEBAND_FORK && event->pid != event->parent_pid &&
	    (ids_contain(offspring->roots, event->parent_pid) ||
	     is_worker(offspring, event->parent_pid))) {
		offspring->untraced += offspring->options->no_children;
		if (trace_takes_workers(offspring->options))
			g_hash_table_add(offspring->workers, pid);
	} else if (event->kind == SIDEBAND_EXIT && event->tid == event->pid) {
		g_hash_table_remove(offspring->workers, pid);
	} else if (event->kind == SIDEBAND_EXEC && is_worker(offspring, event->pid) &&
		   !descendants_is_worker(event->pid, offspring->roots)) {
		g_hash_table_remove(offspring->workers, pid);
		offspring->untraced++;
	}
}

bool offspring_is_traced(const struct offspring *offspring, uint32_t pid)
{
	return !trace_takes_workers(offspring->options) || ids_contain(offspring->roots, pid) ||
	       is_worker(offspring, pid);
}

uint32_t offspring_count_untraced(const struct offspring *offspring)
{
	return offspring->untraced;
}

enum descent offspring_descent(const struct offspring *offspring, bool has_command)
{
	const struct trace_options *options = offspring->options;

	if (offspring->roots->len)
		return options->children || trace_takes_workers(options) ? FOLLOW_CHILDREN
									 : FOLLOW_NO_CHILDREN;
	return has_command || trace_has_scope(options) ? FOLLOW_CHILDREN : FOLLOW_ALL;
}
