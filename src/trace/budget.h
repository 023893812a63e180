/*
 * Decides when the hooks are attached, from what tracing has cost and what the sampler sees. It is
 * arithmetic alone.
 *
 * The budget is a credit of CPU time, which grows steadily up to a second's worth and pays for all
 * that lockprof does. The hooks stay while there is credit, so a trace that fits is exact
 * throughout. Once they have gone they come back for a *burst*, which is only as short as the
 * credit makes it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All but the time and the threads are sums since the programs were loaded. */
struct budget_reading {
	uint64_t time_ns;
	uint64_t hooks_ns;   /* the CPU time of the programs, and of the probes */
	uint64_t process_ns; /* that of lockprof's process */
	uint64_t lock_ns;    /* see struct sampler_board */
	uint64_t unknown_ns;
	uint32_t threads; /* that are followed now */
};

#define BUDGET_PERIODS 3

struct budget {
	double allowed_cpus;
	bool is_hooked;
	uint64_t unhooked_ns; /* the sum of all such time */

	/* Private. */
	struct budget_reading last;
	struct budget_reading turn; /* as the hooks last came or went */
	double credit_ns;
	double scan_credit_ns;
	uint64_t loan_due_ns; /* how long after the last burst one may come with no credit */
	double lock_ns;	      /* the sampled waiting since the last turn */
	double unknown_ns;
	uint64_t burst_ns;	/* how long the hooks last ran */
	uint32_t urgent_bursts; /* how many in a row were for sleeps of no known sort */
	bool is_trial;		/* no lock has called for this burst */
	struct budget_reading period;
	double process_cpus[BUDGET_PERIODS];
	uint32_t periods;
};

struct budget budget_start(double allowed_cpus, struct budget_reading reading);
/* Takes a new reading, and returns whether the hooks should now be attached. */
bool budget_review(struct budget *budget, struct budget_reading reading);
/* Says that the hooks have been attached, or detached, since the last review. */
void budget_note_turn(struct budget *budget);

/* Returns whether the hooks have been detached for a good while, with next to no waiting. */
bool budget_is_calm(const struct budget *budget);

/* Scans of long waits have a part of the budget to themselves, so that no burst crowds them out. */
static inline bool budget_allows_scan(const struct budget *budget)
{
	return budget->scan_credit_ns > 0;
}

/* Half of that is kept for waits that have had no scan yet. */
bool budget_allows_further_scan(const struct budget *budget);
void budget_note_scan(struct budget *budget, uint64_t cost_ns);
/* Returns how long a slice must be, for its end to be affordable. */
uint64_t budget_least_slice_ns(const struct budget *budget, bool is_watching);
