/* A report's figures can all be true at once. Each case tries the same seeds on every run. */
#include "profile/copy.h"
#include "tests/unit/builder.h"

#define SEEDS 2000
#define THREADS 3
/* What the documentation allows a percentile. */
#define PERCENTILE_ERROR 0.15

struct figures {
	uint64_t avg_ns, p50_ns, p99_ns, max_ns;
};

static uint32_t below(GRand *random, uint32_t limit)
{
	return g_rand_int_range(random, 0, (int32_t)limit);
}

static uint64_t rank_of(uint64_t count, unsigned percent)
{
	return (count * percent + 99) / 100;
}

/* Asserts that some `count` lengths have these figures, give or take their rounding. */
static void assert_possible(struct figures is, uint64_t count)
{
	uint64_t lower = rank_of(count, 50), upper = count - rank_of(count, 99);
	uint64_t middle = count - lower - upper;

	g_assert_cmpuint(is.p50_ns, <=, is.p99_ns);
	g_assert_cmpuint(is.p99_ns, <=, is.max_ns);
	g_assert_cmpuint(is.avg_ns, <=, is.max_ns);
	g_assert_cmpuint(count * is.avg_ns, <=,
			 lower * is.p50_ns + middle * is.p99_ns + upper * is.max_ns + 2 * count);
	g_assert_cmpuint(count * (is.avg_ns + 2), >=,
			 middle * is.p50_ns + upper * is.p99_ns + is.max_ns);
}

static uint64_t count_binned(const struct histogram *histogram)
{
	uint64_t count = 0;

	for (uint32_t i = 0; i < histogram->length; i++)
		count += MAX(histogram->bins[i].count, 0);
	return count;
}

static void assert_entry_possible(const struct report_lock *entry)
{
	assert_possible((struct figures){ entry->avg_ns, entry->p50_ns, entry->p99_ns,
					  entry->stats.max_ns },
			count_binned(&entry->stats.histogram));
}

static void assert_report_possible(const struct profile *profile)
{
	g_autoptr(report_t) report =
		report_create(profile, &(struct view_options){ .by = BY_THREAD });

	g_assert_cmpuint(report->locks->len, ==, 1);
	g_assert_cmpuint(report->groups->len, >, 0);
	assert_entry_possible(report->locks->pdata[0]);
	for (guint i = 0; i < report->groups->len; i++)
		assert_entry_possible(&((struct report_group *)report->groups->pdata[i])->sum);
}

static int shortest_first(const void *left, const void *right)
{
	return ascending(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* One to three clusters, each tight or wide. The shortest comes first. */
static GArray *some_lengths(GRand *random)
{
	GArray *lengths = g_array_new(false, false, sizeof(uint64_t));

	for (uint32_t clusters = 1 + below(random, 3); clusters; clusters--) {
		uint32_t least_ns = (100 + below(random, 100)) << below(random, 20);
		uint32_t spread_ns = 1 + (least_ns >> below(random, 12));

		for (uint32_t left = 1 + below(random, 1U << below(random, 10)); left; left--)
			g_array_append_vals(lengths,
					    &(uint64_t){ least_ns + below(random, spread_ns) }, 1);
	}
	g_array_sort(lengths, shortest_first);
	return lengths;
}

static void assert_near(uint64_t found_ns, const GArray *lengths, unsigned percent)
{
	double true_ns =
		(double)g_array_index(lengths, uint64_t, rank_of(lengths->len, percent) - 1);

	g_assert_cmpfloat_with_epsilon((double)found_ns, true_ns, PERCENTILE_ERROR * true_ns);
}

static void assert_true_of(struct figures is, const GArray *lengths)
{
	uint64_t total_ns = 0;

	for (guint i = 0; i < lengths->len; i++)
		total_ns += g_array_index(lengths, uint64_t, i);
	assert_possible(is, lengths->len);
	g_assert_cmpuint(is.avg_ns, ==, scale(total_ns, 1, lengths->len));
	g_assert_cmpuint(is.max_ns, ==, g_array_index(lengths, uint64_t, lengths->len - 1));
	assert_near(is.p50_ns, lengths, 50);
	assert_near(is.p99_ns, lengths, 99);
}

static void add_timed_hold(struct profile *shop, uint64_t held_ns)
{
	struct histogram_bin bin = { bucket_of(held_ns), 1 };
	struct timed_hold_row row = { thread_of(shop, 1), stack_of(shop, "put"),
				      .stats = { held_ns, held_ns, held_ns, .count = 1,
						 .histogram = { 1, &bin } } };

	profile_add_timed_hold(shop, mutex_of(shop, "a"), &row);
}

static void test_statistics_are_possible_and_near_the_truth(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GArray) lengths = some_lengths(random);
		g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

		for (guint i = 0; i < lengths->len; i++) {
			add_waits_like(shop, mutex_of(shop, "a"),
				       waiter_of(shop, 1 + below(random, THREADS), "get"), 1,
				       g_array_index(lengths, uint64_t, i));
			add_timed_hold(shop, g_array_index(lengths, uint64_t, i));
		}

		g_autoptr(report_t) report = report_create(shop, &(struct view_options){ 0 });
		const struct report_lock *entry = report->locks->pdata[0];
		const struct hold_sum *held = report->holds->pdata[0];

		assert_true_of((struct figures){ entry->avg_ns, entry->p50_ns, entry->p99_ns,
						 entry->stats.max_ns },
			       lengths);
		assert_true_of((struct figures){ held->avg_ns, held->p50_ns, held->p99_ns,
						 held->stats.max_ns },
			       lengths);
		assert_report_possible(shop);
	}
}

/* Books the rest of a wait as the kernel side does: it has time, and a new bucket, but no count. */
static void continue_wait(struct profile *slice, uint32_t tid, uint64_t before_ns, uint64_t all_ns)
{
	struct wait_row row = waiter_of(slice, tid, "get");

	row.stats = (struct wait_stats){ .wait_ns = all_ns - before_ns, .max_ns = all_ns };
	histogram_add(&row.stats.histogram, bucket_of(all_ns), 1);
	histogram_add(&row.stats.histogram, bucket_of(before_ns), -1);
	profile_add_wait(slice, mutex_of(slice, "a"), &row);
	wait_stats_clear(&row.stats);
}

static void test_statistics_are_possible_where_waits_span_slices(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GArray) lengths = some_lengths(random);
		g_autoptr(profile_t) first = shop_create(MODE_LOCKS);
		g_autoptr(profile_t) second = shop_create(MODE_LOCKS);

		for (guint i = 0; i < lengths->len; i++) {
			uint64_t all_ns = g_array_index(lengths, uint64_t, i);
			uint64_t before_ns = all_ns / (2 + below(random, 8));
			uint32_t tid = 1 + below(random, THREADS);
			bool spans = !i || below(random, 2 + seed % 9);
			struct profile *begun_in = spans ? first : second;

			add_waits_like(begun_in, mutex_of(begun_in, "a"),
				       waiter_of(begun_in, tid, "get"), 1,
				       spans ? before_ns : all_ns);
			if (spans)
				continue_wait(second, tid, before_ns, all_ns);
		}
		assert_report_possible(second);
		profile_merge(first, second);

		g_autoptr(report_t) report = report_create(first, &(struct view_options){ 0 });
		const struct report_lock *entry = report->locks->pdata[0];

		assert_true_of((struct figures){ entry->avg_ns, entry->p50_ns, entry->p99_ns,
						 entry->stats.max_ns },
			       lengths);
	}
}

static uint64_t time_at(const GArray *sites, const struct stack *stack)
{
	uint64_t time_ns = 0;

	for (guint i = 0; i < sites->len; i++)
		time_ns += site_at(sites, i)->stack == stack ? site_at(sites, i)->time_ns : 0;
	return time_ns;
}

/* Each thread has a stack of its own, which shows whose a site is. */
static const struct stack *stack_of_thread(struct profile *shop, uint32_t tid)
{
	g_autofree char *name = g_strdup_printf("holder_%u", tid);

	return stack_of(shop, name);
}

static void test_no_holder_is_off_the_cpu_for_more_than_its_blame(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
		struct lock *lock = mutex_of(shop, "a");
		uint64_t blame_ns[THREADS + 1], asleep_ns[THREADS + 1];

		add_waits(shop, lock, "get", 1, (1 + below(random, 400)) * MS);
		for (uint32_t tid = 1; tid <= THREADS; tid++) {
			const struct thread *thread = thread_of(shop, tid);
			const struct stack *stack = stack_of_thread(shop, tid);

			blame_ns[tid] = (1 + below(random, 100)) * MS;
			asleep_ns[tid] = below(random, 100) * MS;
			profile_add_hold(
				shop, lock,
				&(struct hold_row){ thread, stack, .blame_ns = blame_ns[tid] });
			for (enum holder_state state = HOLDER_SLEEP; state <= HOLDER_IO; state++)
				profile_add_activity(
					shop, lock,
					&(struct activity_row){ thread, stack, NULL, state,
								.blame_ns = asleep_ns[tid] / 2 });
		}

		g_autoptr(report_t) report = report_create(shop, &(struct view_options){ 0 });
		const struct report_lock *entry = report->locks->pdata[0];

		for (uint32_t tid = 1; tid <= THREADS; tid++) {
			const struct stack *stack = stack_of_thread(shop, tid);
			uint64_t expected_ns =
				scale(time_at(entry->holders, stack),
				      MIN(asleep_ns[tid], blame_ns[tid]), blame_ns[tid]);

			/* Each of a few sites is rounded to a nanosecond. */
			g_assert_cmpfloat_with_epsilon((double)time_at(entry->activities, stack),
						       (double)expected_ns, 5);
		}
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(statistics_are_possible_and_near_the_truth);
	ADD_TEST(statistics_are_possible_where_waits_span_slices);
	ADD_TEST(no_holder_is_off_the_cpu_for_more_than_its_blame);
	return g_test_run();
}
