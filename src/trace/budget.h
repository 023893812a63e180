/* Decides, from what tracing has cost, how much of it there can be. It is arithmetic alone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define BUDGET_MOST_WEIGHT 40
#define BUDGET_PERIODS 4

struct budget {
	double allowed_cpus;

	/* The decision for the next period. */
	bool is_lean;
	uint32_t weight; /* one part in this many is traced */

	/* Private. */
	double excess_ns;
	double hook_cpus;
	double fixed_cpus[BUDGET_PERIODS];
	uint32_t periods;
};

/* What one period took. */
struct spending {
	uint64_t period_ns;
	uint64_t traced_ns;
	uint64_t hooks_ns; /* in the part that was traced */
	uint64_t fixed_ns; /* all else, which a rest does not save */
};

static inline struct budget budget_start(double allowed_cpus)
{
	return (struct budget){ .allowed_cpus = allowed_cpus, .weight = 1 };
}

void budget_review(struct budget *budget, struct spending spending);
