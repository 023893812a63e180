/*
 * A lock is stuck if its waiters have seen no release for long enough, and its own memory still
 * shows that they are kept out. All the waiters of such a lock are reported.
 */
#include "resolve/tasks/task_stalls.h"

#include "base/each.h"
#include "target/remote.h"

static struct object *lock_of(struct resolver *resolver, const struct task_waiter *waiter)
{
	return catalog_word(resolver->catalog, waiter->key.lock)
		       ? resolver_object_of_wait(resolver, &waiter->key)
		       : NULL;
}

/*
 * A release reaches no probe while the task that was last woken has yet to run, which takes seconds
 * in a program that is short of CPUs. So the lock's own state must bear a stall out. `memories` has
 * a struct remote for each process that has been read.
 */
static bool is_kept_out(struct resolver *resolver, const struct lock_kind *kind,
			const struct task_waiter *waiter, GHashTable *memories)
{
	const struct word *word = catalog_word(resolver->catalog, waiter->key.lock);
	struct process *process = word ? word->entry.process : NULL;

	if (!process || !kind || !kind->keeps_task_out)
		return false;
	if (!g_hash_table_contains(memories, process))
		g_hash_table_insert(memories, process, space_open_memory(process->space));
	return kind->keeps_task_out(g_hash_table_lookup(memories, process), word->address,
				    waiter->key.wait.flags);
}

/* Returns how long each stuck lock has gone without a release, by its struct object. */
static GHashTable *find_stuck_locks(struct resolver *resolver, const GArray *waiters,
				    uint64_t window_ns, uint64_t end_ns)
{
	g_autoptr(GHashTable) memories =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)remote_destroy);
	GHashTable *stuck = g_hash_table_new(NULL, NULL);

	FOR_EACH (const struct task_waiter, waiter, waiters) {
		uint64_t unreleased_ns = end_ns - MIN(waiter->unreleased_since_ns, end_ns);
		struct object *lock =
			stall_fills(unreleased_ns, window_ns) ? lock_of(resolver, waiter) : NULL;

		if (lock && unreleased_ns > GPOINTER_TO_SIZE(g_hash_table_lookup(stuck, lock)) &&
		    is_kept_out(resolver, lock->kind, waiter, memories))
			g_hash_table_insert(stuck, lock, GSIZE_TO_POINTER(unreleased_ns));
	}
	return stuck;
}

void task_stalls_find(struct resolver *resolver, const GArray *waiters, uint64_t window_ns,
		      uint64_t end_ns)
{
	g_autoptr(GHashTable) stuck = find_stuck_locks(resolver, waiters, window_ns, end_ns);

	for (guint i = 0; g_hash_table_size(stuck) && i < waiters->len; i++) {
		const struct task_waiter *waiter = &g_array_index(waiters, struct task_waiter, i);
		struct object *lock = lock_of(resolver, waiter);
		struct stall stall = { .unreleased_ns =
					       GPOINTER_TO_SIZE(g_hash_table_lookup(stuck, lock)) };

		if (!stall.unreleased_ns)
			continue;
		stall.waiter = (struct stuck_thread){
			.thread = resolver_thread(resolver, waiter->key.thread),
			.stack = resolver_stack(resolver, waiter->key.stacks.user, 0),
			.waits_for = resolver_lock(resolver, lock),
		};
		g_array_append_val(resolver->profile->stalls, stall);
	}
}
