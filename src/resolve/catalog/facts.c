#include "resolve/catalog/facts.h"

#include "runtimes/vm.h"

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

/* If the thread has run since the scan, what is read is of no use, and so is its sleep's id. */
static void tell_awaited(struct teacher teacher, struct catalog *catalog, struct vm *vm,
			 const struct thread_snapshot *sleeper, uint64_t time_ns)
{
	uint64_t state =
		vm_thread_state(&vm->layout, sleeper->thread_pointer, remote_word, vm->memory);
	struct lock_record record;
	struct awaited awaited;

	vm_awaited(&vm->layout, state, sleeper->address, sleeper->cursor.sp, &awaited, remote_word,
		   vm->memory);
	if (!awaited.address)
		return;
	record = (struct lock_record){
		.header = { RECORD_LOCK, sleeper->pid, awaited_id(sleeper->image, &awaited),
			    time_ns },
		.address = awaited.address,
		.hint = awaited.hint,
		.class = awaited.class,
	};
	catalog_add_record(catalog, &record.header);
	teacher.teach_fact(teacher.context, fact_key(sleeper->sleep_id, FACT_AWAITED_FLAGS),
			   awaited_flags(&awaited));
	teacher.teach_fact(teacher.context, fact_key(sleeper->sleep_id, FACT_AWAITED),
			   record.header.id);
}

void facts_tell_awaited(const struct assembler_plan *plan, struct catalog *catalog,
			const struct scan *scan)
{
	for (guint i = 0; i < scan->snapshots->len; i++) {
		const struct thread_snapshot *sleeper = snapshot_at(scan->snapshots, i);
		bool is_unclaimed = sleeper->lock &&
				    wait_kind(sleeper->wait_flags) == WAIT_KIND_FUTEX &&
				    !(sleeper->wait_flags & WAIT_FOR_OBJECT);
		const struct process *process =
			is_unclaimed ? processes_peek(plan->processes, sleeper->pid) : NULL;
		struct vm *vm = vm_of(process ? process->space : NULL, scan->time_ns);

		if (vm_layout(vm))
			tell_awaited(plan->teacher, catalog, vm, sleeper, scan->time_ns);
	}
}
