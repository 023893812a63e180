/*
 * There are three sources of error. Brief waits are counted in lanes, each of which is an estimate
 * by itself, so the differences between the lanes give theirs. That holds even where many threads
 * wait at once, as all that one tick sees go into one lane. A longer wait is off by less than a
 * tick at each end. And CPU samples of spinning come as if at random.
 */
#include "resolve/rows/spread.h"

#include <math.h>

#include "base/arithmetic.h"

/* With so few lanes, 95% lie within this many deviations, and not within the usual 1.96. */
#define STUDENTS_T 2.365
#define USUAL_DEVIATIONS 1.96
#define TICK_NS2 ((double)TICK_PERIOD_NS * TICK_PERIOD_NS)
#define NS2_PER_US2 1e6

_Static_assert(BRIEF_LANES == 8, "STUDENTS_T is for seven degrees of freedom");

void spread_add(struct spread *spread, const struct tally *tally)
{
	const struct tally_key *key = &tally->key;
	struct unexplained *unexplained = &spread->unexplained;

	if (key->kind == TALLY_HOLD) {
		unexplained->behind_ns[hold_length_of(tally)] += tally->ns;
		return;
	}
	spread->wait_ns += tally->ns;
	if (key->kind == TALLY_SPIN) {
		spread->variance_ns2 += (double)tally->ns * tally->ns / MAX(tally->count, 1);
		unexplained->behind_ns[HOLDS_SHORT] += key->spin.is_unhooked ? tally->ns : 0;
		return;
	}
	if (key->wait.basis == BASIS_TIMED && tally->ns >= tally->count * LONG_SLEEP_NS)
		unexplained->behind_any_ns += tally->ns;
	else if (key->wait.basis >= BASIS_TIMED)
		unexplained->behind_ns[HOLDS_SHORT] += tally->ns;
	if (key->wait.basis >= BASIS_BRIEF)
		spread->lanes_ns[(key->wait.basis - BASIS_BRIEF) % BRIEF_LANES] += tally->ns;
	else if (key->wait.basis != BASIS_HOOKS)
		spread->variance_ns2 += tally->count * TICK_NS2;
}

struct unexplained spread_unexplained(const struct spread *spread)
{
	struct unexplained left = spread->unexplained;

	left.behind_ns[HOLDS_SHORT] -= MIN(spread->probed_ns, left.behind_ns[HOLDS_SHORT]);
	return left;
}

uint64_t spread_wakeup_ns(const struct spread *spread, uint64_t wait_ns)
{
	return scale(spread->wakeup_ns, wait_ns, spread->wait_ns);
}

uint64_t spread_variance_us2(const struct spread *spread, uint64_t wait_ns)
{
	double mean_ns = 0, squares_ns2 = 0, variance_ns2;

	for (int i = 0; i < BRIEF_LANES; i++)
		mean_ns += spread->lanes_ns[i] / BRIEF_LANES;
	for (int i = 0; i < BRIEF_LANES; i++)
		squares_ns2 += pow(spread->lanes_ns[i] - mean_ns, 2);
	/* One more tick's worth stands for the brief waits that no tick has seen. */
	variance_ns2 = spread->variance_ns2 + TICK_NS2 +
		       squares_ns2 * BRIEF_LANES / (BRIEF_LANES - 1) *
			       pow(STUDENTS_T / USUAL_DEVIATIONS, 2);
	return ceil(variance_ns2 / NS2_PER_US2 * wait_ns / MAX(spread->wait_ns, 1));
}
