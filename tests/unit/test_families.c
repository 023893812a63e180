/* Families, locks behind a wrapper, inferred locks and the note on idle waits. */
#include "builder.h"
#include "profile/copy.h"
#include "watch/metrics.h"

static struct lock *add_lock(struct profile *profile, const char *name, uint32_t pid,
			     const char *stack, uint64_t wait_ns)
{
	g_autofree char *key = g_strdup_printf("%u", profile->locks->len);
	struct lock *lock = profile_lock(
		profile, &(struct lock_info){
				 .key = key, .name = name, .type = "pthread_mutex", .pid = pid });

	add_waits(profile, lock, stack, 1, wait_ns);
	return lock;
}

/* Shards with 1, 1 and 2 s, named after different callers, and a single lock with 3 s. */
static struct profile *sharded_shop(void)
{
	struct profile *shop = shop_create(MODE_LOCKS);
	struct lock *hottest = add_lock(shop, "mutex in put", 100, "~lock put main", 1500 * MS);

	add_waits(shop, hottest, "~lock get main", 1, 500 * MS);
	add_holds(shop, hottest, "~unlock refresh main", 2 * SECOND, MS);
	add_lock(shop, "mutex in get", 100, "~lock get main", SECOND);
	add_lock(shop, "mutex in get", 100, "~lock get main", SECOND);
	add_lock(shop, "config_lock", 100, "~lock reload main", 3 * SECOND);
	return shop;
}

static void test_shards_rank_as_one_row_with_the_hottest_part(void)
{
	g_autoptr(profile_t) shop = sharded_shop();
	g_autofree char *text = render(shop, "text");
	g_autofree char *each = render_view(shop, "text", (struct view_options){ .by = BY_LOCK },
					    (struct output_options){ 0 });

	assert_contains(text, " 1  4.0 s    57%");
	assert_contains(text, "mutex in put (3 locks, hottest 50%)\n 2  3.0 s");
	assert_contains(text, "holders     50%  refresh");
	assert_contains(each, "#1 config_lock");
	assert_lacks(each, "hottest");
}

static void test_json_lists_members_in_their_own_order(void)
{
	g_autoptr(profile_t) shop = sharded_shop();
	g_autoptr(report_t) report = report_create(shop, &(struct view_options){ 0 });
	g_autofree char *json = render(shop, "json");

	g_assert_cmpuint(report->locks->len, ==, 4);
	for (guint i = 0; i < 4; i++)
		g_assert_cmpint(!((struct report_lock *)report->locks->pdata[i])->family, ==, !i);
	assert_contains(json, "\"lock_count\": 3, \"wait_total_ns\": 4000000000, "
			      "\"hottest_ns\": 2000000000,");
}

static void test_a_family_has_the_name_with_most_of_its_wait(void)
{
	g_autoptr(profile_t) shop = sharded_shop();

	add_lock(shop, "mutex in get", 100, "~lock get main", SECOND);

	g_autofree char *text = render(shop, "text");

	assert_contains(text, "mutex in get (4 locks, hottest 40%)");
}

static void test_an_array_is_named_without_its_indexes(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_lock(shop, "shards[3].mu", 100, "get main", SECOND);
	add_lock(shop, "shards[17].mu", 100, "get main", 3 * SECOND);
	add_lock(shop, "shards[17].other", 100, "get main", SECOND);

	g_autofree char *text = render(shop, "text");

	assert_contains(text, "shards[*].mu (2 locks, hottest 75%)");
	assert_contains(text, "75% of the wait: shards[17].mu");
}

static void test_namesakes_of_different_programs_stay_apart(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_lock(shop, "big_lock", 1, "take serve", SECOND);
	add_lock(shop, "big_lock", 2, "take serve", SECOND);
	add_lock(shop, "big_lock", 3, "take compile", SECOND);

	g_autofree char *text = render(shop, "text");

	assert_contains(text, "A family of 2 contended locks in 2 processes");
	assert_contains(text, " 2  1.0 s");
}

static void test_locks_behind_a_wrapper_take_the_first_caller_that_differs(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_lock(shop, "mutex in acquire", 100, "~lock acquire guard read_users main", 2 * SECOND);
	add_lock(shop, "mutex in acquire", 100, "~lock acquire guard read_orders main", SECOND);

	g_autofree char *text = render(shop, "text"), *json = render(shop, "json");

	assert_contains(text, "#1 mutex in read_users");
	assert_contains(text, "#2 mutex in read_orders");
	assert_contains(json, "\"families\": []");
}

static void test_diff_and_watch_sum_a_family(void)
{
	g_autoptr(profile_t) before = sharded_shop(), after = shop_create(MODE_LOCKS);
	g_autoptr(diff_t) diff = diff_create(before, after, &(struct view_options){ 0 });
	g_autoptr(metrics_t) metrics = metrics_create("1", 10);
	g_autoptr(GString) page = g_string_new(NULL);
	const struct change *first = diff->changes->pdata[0];

	g_assert_cmpuint(first->ns_per_s[BEFORE], ==, 400 * MS);
	g_assert_cmpuint(first->lock_count[BEFORE], ==, 3);
	add_to_metrics(metrics, before);
	metrics_write(page, metrics);
	assert_contains(page->str, "family=\"mutex in put\",process=\"shop\"} 4.000000000\n");
	assert_contains(page->str, "lock=\"mutex in put\",process=\"shop\"} 2.000000000\n");
}

static struct profile *pool_slice(bool inferred)
{
	struct profile *slice = shop_create(MODE_LOCKS);
	struct lock *pool = lock_of(slice, "pool", "condvar", LAYER_USER);

	pool->info.inferred = inferred;
	pool->info.idle = !inferred;
	add_waits(slice, pool, "borrow main", 1, SECOND);
	return slice;
}

static void test_the_latest_verdict_on_a_lock_holds_and_is_marked(void)
{
	g_autoptr(profile_t) whole = pool_slice(false), later = pool_slice(true);

	profile_merge(whole, later);

	g_autofree char *text = render(whole, "text"), *json = render(whole, "json");
	g_autofree char *csv = render(whole, "csv");

	assert_contains(text, "2.0 s waiting for locks");
	assert_contains(text, "condvar?  pool");
	assert_contains(text, "? marks a lock inferred");
	assert_contains(json, "\"idle\": false, \"inferred\": true");
	assert_contains(csv, ",true,,\r");
}

static void test_counters_keep_what_a_lock_had_before_it_turned_idle(void)
{
	g_autoptr(metrics_t) metrics = metrics_create("1", 10);
	g_autoptr(GString) page = g_string_new(NULL);

	for (int i = 0; i < 3; i++) {
		g_autoptr(profile_t) slice = pool_slice(i == 1);

		add_to_metrics(metrics, slice);
	}
	metrics_write(page, metrics);
	assert_contains(page->str, "lock=\"pool\",process=\"shop\"} 1.000000000\n");
	assert_contains(page->str, "lock=\"pool\",process=\"shop\"} 1\n");
	assert_contains(page->str, "lockprof_idle_wait_seconds_total 2.000000000\n");
}

static void test_idle_waits_are_summed_by_place(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	static const char *const words[] = { "a", "b", "c" };

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		add_waits(shop, lock_of(shop, words[i], "condvar", LAYER_USER), "~wait next_job", 1,
			  2 * SECOND);
	add_waits(shop, lock_of(shop, "d", "condvar", LAYER_USER), "~wait timer", 1, 5 * SECOND);

	g_autofree char *most = render(shop, "text");

	add_waits(shop, lock_of(shop, "e", "condvar", LAYER_USER), "~wait log", 1, 4 * SECOND);

	g_autofree char *less = render(shop, "text");

	assert_contains(most, "most in next_job (condvar, 6.0 s)");
	assert_contains(less, "the largest part in next_job (condvar, 6.0 s)");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(shards_rank_as_one_row_with_the_hottest_part);
	ADD_TEST(json_lists_members_in_their_own_order);
	ADD_TEST(a_family_has_the_name_with_most_of_its_wait);
	ADD_TEST(an_array_is_named_without_its_indexes);
	ADD_TEST(namesakes_of_different_programs_stay_apart);
	ADD_TEST(locks_behind_a_wrapper_take_the_first_caller_that_differs);
	ADD_TEST(diff_and_watch_sum_a_family);
	ADD_TEST(the_latest_verdict_on_a_lock_holds_and_is_marked);
	ADD_TEST(counters_keep_what_a_lock_had_before_it_turned_idle);
	ADD_TEST(idle_waits_are_summed_by_place);
	return g_test_run();
}
