/* A service is a unit, a container or a pod: see base/service.h. */
#include "analysis/explain/whose.h"

#include "base/each.h"

const struct thread *whose_waiter(const struct lock *lock)
{
	const struct wait_row *most = NULL;

	FOR_EACH_POINTER (const struct wait_row, row, lock->waits)
		if (row->thread->pid && (!most || row->stats.wait_ns > most->stats.wait_ns))
			most = row;
	return most ? most->thread : NULL;
}

static void keep_if_same(char *common, const char *other)
{
	if (strcmp(common, other) != 0)
		*common = 0;
}

/* Returns whether the threads are all of one program, and in the same unit and container. */
static bool find_common(struct report *report)
{
	struct service *common = &report->service;
	const struct thread *last = NULL;
	bool is_one = true;

	FOR_EACH_POINTER (const struct usage_row, row, report->profile->usages) {
		const struct thread *thread = row->thread;
		struct service service;

		if (!thread->pid || !filter_passes_thread(&report->view.filter, thread))
			continue;
		is_one &= !last ||
			  (last->process == thread->process && last->cgroup == thread->cgroup);
		if (last && last->cgroup == thread->cgroup)
			continue;
		service = service_of(thread->cgroup, thread->pod);
		if (!last)
			*common = service;
		keep_if_same(common->unit, service.unit);
		keep_if_same(common->container, service.container);
		keep_if_same(common->pod, service.pod);
		last = thread;
	}
	return is_one;
}

void whose_find(struct report *report)
{
	struct verdict *verdict = &report->verdict;
	const struct thread *thread = verdict->entry ? whose_waiter(verdict->entry->lock) : NULL;
	g_autofree char *former = NULL, *where = NULL, *common = NULL;
	struct service service;

	if (!thread && report->profile->deadlocks->len)
		thread = g_array_index(
				 ((struct deadlock *)report->profile->deadlocks->pdata[0])->threads,
				 struct stuck_thread, 0)
				 .thread;
	if (find_common(report) || !thread ||
	    (verdict->kind != VERDICT_LOCKS && verdict->kind != VERDICT_BLOCKED))
		return;
	service = service_of(thread->cgroup, thread->pod);
	where = service_describe(&service);
	common = service_describe(&report->service);
	if (!g_strcmp0(where, common))
		g_clear_pointer(&where, g_free);
	former = verdict->text;
	verdict->text = g_strdup_printf("%s What is held up is %s (pid %u)%s%s.", former,
					thread->process ?: "a process", thread->pid,
					where ? ", in " : "", where ?: "");
}
