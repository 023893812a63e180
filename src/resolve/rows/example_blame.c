/*
 * Shares waiting whose releases went unseen among the holders in a lock's examples, as the blame
 * was shared under the hooks. Short holds and long ones are kept apart, so that one stall's holder
 * is not blamed for the steady waiting around it, nor the quick holders for a stall.
 */
#include <math.h>

#include "base/arithmetic.h"
#include "base/each.h"
#include "resolve/rows/examples_private.h"

/*
 * Holders are blamed for no more than this many times what they caused under the hooks, time for
 * time. Far more waiting than that has some other cause, which no burst has seen.
 */
#define MOST_BLAME_FACTOR 4

/* The blame of one thread's holds that end at one stack. */
struct release_site {
	uint64_t id;
	double blame_ns[HOLD_LENGTHS];
};

static struct release_site *release_site_of(GHashTable *sites, const struct tally_key *key)
{
	return by_id_get(sites, hash_mix(key->thread, tally_release_stack(key)),
			 sizeof(struct release_site));
}

/* The hooks look for no holder of a wait at a place that is not yet known to be a lock's. */
static bool could_find_holder(const struct tally *wait)
{
	return wait->key.wait.basis == BASIS_HOOKS && mean_ns(wait) < LONG_SLEEP_NS &&
	       !(wait->key.wait.flags & WAIT_UNCLASSIFIED);
}

/*
 * Sets the waiting that the holds of each length stand for. That of the short ones includes what no
 * holder explains, and the wake-up delay, which is returned.
 */
static double add_up(const struct group *group, GHashTable *sites, double *known_ns)
{
	double short_waits_ns = 0, wakeup_ns = 0;

	FOR_EACH_POINTER (const struct example, example, group->members) {
		const struct tally *tally = &example->tally;
		double ns = tally->ns * example->weight;

		if (tally->key.kind == TALLY_WAIT) {
			short_waits_ns += could_find_holder(tally) ? ns : 0;
			wakeup_ns += tally->wait.wakeup_ns * example->weight;
		}
		if (tally_is_unseen_hold(&tally->key))
			short_waits_ns -= ns;
		if (tally->key.kind != TALLY_HOLD || tally_is_unseen_hold(&tally->key))
			continue;
		release_site_of(sites, &tally->key)->blame_ns[hold_length_of(tally)] += ns;
		known_ns[hold_length_of(tally)] += ns;
	}
	known_ns[HOLDS_SHORT] = MAX(known_ns[HOLDS_SHORT] + wakeup_ns, short_waits_ns);
	return wakeup_ns;
}

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : 0;
}

/* Tasks may be sampled though the probes are in all the time, and then no holder goes unseen. */
static double most_factor(const struct examples *examples)
{
	if (!examples->clock.unhooked_ns)
		return INFINITY;
	return MOST_BLAME_FACTOR * ratio(MAX(examples->unhooked_ns, NS_PER_S), examples->hooked_ns);
}

/* What a holder did is not kept by the length of the hold, so it goes as that holder's holds do. */
static double factor_of(const struct tally *tally, GHashTable *sites, const double *factors)
{
	const double *ns = release_site_of(sites, &tally->key)->blame_ns;

	if (tally->key.kind == TALLY_HOLD)
		return factors[hold_length_of(tally)];
	return ratio(ns[HOLDS_SHORT] * factors[HOLDS_SHORT] + ns[HOLDS_LONG] * factors[HOLDS_LONG],
		     ns[HOLDS_SHORT] + ns[HOLDS_LONG]);
}

uint64_t examples_blame(struct examples *examples, struct object *object,
			struct unexplained waiting, struct tally_sink sink)
{
	uint64_t id = GPOINTER_TO_SIZE(object);
	const struct group *group = g_hash_table_lookup(examples->groups, &id);
	double known_ns[HOLD_LENGTHS] = { 0 }, factors[HOLD_LENGTHS], wakeup_ns;
	double most = most_factor(examples);
	g_autoptr(GHashTable) sites = by_id_create();

	if (!group)
		return 0;
	wakeup_ns = add_up(group, sites, known_ns);
	for (int length = 0; length < HOLD_LENGTHS; length++)
		factors[length] =
			MIN(most, ratio(waiting.behind_ns[length], known_ns[length]) +
					  ratio(waiting.behind_any_ns,
						known_ns[HOLDS_SHORT] + known_ns[HOLDS_LONG]));
	FOR_EACH_POINTER (const struct example, example, group->members) {
		const struct tally *tally = &example->tally;
		struct tally part;

		if (!tally_is_blame(&tally->key) || tally_is_unseen_hold(&tally->key))
			continue;
		part = examples_scale(*tally, factor_of(tally, sites, factors) * example->weight);
		/* A row's count also sorts its holds by length, so it cannot be none. */
		part.count = MAX(part.count, 1);
		if (part.key.kind == TALLY_HOLD)
			part.hold.held_ns =
				scale(part.count, tally->hold.held_ns, MAX(tally->count, 1));
		if (part.ns)
			sink.add(sink.context, &part);
	}
	return wakeup_ns * factors[HOLDS_SHORT];
}
