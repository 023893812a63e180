/*
 * The scan itself has the owner of a kernel lock. For a user lock, its kind reads the owner from
 * the process. That may be a tid in any PID namespace, a pthread_t or a pid, so the scan's threads
 * are indexed by each id that they go by. If the owner of a private lock is not among them, it has
 * exited.
 */
#include "resolve/hangs/owners.h"

#include "base/each.h"
#include "resolve/catalog/worth_copying.h"
#include "runtimes/vm.h"
#include "target/peek.h"
#include "target/status.h"

static struct tally_key key_of(const struct thread_snapshot *snapshot)
{
	return (struct tally_key){
		.kind = TALLY_WAIT,
		.thread = snapshot->thread,
		.lock = snapshot->lock,
		.stacks = { snapshot->user_stack, wait_has(snapshot->wait_flags, TRAIT_KERNEL)
							  ? snapshot->kernel_stack
							  : 0 },
		.wait.flags = snapshot->wait_flags,
	};
}

static bool is_asleep_on_lock(const struct thread_snapshot *snapshot)
{
	return (snapshot->lock || snapshot->wait_flags) && snapshot->state != TASK_IS_RUNNABLE;
}

void owners_unmask(struct resolver *resolver, const struct scan *scan)
{
	FOR_EACH (const struct thread_snapshot, snapshot, scan->snapshots) {
		struct tally_key key = key_of(snapshot);
		struct wait_facts facts;
		uint64_t address;

		if (!snapshot->lock || wait_has(snapshot->wait_flags, TRAIT_KERNEL))
			continue;
		facts = resolver_facts(resolver, &key);
		if (!facts.word || facts.word->unmasked || !facts.user_stack ||
		    !facts.user_stack->class.kind->unmask)
			continue;
		facts.word->unmasked = facts.user_stack->class.kind->unmask(snapshot, &address);
		if (facts.word->unmasked) {
			facts.word->address = address;
			facts.word->has_sought_symbol = false;
		}
	}
}

/* The ids by which a lock may record its owner, and where each is unique. */
enum id_kind {
	ID_OURS,
	ID_IN_PROCESS, /* an inner tid, or a thread pointer */
	ID_IN_NAMESPACE,
};

static void *id_key(enum id_kind kind, uint64_t scope, uint64_t id)
{
	return GSIZE_TO_POINTER(hash_mix(hash_mix(hash_mix(0, kind), scope), id));
}

static const struct thread_snapshot *find_thread(GHashTable *threads, enum id_kind kind,
						 uint64_t scope, uint64_t id)
{
	return g_hash_table_lookup(threads, id_key(kind, scope, id));
}

/* Returns the live thread of this process whose control block has the address, or NULL. */
static const struct thread_snapshot *find_by_control_block(GHashTable *threads, uint32_t pid,
							   uint64_t address)
{
	FOR_EACH_VALUE (const struct thread_snapshot, thread, threads)
		if (thread->pid == pid && snapshot_has_control_block(thread, address))
			return thread;
	return NULL;
}

static GHashTable *index_threads(const GArray *snapshots)
{
	GHashTable *threads = g_hash_table_new(NULL, NULL);

	FOR_EACH (struct thread_snapshot, snapshot, snapshots) {
		uint32_t pid = snapshot->pid, inner_tid = snapshot->inner_tid;

		/* It is outside our PID namespace. */
		if (!snapshot->tid)
			continue;
		g_hash_table_insert(threads, id_key(ID_OURS, 0, snapshot->tid), snapshot);
		g_hash_table_insert(threads, id_key(ID_IN_PROCESS, pid, inner_tid), snapshot);
		if (snapshot->tid != inner_tid)
			g_hash_table_insert(threads,
					    id_key(ID_IN_NAMESPACE,
						   status_pid_namespace(snapshot->tid), inner_tid),
					    snapshot);
	}
	return threads;
}

static struct owner read_owner(const struct stuck *stuck, const struct word *word,
			       const struct scan *scan)
{
	const struct lock_kind *kind = stuck->object->kind;
	struct announced_lock lock = word_announced(word);
	char object[KIND_OBJECT_BYTES];

	if (kind->find_owner)
		return kind->find_owner(&lock, stuck->waiter);
	if (kind->owner &&
	    scan_read_lock(scan, stuck->waiter, stuck->address, object, sizeof(object)))
		return kind->owner(object);
	return (struct owner){ 0 };
}

/* A process stands for its thread, if it has only one. */
static void find_owning_process(struct stuck *stuck, uint32_t pid, GHashTable *threads)
{
	struct status_names names;

	if (!status_read_names(pid, &names))
		return;
	stuck->owner_tid = pid;
	stuck->is_owner_process = names.thread_count > 1;
	if (!stuck->is_owner_process)
		stuck->owner = find_thread(threads, ID_OURS, 0, pid);
}

/* A thread of the parent may be gone by now, but its id was given out before the child's. */
static bool is_from_before_fork(const struct thread_snapshot *waiter, uint32_t tid)
{
	uint32_t process = tid ? status_process_of(tid) : 0;

	return waiter->is_forked && tid && (process ? process != waiter->pid : tid < waiter->pid);
}

static void find_user_owner(struct stuck *stuck, struct owner owner, GHashTable *threads)
{
	const struct thread_snapshot *waiter = stuck->waiter;
	bool shares_our_ids = waiter->tid == waiter->inner_tid;
	bool is_shared =
		stuck->object->mappings || stuck->object->kind->identity == IDENTITY_ANNOUNCED;

	stuck->has_other_way_out = owner.is_not_alone;
	if (owner.outer_pid) {
		find_owning_process(stuck, owner.outer_pid, threads);
		return;
	}
	if (owner.outer_tid) {
		stuck->owner_tid = owner.outer_tid;
		stuck->owner = find_thread(threads, ID_OURS, 0, owner.outer_tid);
		return;
	}
	if (!owner.tid && !owner.control_block)
		return;
	stuck->inner_owner_tid = owner.tid;
	stuck->owner_tid = shares_our_ids ? owner.tid : 0;
	/* Forked processes have the same thread pointers. */
	if (owner.tid)
		stuck->owner = find_thread(threads, ID_IN_PROCESS, waiter->pid, owner.tid);
	else if (!is_shared)
		stuck->owner = find_by_control_block(threads, waiter->pid, owner.control_block);
	if (stuck->owner)
		return;
	if (!is_shared) {
		stuck->owner_exited = true;
		stuck->was_held_at_fork = is_from_before_fork(waiter, stuck->owner_tid);
	} else if (stuck->owner_tid) {
		stuck->owner = find_thread(threads, ID_OURS, 0, stuck->owner_tid);
		stuck->owner_exited = !stuck->owner && !status_process_of(stuck->owner_tid);
	} else if (owner.tid) {
		stuck->owner = find_thread(threads, ID_IN_NAMESPACE,
					   status_pid_namespace(waiter->tid), owner.tid);
	}
}

/* Only an owner that sleeps is of use, as any other may have let go since it was read. */
static void find_by_vm_state(struct stuck *stuck, uint64_t state, const struct word *word,
			     const struct scan *scan)
{
	const struct process *process = word ? word->entry.process : NULL;
	struct vm *vm = vm_of(process ? process->space : NULL, scan->time_ns);

	for (guint i = 0; vm_layout(vm) && i < scan->snapshots->len && !stuck->owner; i++) {
		const struct thread_snapshot *thread =
			&g_array_index(scan->snapshots, struct thread_snapshot, i);

		if (thread->pid == stuck->waiter->pid && thread->state > TASK_IS_RUNNABLE &&
		    thread->since_ns + LONG_SLEEP_NS < scan->time_ns &&
		    scan_is_still(scan, thread) &&
		    vm_thread_state(&vm->layout, thread->thread_pointer, remote_word, vm->memory) ==
			    state)
			stuck->owner = thread;
	}
}

/*
 * The kernel writes the next owner into a PI futex before it wakes that thread. It lets no thread
 * go to sleep on one that it already has.
 */
static bool is_being_handed(const struct thread_snapshot *waiter, struct owner owner)
{
	return waiter->wait_flags & WAIT_PI && owner.tid == waiter->inner_tid;
}

static void find_owner(struct stuck *stuck, const struct word *word, const struct scan *scan,
		       GHashTable *threads)
{
	const struct thread_snapshot *waiter = stuck->waiter;
	struct owner owner;

	if (wait_has(waiter->wait_flags, TRAIT_KERNEL)) {
		stuck->owner_tid = waiter->owner_tid;
		if (stuck->owner_tid)
			stuck->owner = find_thread(threads, ID_OURS, 0, stuck->owner_tid);
	} else {
		/* A lock in shared memory may be at another address in each process. */
		stuck->address = stuck->object->info.address +
				 (!word || word->unmasked ? 0 : waiter->address - word->address);
		owner = read_owner(stuck, word, scan);
		if (owner.vm_state)
			find_by_vm_state(stuck, owner.vm_state, word, scan);
		else if (!is_being_handed(waiter, owner))
			find_user_owner(stuck, owner, threads);
	}
	if (stuck->owner) {
		stuck->owner_tid = stuck->owner->tid;
		stuck->owner_exited = stuck->owner->exited;
		stuck->owner = stuck->owner_exited ? NULL : stuck->owner;
	}
}

/* glibc and musl join a thread on a word in its control block. */
static bool find_joined_thread(struct stuck *stuck, GHashTable *threads)
{
	stuck->owner = find_by_control_block(threads, stuck->waiter->pid, stuck->waiter->address);
	if (stuck->owner)
		stuck->owner_tid = stuck->owner->tid;
	return stuck->owner;
}

GArray *owners_find(struct resolver *resolver, const struct scan *scan)
{
	g_autoptr(GHashTable) threads = index_threads(scan->snapshots);
	GArray *all = g_array_new(false, false, sizeof(struct stuck));

	FOR_EACH (const struct thread_snapshot, waiter, scan->snapshots) {
		struct stuck stuck = { .waiter = waiter };
		struct tally_key key = key_of(stuck.waiter);
		struct wait_facts facts;
		struct wait_class class;

		if (!is_asleep_on_lock(waiter) ||
		    (waiter->is_stack_spare &&
		     !catalog_stack(resolver->catalog, waiter->user_stack)))
			continue;
		facts = resolver_facts(resolver, &key);
		stuck.object = objects_find(resolver->objects, &facts, 0, &class);
		if (!stuck.object)
			continue;
		if (!stuck.object->info.idle)
			find_owner(&stuck, facts.word, scan, threads);
		else if (!stuck.object->kind->is_join || !find_joined_thread(&stuck, threads))
			continue;
		g_array_append_val(all, stuck);
	}
	return all;
}

/* 0 if the owner is unknown, or gone. */
static uint64_t owner_id(struct resolver *resolver, const struct stuck *stuck)
{
	if (stuck->owner)
		return stuck->owner->thread;
	if (stuck->waiter->owner || !stuck->owner_tid || stuck->owner_exited)
		return stuck->waiter->owner;
	return catalog_add_outsider(resolver->catalog, stuck->owner_tid, stuck->is_owner_process);
}

/* Only an owner that is followed has more than its id. */
static struct holder_activity owner_now(struct resolver *resolver, const struct stuck *stuck)
{
	const struct thread_snapshot *owner = stuck->owner;
	struct holder_activity now = { .thread = owner_id(resolver, stuck) };

	if (owner) {
		if (!owner->is_stack_spare || catalog_stack(resolver->catalog, owner->user_stack))
			now.stacks.user = owner->user_stack;
		now.stacks.kernel = owner->kernel_stack;
		now.blocked_on = owner->blame_id;
		now.state = owner->state;
	}
	return now;
}

static struct holder holder_of(const struct stuck *stuck, const struct holder_activity *now)
{
	bool is_kernels = wait_has(stuck->waiter->wait_flags, TRAIT_KERNEL);

	return (struct holder){ now->thread,
				{ now->stacks.user, is_kernels ? now->stacks.kernel : 0 } };
}

/*
 * The owner's stack and state are those of now, so they explain only the time since it last
 * changed.
 */
static void blame_owner(struct resolver *resolver, struct long_waits *long_waits,
			const struct stuck *stuck, uint64_t end_ns)
{
	const struct thread_snapshot *waiter = stuck->waiter, *owner = stuck->owner;
	struct lock *lock = resolver_lock(resolver, stuck->object);
	struct holder_activity now = owner_now(resolver, stuck);
	struct holder holder = holder_of(stuck, &now);
	struct hold_row row = { .evidence = EVIDENCE_OWNER,
				.blame_ns = waiter->accrued_ns,
				.held_ns = end_ns - waiter->accrued_since_ns,
				.count = 1 };

	if (!now.thread)
		return;
	row.thread = resolver_thread(resolver, holder.thread);
	row.stack = resolver_stack(resolver, holder.stacks.user, holder.stacks.kernel);
	profile_add_hold(resolver->profile, lock, &row);
	long_waits_add_owner(long_waits, waiter->blame_id, &holder, waiter->accrued_since_ns);
	if (owner) {
		uint64_t known_ns =
			end_ns - CLAMP(owner->since_ns, waiter->accrued_since_ns, end_ns);

		resolver_add_activity(resolver, lock, &now,
				      (unsigned __int128)row.blame_ns * known_ns / row.held_ns);
	}
}

void owners_blame(struct resolver *resolver, struct long_waits *long_waits, const GArray *stuck,
		  uint64_t end_ns)
{
	FOR_EACH (const struct stuck, one, stuck) {
		const struct thread_snapshot *waiter = one->waiter;

		if (waiter->accrued_ns && waiter->accrued_since_ns < end_ns &&
		    !one->object->info.idle)
			blame_owner(resolver, long_waits, one, end_ns);
	}
}

/* A server's sleep is known to be no wait only once its facts have been read. */
static bool shows_idle(struct catalog *catalog, const struct thread_snapshot *sleeper)
{
	return sleeper->sleep_key && sleeper->state > TASK_IS_RUNNABLE &&
	       (sleeper->lock || !sleeper->lacks_facts) &&
	       catalog_stack(catalog, sleeper->user_stack);
}

void owners_note_for_sampler(struct resolver *resolver, struct owners_seen *seen,
			     const struct scan *scan, const GArray *stuck)
{
	struct answer_writer answers = resolver->catalog->answers;
	g_autoptr(GHashTable) for_locks = g_hash_table_new(NULL, NULL);

	FOR_EACH (const struct stuck, one, stuck) {
		const struct thread_snapshot *waiter = one->waiter;
		struct holder_activity now;
		struct holder holder;

		if (!waiter->sleep_key || one->object->info.idle)
			continue;
		if (g_hash_table_add(for_locks, GSIZE_TO_POINTER(waiter->sleep_key)))
			answers.write_verdict(answers.context, waiter->sleep_key, SLEEP_FOR_LOCK);
		/*
		 * A running owner's stack is of its last CPU sample, which may be older than this.
		 */
		if (one->owner && one->owner->state == TASK_IS_RUNNING &&
		    scan->time_ns < waiter->since_ns + LONG_SLEEP_NS)
			continue;
		now = owner_now(resolver, one);
		if (!catalog_stack(resolver->catalog, now.stacks.user))
			now.stacks.user = 0;
		holder = holder_of(one, &now);
		now.thread = one->owner ? now.thread : 0;
		if (holder.thread && one->owner != waiter)
			owners_seen_add(seen, waiter->blame_id, scan->time_ns, &holder, &now);
	}
	FOR_EACH (const struct thread_snapshot, sleeper, scan->snapshots)
		if (shows_idle(resolver->catalog, sleeper) &&
		    !g_hash_table_contains(for_locks, GSIZE_TO_POINTER(sleeper->sleep_key)))
			answers.write_verdict(answers.context, sleeper->sleep_key, SLEEP_IDLE);
}

struct stuck_thread owners_describe(struct resolver *resolver, const struct stuck *stuck)
{
	struct tally_key key = key_of(stuck->waiter);

	return (struct stuck_thread){
		.thread = resolver_thread(resolver, key.thread),
		.stack = resolver_stack(resolver, key.stacks.user, key.stacks.kernel),
		.waits_for = resolver_lock(resolver, stuck->object),
		.held_by = stuck->owner_tid,
	};
}
