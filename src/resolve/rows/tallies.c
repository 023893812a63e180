/*
 * Tallies with the same key are summed as they come. A flush then goes over them in steps, each of
 * which needs the one before:
 *
 *   1. Find each wait's lock, the clearest waits first, and let their behaviour judge it.
 *   2. Once the sampler has had a turn, learn from those tallies, and explain its own by them.
 *   3. Add the rows of waits, of time on and off the CPU, and of timed holds.
 *   4. Under -m, scale the blame.
 *   5. Add the rows of holders, which find their locks by the votes of the waits.
 */
#include "resolve/rows/tallies.h"

#include "base/arithmetic.h"
#include "base/each.h"
#include "resolve/catalog/stacks.h"
#include "resolve/rows/by_id.h"
#include "resolve/rows/held_locks.h"
#include "resolve/rows/hold_rows.h"
#include "resolve/rows/spread.h"
#include "resolve/rows/time_rows.h"

/* Fewer waiters than this on average are not worth a warning that nothing explains them. */
#define NOTABLE_UNEXPLAINED 0.2

/*
 * Spinning that takes this many CPUs under the hooks is taken to be out of the samples' sight, if
 * they show less than one part in so many of it.
 */
#define NOTABLE_SPINNERS 0.1
#define UNSAMPLED_SPIN_PARTS 4

struct sum {
	struct tally tally;
	/* Of a wait or a timed hold, once it has been found. */
	enum clarity clarity;
	struct object *object;
	struct wait_class class;
	bool is_only_example;
};

struct tallies {
	GHashTable *sums;	 /* a set of struct sum */
	struct charges *charges; /* or NULL */
	struct examples *examples;
	struct trace_clock clock;
	uint64_t flushed_unhooked_ns; /* the clock's, at the last flush */
	uint64_t final_traced_ns;     /* the clock's, at the last final one */
	/* All the waiting for spinlocks so far, in bursts and between them. */
	uint64_t hooked_spin_ns;
	uint64_t sampled_spin_ns;
};

struct tallies *tallies_create(bool scales_blame, struct examples *examples)
{
	struct tallies *tallies = g_new0(struct tallies, 1);

	tallies->sums = tally_set_create();
	tallies->examples = examples;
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

static void add_to_set(void *sums, const struct tally *tally)
{
	struct sum *sum = g_hash_table_lookup(sums, &tally->key);

	if (sum) {
		tally_merge(&sum->tally, tally);
		return;
	}
	sum = g_new0(struct sum, 1);
	sum->tally = *tally;
	g_hash_table_add(sums, sum);
}

void tallies_add(struct tallies *tallies, const struct tally *tally)
{
	add_to_set(tallies->sums, tally);
}

void tallies_set_clock(struct tallies *tallies, struct trace_clock clock)
{
	tallies->clock = clock;
}

uint32_t tallies_count(const struct tallies *tallies)
{
	return g_hash_table_size(tallies->sums);
}

static bool is_wait(const struct sum *sum)
{
	return sum->tally.key.kind == TALLY_WAIT || sum->tally.key.kind == TALLY_SPIN;
}

/* Only the hooks see how a wait was ended. Its last part, on the way back from the call, shows
 * nothing. */
static bool shows_behaviour(const struct tally_key *key)
{
	return key->kind == TALLY_WAIT && key->wait.basis == BASIS_HOOKS &&
	       key->wait.outcome != OUTCOME_TOO_SHORT &&
	       !(key->wait.outcome == OUTCOME_SPUN &&
		 wait_kind(key->wait.flags) == WAIT_KIND_FUTEX);
}

static void sort_out_waits(const GPtrArray *sums, struct resolver *resolver)
{
	FOR_EACH_POINTER (struct sum, sum, sums) {
		if (!is_wait(sum))
			continue;

		struct wait_facts facts = resolver_facts(resolver, &sum->tally.key);

		sum->clarity = objects_clarity(&facts);
		if (sum->clarity == CLEAR_UNLESS_SHARED && shows_behaviour(&sum->tally.key))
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
		if (sum->object && shows_behaviour(&sum->tally.key))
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

static struct spread *spread_of(GHashTable *spreads, const struct object *object)
{
	return by_id_get(spreads, GPOINTER_TO_SIZE(object), sizeof(struct spread));
}

static bool makes_no_row(const struct sum *sum)
{
	const struct tally_key *key = &sum->tally.key;

	return sum->is_only_example ||
	       (key->kind == TALLY_WAIT && key->wait.outcome == OUTCOME_TOO_SHORT);
}

/* `spreads` is NULL if the hooks have been attached all the time since the last flush. */
static void add_wait(struct resolver *resolver, const struct sum *sum, GHashTable *spreads)
{
	const struct tally *tally = &sum->tally;
	struct lost *lost = &resolver->profile->lost;

	if (makes_no_row(sum))
		return;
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
	/* How many waits these stand for is unknown, but each was seen asleep. */
	if (row.stats.estimated_ns && basis_of(&tally->key) >= BASIS_BRIEF)
		row.stats.sleeps = tally->count;
	if (spreads)
		row.stats.wakeup_ns += spread_wakeup_ns(spread_of(spreads, sum->object), tally->ns);
	/* No sample shows spinning with interrupts off, so a spinlock's error is unknown. */
	if (spreads && sum->object->info.layer != LAYER_SPINLOCK && !is_yielding(&tally->key))
		row.stats.variance_us2 =
			spread_variance_us2(spread_of(spreads, sum->object), tally->ns);
	profile_add_wait(resolver->profile, resolver_lock(resolver, sum->object), &row);
	wait_stats_clear(&row.stats);
}

static void scale_blame(const GPtrArray *sums, struct charges *charges)
{
	FOR_EACH_POINTER (const struct tally, tally, sums)
		if (tally->key.kind == TALLY_HOLD)
			charges_add_booked(charges, tally);
	FOR_EACH_POINTER (struct tally, tally, sums) {
		uint32_t stack = tally_release_stack(&tally->key);

		if (tally_is_blame(&tally->key))
			tally->ns = charges_scale(charges, tally->key.lock, stack, tally->ns);
		if (tally->key.kind == TALLY_HOLD)
			tally->hold.unsampled_ns = charges_scale(charges, tally->key.lock, stack,
								 tally->hold.unsampled_ns);
	}
	charges_clear(charges);
}

static void find_locks(const GPtrArray *sums, struct resolver *resolver)
{
	sort_out_waits(sums, resolver);
	for (enum clarity clarity = 0; clarity < CLARITY_COUNT; clarity++)
		find_objects(sums, resolver, clarity);
	FOR_EACH_POINTER (struct sum, sum, sums) {
		if (sum->tally.key.kind == TALLY_HOLDER_OFFCPU)
			observe_holder(resolver, &sum->tally);
		else if (sum->tally.key.kind == TALLY_TIMED_HOLD)
			sum->object = held_locks_find(resolver, &sum->tally);
	}
}

static void learn(struct examples *examples, const GPtrArray *sums, struct resolver *resolver)
{
	FOR_EACH_POINTER (const struct sum, sum, sums) {
		const struct tally_key *key = &sum->tally.key;
		struct object *object =
			tally_is_blame(key)
				? resolver_object_of_word(resolver, key->lock, key->stacks.user)
				: sum->object;

		/* A wait that was cut short as the probes went would pass for a brief one. */
		if ((sum->is_only_example && !tally_is_whole(key)) ||
		    (key->kind == TALLY_HOLD && key->hold.evidence == HOLD_UNSEEN))
			continue;
		if (tally_is_blame(key) ? object && !object->info.idle
					: (key->kind == TALLY_WAIT || key->kind == TALLY_OFFCPU) &&
						  basis_of(key) < BASIS_BRIEF)
			examples_learn(examples, &sum->tally, object);
	}
}

/* Such a sample has a stack, though only that of one task among many. */
static bool is_sample_of_tasks(const struct tally_key *key)
{
	return key->kind == TALLY_WAIT && wait_kind(key->wait.flags) == WAIT_KIND_GOROUTINE &&
	       key->wait.basis >= BASIS_BRIEF;
}

/*
 * A sample with no example waits for one until the slice ends. Then a wait for a word or a kernel
 * lock counts with no stack, and any other sleep was no wait that lockprof knows of.
 */
static void explain(struct tallies *tallies, const struct tally *sample, GHashTable *made,
		    bool is_final)
{
	struct tally bare = *sample;

	bare.key.stacks.user = 0;
	if (examples_explain(tallies->examples, &bare, is_final,
			     (struct tally_sink){ add_to_set, made }))
		return;
	if (sample->key.kind == TALLY_WAIT && !sample->key.lock &&
	    !wait_has(sample->key.wait.flags, TRAIT_KERNEL) && is_final)
		return;
	if (is_sample_of_tasks(&sample->key))
		bare = *sample;
	if (bare.key.kind == TALLY_WAIT && bare.key.wait.basis >= BASIS_BRIEF && is_final)
		bare.key.wait.flags |= WAIT_SCALED;
	add_to_set(is_final ? made : tallies->sums, &bare);
}

/* Returns whether examples are to explain a sum. One that is not is made ready for its row. */
static bool is_sample(struct tallies *tallies, struct sum *sum, struct resolver *resolver)
{
	struct tally_key *key = &sum->tally.key;

	if (basis_of(key) == BASIS_EXAMPLE) {
		sum->is_only_example = true;
		key->wait.basis = BASIS_HOOKS;
	}
	if (basis_of(key) == BASIS_HOOKS)
		return false;
	if (examples_are_needed(resolver->catalog, key) || is_sample_of_tasks(key))
		return true;
	resolver_raw_stack(resolver, key->stacks.user);
	examples_place(tallies->examples, key);
	if (key->kind == TALLY_WAIT && key->wait.basis >= BASIS_BRIEF)
		key->wait.flags |= WAIT_SCALED;
	return false;
}

/* A word that no burst has seen a wait for passes as idle, but there is no evidence of that. */
static void warn_of_unexplained(struct tallies *tallies, const GPtrArray *explained,
				struct profile *profile)
{
	uint64_t wait_ns = 0;

	FOR_EACH_POINTER (const struct sum, sum, explained)
		if (is_wait(sum) && sum->object && sum->object->info.idle &&
		    !sum->tally.key.stacks.user)
			wait_ns += sum->tally.ns;
	if (wait_ns > NOTABLE_UNEXPLAINED * (tallies->clock.traced_ns - tallies->final_traced_ns))
		profile_warn_of_gap(profile, GAP_UNSEEN,
				    "what some futex waits were for, as they fell between the "
				    "budget's bursts. Trace for longer, or with --budget 100%%.");
	tallies->final_traced_ns = tallies->clock.traced_ns;
}

/* No CPU sample falls while interrupts are off, so only the hooks see that spinning. */
static void warn_of_unsampled_spinning(struct tallies *tallies, const GPtrArray *sums,
				       struct profile *profile)
{
	struct trace_clock clock = tallies->clock;
	double spinners;

	FOR_EACH_POINTER (const struct sum, sum, sums) {
		const struct tally_key *key = &sum->tally.key;

		if (!is_wait(sum) || !sum->object || sum->object->info.layer != LAYER_SPINLOCK)
			continue;
		if (key->kind == TALLY_SPIN && key->spin.is_unhooked)
			tallies->sampled_spin_ns += sum->tally.ns;
		else
			tallies->hooked_spin_ns += sum->tally.ns;
	}
	if (clock.unhooked_ns <= tallies->flushed_unhooked_ns ||
	    clock.traced_ns <= clock.unhooked_ns || clock.unhooked_ns < NS_PER_S / 2)
		return;
	spinners = (double)tallies->hooked_spin_ns / (double)(clock.traced_ns - clock.unhooked_ns);
	if (spinners >= NOTABLE_SPINNERS &&
	    (double)tallies->sampled_spin_ns * UNSAMPLED_SPIN_PARTS <
		    spinners * (double)clock.unhooked_ns)
		profile_warn_of_gap(profile, GAP_UNSEEN,
				    "spinning with interrupts off between the budget's bursts, "
				    "which had much of it. Trace with --budget 100%%.");
}

static void append_all(GPtrArray *sums, GHashTable *set)
{
	FOR_EACH_VALUE (struct sum, sum, set)
		g_ptr_array_add(sums, sum);
}

/* Returns a struct spread for each lock. The holders of unexplained waiting go to `blame`. */
static GHashTable *find_spreads(struct tallies *tallies, struct resolver *resolver,
				const GPtrArray *sums, const GPtrArray *unseen, GHashTable *blame)
{
	GHashTable *spreads = by_id_create();

	FOR_EACH_POINTER (const struct sum, sum, sums)
		if (sum->is_only_example && sum->object)
			spread_of(spreads, sum->object)->probed_ns += sum->tally.ns;
		else if (is_wait(sum) && sum->object && !makes_no_row(sum))
			spread_add(spread_of(spreads, sum->object), &sum->tally);
	FOR_EACH_POINTER (const struct tally, hold, unseen)
		spread_add(spread_of(spreads, resolver_object_of_word(resolver, hold->key.lock, 0)),
			   hold);
	FOR_EACH_VALUE (struct spread, spread, spreads)
		if (spread->id)
			spread->wakeup_ns =
				examples_blame(tallies->examples, GSIZE_TO_POINTER(spread->id),
					       spread_unexplained(spread),
					       (struct tally_sink){ add_to_set, blame });
	return spreads;
}

static void add_rows(struct tallies *tallies, const GPtrArray *sums, struct resolver *resolver,
		     GHashTable *spreads)
{
	FOR_EACH_POINTER (const struct sum, sum, sums) {
		if (is_wait(sum))
			add_wait(resolver, sum, spreads);
		else if (sum->tally.key.kind == TALLY_OFFCPU || sum->tally.key.kind == TALLY_ONCPU)
			time_rows_add(resolver, &sum->tally);
		else if (sum->tally.key.kind == TALLY_TIMED_HOLD)
			held_locks_add_hold(resolver, sum->object, &sum->tally);
	}
	if (tallies->charges)
		scale_blame(sums, tallies->charges);
	hold_rows_add(resolver, sums);
}

void tallies_flush(struct tallies *tallies, struct resolver *resolver, bool is_final)
{
	g_autoptr(GHashTable) taken = tallies->sums;
	g_autoptr(GHashTable) made = tally_set_create();
	g_autoptr(GHashTable) blame = tally_set_create();
	g_autoptr(GHashTable) spreads = NULL;
	g_autoptr(GPtrArray) sums = g_ptr_array_sized_new(g_hash_table_size(taken));
	g_autoptr(GPtrArray) samples = g_ptr_array_new();
	g_autoptr(GPtrArray) unseen = g_ptr_array_new();
	g_autoptr(GPtrArray) explained = g_ptr_array_new();

	tallies->sums = tally_set_create();
	FOR_EACH_VALUE (struct sum, sum, taken) {
		const struct tally_key *key = &sum->tally.key;

		g_ptr_array_add(is_sample(tallies, sum, resolver) ? samples
				: tally_is_unseen_hold(key)	  ? unseen
								  : sums,
				sum);
	}
	find_locks(sums, resolver);
	if (tallies->clock.unhooked_ns || samples->len) {
		examples_begin(tallies->examples, tallies->clock);
		learn(tallies->examples, sums, resolver);
		learn(tallies->examples, unseen, resolver);
	}
	FOR_EACH_POINTER (const struct tally, sample, samples)
		explain(tallies, sample, made, is_final);
	append_all(explained, made);
	find_locks(explained, resolver);
	if (is_final)
		warn_of_unexplained(tallies, explained, resolver->profile);
	warn_of_unsampled_spinning(tallies, sums, resolver->profile);
	append_all(sums, made);
	if (samples->len || tallies->clock.unhooked_ns > tallies->flushed_unhooked_ns)
		spreads = find_spreads(tallies, resolver, sums, unseen, blame);
	tallies->flushed_unhooked_ns = tallies->clock.unhooked_ns;
	append_all(sums, blame);
	add_rows(tallies, sums, resolver, spreads);
}
