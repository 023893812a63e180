/*
 * A probe gives the address and the type of the lock that a function was called on. That is
 * resolved to the same object as its waits are, so that holds, waits and inversions meet in one
 * row.
 */
#include "resolve/rows/held_locks.h"

static struct object *find_object(struct resolver *resolver, const struct tally_key *key,
				  uint64_t time_ns)
{
	static const struct lock_kind *const kinds[] = { [HELD_MUTEX] = &kind_mutex,
							 [HELD_RWLOCK] = &kind_rwlock,
							 [HELD_SPINLOCK] = &kind_spinlock };
	struct wait_facts facts = resolver_facts(resolver, key);
	struct wait_class unused;

	if (!facts.word)
		return NULL;
	if (key->timed.type < G_N_ELEMENTS(kinds))
		return objects_find_held_lock(resolver->objects, &facts, kinds[key->timed.type],
					      time_ns);
	facts.flags = WAIT_OF(WAIT_KIND_KERNEL_LOCK) | WAIT_MUTEX;
	return objects_find(resolver->objects, &facts, time_ns, &unused);
}

struct object *held_locks_find(struct resolver *resolver, const struct tally *tally)
{
	return find_object(resolver, &tally->key, tally->ns);
}

void held_locks_add_hold(struct resolver *resolver, struct object *object,
			 const struct tally *tally)
{
	static const enum hold_end ends[] = {
		[HOLD_RELEASED] = END_RELEASED, [HOLD_FROM_BEFORE] = END_FROM_BEFORE,
		[HOLD_OPEN] = END_OPEN,		[HOLD_ORPHANED] = END_ORPHANED,
		[HOLD_PART] = END_RELEASED,
	};
	const struct tally_key *key = &tally->key;
	bool is_counted = key->timed.ending != HOLD_PART && key->timed.ending != HOLD_FROM_BEFORE;
	struct timed_hold_row row = {
		.thread = resolver_thread(resolver, key->thread),
		.stack = resolver_stack(resolver, key->stacks.user, key->stacks.kernel),
		.is_read = key->timed.is_read,
		.end = ends[key->timed.ending],
		.stats = { .total_ns = tally->ns,
			   .covered_ns = tally->timed.covered_ns,
			   .max_ns = tally->timed.longest_ns,
			   .count = is_counted ? tally->count : 0,
			   .waited = is_counted && key->timed.has_waited ? tally->count : 0 },
	};

	if (!object) {
		resolver->profile->lost.events += tally->count;
		return;
	}
	histogram_add(&row.stats.histogram, key->timed.bucket, (int64_t)row.stats.count);
	profile_add_timed_hold(resolver->profile, resolver_lock(resolver, object), &row);
	hold_stats_clear(&row.stats);
}

static const struct lock *find_lock(struct resolver *resolver, const struct ordered_lock *lock)
{
	struct tally_key key = { .kind = TALLY_TIMED_HOLD,
				 .lock = lock->id,
				 .stacks.user = lock->stack,
				 .timed.type = lock->type };

	return resolver_lock(resolver, find_object(resolver, &key, 1));
}

void held_locks_add_cycle(void *context, const struct order_step *steps, size_t count)
{
	struct resolver *resolver = context;
	g_autofree struct order_edge *edges = g_new(struct order_edge, count);

	for (size_t i = 0; i < count; i++) {
		edges[i] = (struct order_edge){
			.held = find_lock(resolver, &steps[i].held),
			.thread = resolver_thread(resolver, steps[i].thread),
			.held_stack = resolver_stack(resolver, steps[i].held.stack, 0),
			.stack = resolver_stack(resolver, steps[i].taken.stack, 0),
			.holds_to_read = steps[i].held.is_read,
			.takes_to_read = steps[i].taken.is_read,
		};
		if (!edges[i].held) {
			resolver->profile->lost.events++;
			return;
		}
	}
	profile_add_inversion(resolver->profile, edges, count);
}

void held_locks_keep_ids(void *catalog, const struct order_step *step)
{
	catalog_thread(catalog, step->thread);
	catalog_word(catalog, step->held.id);
	catalog_stack(catalog, step->held.stack);
	catalog_stack(catalog, step->taken.stack);
}
