/* The budget's decisions, on services whose costs are made up. */
#include <glib.h>

#include "trace/budget.h"

#define PERIOD_NS 500000000ULL
#define ALLOWED_CPUS 0.02

struct service {
	double hook_cpus;
	double lean_hook_cpus;
	double fixed_cpus;
};

/* Returns the CPUs that it took on average. */
static double run(struct budget *budget, struct service service, int periods)
{
	double total_ns = 0;

	for (int i = 0; i < periods; i++) {
		struct spending spending = { .period_ns = PERIOD_NS,
					     .traced_ns = PERIOD_NS / budget->weight,
					     .fixed_ns = service.fixed_cpus * PERIOD_NS };

		spending.hooks_ns = spending.traced_ns *
				    (budget->is_lean ? service.lean_hook_cpus : service.hook_cpus);
		total_ns += spending.hooks_ns + spending.fixed_ns;
		budget_review(budget, spending);
	}
	return total_ns / periods / PERIOD_NS;
}

static void test_detail_goes_before_time_and_both_come_back(void)
{
	const struct service cheap = { 0.004, 0.002, 0.003 };
	struct budget budget = budget_start(ALLOWED_CPUS);

	run(&budget, cheap, 10);
	g_assert_true(!budget.is_lean && budget.weight == 1);
	run(&budget, (struct service){ 0.025, 0.012, 0.003 }, 10);
	g_assert_true(budget.is_lean && budget.weight == 1);
	run(&budget, (struct service){ 0.3, 0.14, 0.003 }, 10);
	g_assert_cmpuint(budget.weight, ==, 10);
	run(&budget, cheap, 10);
	g_assert_true(!budget.is_lean && budget.weight == 1);
}

static void test_reading_symbols_once_leads_to_no_rest(void)
{
	struct budget budget = budget_start(ALLOWED_CPUS);

	run(&budget, (struct service){ 0.01, 0.01, 0.003 }, 5);
	run(&budget, (struct service){ 0.01, 0.01, 1 }, 2);
	g_assert_true(!budget.is_lean && budget.weight == 1);
}

static void test_a_costly_service_gets_most_of_the_budget_and_no_more(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int i = 0; i < 1000; i++) {
		double lean_cpus = g_rand_double_range(random, 0.02, 0.4);
		struct service service = { lean_cpus * g_rand_double_range(random, 1, 3), lean_cpus,
					   g_rand_double_range(random, 0, 0.01) };
		struct budget budget = budget_start(ALLOWED_CPUS);
		double cpus;

		run(&budget, service, 20);
		cpus = run(&budget, service, 20);
		g_assert_cmpfloat(cpus, <=, ALLOWED_CPUS);
		g_assert_cmpfloat(cpus, >=, ALLOWED_CPUS * 0.45);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/detail-goes-before-time-and-both-come-back",
			test_detail_goes_before_time_and_both_come_back);
	g_test_add_func("/reading-symbols-once-leads-to-no-rest",
			test_reading_symbols_once_leads_to_no_rest);
	g_test_add_func("/a-costly-service-gets-most-of-the-budget-and-no-more",
			test_a_costly_service_gets_most_of_the_budget_and_no_more);
	return g_test_run();
}
