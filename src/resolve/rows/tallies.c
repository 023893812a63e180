/*
 * Tallies with the same key are summed as they come. A flush then goes over them in steps, each of
 * which needs the one before:
 *
 *   1. Find each wait's lock, the clearest waits first, and let their behaviour judge it.
 *   2. Add the rows of waits, of time on and off the CPU, and of timed holds.
 *   3. Under -m, scale the blame.
 *   4. Add the rows of holders, which find their locks by the votes of the waits.
 */
#include "resolve/rows/tallies.h"

#include "base/each.h"
#include "profile/traits.h"
#include "resolve/rows/by_id.h"
#include "resolve/rows/held_locks.h"
#include "resolve/catalog/stacks.h"

struct sum {
	struct tally tally;
	/* Of a wait or a timed hold, once it has been found. */
	enum clarity clarity;
	struct object *object;
	struct wait_class class;
};

struct tallies {
	GHashTable *sums;	 /* a set of struct sum */
	struct charges *charges; /* or NULL */
};

/* The running time of the holds that end at one place. */
struct running {
	uint64_t key;
	uint64_t sampled_ns;
	uint64_t unsampled_ns;
};

static guint hash_key(const void *data)
{
	const struct tally_key *key = data;
	uint64_t hash = hash_mix(key->thread + key->lock, key->stacks.user + key->stacks.kernel);

	return hash_mix(hash_mix(hash + key->kind, key->words[0]), key->words[1]);
}

static gboolean keys_equal(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct tally_key));
}

GHashTable *tally_set_create(void)
{
	return g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
}

struct tallies *tallies_create(bool scales_blame)
{
	struct tallies *tallies = g_new0(struct tallies, 1);

	tallies->sums = tally_set_create();
	tallies->charges = scales_blame ? charges_create() : NULL;
	return tallies;
}

void tallies_destroy(struct tallies *tallies)
{
	g_hash_table_unref(tallies->sums);
	g_clear_pointer(&tallies->charges, charges_destroy);
	g_free(tallies);
}

struct charges *tallies_charges(const struct tallies *tallies)
{
	return tallies->charges;
}

void tallies_add(struct tallies *tallies, const struct tally *tally)
{
	struct sum *sum = g_hash_table_lookup(tallies->sums, &tally->key);

	if (sum) {
		tally_merge(&sum->tally, tally);
		return;
	}
	sum = g_new0(struct sum, 1);
	sum->tally = *tally;
	g_hash_table_add(tallies->sums, sum);
}

uint32_t tallies_count(const struct tallies *tallies)
{
	return g_hash_table_size(tallies->sums);
}

static bool is_wait(const struct sum *sum)
{
	return sum->tally.key.kind == TALLY_WAIT || sum->tally.key.kind == TALLY_SPIN;
}

static void sort_out_waits(const GPtrArray *sums, struct resolver *resolver)
{
	FOR_EACH_POINTER (struct sum, sum, sums) {
		if (!is_wait(sum))
			continue;

		struct wait_facts facts = resolver_facts(resolver, &sum->tally.key);

		sum->clarity = objects_clarity(&facts);
		if (sum->clarity == CLEAR_UNLESS_SHARED && sum->tally.key.kind == TALLY_WAIT)
			objects_observe_place(resolver->objects, &facts, &sum->tally);
	}
}

static void find_objects(const GPtrArray *sums, struct resolver *resolver, enum clarity clarity)
{
	FOR_EACH_POINTER (struct sum, sum, sums) {
		if (!is_wait(sum) || sum->clarity != clarity)
			continue;

		struct wait_facts facts = resolver_facts(resolver, &sum->tally.key);

		sum->object = objects_find(resolver->objects, &facts, sum->tally.ns, &sum->class);
		if (sum->object && sum->tally.key.kind == TALLY_WAIT)
			objects_observe(sum->object, &sum->tally);
	}
}

static void observe_holder(struct resolver *resolver, const struct tally *tally)
{
	const struct tally_key *key = &tally->key;
	struct object *object = resolver_object_of_word(resolver, key->lock, key->stacks.user);
	const struct raw_stack *kernel = resolver_raw_stack(resolver, key->stacks.kernel);

	if (object && kernel_frames_read_pipe(stacks_frames(kernel), stacks_depth(kernel)))
		objects_observe_reading_holder(object, tally->ns);
}

static void count_waits(struct wait_stats *stats, const struct tally *tally)
{
	const struct wait_key *key = &tally->key.wait;
	enum outcome outcome = key->outcome;

	stats->max_ns = tally->wait.longest_ns;
	stats->wakeup_ns = tally->wait.wakeup_ns;
	stats->sleeps =
		outcome == OUTCOME_SLEPT || outcome == OUTCOME_FAILED || outcome == OUTCOME_OPEN
			? tally->count
			: 0;
	stats->retries = outcome == OUTCOME_RETRY ? tally->count : 0;
	stats->failed = outcome == OUTCOME_FAILED ? tally->count : 0;
	stats->in_progress = outcome == OUTCOME_OPEN ? tally->count : 0;
	histogram_add(&stats->histogram, key->bucket, (int64_t)tally->count);
	if (key->is_continued)
		histogram_add(&stats->histogram, key->from_bucket, -(int64_t)tally->count);
	else
		stats->contended = tally->count;
}

static void add_wait(struct resolver *resolver, const struct sum *sum)
{
	const struct tally *tally = &sum->tally;
	struct lost *lost = &resolver->profile->lost;

	if (!sum->object) {
		/* A sample or an unclassified sleep was no wait. Any other has lost its lock. */
		if (tally->key.kind == TALLY_WAIT && !(tally->key.wait.flags & WAIT_UNCLASSIFIED)) {
			lost->events += tally->count;
			lost->wait_ns += tally->ns;
			lost->layer_ns[LAYER_USER] += tally->ns;
		}
		return;
	}

	struct wait_row row = {
		.thread = resolver_thread(resolver, tally->key.thread),
		.stack = resolver_stack(resolver, tally->key.stacks.user, tally->key.stacks.kernel),
		.access = sum->class.access,
		.retaken = sum->class.retaken,
		.failed =
			tally->key.kind == TALLY_WAIT && tally->key.wait.outcome == OUTCOME_FAILED,
		.stats.wait_ns = tally->ns,
	};

	if (tally->key.kind == TALLY_SPIN || tally->key.wait.flags & WAIT_SCALED)
		row.stats.estimated_ns = tally->ns;
	else
		count_waits(&row.stats, tally);
	profile_add_wait(resolver->profile, resolver_lock(resolver, sum->object), &row);
	wait_stats_clear(&row.stats);
}

static bool is_blame(const struct tally_key *key)
{
	return key->kind == TALLY_HOLD || key->kind == TALLY_HOLDER_OFFCPU ||
	       key->kind == TALLY_HOLDER_RUNNING;
}

static uint32_t release_stack_of(const struct tally_key *key)
{
	return key->kind == TALLY_HOLDER_RUNNING  ? key->holder_running.release_stack
	       : key->kind == TALLY_HOLDER_OFFCPU ? key->holder_offcpu.release_stack
						  : key->stacks.user;
}

static void scale_blame(const GPtrArray *sums, struct charges *charges)
{
	FOR_EACH_POINTER (const struct tally, tally, sums)
		if (tally->key.kind == TALLY_HOLD)
			charges_add_booked(charges, tally);
	FOR_EACH_POINTER (struct tally, tally, sums) {
		uint32_t stack = release_stack_of(&tally->key);

		if (is_blame(&tally->key))
			tally->ns = charges_scale(charges, tally->key.lock, stack, tally->ns);
		if (tally->key.kind == TALLY_HOLD)
			tally->hold.unsampled_ns = charges_scale(charges, tally->key.lock, stack,
								 tally->hold.unsampled_ns);
	}
	charges_clear(charges);
}

/*
 * A kernel lock is taken and released within one entry to the kernel. So what its holder did under
 * another user stack came before the hold, while the lock was free or another thread's.
 */
static bool is_outside_hold(struct resolver *resolver, const struct tally_key *key)
{
	const struct object *object = resolver_object_of_word(resolver, key->lock, 0);
	const struct raw_stack *user = catalog_stack(resolver->catalog, key->stacks.user);

	return object && object->info.layer != LAYER_USER && !lock_traits(&object->info)->is_io &&
	       user && !user->is_copy && release_stack_of(key) &&
	       (uint32_t)key->stacks.user != release_stack_of(key);
}

/* NULL unless the tally is a hold, or a sample of one. */
static struct running *running_of(GHashTable *table, const struct tally_key *key)
{
	if (key->kind != TALLY_HOLDER_RUNNING && key->kind != TALLY_HOLD)
		return NULL;
	return by_id_get(table, hash_mix(key->lock, release_stack_of(key)), sizeof(struct running));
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

/*
 * Adds the holders and what they did. Most short holds meet no CPU sample, so the samples of those
 * that did are scaled up to stand for all the holds that end at the same stack.
 */
static void add_holds(const GPtrArray *sums, struct resolver *resolver)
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
		struct lock *lock = is_blame(&tally->key) && !is_outside_hold(resolver, &tally->key)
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

static bool is_idle(const struct raw_stack *user)
{
	struct wait_scene scene = { .frames = stacks_frames(user), .depth = stacks_depth(user) };

	return runtimes_refine(user->class, &scene).kind->idle;
}

/* A CPU sample has the key of time off the CPU, with the state TASK_IS_RUNNING. */
static const char *reason_of(struct resolver *resolver, const struct tally_key *key)
{
	static const char *const reasons[BLOCKING_COUNT] = {
		[BLOCKING_OTHER] = "other",	[BLOCKING_FUTEX] = "lock",
		[BLOCKING_LOCK] = "lock",	[BLOCKING_IDLE] = "idle",
		[BLOCKING_SLEEP] = "sleep",	[BLOCKING_DISK] = "io",
		[BLOCKING_NETWORK] = "network", [BLOCKING_PIPE] = "pipe",
		[BLOCKING_FAULT] = "fault",
	};
	const struct raw_stack *kernel = resolver_raw_stack(resolver, key->stacks.kernel);
	const struct raw_stack *user = resolver_raw_stack(resolver, key->stacks.user);
	enum blocking blocking = kernel ? kernel->blocking : BLOCKING_OTHER;

	if (key->offcpu.state == TASK_IS_RUNNING)
		return "cpu";
	if (key->offcpu.state == TASK_IS_RUNNABLE)
		return "preempted";
	if (blocking == BLOCKING_FUTEX && user && is_idle(user))
		blocking = BLOCKING_IDLE;
	if (key->offcpu.state == TASK_IS_IO && blocking != BLOCKING_FAULT)
		blocking = BLOCKING_DISK;
	return reasons[blocking];
}

static void add_time(struct resolver *resolver, const struct tally *tally)
{
	static const char states[] = {
		[TASK_IS_RUNNING] = 'R', [TASK_IS_RUNNABLE] = 'R', [TASK_IS_SLEEPING] = 'S',
		[TASK_IS_BLOCKED] = 'D', [TASK_IS_IO] = 'D',	   [TASK_IS_STOPPED] = 'T',
	};
	const struct tally_key *key = &tally->key;
	struct time_row row = {
		.thread = resolver_thread(resolver, key->thread),
		.stack = resolver_stack(resolver, key->stacks.user, key->stacks.kernel),
		.reason = profile_string(resolver->profile, reason_of(resolver, key)),
		.state = states[key->offcpu.state],
		.time_ns = tally->ns,
		.runqueue_ns = tally->offcpu.runqueue_ns,
		.count = key->offcpu.is_continued ? 0 : tally->count,
	};

	resolver_waker(resolver, key->offcpu.waker, &row);
	profile_add_time(resolver->profile, &row);
}

void tallies_flush(struct tallies *tallies, struct resolver *resolver)
{
	g_autoptr(GPtrArray) sums = g_ptr_array_sized_new(tallies_count(tallies));

	FOR_EACH_VALUE (struct sum, sum, tallies->sums)
		g_ptr_array_add(sums, sum);
	sort_out_waits(sums, resolver);
	for (enum clarity clarity = 0; clarity < CLARITY_COUNT; clarity++)
		find_objects(sums, resolver, clarity);
	FOR_EACH_POINTER (struct sum, sum, sums) {
		if (sum->tally.key.kind == TALLY_HOLDER_OFFCPU)
			observe_holder(resolver, &sum->tally);
		else if (sum->tally.key.kind == TALLY_TIMED_HOLD)
			sum->object = held_locks_find(resolver, &sum->tally);
	}
	FOR_EACH_POINTER (const struct sum, sum, sums) {
		if (is_wait(sum))
			add_wait(resolver, sum);
		else if (sum->tally.key.kind == TALLY_OFFCPU || sum->tally.key.kind == TALLY_ONCPU)
			add_time(resolver, &sum->tally);
		else if (sum->tally.key.kind == TALLY_TIMED_HOLD)
			held_locks_add_hold(resolver, sum->object, &sum->tally);
	}
	if (tallies->charges)
		scale_blame(sums, tallies->charges);
	add_holds(sums, resolver);
	g_hash_table_remove_all(tallies->sums);
}
