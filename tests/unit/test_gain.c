/* The gain and the verdict, on loads whose answers follow from arithmetic. */
#include "tests/unit/builder.h"

#define FIRST_TID 200

/* Threads that are alike. The shares are of each one's time, and the rest of it is a pause. */
struct crew {
	uint32_t count;
	double waiting;
	double running;
	double queued; /* for a CPU */
	double asleep;
	double holding; /* while another waits */
	uint32_t cpus;
	uint32_t quota_millicpus;
	bool is_pinned_apart;
	const char *lock; /* NULL: "hot" */
};

static uint64_t part_ns(double share)
{
	return (uint64_t)(share * 10 * SECOND);
}

static void add_use_of(struct profile *shop, const char *lock, uint32_t tid, double waiting,
		       double holding)
{
	if (waiting > 0)
		add_waits_like(shop, mutex_of(shop, lock), waiter_of(shop, tid, "get serve main"),
			       1000, part_ns(waiting) / 1000);
	if (holding > 0)
		profile_add_hold(shop, mutex_of(shop, lock),
				 &(struct hold_row){ thread_of(shop, tid),
						     stack_of(shop, "get serve main"),
						     .blame_ns = part_ns(MAX(waiting, holding)),
						     .held_ns = part_ns(holding), .count = 1000 });
}

static void add_crew(struct profile *shop, uint32_t first_tid, struct crew crew)
{
	for (uint32_t tid = first_tid; tid < first_tid + crew.count; tid++) {
		struct usage_row row = { thread_of(shop, tid), profile_stack(shop, NULL, 0),
					 crew.cpus, crew.is_pinned_apart ? tid : 1,
					 .quota_millicpus = crew.quota_millicpus };

		row.spent_ns[USE_WAIT_ASLEEP] = part_ns(crew.waiting);
		row.spent_ns[USE_RUNNING] = part_ns(crew.running);
		row.spent_ns[USE_RUNQUEUE] = part_ns(crew.queued);
		row.spent_ns[USE_ASLEEP] = part_ns(crew.asleep);
		row.spent_ns[USE_PAUSE] = part_ns(1) - part_ns(crew.waiting) -
					  part_ns(crew.running) - part_ns(crew.queued) -
					  part_ns(crew.asleep);
		profile_add_usage(shop, &row);
		add_use_of(shop, crew.lock ? crew.lock : "hot", tid, crew.waiting, crew.holding);
	}
}

static struct profile *shop_with(struct crew crew)
{
	struct profile *shop = shop_create(MODE_LOCKS);

	shop->cpu_count = 64;
	add_crew(shop, FIRST_TID, crew);
	return shop;
}

/* Destroys the profile. */
static void assert_gain(struct profile *profile, double factor, enum gain_limit limit,
			enum verdict_kind verdict, const char *part)
{
	g_autoptr(profile_t) shop = profile;
	g_autoptr(report_t) report = report_create(shop, &(struct view_options){ 0 });
	const struct gain *gain = &report_find(report, mutex_of(shop, "hot"))->gain;

	g_assert_cmpfloat_with_epsilon(gain->factor, factor, 0.01);
	g_assert_cmpstr(gain_limit_names[gain->limit], ==, gain_limit_names[limit]);
	g_assert_cmpstr(verdict_kind_names[report->verdict.kind], ==, verdict_kind_names[verdict]);
	assert_contains(gain->text ? gain->text : report->verdict.text, part);
}

static void test_eight_threads_that_take_turns_could_all_work(void)
{
	assert_gain(shop_with((struct crew){ 8, .waiting = 0.875, .running = 0.125,
					     .holding = 0.125, .cpus = 64 }),
		    8, LIMIT_THREADS, VERDICT_LOCKS, "at most ~8.0x");
}

static void test_affinity_and_quota_cap_the_gain(void)
{
	struct crew crew = { 8, .waiting = 0.875, .running = 0.125, .holding = 0.125, .cpus = 3 };

	/* Of the one CPU that they use, 800 wakes a second take 0.4%, and would go. */
	assert_gain(shop_with(crew), 3 / 0.996, LIMIT_CPU, VERDICT_LOCKS, "the 3 CPUs");
	crew.quota_millicpus = 1500;
	assert_gain(shop_with(crew), 1.5, LIMIT_CPU, VERDICT_LOCKS, "quota of 1.5 CPUs");
	crew.cpus = 1;
	assert_gain(shop_with(crew), 1, LIMIT_CPU, VERDICT_CPU, "the one CPU");
	crew.is_pinned_apart = true;
	crew.quota_millicpus = 0;
	assert_gain(shop_with(crew), 8, LIMIT_THREADS, VERDICT_LOCKS, "threads");
}

/* Five runnable threads share two CPUs, so the four get 1.6 in place of 1. */
static void test_a_busy_neighbour_gives_way_only_by_its_share(void)
{
	struct profile *shop = shop_with(
		(struct crew){ 4, .waiting = 0.75, .running = 0.25, .holding = 0.25, .cpus = 2 });

	add_crew(shop, 300, (struct crew){ 1, .running = 1, .cpus = 2 });
	assert_gain(shop, 1.6, LIMIT_CPU, VERDICT_LOCKS, "the 2 CPUs");
}

/* An untraced process has the second CPU. Without the wait, 4 threads work in place of 2.5. */
static void test_threads_that_mostly_queue_for_a_cpu_are_not_too_few(void)
{
	struct crew crew = {
		4, .waiting = 0.375, .running = 0.25, .queued = 0.375, .holding = 0.25, .cpus = 2
	};

	assert_gain(shop_with(crew), 1.6, LIMIT_CPU, VERDICT_LOCKS, "the 2 CPUs");
	crew.queued = 0.125;
	assert_gain(shop_with(crew), 1.6, LIMIT_THREADS, VERDICT_LOCKS, "threads");
}

/* Threads that wake together, and then do little, queue for longer than they run. */
static void test_the_cpus_are_not_the_limit_of_threads_that_are_nearly_idle(void)
{
	struct crew crew = { 8, .waiting = 0.0015, .running = 0.0045, .queued = 0.014, .cpus = 2 };

	assert_gain(shop_with(crew), 1, LIMIT_THREADS, VERDICT_IDLE, "about the same throughput");
	crew.asleep = 0.98;
	assert_gain(shop_with(crew), 1, LIMIT_DEMAND, VERDICT_IDLE, "demand is the limit");
}

static void test_a_thread_that_never_has_to_wait_is_a_user_too(void)
{
	struct profile *shop = shop_with((struct crew){ 3, .waiting = 1, .cpus = 64 });

	add_crew(shop, 300, (struct crew){ 1, .running = 0.5, .holding = 1, .cpus = 64 });
	assert_gain(shop, 4, LIMIT_THREADS, VERDICT_LOCKS, "~4.0x");
}

static void test_threads_that_wait_for_work_gain_only_latency(void)
{
	assert_gain(shop_with((struct crew){ 4, .waiting = 0.15, .running = 0.1, .asleep = 0.75,
					     .holding = 0.1, .cpus = 64 }),
		    1, LIMIT_DEMAND, VERDICT_LOCKS, "latency would fall by about 60%");
}

static void test_a_second_lock_that_is_held_half_the_time_allows_twice(void)
{
	struct profile *shop = shop_with((struct crew){ 8, .waiting = 0.75, .running = 0.125,
							.holding = 0.125, .cpus = 64 });

	for (uint32_t tid = FIRST_TID; tid < FIRST_TID + 8; tid++)
		add_use_of(shop, "next", tid, 0.01, 0.0625);
	assert_gain(shop, 2, LIMIT_LOCK, VERDICT_LOCKS, "then next is the limit");
}

static void test_a_second_lock_is_busy_no_longer_than_it_is_waited_for(void)
{
	struct profile *shop = shop_with((struct crew){ 8, .waiting = 0.75, .running = 0.125,
							.holding = 0.125, .cpus = 64 });

	add_use_of(shop, "next", FIRST_TID, 0.001, 0);
	profile_add_hold(shop, mutex_of(shop, "next"),
			 &(struct hold_row){
				 thread_of(shop, FIRST_TID + 1), stack_of(shop, "get serve main"),
				 .blame_ns = part_ns(0.001), .held_ns = part_ns(100), .count = 1 });
	assert_gain(shop, 4, LIMIT_THREADS, VERDICT_LOCKS, "the number of threads is the limit");
}

static void test_the_lock_with_more_waiting_may_have_less_to_gain(void)
{
	g_autoptr(profile_t) shop = shop_with((struct crew){ 16, .waiting = 0.9, .running = 0.0625,
							     .holding = 0.0625, .cpus = 1 });

	add_crew(shop, 300,
		 (struct crew){ 2, .waiting = 0.5, .running = 0.01, .holding = 0.5, .cpus = 64,
				.is_pinned_apart = true, .lock = "small" });

	g_autoptr(report_t) report =
		report_create(shop, &(struct view_options){ .sort = SORT_GAIN });

	g_assert_cmpstr(((struct report_lock *)report->locks->pdata[0])->lock->info.name, ==,
			"small");
	assert_contains(report->verdict.text, "the users of small");
}

static void test_there_is_no_estimate_where_waits_are_left_out_or_work_is_tiny(void)
{
	struct crew crew = { 8, .waiting = 0.875, .running = 0.125, .holding = 0.125, .cpus = 1 };
	struct profile *filtered = shop_with(crew), *frantic = shop_with(crew);
	struct wait_row retries = waiter_of(frantic, FIRST_TID, "get serve main");

	filtered->omits_waits = true;
	assert_gain(filtered, 0, LIMIT_THREADS, VERDICT_LOCKS, "70.0 s of waiting");
	retries.stats.retries = 1000000;
	profile_add_wait(frantic, mutex_of(frantic, "hot"), &retries);
	assert_gain(frantic, 0, LIMIT_THREADS, VERDICT_LOCKS, "88% of their active time");
}

static void test_busy_cpus_do_not_clear_a_lock_whose_waiters_spin_first(void)
{
	struct profile *shop = shop_with((struct crew){ 8, .waiting = 0.875, .running = 0.125,
							.holding = 0.125, .cpus = 1 });

	mutex_of(shop, "hot")->info.type = "absl_mutex";
	assert_gain(shop, 0, LIMIT_THREADS, VERDICT_LOCKS, "88% of their active time");
}

static void test_a_lock_of_two_nearly_idle_helpers_does_not_limit_busy_workers(void)
{
	struct profile *shop = shop_with((struct crew){ 2, .waiting = 0.008, .running = 0.0001 });

	shop->cpu_count = 2;
	add_crew(shop, FIRST_TID + 2, (struct crew){ 2, .running = 0.97 });
	assert_gain(shop, 0, LIMIT_THREADS, VERDICT_CPU, "Locks are not the problem");
}

static void test_what_was_not_seen_is_no_all_clear(void)
{
	struct crew quiet = { 2, .waiting = 0.0001, .asleep = 0.9, .running = 0.01, .cpus = 2 };
	struct profile *parent = shop_with(quiet), *hidden = shop_with(quiet),
		       *lossy = shop_with(quiet);

	assert_gain(shop_with(quiet), 1, LIMIT_DEMAND, VERDICT_IDLE, "demand");
	parent->untraced_children = 2;
	assert_gain(parent, 1, LIMIT_DEMAND, VERDICT_UNSEEN, "demand");
	profile_warn_of_gap(hidden, GAP_UNSEEN, "its own locks.");
	assert_gain(hidden, 1, LIMIT_DEMAND, VERDICT_UNSEEN, "demand");
	lossy->lost.wait_ns = SECOND;
	assert_gain(lossy, 1, LIMIT_DEMAND, VERDICT_UNSEEN, "demand");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(eight_threads_that_take_turns_could_all_work);
	ADD_TEST(affinity_and_quota_cap_the_gain);
	ADD_TEST(a_busy_neighbour_gives_way_only_by_its_share);
	ADD_TEST(threads_that_mostly_queue_for_a_cpu_are_not_too_few);
	ADD_TEST(the_cpus_are_not_the_limit_of_threads_that_are_nearly_idle);
	ADD_TEST(a_thread_that_never_has_to_wait_is_a_user_too);
	ADD_TEST(threads_that_wait_for_work_gain_only_latency);
	ADD_TEST(a_second_lock_that_is_held_half_the_time_allows_twice);
	ADD_TEST(a_second_lock_is_busy_no_longer_than_it_is_waited_for);
	ADD_TEST(the_lock_with_more_waiting_may_have_less_to_gain);
	ADD_TEST(there_is_no_estimate_where_waits_are_left_out_or_work_is_tiny);
	ADD_TEST(busy_cpus_do_not_clear_a_lock_whose_waiters_spin_first);
	ADD_TEST(a_lock_of_two_nearly_idle_helpers_does_not_limit_busy_workers);
	ADD_TEST(what_was_not_seen_is_no_all_clear);
	return g_test_run();
}
