#include "trace/pacer.h"

#include <unistd.h>

#include "base/arithmetic.h"
#include "trace/budget.h"

#define PERIOD_NS 500000000
/* While all is traced, so that a storm is noticed soon. */
#define WATCHFUL_PERIOD_NS 100000000
#define SHORTEST_STRETCH_NS 5000000
#define NEVER UINT64_MAX

struct pacer {
	struct capture *capture;
	struct budget budget;
	struct pacing pacing;
	bool is_resting;
	uint32_t weight; /* of the last stretch that began */

	uint64_t counted_ns; /* the sums are up to date as of this time, and this cost */
	struct cost counted;
	struct spending spending; /* in this period */

	uint64_t period_end_ns;
	uint64_t stretch_begin_ns;
	uint64_t stretch_end_ns;
	uint32_t stretch_weight;
	bool has_begun_stretch;
};

struct pacer *pacer_create(struct capture *capture, double budget, uint64_t start_ns)
{
	struct pacer *pacer = g_new(struct pacer, 1);

	*pacer = (struct pacer){ .capture = capture,
				 .budget = budget_start(budget * sysconf(_SC_NPROCESSORS_ONLN)),
				 .weight = 1,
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
	if (pacer->is_resting) {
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
	uint64_t length_ns, left_ns = edge_ns - now_ns;
	uint32_t weight;

	count(pacer, now_ns);
	budget_review(&pacer->budget, pacer->spending);
	pacer->spending = (struct spending){ 0 };
	capture_set_lean(pacer->capture, pacer->budget.is_lean);
	length_ns = pacer->budget.weight > 1 ? PERIOD_NS : WATCHFUL_PERIOD_NS;
	if (left_ns < length_ns + length_ns / 2)
		length_ns = left_ns;
	weight = CLAMP(length_ns / SHORTEST_STRETCH_NS, 1, pacer->budget.weight);
	pacer->period_end_ns = now_ns + length_ns;
	pacer->stretch_weight = weight;
	pacer->stretch_begin_ns = now_ns + scale(length_ns, g_random_int_range(0, weight), weight);
	pacer->stretch_end_ns = weight > 1 ? pacer->stretch_begin_ns + length_ns / weight : NEVER;
	pacer->has_begun_stretch = weight == 1 && pacer->weight == 1 && !pacer->is_resting;
}

enum pacer_step pacer_step(struct pacer *pacer, uint64_t now_ns, uint64_t edge_ns)
{
	if (!pacer->budget.allowed_cpus || now_ns >= edge_ns)
		return PACER_GO_ON;
	if (now_ns >= pacer->period_end_ns)
		begin_period(pacer, now_ns, edge_ns);
	if (pacer->is_resting)
		return !pacer->has_begun_stretch && now_ns >= pacer->stretch_begin_ns ? PACER_RESUME
										      : PACER_GO_ON;
	return !pacer->has_begun_stretch || now_ns >= pacer->stretch_end_ns ? PACER_REST
									    : PACER_GO_ON;
}

void pacer_rest(struct pacer *pacer)
{
	capture_rest(pacer->capture);
	count(pacer, capture_now_ns());
	pacer->is_resting = true;
}

/* A stretch that begins late keeps its length. */
void pacer_resume(struct pacer *pacer)
{
	capture_resume(pacer->capture, pacer->stretch_weight);
	count(pacer, capture_now_ns());
	if (pacer->stretch_end_ns != NEVER)
		pacer->stretch_end_ns += pacer->counted_ns - pacer->stretch_begin_ns;
	pacer->weight = pacer->stretch_weight;
	pacer->is_resting = false;
	pacer->has_begun_stretch = true;
}

uint64_t pacer_due_ns(const struct pacer *pacer)
{
	if (!pacer->budget.allowed_cpus)
		return NEVER;
	if (!pacer->has_begun_stretch)
		return pacer->stretch_begin_ns;
	return MIN(pacer->period_end_ns, pacer->is_resting ? NEVER : pacer->stretch_end_ns);
}

bool pacer_is_resting(const struct pacer *pacer)
{
	return pacer->is_resting;
}

struct pacing pacer_end_slice(struct pacer *pacer, uint64_t now_ns)
{
	count(pacer, now_ns);
	pacer->period_end_ns = now_ns;
	return pacer->pacing;
}
