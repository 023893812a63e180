/* What becomes of the sums that the backlog has no room for. */
#include <glib.h>

#include "trace/overflow.h"

static struct tally tally_of(enum tally_kind kind, uint64_t lock, uint64_t stack)
{
	return (struct tally){
		.key = { .kind = kind, .thread = 1, .lock = lock, .stacks.user = stack },
		.count = 2,
		.ns = 100
	};
}

static bool add(struct overflow *overflow, enum tally_kind kind, uint64_t lock, uint64_t stack)
{
	struct tally tally = tally_of(kind, lock, stack);

	return overflow_add(overflow, &tally);
}

static void add_line(void *lines, const struct tally *tally)
{
	g_string_append_printf(lines, "%s lock %llu stack %llu: %llu in %llu\n",
			       tally->key.kind == TALLY_WAIT ? "wait" : "hold", tally->key.lock,
			       tally->key.stacks.user, tally->count, tally->ns);
}

static void test_call_paths_merge_but_one_wait_for_each_lock_keeps_its_stack(void)
{
	struct overflow *overflow = overflow_create();
	g_autoptr(GString) lines = g_string_new(NULL);
	g_auto(GStrv) all = NULL;

	for (uint64_t stack = 1; stack <= 10; stack++) {
		g_assert_true(add(overflow, TALLY_HOLD, 7, stack));
		g_assert_true(add(overflow, TALLY_WAIT, 7, stack));
	}
	g_assert_true(add(overflow, TALLY_WAIT, 8, 3));
	overflow_drain(overflow, add_line, lines);
	all = g_strsplit(g_strchomp(lines->str), "\n", 0);
	g_assert_cmpuint(g_strv_length(all), ==, 4);
	g_assert_nonnull(strstr(lines->str, "hold lock 7 stack 0: 20 in 1000"));
	g_assert_nonnull(strstr(lines->str, "wait lock 7 stack 1: 2 in 100"));
	g_assert_nonnull(strstr(lines->str, "wait lock 7 stack 0: 18 in 900"));
	g_assert_nonnull(strstr(lines->str, "wait lock 8 stack 3: 2 in 100"));
	g_assert_cmpuint(overflow_count_stacks(overflow), ==, 20 + 18);
	overflow_destroy(overflow);
}

static void test_it_refuses_what_needs_its_stack_and_is_bounded(void)
{
	struct overflow *overflow = overflow_create();

	g_assert_false(add(overflow, TALLY_SPIN, 7, 1));
	g_assert_false(add(overflow, TALLY_OFFCPU, 7, 1));
	g_assert_false(add(overflow, TALLY_ONCPU, 0, 1));
	for (uint64_t lock = 1; lock <= OVERFLOW_MOST_SUMS; lock++)
		g_assert_true(add(overflow, TALLY_HOLD, lock, 1));
	g_assert_false(add(overflow, TALLY_HOLD, OVERFLOW_MOST_SUMS + 1, 1));
	g_assert_true(add(overflow, TALLY_HOLD, 1, 2));
	overflow_destroy(overflow);
}

static void add_wait_time(void *total_ns, const struct tally *tally)
{
	*(uint64_t *)total_ns += tally->ns;
}

static void test_each_locks_total_outlives_its_threads(void)
{
	const uint64_t locks = 1000, threads = 400;
	struct overflow *overflow = overflow_create();
	uint64_t total_ns = 0;

	for (uint64_t i = 0; i < locks * threads; i++) {
		struct tally tally = tally_of(TALLY_WAIT, 1 + i % locks, 1 + i);

		tally.key.thread = 1 + i / locks;
		g_assert_true(overflow_add(overflow, &tally));
	}
	overflow_drain(overflow, add_wait_time, &total_ns);
	g_assert_cmpuint(total_ns, ==, locks * threads * 100);
	overflow_destroy(overflow);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/call-paths-merge-but-one-wait-for-each-lock-keeps-its-stack",
			test_call_paths_merge_but_one_wait_for_each_lock_keeps_its_stack);
	g_test_add_func("/it-refuses-what-needs-its-stack-and-is-bounded",
			test_it_refuses_what_needs_its_stack_and_is_bounded);
	g_test_add_func("/each-locks-total-outlives-its-threads",
			test_each_locks_total_outlives_its_threads);
	return g_test_run();
}
