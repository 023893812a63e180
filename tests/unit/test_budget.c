/* The budget's decisions, on services whose costs are made up. */
#include <glib.h>

#include "trace/budget.h"

#define ADD_TEST(name) g_test_add_func("/" #name, test_##name)
#define ALLOWED_CPUS 0.04
#define STEP_NS 10000000
#define STEPS_PER_S 100

struct service {
	double hook_cpus; /* while they are attached */
	double process_cpus;
	double lock_waiters;
	double unknown_waiters;
};

struct trace {
	struct budget budget;
	struct budget_reading reading;
};

struct result {
	double cpus;
	double hooked_share;
	int bursts;
};

static struct trace start(void)
{
	return (struct trace){ budget_start(ALLOWED_CPUS, (struct budget_reading){ 0 }), { 0 } };
}

static struct result run(struct trace *trace, struct service service, double seconds)
{
	struct budget_reading *reading = &trace->reading, before = *reading;
	int steps = (int)(seconds * STEPS_PER_S), hooked_steps = 0, bursts = 0;

	for (int i = 0; i < steps; i++) {
		bool is_hooked = trace->budget.is_hooked;

		reading->time_ns += STEP_NS;
		reading->process_ns += service.process_cpus * STEP_NS;
		reading->hooks_ns += is_hooked ? service.hook_cpus * STEP_NS : 0;
		reading->lock_ns += is_hooked ? 0 : service.lock_waiters * STEP_NS;
		reading->unknown_ns += is_hooked ? 0 : service.unknown_waiters * STEP_NS;
		hooked_steps += is_hooked;
		if (budget_review(&trace->budget, *reading) != is_hooked) {
			budget_note_turn(&trace->budget);
			bursts += !is_hooked;
		}
	}
	return (struct result){ (reading->hooks_ns - before.hooks_ns + reading->process_ns -
				 before.process_ns) /
					(seconds * 1e9),
				(double)hooked_steps / steps, bursts };
}

static const struct service cheap = { 0.01, 0.003, 1, 0 };

static void test_hooks_that_fit_stay_and_come_back_for_good_after_a_busy_spell(void)
{
	struct trace trace = start();

	g_assert_cmpfloat(run(&trace, cheap, 60).hooked_share, ==, 1);
	g_assert_cmpfloat(run(&trace, (struct service){ 0.4, 0.003, 1, 0 }, 10).hooked_share, <,
			  0.1);
	run(&trace, cheap, 2);
	g_assert_cmpfloat(run(&trace, cheap, 60).hooked_share, ==, 1);
}

static void test_reading_symbols_once_does_not_take_the_hooks_away(void)
{
	struct trace trace = start();

	run(&trace, (struct service){ 0.01, 1, 1, 0 }, 2);
	run(&trace, cheap, 5);
	g_assert_cmpuint(trace.budget.unhooked_ns, ==, 0);
}

static void test_a_process_that_is_always_too_costly_does(void)
{
	struct trace trace = start();

	run(&trace, (struct service){ 0.01, 0.06, 1, 0 }, 10);
	g_assert_cmpuint(trace.budget.unhooked_ns, >, 4000000000);
}

static void test_a_costly_service_with_waiters_gets_the_budget_or_a_tenth_of_the_time(void)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);

	for (int i = 0; i < 200; i++) {
		struct service service = { g_rand_double_range(rand, 0.05, 1.5),
					   g_rand_double_range(rand, 0, 0.015),
					   g_rand_double_range(rand, 1, 50),
					   g_rand_boolean(rand) ? 0
								: g_rand_double_range(rand, 0, 5) };
		struct trace trace = start();
		struct result result;

		run(&trace, service, 5);
		result = run(&trace, service, 60);
		g_assert_cmpfloat(result.cpus, <=, ALLOWED_CPUS);
		g_assert_cmpfloat(result.hooked_share, <, 0.3);
		if (result.cpus < 0.7 * ALLOWED_CPUS)
			g_assert_cmpfloat(result.hooked_share, >, 0.09);
	}
}

static void test_hooks_that_nearly_fit_do_not_use_up_the_budget(void)
{
	const struct service service = { 0.1, 0.005, 6, 0.5 };
	struct trace trace = start();
	struct result result;

	run(&trace, service, 5);
	result = run(&trace, service, 60);
	g_assert_cmpfloat_with_epsilon(result.hooked_share, 0.12, 0.04);
	g_assert_cmpfloat_with_epsilon(result.cpus, 0.45 * ALLOWED_CPUS, 0.1 * ALLOWED_CPUS);
}

static void test_a_costly_service_with_no_waiters_gets_only_brief_trials(void)
{
	const struct service service = { 0.1, 0.002, 0.04, 0.04 };
	struct trace trace = start();
	struct result result;

	run(&trace, service, 5);
	result = run(&trace, service, 60);
	g_assert_cmpint(result.bursts, ==, 2);
	g_assert_cmpfloat(result.cpus, <, 0.1 * ALLOWED_CPUS);
}

static void test_waits_that_no_hook_has_seen_get_a_burst_at_once(void)
{
	struct trace trace = start();

	run(&trace, (struct service){ 0.3, 0.002, 0, 0 }, 5);
	g_assert_false(trace.budget.is_hooked);
	g_assert_cmpint(run(&trace, (struct service){ 0.3, 0.002, 0, 2 }, 0.06).bursts, ==, 1);
}

static void test_they_get_a_few_early_ones_even_if_the_budget_is_never_met(void)
{
	const struct service service = { 0.3, 0.1, 0, 2 };
	struct trace trace = start();

	while (trace.budget.is_hooked)
		run(&trace, service, 0.015);
	g_assert_cmpint(run(&trace, service, 2).bursts, ==, 3);
	run(&trace, service, 12);
	g_assert_cmpfloat_with_epsilon(run(&trace, service, 60).bursts, 7.5, 1);
}

static void test_bursts_grow_rare_where_there_are_thousands_of_threads_to_hand_over(void)
{
	struct trace trace = start();

	trace.reading.threads = 20000;
	g_assert_cmpint(run(&trace, (struct service){ 0.3, 0.002, 2, 0 }, 59).bursts, ==, 4);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(hooks_that_fit_stay_and_come_back_for_good_after_a_busy_spell);
	ADD_TEST(reading_symbols_once_does_not_take_the_hooks_away);
	ADD_TEST(a_process_that_is_always_too_costly_does);
	ADD_TEST(a_costly_service_with_waiters_gets_the_budget_or_a_tenth_of_the_time);
	ADD_TEST(hooks_that_nearly_fit_do_not_use_up_the_budget);
	ADD_TEST(a_costly_service_with_no_waiters_gets_only_brief_trials);
	ADD_TEST(waits_that_no_hook_has_seen_get_a_burst_at_once);
	ADD_TEST(they_get_a_few_early_ones_even_if_the_budget_is_never_met);
	ADD_TEST(bursts_grow_rare_where_there_are_thousands_of_threads_to_hand_over);
	return g_test_run();
}
