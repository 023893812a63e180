/*
 * Most short holds meet no CPU sample, so the samples of those that did are scaled up to stand for
 * all the holds that end at the same stack.
 */
#include "resolve/rows/hold_rows.h"

#include "base/each.h"
#include "profile/traits.h"
#include "resolve/catalog/stacks.h"
#include "resolve/rows/by_id.h"
#include "resolve/rows/tally_keys.h"

/* The running time of the holds that end at one place. */
struct running {
	uint64_t key;
	uint64_t sampled_ns;
	uint64_t unsampled_ns;
};

/*
 * A kernel lock is taken and released within one entry to the kernel. So what its holder did under
 * another user stack came before the hold, while the lock was free or another thread's.
 */
static bool is_outside_hold(struct resolver *resolver, const struct tally_key *key)
{
	const struct object *object = resolver_object_of_word(resolver, key->lock, 0);
	const struct raw_stack *user = catalog_stack(resolver->catalog, key->stacks.user);

	return object && object->info.layer != LAYER_USER && !lock_traits(&object->info)->is_io &&
	       user && !user->is_copy && tally_release_stack(key) &&
	       (uint32_t)key->stacks.user != tally_release_stack(key);
}

/* NULL unless the tally is a hold, or a sample of one. */
static struct running *running_of(GHashTable *table, const struct tally_key *key)
{
	if (key->kind != TALLY_HOLDER_RUNNING && key->kind != TALLY_HOLD)
		return NULL;
	return by_id_get(table, hash_mix(key->lock, tally_release_stack(key)),
			 sizeof(struct running));
}

static void add_hold(struct resolver *resolver, struct lock *lock, const struct tally *tally,
		     const struct running *running)
{
	static const enum evidence evidence[] = {
		[HOLD_RELEASE] = EVIDENCE_RELEASE,
		[HOLD_OWNER] = EVIDENCE_OWNER,
		[HOLD_PREVIOUS_WINNER] = EVIDENCE_PREVIOUS_WINNER,
		[HOLD_WAKER] = EVIDENCE_WAKER,
	};
	const struct tally_key *key = &tally->key;
	const struct raw_stack *kernel = resolver_raw_stack(resolver, key->stacks.kernel);
	struct holder_activity unsampled = { .thread = key->thread, .state = TASK_IS_RUNNING };
	struct hold_row row = {
		.thread = resolver_thread(resolver, key->thread),
		.stack = resolver_stack(resolver, key->stacks.user, key->stacks.kernel),
		.evidence = evidence[key->hold.evidence],
		.access = kernel && kernel->is_readers ? ACCESS_READ : ACCESS_EXCLUSIVE,
		.blame_ns = tally->ns,
		.held_ns = tally->hold.held_ns,
		.count = tally->count,
	};

	profile_add_hold(resolver->profile, lock, &row);
	if (!running->sampled_ns)
		resolver_add_activity(resolver, lock, &unsampled, tally->hold.unsampled_ns);
}

static void add_activity(struct resolver *resolver, struct lock *lock, const struct tally_key *key,
			 uint64_t blame_ns)
{
	struct holder_activity activity = { key->thread, key->stacks, TASK_IS_RUNNING, 0 };

	if (key->kind == TALLY_HOLDER_OFFCPU) {
		activity.state = key->holder_offcpu.state;
		activity.blocked_on = key->holder_offcpu.blocked_on;
	}
	resolver_add_activity(resolver, lock, &activity, blame_ns);
}

void hold_rows_add(struct resolver *resolver, const GPtrArray *sums)
{
	g_autoptr(GHashTable) table = by_id_create();

	FOR_EACH_POINTER (const struct tally, tally, sums) {
		struct running *running = running_of(table, &tally->key);

		if (running && tally->key.kind == TALLY_HOLD)
			running->unsampled_ns += tally->hold.unsampled_ns;
		else if (running && !is_outside_hold(resolver, &tally->key))
			running->sampled_ns += tally->ns;
	}
	FOR_EACH_POINTER (const struct tally, tally, sums) {
		const struct running *running = running_of(table, &tally->key);
		struct lock *lock =
			tally_is_blame(&tally->key) && !is_outside_hold(resolver, &tally->key)
				? resolver_lock_of_word(resolver, tally->key.lock,
							tally->key.stacks.user)
				: NULL;
		uint64_t more_ns = 0;

		if (!lock)
			continue;
		if (running && tally->key.kind == TALLY_HOLD) {
			add_hold(resolver, lock, tally, running);
			continue;
		}
		if (running && running->sampled_ns)
			more_ns = (unsigned __int128)tally->ns * running->unsampled_ns /
				  running->sampled_ns;
		add_activity(resolver, lock, &tally->key, tally->ns + more_ns);
	}
}
