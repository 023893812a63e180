/*
 * The pacer goes round three phases: tracing, resting, and a lead-in before it traces again. It
 * adds up the cost of each period, asks budget.h for the next weight, and says when each phase is
 * to end. The collector takes the steps.
 */
#include "trace/pacer.h"

#include <unistd.h>

#include "base/arithmetic.h"
#include "trace/budget.h"

#define PERIOD_NS 1000000000ULL
/* While all is traced, so that a storm is noticed soon. */
#define WATCHFUL_PERIOD_NS 100000000
#define SHORTEST_STRETCH_NS 10000000
/* Long enough for the reader to say what the seeded threads wait for. */
#define LEAD_IN_NS 20000000
#define NEVER UINT64_MAX

enum phase {
	PHASE_TRACING,
	PHASE_RESTING,
	PHASE_LEADING_IN,
};

struct pacer {
	struct capture *capture;
	struct budget budget;
	struct pacing pacing;
	enum phase phase;
	uint64_t phase_end_ns;
	uint32_t weight; /* of the last stretch to open */

	uint64_t counted_ns; /* the sums are up to date as of this time, and this cost */
	struct cost counted;
	struct spending spending; /* in this period */

	uint64_t period_end_ns;
	uint64_t resumption_ns; /* of this period; NEVER once that has come */
	uint64_t stretch_ns;	/* NEVER if it has no end */
	uint32_t next_weight;
};

struct pacer *pacer_create(struct capture *capture, double budget, uint64_t start_ns)
{
	struct pacer *pacer = g_new(struct pacer, 1);

	*pacer = (struct pacer){ .capture = capture,
				 .budget = budget_start(budget * sysconf(_SC_NPROCESSORS_ONLN)),
				 .weight = 1,
				 .phase_end_ns = NEVER,
				 .counted_ns = start_ns,
				 .counted = capture_cost(capture) };
	return pacer;
}

void pacer_destroy(struct pacer *pacer)
{
	g_free(pacer);
}

static void count(struct pacer *pacer, uint64_t now_ns)
{
	struct cost cost = capture_cost(pacer->capture);
	uint64_t passed_ns = now_ns - MIN(pacer->counted_ns, now_ns);
	uint64_t hooks_ns = cost.hooks_ns - pacer->counted.hooks_ns;

	pacer->spending.period_ns += passed_ns;
	pacer->spending.fixed_ns += cost.other_ns - pacer->counted.other_ns;
	if (pacer->phase != PHASE_TRACING) {
		pacer->pacing.rested_ns += passed_ns;
		pacer->spending.fixed_ns += hooks_ns;
	} else {
		pacer->pacing.represented_ns += passed_ns * pacer->weight;
		pacer->spending.traced_ns += passed_ns;
		pacer->spending.hooks_ns += hooks_ns;
	}
	pacer->counted = cost;
	pacer->counted_ns += passed_ns;
}

static void begin_period(struct pacer *pacer, uint64_t now_ns, uint64_t edge_ns)
{
	uint64_t length_ns, spare_ns, left_ns = edge_ns - now_ns;
	uint32_t weight;

	count(pacer, now_ns);
	budget_review(&pacer->budget, pacer->spending);
	pacer->spending = (struct spending){ 0 };
	capture_set_lean(pacer->capture, pacer->budget.is_lean);
	length_ns = pacer->budget.weight > 1 ? PERIOD_NS : WATCHFUL_PERIOD_NS;
	if (left_ns < length_ns + length_ns / 2)
		length_ns = left_ns;
	spare_ns = length_ns - MIN(LEAD_IN_NS, length_ns);
	weight = CLAMP(spare_ns / SHORTEST_STRETCH_NS, 1, pacer->budget.weight);
	spare_ns -= MIN(length_ns / weight, spare_ns);
	pacer->period_end_ns = now_ns + length_ns;
	pacer->next_weight = weight;
	pacer->stretch_ns = weight > 1 ? length_ns / weight : NEVER;
	pacer->resumption_ns = now_ns + spare_ns * g_random_double();
	if (pacer->phase == PHASE_RESTING)
		pacer->phase_end_ns = pacer->resumption_ns;
	else if (pacer->phase == PHASE_TRACING && (weight > 1 || pacer->weight > 1))
		pacer->phase_end_ns = now_ns;
	else
		pacer->resumption_ns = NEVER;
}

enum pacer_step pacer_step(struct pacer *pacer, uint64_t now_ns, uint64_t edge_ns)
{
	static const enum pacer_step ends[] = { [PHASE_TRACING] = PACER_REST,
						[PHASE_RESTING] = PACER_RESUME,
						[PHASE_LEADING_IN] = PACER_OPEN };

	if (!pacer->budget.allowed_cpus || now_ns >= edge_ns)
		return PACER_GO_ON;
	if (now_ns >= pacer->period_end_ns)
		begin_period(pacer, now_ns, edge_ns);
	if (now_ns < pacer->phase_end_ns)
		return PACER_GO_ON;
	pacer->phase_end_ns = NEVER;
	return ends[pacer->phase];
}

void pacer_note_rest(struct pacer *pacer, uint64_t time_ns)
{
	count(pacer, time_ns);
	pacer->phase = PHASE_RESTING;
	pacer->phase_end_ns = pacer->resumption_ns;
}

void pacer_note_resumption(struct pacer *pacer, uint64_t time_ns)
{
	pacer->phase = PHASE_LEADING_IN;
	pacer->phase_end_ns = time_ns + LEAD_IN_NS;
	pacer->resumption_ns = NEVER;
}

void pacer_note_opening(struct pacer *pacer, uint64_t time_ns)
{
	count(pacer, time_ns);
	pacer->phase = PHASE_TRACING;
	pacer->phase_end_ns = pacer->stretch_ns == NEVER ? NEVER : time_ns + pacer->stretch_ns;
	pacer->weight = pacer->next_weight;
}

uint32_t pacer_weight(const struct pacer *pacer)
{
	return pacer->next_weight;
}

uint64_t pacer_due_ns(const struct pacer *pacer)
{
	return pacer->budget.allowed_cpus ? MIN(pacer->period_end_ns, pacer->phase_end_ns) : NEVER;
}

bool pacer_is_resting(const struct pacer *pacer)
{
	return pacer->phase == PHASE_RESTING;
}

struct pacing pacer_end_slice(struct pacer *pacer, uint64_t now_ns)
{
	count(pacer, now_ns);
	pacer->period_end_ns = now_ns;
	return pacer->pacing;
}
