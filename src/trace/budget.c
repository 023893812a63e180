/*
 * A burst is worth its cost only if it has something to explain. So one comes when enough waiting
 * for locks has been sampled since the last and half the credit is there, or sooner when threads
 * sleep where no hook has seen them. Otherwise there is only a brief trial now and then, in case
 * the hooks have become cheap.
 */
#include "trace/budget.h"

#include <glib.h>
#include <math.h>

#include "base/arithmetic.h"

/* The credit grows at this part of the budget, as the kernel's own work is not all counted. */
#define AIM 0.8
/* The credit, and a debt, can be this long a time's budget at most. */
#define CREDIT_NS 1e9
#define PERIOD_NS NS_PER_S

/* A burst is no shorter than this, as a wait that begins and ends in it is what it is for. */
#define SHORTEST_BURST_NS 30000000
/*
 * A burst is called for by this much sampled waiting since the last: for locks, or of no known
 * sort.
 */
#define NOTABLE_LOCK_NS 500000000
#define NOTABLE_UNKNOWN_NS 100000000
/* Beside much known waiting, the unknown must also be this part of that. */
#define NOTABLE_UNKNOWN_PART 0.33
/* This many waiters are left out of both, so that a trickle never adds up to a burst. */
#define NEGLIGIBLE_WAITERS 0.05
/* A burst that is called for waits for this part of the full credit. */
#define USUAL_CREDIT_PART 0.5
#define URGENT_CREDIT_PART 0.125
/* What so many bursts in a row have left unexplained is no longer urgent. */
#define MOST_URGENT_BURSTS 3
/*
 * More of the hooks would tell little more, and where one lock sets a service's pace, all that they
 * take is lost to it. So they stay away this many times as long as they last ran, whatever the
 * credit. Of that time, only the first LONGEST_COUNTED_NS count.
 */
#define USUAL_GAP_FACTOR 9
#define URGENT_GAP_FACTOR 2
#define LONGEST_COUNTED_NS 400000000
/*
 * With no credit, such waiting still gets the shortest burst, as a loan. The first comes after this
 * long, and each further one after twice as long, up to a limit.
 */
#define FIRST_LOAN_NS 200000000
#define LEAST_BETWEEN_USUAL_LOANS_NS (3ULL * NS_PER_S)
#define MOST_BETWEEN_LOANS_NS (8ULL * NS_PER_S)
#define BETWEEN_TRIALS_NS (30ULL * NS_PER_S)
#define CALM_AFTER_NS (2ULL * NS_PER_S)

/*
 * What it takes to hand one thread to the hooks and back, and the part of the budget that may go to
 * that. With thousands of threads it is more than any debt that is kept. Under the least budget
 * here, the limit would leave no bursts to services of any size.
 */
#define TURNS_NS_PER_THREAD 6000
#define TURNS_PART 0.25
#define TURNS_LEAST_CPUS 0.01

#define SCANS_PART 0.4
#define SCANS_PART_IN_DEBT 0.15
#define SCAN_CREDIT_NS 1e10
/* A scan costs its reader about twice what it costs to take. */
#define SCAN_COST_FACTOR 3
/* What a slice's end takes for each thread, and the part of the budget that may go to that. */
#define EDGE_NS_PER_THREAD 10000
#define EDGES_PART 0.3
/* In debt, `watch` so ends only every third slice of one second. */
#define THRIFTY_SLICE_NS 2.5e9

struct budget budget_start(double allowed_cpus, struct budget_reading reading)
{
	return (struct budget){ .allowed_cpus = allowed_cpus,
				.is_hooked = true,
				.loan_due_ns = FIRST_LOAN_NS,
				.last = reading,
				.turn = reading,
				.period = reading,
				.credit_ns = allowed_cpus * CREDIT_NS,
				.scan_credit_ns = SCANS_PART * allowed_cpus * SCAN_CREDIT_NS };
}

/*
 * Reading a program's symbols takes much time, but only once, and to detach the hooks would save
 * none of it. So until they first go, the process is charged what it took in the cheapest recent
 * second.
 */
static double process_cost_ns(struct budget *budget, struct budget_reading now)
{
	double least_cpus = INFINITY;

	if (budget->unhooked_ns)
		return now.process_ns - budget->last.process_ns;
	if (now.time_ns - budget->period.time_ns >= PERIOD_NS) {
		budget->process_cpus[budget->periods++ % BUDGET_PERIODS] =
			(double)(now.process_ns - budget->period.process_ns) /
			(now.time_ns - budget->period.time_ns);
		budget->period = now;
	}
	for (int i = 0; i < BUDGET_PERIODS; i++)
		least_cpus = MIN(least_cpus, budget->process_cpus[i]);
	return least_cpus * (now.time_ns - budget->last.time_ns);
}

static void accrue(double *sum_ns, uint64_t wait_ns, double passed_ns)
{
	*sum_ns = MAX(0, *sum_ns + wait_ns - NEGLIGIBLE_WAITERS * passed_ns);
}

static void account(struct budget *budget, struct budget_reading now)
{
	const struct budget_reading *last = &budget->last;
	double passed_ns = now.time_ns - last->time_ns, cpus = budget->allowed_cpus;
	double cost_ns = now.hooks_ns - last->hooks_ns + process_cost_ns(budget, now);
	double scans_part = budget->credit_ns > 0 ? SCANS_PART : SCANS_PART_IN_DEBT;

	budget->credit_ns = CLAMP(budget->credit_ns + AIM * cpus * passed_ns - cost_ns,
				  -cpus * CREDIT_NS, cpus * CREDIT_NS);
	budget->scan_credit_ns = MIN(budget->scan_credit_ns + scans_part * cpus * passed_ns,
				     SCANS_PART * cpus * SCAN_CREDIT_NS);
	budget->unhooked_ns += budget->is_hooked ? 0 : passed_ns;
	accrue(&budget->lock_ns, now.lock_ns - last->lock_ns, passed_ns);
	accrue(&budget->unknown_ns, now.unknown_ns - last->unknown_ns, passed_ns);
	budget->last = now;
}

static bool may_stay_hooked(struct budget *budget, uint64_t age_ns)
{
	double hook_cpus = (double)(budget->last.hooks_ns - budget->turn.hooks_ns) / age_ns;

	if (age_ns < SHORTEST_BURST_NS)
		return true;
	if (budget->is_trial && hook_cpus > AIM * budget->allowed_cpus)
		return false;
	budget->is_trial = false;
	return budget->credit_ns > 0;
}

static bool has_unknown_sleeps(const struct budget *budget)
{
	return budget->unknown_ns >=
	       MAX(NOTABLE_UNKNOWN_NS, NOTABLE_UNKNOWN_PART * budget->lock_ns);
}

static bool calls_for_burst(struct budget *budget, uint64_t age_ns)
{
	bool is_unknown = has_unknown_sleeps(budget);
	bool is_urgent = is_unknown && budget->urgent_bursts < MOST_URGENT_BURSTS;
	bool has_waited = budget->lock_ns >= NOTABLE_LOCK_NS;
	double credit_part = budget->credit_ns / (budget->allowed_cpus * CREDIT_NS);

	budget->is_trial = !is_unknown && !has_waited;
	if (age_ns * TURNS_PART * MAX(budget->allowed_cpus, TURNS_LEAST_CPUS) <
	    (double)budget->last.threads * TURNS_NS_PER_THREAD)
		return false;
	if (age_ns < MIN(budget->burst_ns, LONGEST_COUNTED_NS) *
			     (is_urgent ? URGENT_GAP_FACTOR : USUAL_GAP_FACTOR))
		return false;
	if (credit_part >= USUAL_CREDIT_PART)
		budget->loan_due_ns = FIRST_LOAN_NS;
	if (budget->is_trial)
		return credit_part >= USUAL_CREDIT_PART && age_ns >= BETWEEN_TRIALS_NS;
	if (credit_part >= (is_urgent ? URGENT_CREDIT_PART : USUAL_CREDIT_PART))
		return true;
	if (age_ns < MAX(budget->loan_due_ns, is_urgent ? 0 : LEAST_BETWEEN_USUAL_LOANS_NS))
		return false;
	budget->loan_due_ns = MIN(2 * budget->loan_due_ns, MOST_BETWEEN_LOANS_NS);
	return true;
}

bool budget_review(struct budget *budget, struct budget_reading reading)
{
	uint64_t age_ns = reading.time_ns - budget->turn.time_ns;

	if (reading.time_ns <= budget->last.time_ns)
		return budget->is_hooked;
	account(budget, reading);
	return budget->is_hooked ? may_stay_hooked(budget, age_ns)
				 : calls_for_burst(budget, age_ns);
}

void budget_note_turn(struct budget *budget)
{
	if (budget->is_hooked)
		budget->burst_ns = budget->last.time_ns - budget->turn.time_ns;
	else if (has_unknown_sleeps(budget))
		budget->urgent_bursts++;
	else
		budget->urgent_bursts = 0;
	budget->is_hooked = !budget->is_hooked;
	budget->turn = budget->last;
	budget->lock_ns = budget->unknown_ns = 0;
}

bool budget_is_calm(const struct budget *budget)
{
	return !budget->is_hooked && budget->is_trial &&
	       budget->last.time_ns - budget->turn.time_ns >= CALM_AFTER_NS;
}

bool budget_allows_further_scan(const struct budget *budget)
{
	return budget->scan_credit_ns > SCANS_PART * budget->allowed_cpus * SCAN_CREDIT_NS / 2;
}

void budget_note_scan(struct budget *budget, uint64_t cost_ns)
{
	budget->scan_credit_ns -= SCAN_COST_FACTOR * (double)cost_ns;
}

uint64_t budget_least_slice_ns(const struct budget *budget, bool is_watching)
{
	bool is_thrifty = is_watching && budget->credit_ns < 0;

	if (!budget->unhooked_ns)
		return 0;
	return MAX((double)budget->last.threads * EDGE_NS_PER_THREAD /
			   (EDGES_PART * budget->allowed_cpus),
		   is_thrifty ? THRIFTY_SLICE_NS : 0);
}
