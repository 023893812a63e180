/* How the locks and call sites of two runs are matched and compared. */
#include "tests/unit/builder.h"

static struct diff *compare(const struct profile *before, const struct profile *after)
{
	return diff_create(before, after, &(struct view_options){ 0 });
}

static void assert_change(const GPtrArray *changes, guint index, const char *name,
			  uint64_t before_ns, uint64_t after_ns)
{
	g_assert_cmpuint(index, <, changes->len);

	const struct change *change = changes->pdata[index];

	g_assert_cmpstr(change->name, ==, name);
	g_assert_cmpuint(change->ns_per_s[BEFORE], ==, before_ns);
	g_assert_cmpuint(change->ns_per_s[AFTER], ==, after_ns);
}

static void test_waits_are_per_second_traced(void)
{
	g_autoptr(profile_t) before = shop_create(MODE_LOCKS), after = shop_create(MODE_LOCKS);

	after->duration_ns = 40 * SECOND;
	add_waits(before, mutex_of(before, "cache"), "get", 10, SECOND);
	add_waits(after, mutex_of(after, "cache"), "get", 20, SECOND);
	add_waits(after, mutex_of(after, "log"), "put", 4, SECOND);

	g_autoptr(diff_t) diff = compare(before, after);

	assert_change(diff->changes, 0, "cache", SECOND, 500 * MS);
	assert_change(diff->changes, 1, "log", 0, 100 * MS);
	g_assert_cmpstr(diff_worst(diff)->name, ==, "log");
}

static void add_build(struct profile *profile, uint32_t build, const char *function)
{
	g_autofree char *name = g_strdup_printf("mutex in libdb.so+0x%x", build);
	struct frame frames[] = { { .module = "libdb.so", .offset = build },
				  { .function = function, .offset = build, .line = build } };
	struct lock *lock = mutex_of(profile, name);

	lock->info.address = build;
	add_waits_like(profile, lock,
		       (struct wait_row){ .thread = thread_of(profile, build),
					  .stack = profile_stack(profile, frames, 2) },
		       build, SECOND);
}

static void test_addresses_lines_and_clones_do_not_matter(void)
{
	g_autoptr(profile_t) before = shop_create(MODE_LOCKS), after = shop_create(MODE_LOCKS);

	add_build(before, 30, "query.constprop.0");
	add_build(after, 10, "query.cold");

	g_autoptr(diff_t) diff = compare(before, after);

	g_assert_cmpuint(diff->changes->len, ==, 1);
	assert_change(diff->changes, 0, "mutex in libdb.so", 3 * SECOND, SECOND);
	assert_change(((struct change *)diff->changes->pdata[0])->waiters, 0, "libdb.so < query",
		      3 * SECOND, SECOND);
	g_assert_null(diff_worst(diff));
}

static void test_a_lock_is_found_when_its_busiest_caller_changes(void)
{
	g_autoptr(profile_t) before = shop_create(MODE_LOCKS), after = shop_create(MODE_LOCKS);

	add_waits(before, mutex_of(before, "mutex in get"), "get", 30, SECOND);
	add_waits(before, mutex_of(before, "mutex in get"), "put", 10, SECOND);
	add_waits(after, mutex_of(after, "mutex in put"), "put", 10, SECOND);
	add_waits(after, mutex_of(after, "mutex in log"), "log", 1, SECOND);

	g_autoptr(diff_t) diff = compare(before, after);

	assert_change(diff->changes, 0, "mutex in get", 4 * SECOND, SECOND);
	assert_change(diff->changes, 1, "mutex in log", 0, 100 * MS);
}

static void test_named_locks_with_one_caller_stay_apart(void)
{
	g_autoptr(profile_t) before = shop_create(MODE_LOCKS), after = shop_create(MODE_LOCKS);

	add_waits(before, mutex_of(before, "old_lock"), "get", 20, SECOND);
	add_waits(after, mutex_of(after, "new_lock"), "get", 10, SECOND);

	g_autoptr(diff_t) diff = compare(before, after);

	assert_change(diff->changes, 0, "old_lock", 2 * SECOND, 0);
	assert_change(diff->changes, 1, "new_lock", 0, SECOND);
}

static void test_other_modes_compare_reasons(void)
{
	g_autoptr(profile_t) before = shop_create(MODE_OFFCPU), after = shop_create(MODE_OFFCPU);

	add_time(before, 1, "io", "~fsync flush", 10 * SECOND);
	add_time(after, 2, "io", "~fsync flush", SECOND);
	add_time(after, 3, "io", "~fsync flush", SECOND);

	g_autoptr(diff_t) diff = compare(before, after);

	assert_change(diff->changes, 0, "io", SECOND, 200 * MS);
	assert_change(((struct change *)diff->changes->pdata[0])->waiters, 0, "fsync < flush",
		      SECOND, 200 * MS);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(waits_are_per_second_traced);
	ADD_TEST(addresses_lines_and_clones_do_not_matter);
	ADD_TEST(a_lock_is_found_when_its_busiest_caller_changes);
	ADD_TEST(named_locks_with_one_caller_stay_apart);
	ADD_TEST(other_modes_compare_reasons);
	return g_test_run();
}
