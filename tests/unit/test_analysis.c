/* Ranking, blame and chains, on profiles whose answers can be worked out on paper. */
#include "analysis/explain/blame.h"
#include "profile/copy.h"
#include "profile/trim.h"
#include "tests/unit/builder.h"

static const struct view_options plain;

static const struct report_lock *ranked(const struct report *report, guint index)
{
	g_assert_cmpuint(index, <, report->locks->len);
	return report->locks->pdata[index];
}

static void test_equal_rows_are_one(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *lock = mutex_of(shop, "a");

	add_waits(shop, lock, "get main", 2, MS);
	add_waits(shop, mutex_of(shop, "a"), "get main", 3, 2 * MS);
	add_waits(shop, lock, "put main", 1, MS);
	profile_warn(shop, "twice");
	profile_warn(shop, "twice");

	const struct wait_row *row = lock->waits->pdata[0];

	g_assert_cmpuint(shop->locks->len, ==, 1);
	g_assert_cmpuint(shop->warnings->len, ==, 1);
	g_assert_cmpuint(lock->waits->len, ==, 2);
	g_assert_cmpuint(row->stats.wait_ns, ==, 8 * MS);
	g_assert_cmpuint(row->stats.max_ns, ==, 2 * MS);
	g_assert_cmpuint(row->stats.contended, ==, 5);
}

static void test_merged_slices_have_one_deadlock(void)
{
	g_autoptr(profile_t) first = shop_create(MODE_LOCKS);
	g_autoptr(profile_t) second = shop_create(MODE_LOCKS);

	add_cycle(first);
	add_cycle(second);
	second->coverage[LAYER_SPINLOCK] = COVERAGE_NONE;
	profile_merge(first, second);
	g_assert_cmpuint(first->deadlocks->len, ==, 1);
	g_assert_cmpuint(first->duration_ns, ==, 20 * SECOND);
	g_assert_cmpint(first->coverage[LAYER_SPINLOCK], ==, COVERAGE_PARTIAL);
}

static void test_each_key_has_its_winner(void)
{
	static const char *const winners[] = { "total", "max", "avg", "p99", "count" };
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_waits(shop, mutex_of(shop, "total"), "f", 1000, 10 * MS);
	add_waits(shop, mutex_of(shop, "max"), "f", 1, 900 * MS);
	add_waits(shop, mutex_of(shop, "max"), "f", 999, US);
	add_waits(shop, mutex_of(shop, "avg"), "f", 2, 100 * MS);
	add_waits(shop, mutex_of(shop, "p99"), "f", 5, 400 * MS);
	add_waits(shop, mutex_of(shop, "p99"), "f", 95, US);
	add_waits(shop, mutex_of(shop, "count"), "f", 5000, US);
	for (size_t key = 0; key < G_N_ELEMENTS(winners); key++) {
		g_autoptr(report_t) report =
			report_create(shop, &(struct view_options){ .sort = key });

		g_assert_cmpstr(ranked(report, 0)->lock->info.name, ==, winners[key]);
	}
}

static void test_percentiles_are_within_15_percent(void)
{
	for (uint64_t step_ns = 7; step_ns < SECOND; step_ns *= 3) {
		g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

		for (uint64_t i = 1; i <= 100; i++)
			add_waits(shop, mutex_of(shop, "a"), "f", 1, i * step_ns);

		g_autoptr(report_t) report = report_create(shop, &plain);

		g_assert_cmpfloat_with_epsilon(ranked(report, 0)->p50_ns / (50.0 * step_ns), 1,
					       0.15);
		g_assert_cmpfloat_with_epsilon(ranked(report, 0)->p99_ns / (99.0 * step_ns), 1,
					       0.15);
	}
}

static void test_p99_of_a_few_waits_is_the_longest(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_waits(shop, mutex_of(shop, "a"), "f", 99, 10 * MS);

	g_autoptr(report_t) report = report_create(shop, &plain);

	g_assert_cmpuint(ranked(report, 0)->p99_ns, ==, 10 * MS);
}

static void test_idle_waits_rank_only_when_asked(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_autoptr(report_t) apart = report_create(shop, &plain);
	g_autoptr(report_t) together = report_create(shop, &(struct view_options){ .idle = true });

	g_assert_cmpstr(ranked(apart, 0)->lock->info.name, ==, "cache.lock");
	g_assert_cmpuint(apart->wait_ns, ==, 25 * SECOND);
	g_assert_cmpuint(apart->idle_ns, ==, 40 * SECOND);
	g_assert_cmpstr(ranked(together, 0)->lock->info.name, ==, "pool.ready");
	g_assert_cmpuint(together->wait_ns, ==, 65 * SECOND);
}

static void test_as_lock_gathers_condvars_by_function(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	g_autoptr(GPtrArray) texts = g_ptr_array_new();

	add_waits(shop, lock_of(shop, "a", "condvar", LAYER_USER), "~wait await_turn put", 1, MS);
	add_waits(shop, lock_of(shop, "b", "condvar", LAYER_USER), "~wait await_turn put", 1, MS);
	add_waits(shop, lock_of(shop, "b", "condvar", LAYER_USER), "~wait next_job", 1, 5 * MS);
	g_ptr_array_add(texts, "await");
	g_ptr_array_add(texts, "misspelt");

	g_autoptr(report_t) report =
		report_create(shop, &(struct view_options){ .as_lock = texts });

	g_assert_cmpuint(report->locks->len, ==, 1);
	g_assert_cmpstr(ranked(report, 0)->lock->info.name, ==, "condvar in await_turn");
	g_assert_cmpuint(report->wait_ns, ==, 2 * MS);
	g_assert_cmpuint(report->idle_ns, ==, 5 * MS);
	g_assert_cmpuint(report->profile->warnings->len, ==, 1);
	assert_contains(warning_at(report->profile->warnings, 0)->text, "misspelt");
}

static void test_as_lock_shares_wake_up_delay_as_it_does_blame(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	g_autoptr(GPtrArray) texts = g_ptr_array_new();
	struct lock *lock = lock_of(shop, "a", "condvar", LAYER_USER);
	struct wait_row delayed = waiter_of(shop, 101, "~wait await_turn put");

	delayed.stats.wakeup_ns = 4 * MS;
	add_waits_like(shop, lock, delayed, 1, 2 * MS);
	add_waits(shop, lock, "~wait next_job", 1, 6 * MS);
	add_holds(shop, lock, "~signal end_turn put", 4 * MS, US);
	g_ptr_array_add(texts, "await");

	g_autoptr(report_t) report =
		report_create(shop, &(struct view_options){ .as_lock = texts });

	g_assert_cmpuint(ranked(report, 0)->blame_ns, ==, MS);
	g_assert_cmpuint(ranked(report, 0)->wakeup_ns, ==, MS);
	g_assert_cmpuint(ranked(report, 0)->excess_blame_ns, ==, 0);
}

/* The mutex's holder waits for work in `consume`, so the waits for it there are idle. */
static void test_a_lock_that_is_idle_in_part_keeps_its_share_of_wake_up_delay(void)
{
	static const char asleep[] = "~pthread_cond_wait next_job consume worker";
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *lock = mutex_of(shop, "guard");
	struct wait_row delayed = waiter_of(shop, 101, "~pthread_mutex_lock produce main");

	delayed.stats.wakeup_ns = 4 * SECOND;
	add_waits_like(shop, lock, delayed, 1000, 6 * MS);
	add_waits_like(shop, lock, waiter_of(shop, 103, "~pthread_mutex_lock consume worker"), 1000,
		       2 * MS);
	add_holds(shop, lock, "~pthread_mutex_unlock consume worker", 4 * SECOND, MS);
	add_activity(shop, lock, HOLDER_SLEEP, asleep, NULL, 4 * SECOND);
	add_waits_like(shop, lock_of(shop, "has_work", "condvar", LAYER_USER),
		       waiter_of(shop, 102, asleep), 1000, 8 * MS);
	add_sighting(shop, 102, SEEN_FUTEX, asleep, NULL, 8 * SECOND, 8 * MS);

	g_autoptr(report_t) report = report_create(shop, &plain);

	g_assert_cmpuint(ranked(report, 0)->stats.wait_ns, ==, 6 * SECOND);
	g_assert_cmpuint(ranked(report, 0)->blame_ns, ==, 3 * SECOND);
	g_assert_cmpuint(ranked(report, 0)->wakeup_ns, ==, 3 * SECOND);
	g_assert_cmpuint(ranked(report, 0)->excess_blame_ns, ==, 0);
}

static void test_what_no_holder_explains_is_unattributed(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_autoptr(report_t) report = report_create(shop, &plain);

	g_assert_cmpuint(ranked(report, 0)->blame_ns, ==, 18 * SECOND);
	g_assert_cmpuint(ranked(report, 0)->wakeup_ns, ==, 800 * MS);
	g_assert_cmpuint(ranked(report, 0)->unattributed_ns, ==, 1200 * MS);
	g_assert_cmpuint(ranked(report, 0)->excess_blame_ns, ==, 0);
}

static void test_excess_blame_shrinks_in_proportion(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *lock = mutex_of(shop, "a");

	add_waits(shop, lock, "get", 1, 100);
	add_holds(shop, lock, "quick", 50, 1);
	add_holds(shop, lock, "slow", 150, 1);
	add_activity(shop, lock, HOLDER_IO, "slow", NULL, 120);

	g_autoptr(report_t) report = report_create(shop, &plain);
	const struct report_lock *entry = ranked(report, 0);

	g_assert_cmpuint(entry->excess_blame_ns, ==, 100);
	g_assert_cmpuint(site_at(entry->holders, 0)->time_ns, ==, 75);
	g_assert_cmpuint(site_at(entry->holders, 1)->time_ns, ==, 25);
	g_assert_cmpuint(blame_in_state(entry, HOLDER_IO), ==, 60);
	g_assert_cmpuint(blame_in_state(entry, HOLDER_UNKNOWN), ==, 40);
}

static void link_locks(struct profile *shop, const char *from, const char *to, uint64_t wait_ns)
{
	add_waits(shop, mutex_of(shop, from), "get", 1, wait_ns);
	add_holds(shop, mutex_of(shop, from), "hold", wait_ns, MS);
	add_activity(shop, mutex_of(shop, from), HOLDER_LOCK, "hold", mutex_of(shop, to), wait_ns);
}

static void test_a_chain_goes_past_the_listed_locks(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	link_locks(shop, "a", "b", 3 * MS);
	link_locks(shop, "b", "c", 2 * MS);
	add_waits(shop, mutex_of(shop, "c"), "get", 1, MS);

	g_autoptr(report_t) report = report_create(shop, &(struct view_options){ .top = 1 });
	struct chain chain = chain_follow(ranked(report, 0));

	g_assert_cmpuint(report->wait_ns, ==, 6 * MS);
	g_assert_cmpuint(report->related->len, ==, 2);
	g_assert_cmpuint(chain.length, ==, 3);
	g_assert_cmpstr(chain.locks[2]->lock->info.name, ==, "c");
	g_assert_null(chain.beyond);
}

static void test_a_circular_chain_is_no_deadlock(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	link_locks(shop, "a", "b", 2 * MS);
	link_locks(shop, "b", "a", MS);

	g_autoptr(report_t) report = report_create(shop, &plain);
	struct chain chain = chain_follow(ranked(report, 0));

	g_assert_cmpuint(chain.length, ==, 2);
	g_assert_true(chain.beyond == ranked(report, 0));
	g_assert_cmpint(ranked(report, 0)->diagnosis, ==, DIAGNOSIS_CHAIN);
}

static void test_a_preempted_holder_is_named_beside_more_wake_up_delay(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *lock = mutex_of(shop, "a");
	struct wait_row waiter = waiter_of(shop, 101, "get");

	waiter.stats.wakeup_ns = 450 * MS;
	add_waits_like(shop, lock, waiter, 200, 5 * MS);
	add_holds(shop, lock, "put", 400 * MS, 2 * MS);
	add_activity(shop, lock, HOLDER_PREEMPTED, "put", NULL, 400 * MS);

	g_autoptr(report_t) report = report_create(shop, &plain);

	g_assert_nonnull(ranked(report, 0)->diagnosis_text);
	g_assert_cmpint(ranked(report, 0)->diagnosis, ==, DIAGNOSIS_PREEMPTED_HOLDER);
}

static void test_past_the_limit_totals_stay_and_a_late_hot_lock_appears(void)
{
	const uint32_t limit = 40, locks = 400;
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	for (uint32_t i = 0; i <= locks; i++) {
		g_autofree char *name = g_strdup_printf("lock%u", i);

		add_waits(shop, mutex_of(shop, name), "get main", 1, i < locks ? MS : SECOND);
		shop = profile_trim(shop, limit);
		g_assert_cmpuint(profile_count_rows(shop), <=, limit);
	}

	g_autoptr(report_t) report = report_create(shop, &plain);

	g_assert_cmpstr(ranked(report, 0)->lock->info.name, ==, "lock400");
	g_assert_cmpuint(report->layer_ns[LAYER_USER], ==, locks * MS + SECOND);
	g_assert_cmpuint(shop->lost.events, ==, locks + 1 - report->locks->len);
	g_assert_cmpuint(shop->lost.wait_ns, ==, shop->lost.events * MS);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(equal_rows_are_one);
	ADD_TEST(merged_slices_have_one_deadlock);
	ADD_TEST(each_key_has_its_winner);
	ADD_TEST(percentiles_are_within_15_percent);
	ADD_TEST(p99_of_a_few_waits_is_the_longest);
	ADD_TEST(idle_waits_rank_only_when_asked);
	ADD_TEST(as_lock_gathers_condvars_by_function);
	ADD_TEST(as_lock_shares_wake_up_delay_as_it_does_blame);
	ADD_TEST(a_lock_that_is_idle_in_part_keeps_its_share_of_wake_up_delay);
	ADD_TEST(what_no_holder_explains_is_unattributed);
	ADD_TEST(excess_blame_shrinks_in_proportion);
	ADD_TEST(a_chain_goes_past_the_listed_locks);
	ADD_TEST(a_circular_chain_is_no_deadlock);
	ADD_TEST(a_preempted_holder_is_named_beside_more_wake_up_delay);
	ADD_TEST(past_the_limit_totals_stay_and_a_late_hot_lock_appears);
	return g_test_run();
}
