/* What is taken and given back through a condition variable: a pool, a home-made lock or room in a
 * queue. */
#include "tests/unit/builder.h"

/* Four threads wait in `take`, and wake each other from `give`. */
static char *report_of(const char *take, const char *give)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *lock = lock_of(shop, "condvar in serve", "condvar", LAYER_USER);
	g_autofree char *waiter = g_strdup_printf("~pthread_cond_wait %s serve main", take);
	g_autofree char *waker = g_strdup_printf("~pthread_cond_signal %s serve main", give);

	for (uint32_t tid = 101; tid < 105; tid++) {
		add_waits_like(shop, lock, waiter_of(shop, tid, waiter), 1000, 8 * MS);
		add_sighting(shop, tid, SEEN_FUTEX, waiter, NULL, 8 * SECOND, 8 * MS);
		add_holds(shop, lock, waker, 8 * SECOND, 2 * MS);
	}
	return render(shop, "text");
}

static void test_what_is_named_a_lock_is_not_to_be_made_larger(void)
{
	g_autofree char *text = report_of("Cache::try_lock", "Cache::unlock");

	assert_contains(text, "#1 lock in Cache::try_lock (custom_lock,");
	assert_contains(text, "holders    100%  Cache::unlock");
	assert_lacks(text, "pool");
}

static void test_a_name_that_may_be_a_pools_leaves_it_one(void)
{
	g_autofree char *acquired = report_of("Gate::acquire", "Gate::release");
	g_autofree char *locked = report_of("lock_connection", "unlock_connection");

	assert_contains(acquired, "#1 pool in Gate::acquire (pool,");
	assert_contains(locked, "#1 pool in lock_connection (pool,");
}

static void test_idle_workers_stay_idle_when_one_of_their_stacks_lacks_frames(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *lock = lock_of(shop, "condvar in main", "condvar", LAYER_USER);
	g_autofree char *text = NULL;

	for (uint32_t tid = 101; tid < 105; tid++) {
		const char *waiter = tid == 101 ? "~pthread_cond_wait start main"
						: "~pthread_cond_wait Executor.getTask start main";

		add_waits_like(shop, lock, waiter_of(shop, tid, waiter), 1000, 8 * MS);
		add_sighting(shop, tid, SEEN_FUTEX, waiter, NULL, 8 * SECOND, 8 * MS);
		add_holds(shop, lock, "~pthread_cond_signal pass_on start main", 8 * SECOND,
			  2 * MS);
	}
	text = render(shop, "text");
	assert_lacks(text, "pool");
}

/* Of six threads, this many are past the semaphore. The censuses cover only 4 s of the 10. */
static char *report_of_semaphore(uint32_t holders)
{
	static const char waiter[] = "~sem_wait enter serve main";
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *lock = lock_of(shop, "gate", "posix_sem", LAYER_USER);

	lock->info.inferred = true;
	for (uint32_t tid = 101; tid < 107; tid++) {
		add_waits_like(shop, lock, waiter_of(shop, tid, waiter), 1000, 6 * MS);
		add_holds(shop, lock, "~sem_post leave serve main", 6 * SECOND, 2 * MS);
		if (tid < 101 + holders)
			add_sighting(shop, tid, SEEN_RUNNING, "query serve main", NULL, 4 * SECOND,
				     0);
		else
			add_sighting(shop, tid, SEEN_FUTEX, waiter, NULL, 4 * SECOND, 6 * MS);
	}
	return render(shop, "text");
}

static void test_holders_are_counted_over_the_time_that_censuses_cover(void)
{
	g_autofree char *two = report_of_semaphore(2), *one = report_of_semaphore(1);

	assert_contains(two, "(pool,");
	assert_lacks(one, "pool");
	assert_contains(one, "(posix_sem");
}

static void test_full_queue_is_known_though_one_sighting_lacks_its_variable(void)
{
	static const char waiter[] = "~pthread_cond_wait log_event serve main";

	for (uint32_t unnamed = 101; unnamed < 105; unnamed++) {
		g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);
		g_autofree char *text = NULL;

		for (uint32_t tid = 101; tid < 105; tid++) {
			add_time(shop, tid, "idle", waiter, 8 * SECOND);
			add_sighting(shop, tid, SEEN_FUTEX, waiter,
				     tid == unnamed ? NULL : "not_full", 8 * SECOND, 8 * MS);
		}
		text = render(shop, "text");
		assert_contains(text, "blocked");
		assert_lacks(text, "unknown");
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(what_is_named_a_lock_is_not_to_be_made_larger);
	ADD_TEST(a_name_that_may_be_a_pools_leaves_it_one);
	ADD_TEST(idle_workers_stay_idle_when_one_of_their_stacks_lacks_frames);
	ADD_TEST(holders_are_counted_over_the_time_that_censuses_cover);
	ADD_TEST(full_queue_is_known_though_one_sighting_lacks_its_variable);
	return g_test_run();
}
