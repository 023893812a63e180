#include "resolve/facts.h"

/* The list comes second, so that no sleep can begin unseen between the two. */
void facts_answer(const struct assembler_plan *plan, uint64_t program, uint32_t pid,
		  uint64_t time_ns)
{
	struct informer informer = { plan->teacher.teach_fact, plan->teacher.context };
	const struct process *process = processes_find(plan->processes, pid, time_ns);
	g_autoptr(GArray) snapshots = NULL;

	/* A process that is gone may have left no mappings, and cannot speak for the others. */
	if (!process || !space_has_code(process->space))
		return;
	runtimes_tell_of_program(process->space, program, informer);
	snapshots = plan->lister.list(plan->lister.context);
	for (guint i = 0; i < snapshots->len; i++)
		if (snapshot_at(snapshots, i)->program == program)
			runtimes_tell_of_sleep(process->space, snapshot_at(snapshots, i), informer);
}

void facts_answer_scan(const struct assembler_plan *plan, const struct scan *scan)
{
	g_autoptr(GHashTable) answered = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < scan->snapshots->len; i++) {
		const struct thread_snapshot *snapshot = snapshot_at(scan->snapshots, i);

		if (snapshot->lacks_facts &&
		    g_hash_table_add(answered, GSIZE_TO_POINTER(snapshot->program)))
			facts_answer(plan, snapshot->program, snapshot->pid, scan->time_ns);
	}
}
