/* What the text report says. */
#include "tests/unit/builder.h"

static char *render_with(const struct profile *profile, struct output_options options)
{
	return render_view(profile, "text", (struct view_options){ .top = 10 }, options);
}

static void test_the_first_screen_has_the_answer(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_autofree char *text = render_with(shop, (struct output_options){ .width = 80 });
	g_auto(GStrv) lines = g_strsplit(text, "\n", 24);

	*lines[23] = '\0';

	g_autofree char *screen = g_strjoinv("\n", lines);

	assert_contains(screen,
			"25.0 s waiting for locks: user 96%, kernel-mutex 4%, spinlock <1%");
	assert_contains(screen, "#1 cache.lock");
	assert_contains(screen, "Blocking while holding");
	assert_contains(screen, "80%  cache_get (shop.c:52) < handle_get\n");
	assert_contains(screen, "90%  cache_flush (shop.c:52) < flush_timer\n");
	assert_contains(screen, "80%  in I/O: fsync < cache_flush");
	assert_contains(screen, "kernel rwsem");
	assert_lacks(screen, "lll_wait");
}

static void test_a_wide_terminal_has_every_column(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_autofree char *wide = render_with(shop, (struct output_options){ .width = 120 });
	g_autofree char *sorted =
		render_view(shop, "text", (struct view_options){ .sort = SORT_P99 },
			    (struct output_options){ .width = 60 });

	assert_contains(wide, "p99");
	assert_contains(wide, "kernel-mutex  rwsem");
	assert_contains(sorted, "p99");
}

static void test_verbose_shows_the_blame_that_did_not_fit(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_waits(shop, mutex_of(shop, "a"), "get", 1, 4 * MS);
	add_holds(shop, mutex_of(shop, "a"), "put", 5 * MS, MS);

	g_autofree char *brief = render(shop, "text");
	g_autofree char *verbose = render_with(shop, (struct output_options){ .verbose = true });

	assert_contains(verbose, "25%  more was booked than waited");
	assert_lacks(brief, "booked");
}

static void test_a_chain_ends_in_its_root_cause(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_autofree char *text = render(shop, "text");

	assert_contains(text, "->  #1 cache.lock, held by cache_flush");
	assert_contains(text, "root cause       in I/O: fsync < cache_flush");
}

static void test_samples_of_one_function_add_up_to_a_root_cause(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *outer = mutex_of(shop, "outer"), *inner = mutex_of(shop, "inner");

	add_waits(shop, outer, "get", 2, SECOND);
	add_holds(shop, outer, "put", 2 * SECOND, MS);
	add_activity(shop, outer, HOLDER_LOCK, "put", inner, 2 * SECOND);
	add_waits(shop, inner, "put", 1, SECOND);
	add_holds(shop, inner, "flush", SECOND, MS);
	add_activity(shop, inner, HOLDER_SLEEP, "nap flush", NULL, 200 * MS);
	add_activity(shop, inner, HOLDER_RUNNING, "copy flush", NULL, 200 * MS);
	for (int i = 0; i < 6; i++) {
		g_autofree char *stack = g_strdup_printf("hash flush caller%d", i);

		add_activity(shop, inner, HOLDER_RUNNING, stack, NULL, 100 * MS);
	}

	g_autofree char *text = render(shop, "text");

	assert_contains(text, "root cause       running: hash");
	assert_contains(text, "75% of that in hash < flush");
}

static void test_a_deadlock_comes_first(void)
{
	g_autoptr(profile_t) shop = busy_shop();

	add_cycle(shop);

	g_autofree char *text = render(shop, "text");

	assert_contains(text, "cache.lock");
	*strstr(text, "cache.lock") = '\0';
	assert_contains(text, "thread 101 (worker) waits for #3 account_a, held by thread 102");
	assert_contains(text, "refund");
}

static void test_an_exited_owner_is_named(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct stuck_thread stuck = { thread_of(shop, 101), stack_of(shop, "get"),
				      mutex_of(shop, "a"), 107 };

	profile_add_deadlock(shop, DEADLOCK_OWNER_EXITED, &stuck, 1);

	g_autofree char *text = render(shop, "text");

	assert_contains(text, "held by exited thread 107");
	assert_contains(text, "threads are deadlocked");
}

static void test_no_contention_still_names_the_largest_idle_wait(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_waits(shop, lock_of(shop, "a", "condvar", LAYER_USER), "~wait often", 90, MS);
	add_waits(shop, lock_of(shop, "b", "condvar", LAYER_USER), "~wait next_job", 1, SECOND);

	g_autofree char *text =
		render_view(shop, "text", (struct view_options){ .top = 1, .sort = SORT_CONTENDED },
			    (struct output_options){ 0 });

	assert_contains(text, "no waiting was seen");
	assert_contains(text, "1.1 s of idle waits, most in next_job (condvar, 1.0 s)");
}

static void test_estimates_gaps_and_losses_are_stated(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct wait_row sampled = waiter_of(shop, 101, "");

	sampled.stats.wait_ns = sampled.stats.estimated_ns = 2 * SECOND;
	profile_add_wait(shop, lock_of(shop, "spin", "pthread_spin", LAYER_USER), &sampled);
	shop->coverage[LAYER_SPINLOCK] = COVERAGE_PARTIAL;
	shop->coverage[LAYER_KERNEL_MUTEX] = COVERAGE_NONE;
	shop->lost = (struct lost){ .events = 1200, .stacks = 1, .wait_ns = 3 * MS };

	g_autofree char *text = render(shop, "text");

	assert_contains(text, "~2.0 s   100%          -    -    -    -");
	assert_contains(text, "marks an estimate");
	assert_contains(text, "100%  (no stack)");
	assert_contains(text, "100%  unknown");
	g_assert_null(strstr(text, "cannot be seen"));
	assert_contains(text, "Not traced: kernel-mutex");
	assert_contains(text, "Lost: 3.0 ms of waiting, 1,200 events, 1 stack.");
	profile_add_wait(shop, lock_of(shop, "rq_lock", "spinlock", LAYER_SPINLOCK), &sampled);

	g_autofree char *with_spinlock = render(shop, "text");

	assert_contains(with_spinlock, "some spinlock waits cannot be seen");
}

static void test_options_add_stacks_histograms_and_colour(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_autofree char *plain = render(shop, "text");
	g_autofree char *full = render_with(
		shop,
		(struct output_options){ .verbose = true, .histograms = true, .color = true });
	static const char *const extras[] = { "lll_wait", "ext4_sync_file", "pool.ready",
					      "4.2 ms -  8.4 ms         500  ###", "\033[" };

	for (size_t i = 0; i < G_N_ELEMENTS(extras); i++) {
		assert_contains(full, extras[i]);
		assert_lacks(plain, extras[i]);
	}
}

static void test_off_cpu_time_is_ranked_across_threads(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);

	add_time(shop, 101, "io", "k:~schedule ~fsync flush", 4 * SECOND);
	add_time(shop, 102, "sleep", "k:~schedule ~nanosleep nap", 3 * SECOND);
	add_time(shop, 103, "sleep", "k:~schedule ~nanosleep nap", 3 * SECOND);

	g_autofree char *text = render_view(shop, "text", (struct view_options){ .top = 1 },
					    (struct output_options){ 0 });

	assert_contains(text, "10.0 s off the CPU, of which 1.0 s (10%) waiting for a CPU");
	assert_contains(text, "6.0 s   60%          2  sleep");
	assert_contains(text, "nanosleep < nap");
	assert_contains(text, "and 1 more, with 4.0 s (40%)");
	assert_lacks(text, "fsync");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(the_first_screen_has_the_answer);
	ADD_TEST(a_wide_terminal_has_every_column);
	ADD_TEST(verbose_shows_the_blame_that_did_not_fit);
	ADD_TEST(a_chain_ends_in_its_root_cause);
	ADD_TEST(samples_of_one_function_add_up_to_a_root_cause);
	ADD_TEST(a_deadlock_comes_first);
	ADD_TEST(an_exited_owner_is_named);
	ADD_TEST(no_contention_still_names_the_largest_idle_wait);
	ADD_TEST(estimates_gaps_and_losses_are_stated);
	ADD_TEST(options_add_stacks_histograms_and_colour);
	ADD_TEST(off_cpu_time_is_ranked_across_threads);
	return g_test_run();
}
