/* Each diagnosis, from the measurements that call for it. */
#include "tests/unit/builder.h"

/* One lock with a second of waiting, 90% of it caused by holds of `hold_ns` in one state. */
static struct profile *held(struct wait_row waiter, enum holder_state state, uint64_t hold_ns,
			    int32_t waiter_priority)
{
	struct profile *shop = shop_create(MODE_LOCKS);
	struct lock *lock = mutex_of(shop, "a");

	waiter.stack = stack_of(shop, "get");
	for (uint32_t tid = 1; tid <= 2; tid++) {
		waiter.thread = profile_thread(
			shop, &(struct thread){ .tid = tid, .priority = waiter_priority });
		add_waits_like(shop, lock, waiter, 500, MS);
	}
	add_holds(shop, lock, "~unlock flush", 900 * MS, hold_ns);
	add_activity(shop, lock, state, "~call flush", NULL, 900 * MS);
	return shop;
}

static struct profile *held_while(enum holder_state state, uint64_t hold_ns)
{
	return held((struct wait_row){ 0 }, state, hold_ns, 120);
}

/* Destroys the profile. */
static void assert_diagnosis(struct profile *shop, const char *kind, const char *part)
{
	struct report *report = report_create(shop, &(struct view_options){ 0 });
	const struct report_lock *entry = report->locks->pdata[0];

	g_assert_cmpstr(diagnosis_kind_names[entry->diagnosis], ==, kind);
	if (part)
		assert_contains(entry->diagnosis_text, part);
	else
		g_assert_null(entry->diagnosis_text);
	report_destroy(report);
	profile_destroy(shop);
}

static void test_a_holder_that_blocks(void)
{
	assert_diagnosis(held_while(HOLDER_IO, MS), "blocked-holder",
			 "90% of the wait is for a holder that blocks on I/O (call < flush)");
	assert_diagnosis(held_while(HOLDER_SLEEP, MS), "blocked-holder", "sleeps");
}

static void test_the_length_of_a_hold_tells_computation_from_traffic(void)
{
	assert_diagnosis(held_while(HOLDER_RUNNING, 2 * MS), "long-computation", "2.0 ms");
	assert_diagnosis(held_while(HOLDER_RUNNING, 2 * US), "short-holds", "1,000 acquisitions");
}

static void test_inversion_needs_waiters_of_higher_priority(void)
{
	assert_diagnosis(held_while(HOLDER_PREEMPTED, MS), "preempted-holder", "90%");
	assert_diagnosis(held((struct wait_row){ 0 }, HOLDER_PREEMPTED, MS, 100),
			 "priority-inversion", "nice 0");
}

static struct profile *preempted_and_in_io(const char *io_stack, uint64_t io_ns)
{
	struct profile *shop = held_while(HOLDER_PREEMPTED, MS);

	add_activity(shop, mutex_of(shop, "a"), HOLDER_IO, io_stack, NULL, io_ns);
	return shop;
}

static void test_the_wait_for_a_cpu_after_blocking_is_blamed_on_the_call(void)
{
	assert_diagnosis(preempted_and_in_io("~call flush", 450 * MS), "blocked-holder",
			 "30% of the wait is for a holder that blocks on I/O (call < flush), "
			 "and 60% more while it gets a CPU back");
	assert_diagnosis(preempted_and_in_io("~fsync save", 450 * MS), "preempted-holder", "60%");
	assert_diagnosis(preempted_and_in_io("~call flush", 50 * MS), "preempted-holder", "85%");

	struct profile *shop = held_while(HOLDER_PREEMPTED, MS);

	add_activity(shop, mutex_of(shop, "a"), HOLDER_LOCK, "~call flush", NULL, 450 * MS);
	assert_diagnosis(shop, "blocked-holder", "that blocks (call < flush), and 60% more");
}

static void test_readers_behind_a_writer(void)
{
	assert_diagnosis(held((struct wait_row){ .access = ACCESS_READ }, HOLDER_SLEEP, MS, 120),
			 "writer-blocks-readers", "behind flush");
}

static void test_a_herd_retakes_its_mutex(void)
{
	assert_diagnosis(held((struct wait_row){ .retaken = true }, HOLDER_RUNNING, MS, 120),
			 "thundering-herd", "2 threads");
}

static void test_sampled_waiting_is_spinning(void)
{
	struct profile *shop = shop_create(MODE_LOCKS);
	struct wait_row sampled = waiter_of(shop, 101, "get");

	sampled.stats.wait_ns = sampled.stats.estimated_ns = SECOND;
	profile_add_wait(shop, mutex_of(shop, "a"), &sampled);
	assert_diagnosis(shop, "spinning", "about 1.0 s");
}

static void test_a_chain_names_its_root_cause(void)
{
	struct profile *shop = busy_shop();

	add_waits(shop, mutex_of(shop, "orders_lock"), "get", 1, 17 * SECOND);
	add_activity(shop, mutex_of(shop, "orders_lock"), HOLDER_LOCK, "put",
		     mutex_of(shop, "cache.lock"), 17 * SECOND);
	add_holds(shop, mutex_of(shop, "orders_lock"), "put", 17 * SECOND, MS);
	assert_diagnosis(shop, "chain",
			 "cache.lock, whose holder blocks on I/O (fsync < cache_flush)");
}

static void test_a_cycle_is_a_deadlock(void)
{
	struct profile *shop = shop_create(MODE_LOCKS);

	add_cycle(shop);
	assert_diagnosis(shop, "deadlock", "2 threads");
}

static void test_a_place_is_given_only_its_own_share(void)
{
	struct profile *shop = held_while(HOLDER_IO, MS);

	add_activity(shop, mutex_of(shop, "a"), HOLDER_SLEEP, "~nanosleep nap", NULL, 300 * MS);
	assert_diagnosis(shop, "blocked-holder",
			 "sleeps or blocks on I/O (75% of that in call < flush)");
}

static void test_holds_of_unknown_length_do_not_shorten_the_rest(void)
{
	struct profile *shop = held_while(HOLDER_RUNNING, 60 * US);

	add_holds(shop, mutex_of(shop, "a"), "untimed", 600 * MS, 0);
	assert_diagnosis(shop, "long-computation", "about 60.0 us");
}

static void add_holds_of(struct profile *shop, const char *stack, uint64_t count, uint64_t each_ns)
{
	profile_add_hold(shop, mutex_of(shop, "a"),
			 &(struct hold_row){ thread_of(shop, 102), stack_of(shop, stack),
					     .blame_ns = count * each_ns,
					     .held_ns = count * each_ns, .count = count });
	add_waits(shop, mutex_of(shop, "a"), "get", count, each_ns);
	add_activity(shop, mutex_of(shop, "a"), HOLDER_SLEEP, stack, NULL, count * each_ns);
}

/* A thread keeps one other waiting through 1.4 s of holds of 2 ms, and through these. */
static struct profile *steady_and(const char *stack, uint64_t count, uint64_t each_ns)
{
	struct profile *shop = shop_create(MODE_LOCKS);

	add_holds_of(shop, "refresh", 700, 2 * MS);
	add_holds_of(shop, stack, count, each_ns);
	return shop;
}

static void test_unlike_holds_have_no_mean(void)
{
	struct profile *three_kinds = steady_and("snapshot", 4, 150 * MS);

	assert_diagnosis(steady_and("snapshot", 4, 150 * MS), "blocked-holder",
			 "holds last about 2.0 ms (refresh, 70% of the wait) or "
			 "150 ms (snapshot, 30% of the wait).");
	assert_diagnosis(steady_and("refresh", 4, 150 * MS), "blocked-holder",
			 "about 2.0 ms (refresh, 70% of the wait) or 150 ms (refresh, 30%");
	assert_diagnosis(steady_and("snapshot", 1, 50 * MS), "blocked-holder",
			 "or 50.0 ms (snapshot, 3%");
	add_holds_of(three_kinds, "purge", 40, 20 * MS);
	assert_diagnosis(three_kinds, "blocked-holder",
			 "from about 2.0 ms (refresh, 50% of the wait) to 150 ms (snapshot, 21%");
}

static void test_like_holds_and_the_ends_of_holds_have_one_length(void)
{
	assert_diagnosis(steady_and("purge", 500, 2800 * US), "blocked-holder",
			 "holds last about 2.4 ms.");
	assert_diagnosis(steady_and("refresh", 250, 500 * US), "blocked-holder",
			 "holds last about 2.0 ms.");
}

static void test_without_evidence_there_is_none(void)
{
	assert_diagnosis(held_while(HOLDER_UNKNOWN, MS), NULL, NULL);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(a_holder_that_blocks);
	ADD_TEST(the_length_of_a_hold_tells_computation_from_traffic);
	ADD_TEST(inversion_needs_waiters_of_higher_priority);
	ADD_TEST(the_wait_for_a_cpu_after_blocking_is_blamed_on_the_call);
	ADD_TEST(readers_behind_a_writer);
	ADD_TEST(a_herd_retakes_its_mutex);
	ADD_TEST(sampled_waiting_is_spinning);
	ADD_TEST(a_chain_names_its_root_cause);
	ADD_TEST(a_cycle_is_a_deadlock);
	ADD_TEST(a_place_is_given_only_its_own_share);
	ADD_TEST(holds_of_unknown_length_do_not_shorten_the_rest);
	ADD_TEST(unlike_holds_have_no_mean);
	ADD_TEST(like_holds_and_the_ends_of_holds_have_one_length);
	ADD_TEST(without_evidence_there_is_none);
	return g_test_run();
}
