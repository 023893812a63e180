/*
 * The runtimes know where the facts are. This file finds the process and the sleepers that each
 * question is about, and passes them on.
 */
#include "resolve/catalog/facts.h"

#include "base/each.h"
#include "runtimes/vm.h"

/* Returns the space of a process whose program has been answered for, or NULL. */
static struct space *answer_program(struct catalog *catalog, uint64_t program, uint32_t pid,
				    uint64_t time_ns)
{
	const struct process *process = processes_find(catalog->processes, pid, time_ns);

	/* A process that is gone may have left no mappings, and cannot speak for the others. */
	if (!process || !space_has_code(process->space))
		return NULL;
	FOR_EACH_RUNTIME (runtime)
		if (runtime->answer_program)
			runtime->answer_program(process->space, program, catalog->answers);
	return process->space;
}

static void answer_sleep(struct catalog *catalog, struct space *space,
			 const struct thread_snapshot *sleeper)
{
	FOR_EACH_RUNTIME (runtime)
		if (space && runtime->answer_sleep)
			runtime->answer_sleep(space, sleeper, catalog->answers);
}

/*
 * The sleepers are listed after the program is answered, so no sleep can begin unseen in between.
 */
void facts_answer(struct catalog *catalog, struct lister lister, uint64_t program, uint32_t pid,
		  uint64_t time_ns)
{
	struct space *space = answer_program(catalog, program, pid, time_ns);
	g_autoptr(GArray) snapshots = NULL;

	if (!space)
		return;
	snapshots = lister.list(lister.context);
	FOR_EACH (const struct thread_snapshot, sleeper, snapshots)
		if (sleeper->program == program)
			answer_sleep(catalog, space, sleeper);
}

/* A sleep that the sampler has seen is answered alone, as the others' are no concern of its. */
void facts_answer_scan(struct catalog *catalog, struct lister lister, const struct scan *scan)
{
	g_autoptr(GHashTable) answered = g_hash_table_new(NULL, NULL);

	FOR_EACH (const struct thread_snapshot, sleeper, scan->snapshots) {
		if (!sleeper->lacks_facts || sleeper->is_stack_spare)
			continue;
		if (sleeper->sleep_key)
			answer_sleep(catalog,
				     answer_program(catalog, sleeper->program, sleeper->pid,
						    scan->time_ns),
				     sleeper);
		else if (g_hash_table_add(answered, GSIZE_TO_POINTER(sleeper->program)))
			facts_answer(catalog, lister, sleeper->program, sleeper->pid,
				     scan->time_ns);
	}
}

uint32_t facts_read_awaited(struct vm *vm, const struct thread_snapshot *sleeper, uint64_t time_ns,
			    struct lock_record *record)
{
	uint64_t state =
		vm_thread_state(&vm->layout, sleeper->thread_pointer, remote_word, vm->memory);
	struct awaited awaited;

	vm_awaited(&vm->layout, state, sleeper->address, sleeper->cursor.sp, &awaited, remote_word,
		   vm->memory);
	if (!awaited.address)
		return 0;
	*record = (struct lock_record){
		.header = { RECORD_LOCK, sleeper->pid, awaited_id(sleeper->image, &awaited),
			    time_ns },
		.address = awaited.address,
		.hint = awaited.hint,
		.class = awaited.class,
	};
	return awaited_flags(&awaited);
}

/* If the thread has run since the scan, what is read is of no use, and so is its sleep's id. */
static void answer_awaited(struct catalog *catalog, struct vm *vm,
			   const struct thread_snapshot *sleeper, uint64_t time_ns)
{
	struct answer_writer answers = catalog->answers;
	struct lock_record record;
	uint32_t flags = facts_read_awaited(vm, sleeper, time_ns, &record);

	if (!flags)
		return;
	catalog_add_record(catalog, &record.header);
	answers.write_fact(answers.context, fact_key(sleeper->sleep_id, FACT_AWAITED_FLAGS), flags);
	answers.write_fact(answers.context, fact_key(sleeper->sleep_id, FACT_AWAITED),
			   record.header.id);
}

void facts_answer_awaited(struct catalog *catalog, const struct scan *scan)
{
	FOR_EACH (const struct thread_snapshot, sleeper, scan->snapshots) {
		bool is_unclaimed = sleeper->lock && !sleeper->is_stack_spare &&
				    wait_kind(sleeper->wait_flags) == WAIT_KIND_FUTEX &&
				    !(sleeper->wait_flags & WAIT_FOR_OBJECT);
		const struct process *process =
			is_unclaimed ? processes_peek(catalog->processes, sleeper->pid) : NULL;
		struct vm *vm = vm_of(process ? process->space : NULL, scan->time_ns);

		if (vm_layout(vm))
			answer_awaited(catalog, vm, sleeper, scan->time_ns);
	}
}
