/* What keeps `watch` bounded over days, on profiles built by hand. */
#include "builder.h"
#include "profile/history.h"
#include "watch/metrics.h"

#define LOCK_WAIT(name)                                                                            \
	"lockprof_lock_wait_seconds_total{layer=\"user\",type=\"pthread_mutex\",lock=\"" name      \
	"\",process=\"shop\"} "

static struct profile *slice_of(const char *name, uint64_t wait_ns)
{
	struct profile *slice = shop_create(MODE_LOCKS);

	slice->duration_ns = SECOND;
	add_waits(slice, mutex_of(slice, name), "get main", 1, wait_ns);
	return slice;
}

static void add_slice(struct metrics *metrics, struct profile *slice)
{
	add_to_metrics(metrics, slice);
	profile_destroy(slice);
}

static char *scrape(const struct metrics *metrics)
{
	GString *text = g_string_new(NULL);

	metrics_write(text, metrics);
	return g_string_free(text, false);
}

static void test_evicted_lock_returns_with_its_former_count(void)
{
	g_autoptr(metrics_t) metrics = metrics_create("1", 1);

	add_slice(metrics, slice_of("a", 100 * MS));
	add_slice(metrics, slice_of("b", 150 * MS));
	add_slice(metrics, slice_of("b", 300 * MS));

	g_autofree char *without = scrape(metrics);

	assert_lacks(without, LOCK_WAIT("a"));
	assert_contains(without, LOCK_WAIT("b") "0.300000000\n");
	assert_contains(without, "unlisted_wait_seconds_total{layer=\"user\"} 0.150000000\n");
	add_slice(metrics, slice_of("a", 900 * MS));

	g_autofree char *with = scrape(metrics);

	assert_contains(with, LOCK_WAIT("a") "1.000000000\n");
	assert_contains(with, "lockprof_wait_seconds_total{layer=\"user\"} 1.450000000\n");
}

static void test_lock_that_was_hot_for_long_gives_way_to_a_milder_one(void)
{
	g_autoptr(metrics_t) metrics = metrics_create("1", 1);

	for (int i = 0; i < 1000; i++)
		add_slice(metrics, slice_of("old", 10 * SECOND));
	for (int i = 0; i < 300; i++)
		add_slice(metrics, slice_of("new", SECOND));

	g_autofree char *text = scrape(metrics);

	assert_contains(text, LOCK_WAIT("new"));
}

static void test_series_change_hands_at_most_once_a_second(void)
{
	g_autoptr(metrics_t) metrics = metrics_create("1", 1);
	uint64_t wait_ns = 1;

	for (int i = 0; i < 30; i++, wait_ns *= 3) {
		g_autofree char *name = g_strdup_printf("lock_%d", i);
		struct profile *slice = slice_of(name, wait_ns);

		slice->duration_ns = 100 * MS;
		add_slice(metrics, slice);
	}

	g_autofree char *text = scrape(metrics);

	assert_contains(text, "\nlockprof_series_evictions_total 3\n");
}

static void test_bucket_holds_still_when_a_wait_moves_to_a_later_one(void)
{
	g_autoptr(metrics_t) metrics = metrics_create("1", 1);
	struct profile *slice = shop_create(MODE_LOCKS);
	struct histogram_bin bins[] = { { bucket_of(4095), -1 }, { bucket_of(2 * SECOND), 1 } };
	struct wait_row row = waiter_of(slice, 101, "get main");

	add_slice(metrics, slice_of("a", 4095));
	row.stats = (struct wait_stats){ .wait_ns = 2 * SECOND, .histogram = { 2, bins } };
	profile_add_wait(slice, mutex_of(slice, "a"), &row);
	add_slice(metrics, slice);
	add_slice(metrics, slice_of("a", 4096));

	g_autofree char *text = scrape(metrics);

	assert_contains(text, "{layer=\"user\",le=\"0.000004096\"} 1\n");
	assert_contains(text, "{layer=\"user\",le=\"1.073741824\"} 1\n");
	assert_contains(text, "{layer=\"user\",le=\"4.294967296\"} 2\n");
	assert_contains(text, "_count{layer=\"user\"} 2\n");
}

static void test_losses_add_up_as_counters(void)
{
	g_autoptr(metrics_t) metrics = metrics_create("1", 1);

	for (int i = 0; i < 2; i++) {
		struct profile *slice = slice_of("a", MS);

		slice->lost = (struct lost){ 1, 2, 3 * MS, 4, { [LAYER_SPINLOCK] = 3 * MS } };
		add_slice(metrics, slice);
	}

	g_autofree char *text = scrape(metrics);

	assert_contains(text, "\nlockprof_lost_events_total 2\n");
	assert_contains(text, "\nlockprof_lost_stacks_total 4\n");
	assert_contains(text, "\nlockprof_lost_wait_seconds_total 0.006000000\n");
	assert_contains(text, "\nlockprof_lost_nested_events_total 8\n");
	assert_contains(text, "\nlockprof_wait_seconds_total{layer=\"spinlock\"} 0.006000000\n");
}

static void test_history_stays_small_and_keeps_its_total(void)
{
	g_autoptr(profile_t) history = NULL;

	for (uint32_t i = 0; i < 1000; i++) {
		g_autofree char *name = g_strdup_printf("lock_%u", i);
		g_autoptr(profile_t) slice = slice_of(name, MS);
		struct stuck_thread stuck = { thread_of(slice, i), stack_of(slice, "get main"),
					      mutex_of(slice, name), 0 };

		profile_warn(slice, "no symbols in %s", name);
		profile_add_deadlock(slice, DEADLOCK_OWNER_EXITED, &stuck, 1);
		history = history_add(history, slice, 20);
	}

	g_autoptr(report_t) report = report_create(history, &(struct view_options){ 0 });

	g_assert_cmpuint(history->locks->len, <, 100);
	g_assert_cmpuint(history->deadlocks->len, <, 100);
	g_assert_cmpuint(history->warnings->len, <, 100);
	g_assert_cmpuint(report->wait_ns, ==, SECOND);
}

static void test_history_does_not_collect_locks_that_have_no_rows(void)
{
	g_autoptr(profile_t) history = NULL;

	for (uint32_t i = 0; i < 100; i++) {
		g_autofree char *name = g_strdup_printf("reply_%u", i);
		g_autoptr(profile_t) slice = slice_of("queue", MS);

		lock_of(slice, name, "condvar", LAYER_USER);
		add_activity(slice, mutex_of(slice, "queue"), HOLDER_LOCK, "put main",
			     mutex_of(slice, "journal"), MS);
		history = history_add(history, slice, 20);
	}
	/* The queue, and the journal that its holder waited for. */
	g_assert_cmpuint(history->locks->len, ==, 2);
}

/* Four workers have waited 90 s for a reply, with their four requests and 16 in the backlog. */
static struct profile *hung_slice(const char *backend, uint64_t census_ns)
{
	struct profile *slice = shop_create(MODE_LOCKS);

	slice->duration_ns = SECOND;
	for (uint32_t tid = 101; tid <= 104; tid++) {
		add_sighting(slice, tid, SEEN_REPLY, "~recv charge serve", backend, census_ns,
			     90 * SECOND);
		add_sighting(slice, 100, SEEN_UNANSWERED, "", NULL, census_ns, 91 * SECOND);
	}
	add_sighting(slice, 100, SEEN_BACKLOG, "", "0.0.0.0:80", 16 * census_ns, 30 * SECOND);
	add_sighting(slice, 100, SEEN_SERVING, "", NULL, census_ns, 0);
	return slice;
}

#define BLOCKED(backend)                                                                           \
	"\nlockprof_blocked_seconds_total{kind=\"reply\",name=\"reply from " backend               \
	" in charge\",process=\"shop\"} "

static void test_hang_that_is_no_locks_is_stuck(void)
{
	g_autoptr(metrics_t) metrics = metrics_create("1", 10);

	add_slice(metrics, hung_slice("db:5432", SECOND));

	g_autofree char *text = scrape(metrics);

	assert_contains(text, "\nlockprof_longest_stuck_seconds 90.000000000\n");
	assert_lacks(text, "\nlockprof_stuck_locks 0\n");
}

static void test_blocked_time_adds_up_in_bounded_series(void)
{
	g_autoptr(metrics_t) metrics = metrics_create("1", 2);

	add_slice(metrics, hung_slice("db:5432", SECOND));
	add_slice(metrics, hung_slice("db:5432", SECOND));
	add_slice(metrics, hung_slice("cache:6379", SECOND));

	g_autofree char *text = scrape(metrics);

	assert_contains(text, BLOCKED("db:5432") "8.000000000\n");
	assert_lacks(text, BLOCKED("cache:6379"));
	assert_contains(text, "\nlockprof_unlisted_blocked_seconds_total 4.000000000\n");
}

static void test_requests_are_counted_however_rare_the_census_is(void)
{
	g_autoptr(metrics_t) metrics = metrics_create("1", 10);
	struct profile *calm = shop_create(MODE_LOCKS);

	add_slice(metrics, hung_slice("db:5432", 3 * SECOND));
	add_slice(metrics, slice_of("a", MS));

	g_autofree char *hung = scrape(metrics);

	assert_contains(hung, "\nlockprof_unanswered_requests 20\n");
	assert_contains(hung, "\nlockprof_backlog_requests 16\n");
	assert_contains(hung, "\nlockprof_oldest_request_seconds 91.000000000\n");
	assert_contains(hung, "\nlockprof_longest_stuck_seconds 90.000000000\n");
	add_sighting(calm, 100, SEEN_SERVING, "", NULL, SECOND, 0);
	add_slice(metrics, calm);

	g_autofree char *mended = scrape(metrics);

	assert_contains(mended, "\nlockprof_unanswered_requests 0\n");
	assert_contains(mended, "\nlockprof_oldest_request_seconds 0.000000000\n");
	assert_contains(mended, "\nlockprof_stuck_locks 0\n");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(evicted_lock_returns_with_its_former_count);
	ADD_TEST(lock_that_was_hot_for_long_gives_way_to_a_milder_one);
	ADD_TEST(series_change_hands_at_most_once_a_second);
	ADD_TEST(bucket_holds_still_when_a_wait_moves_to_a_later_one);
	ADD_TEST(losses_add_up_as_counters);
	ADD_TEST(history_stays_small_and_keeps_its_total);
	ADD_TEST(history_does_not_collect_locks_that_have_no_rows);
	ADD_TEST(hang_that_is_no_locks_is_stuck);
	ADD_TEST(blocked_time_adds_up_in_bounded_series);
	ADD_TEST(requests_are_counted_however_rare_the_census_is);
	return g_test_run();
}
