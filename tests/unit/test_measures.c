/* The interval of a sampled total allows for the sampler's bias, which no length of trace reduces.
 */
#include "analysis/rank/measures.h"

#include "base/arithmetic.h"

#define TOTAL_NS (100ULL * NS_PER_S)

/* Returns half of the interval as a part of the total, where chance plays next to no part. */
static double error_of(uint64_t mean_wait_ns, double sampled_share)
{
	g_autoptr(profile_t) profile = profile_create(MODE_LOCKS);
	struct report_lock entry = { .stats = { .wait_ns = TOTAL_NS,
						.contended = TOTAL_NS / mean_wait_ns,
						.variance_us2 = 1 } };

	profile->duration_ns = TOTAL_NS;
	profile->rested_ns = TOTAL_NS * sampled_share;
	measures_derive(&entry, profile);
	return (double)entry.error_ns / TOTAL_NS;
}

static void test_shorter_waits_have_a_wider_interval(void)
{
	g_assert_cmpfloat_with_epsilon(error_of(50000000, 1), 0.01, 0.001);
	g_assert_cmpfloat_with_epsilon(error_of(250000, 1), 0.04, 0.001);
	g_assert_cmpfloat_with_epsilon(error_of(250000, 0.5), 0.02, 0.001);
	g_assert_cmpfloat_with_epsilon(error_of(2000, 1), 0.05, 0.001);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/shorter_waits_have_a_wider_interval",
			test_shorter_waits_have_a_wider_interval);
	return g_test_run();
}
