/*
 * Each pid has a chain of processes, the newest first. An exec, the reuse of the pid, or a library
 * that replaces another begins a new link. The kernel's sideband events keep the newest up to date.
 * If events were lost it is marked stale, and is read again from /proc when it is next needed.
 */
#include "resolve/catalog/processes.h"

#include <errno.h>
#include <signal.h>

#include "base/each.h"

/* Records of a process may still be in the ring for this long. */
#define GRACE_NS 1000000000

struct processes {
	struct symbols *symbols;
	enum descent descent;
	uint64_t serial;
	GHashTable *newest; /* by pid */
};

static void destroy_chain(struct process *process)
{
	while (process) {
		struct process *earlier = process->earlier;

		space_destroy(process->space);
		g_free(process);
		process = earlier;
	}
}

struct processes *processes_create(struct symbols *symbols, enum descent descent)
{
	struct processes *processes = g_new0(struct processes, 1);

	processes->symbols = symbols;
	processes->descent = descent;
	processes->newest = g_hash_table_new(NULL, NULL);
	return processes;
}

void processes_destroy(struct processes *processes)
{
	FOR_EACH_VALUE (struct process, process, processes->newest)
		destroy_chain(process);
	g_hash_table_unref(processes->newest);
	g_free(processes);
}

static struct process *newest(const struct processes *processes, uint32_t pid)
{
	return g_hash_table_lookup(processes->newest, GUINT_TO_POINTER(pid));
}

static struct process *begin(struct processes *processes, uint32_t pid, uint64_t time_ns,
			     struct space *space)
{
	struct process *process = g_new0(struct process, 1);

	*process = (struct process){
		.serial = ++processes->serial,
		.pid = pid,
		.space = space ? space : space_create(processes->symbols, pid),
		.since_ns = time_ns,
		.earlier = newest(processes, pid),
	};
	if (process->earlier)
		process->earlier->ended_ns = time_ns;
	g_hash_table_insert(processes->newest, GUINT_TO_POINTER(pid), process);
	return process;
}

struct process *processes_find(struct processes *processes, uint32_t pid, uint64_t time_ns)
{
	struct process *process = newest(processes, pid);

	if (!pid)
		return NULL;
	if (!process) {
		process = begin(processes, pid, 0, NULL);
		process->is_stale = true;
	}
	if (process->is_stale && process->since_ns <= time_ns) {
		process->is_stale = false;
		if (!space_load(process->space))
			process->ended_ns = time_ns;
	}
	while (process->earlier && process->since_ns > time_ns)
		process = process->earlier;
	return process;
}

struct process *processes_peek(const struct processes *processes, uint32_t pid)
{
	struct process *process = newest(processes, pid);

	return process && !process->is_stale ? process : NULL;
}

static void on_fork(struct processes *processes, const struct sideband_event *event)
{
	const struct process *parent = NULL;

	if (processes->descent == FOLLOW_ALL ||
	    (processes->descent == FOLLOW_CHILDREN && newest(processes, event->parent_pid)))
		parent = processes_find(processes, event->parent_pid, event->time_ns);
	if (parent)
		begin(processes, event->pid, event->time_ns, space_fork(parent->space, event->pid))
			->task_probes = TASK_PROBES_NEEDLESS;
	else if (newest(processes, event->pid))
		begin(processes, event->pid, event->time_ns, NULL)->is_stale = true;
}

/*
 * A library that replaces another begins a new link, as earlier records still need the old one's
 * names.
 */
static bool on_map(struct processes *processes, struct process *process,
		   const struct sideband_event *event)
{
	struct process former = *process, *later;
	struct space *space;

	if (!space_has_file_under(process->space, &event->mapping))
		return space_map(process->space, &event->mapping);
	space = space_fork(process->space, process->pid);
	if (!space_map(space, &event->mapping)) {
		space_destroy(space);
		return space_map(process->space, &event->mapping);
	}
	later = begin(processes, process->pid, event->time_ns, space);
	later->serial = former.serial;
	later->ended_ns = former.ended_ns;
	later->is_stale = former.is_stale;
	later->task_probes = former.task_probes;
	return true;
}

bool processes_update(struct processes *processes, const struct sideband_event *event)
{
	struct process *process = newest(processes, event->pid);

	switch (event->kind) {
	case SIDEBAND_MAP:
		return process && on_map(processes, process, event);
	case SIDEBAND_EXEC:
		if (process || processes->descent == FOLLOW_ALL)
			begin(processes, event->pid, event->time_ns,
			      process ? space_exec(process->space) : NULL);
		break;
	case SIDEBAND_FORK:
		if (event->pid != event->parent_pid)
			on_fork(processes, event);
		break;
	case SIDEBAND_EXIT:
		if (process && event->tid == event->pid)
			process->ended_ns = event->time_ns;
		break;
	case SIDEBAND_LOST:
		FOR_EACH_VALUE (struct process, each, processes->newest)
			each->is_stale = true;
		return true;
	}
	return false;
}

bool processes_catch_up(struct processes *processes)
{
	bool any = false;

	FOR_EACH_VALUE (struct process, process, processes->newest)
		any |= space_catch_up(process->space);
	return any;
}

static bool is_spent(const struct process *process, uint64_t now_ns)
{
	return !process->users && process->ended_ns && process->ended_ns + GRACE_NS <= now_ns;
}

/*
 * The record of a leader's exit proves nothing, as other threads may go on. Nor does its absence:
 * it may have been lost, or be older than the trace.
 */
static bool is_gone(struct process *process, uint64_t now_ns)
{
	if (!kill((pid_t)process->pid, 0) || errno != ESRCH)
		return false;
	if (!process->ended_ns)
		process->ended_ns = now_ns;
	return true;
}

void processes_sweep(struct processes *processes, uint64_t now_ns)
{
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, processes->newest);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		struct process *first = value;

		for (struct process **link = &first->earlier; *link;) {
			struct process *process = *link;

			if (is_spent(process, now_ns)) {
				*link = g_steal_pointer(&process->earlier);
				destroy_chain(process);
			} else {
				link = &process->earlier;
			}
		}
		if (!first->earlier && !first->users && is_gone(first, now_ns) &&
		    is_spent(first, now_ns)) {
			g_hash_table_iter_remove(&iterator);
			destroy_chain(first);
		}
	}
}
