/* A trend loses no time and keeps it in its place, however long the trace. */
#include "analysis/trend.h"

#define SLICE_NS 1000

static void add_wait(struct profile *slice, const char *key, uint64_t wait_ns)
{
	struct lock_info info = { .key = key, .name = key, .type = "futex" };
	struct wait_row row = { .thread = profile_thread(slice, &(struct thread){ .tid = 1 }),
				.stack = profile_stack(slice, NULL, 0),
				.stats = { .wait_ns = wait_ns, .contended = 1 } };

	slice->duration_ns = SLICE_NS;
	profile_add_wait(slice, profile_lock(slice, &info), &row);
}

static void test_a_long_trace_keeps_its_spike_in_place(void)
{
	const struct view_options view = { 0 };
	g_autoptr(trend_t) trend = trend_create(&view, 0);
	const uint64_t slices = 3001, spike = 2222;
	uint64_t end_ns = 0;

	for (uint64_t i = 0; i < slices; i++) {
		g_autoptr(profile_t) slice = profile_create(MODE_LOCKS);

		add_wait(slice, "steady", 2 * SLICE_NS);
		add_wait(slice, "spike", i == spike ? 77 : 0);
		trend_add(trend, slice);
	}
	g_assert_cmpuint(trend_length(trend), >, TREND_STEPS / 2);
	g_assert_cmpuint(trend_length(trend), <=, TREND_STEPS);
	for (uint32_t i = 0; i < trend_length(trend); i++) {
		uint64_t step_ns = trend_durations_ns(trend)[i];
		bool has_spike = spike * SLICE_NS - end_ns < step_ns;

		end_ns += step_ns;
		if (i + 1 < trend_length(trend))
			g_assert_cmpuint(step_ns, ==, trend_durations_ns(trend)[0]);
		g_assert_cmpuint(trend_times_ns(trend, "steady")[i], ==, 2 * step_ns);
		g_assert_cmpuint(trend_times_ns(trend, "spike")[i], ==, has_spike ? 77 : 0);
	}
	g_assert_cmpuint(end_ns, ==, slices * SLICE_NS);
}

static void test_only_small_locks_are_forgotten(void)
{
	const struct view_options view = { 0 };
	g_autoptr(trend_t) trend = trend_create(&view, 0);
	g_autoptr(profile_t) slice = profile_create(MODE_LOCKS);

	for (int i = 1; i <= 10000; i++) {
		g_autofree char *key = g_strdup_printf("%d", i);

		add_wait(slice, key, i);
	}
	trend_add(trend, slice);
	g_assert_cmpuint(trend_times_ns(trend, "1")[0], ==, 0);
	g_assert_cmpuint(trend_times_ns(trend, "9000")[0], ==, 9000);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/a_long_trace_keeps_its_spike_in_place",
			test_a_long_trace_keeps_its_spike_in_place);
	g_test_add_func("/only_small_locks_are_forgotten", test_only_small_locks_are_forgotten);
	return g_test_run();
}
