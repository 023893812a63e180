/* JSON and folded stacks: the formats that programs read. */
#include <json.h>

#include "tests/unit/builder.h"

static void assert_members(const char *text, const char *const (*members)[2], size_t count)
{
	struct json_object *root = json_tokener_parse(text), *member;

	for (size_t i = 0; i < count; i++) {
		if (json_pointer_get(root, members[i][0], &member))
			g_error("there is no %s", members[i][0]);
		g_assert_cmpstr(member ? json_object_get_string(member) : NULL, ==, members[i][1]);
	}
	json_object_put(root);
}

static void test_json_has_the_promised_members(void)
{
	static const char *const members[][2] = {
		{ "/schema", "1" },
		{ "/mode", "locks" },
		{ "/duration_ns", "10000000000" },
		{ "/layers/kernel-mutex/wait_total_ns", "900000000" },
		{ "/layers/spinlock/coverage", "full" },
		{ "/locks/0/name", "cache.lock" },
		{ "/locks/0/address", "0x4040" },
		{ "/locks/0/contended", "8500" },
		{ "/locks/0/wait_avg_ns", "2352941" },
		{ "/locks/0/wait_max_ns", "8000000" },
		{ "/locks/0/estimated", "false" },
		{ "/locks/0/waiters/1/wait_ns", "4000000000" },
		{ "/locks/0/waiters/0/stack/0/file", NULL },
		{ "/locks/0/waiters/0/stack/2/function", "cache_get" },
		{ "/locks/0/waiters/0/stack/2/line", "52" },
		{ "/locks/0/holders/0/evidence", "release" },
		{ "/locks/0/holder_activity/0/blocked_on", NULL },
		{ "/locks/0/holder_activity/0/stack/0/kernel", "true" },
		{ "/locks/0/wakeup_ns", "800000000" },
		{ "/locks/0/unattributed_ns", "1200000000" },
		{ "/locks/0/excess_blame_ns", "0" },
		{ "/locks/0/diagnosis/kind", "blocked-holder" },
		{ "/locks/1/holder_activity/0/blocked_on", "1" },
		{ "/locks/4/pid", NULL },
		{ "/locks/4/diagnosis", NULL },
		{ "/idle_waits/0/type", "condvar" },
		{ "/deadlocks/0/kind", "cycle" },
		{ "/deadlocks/0/threads/1/waits_for", "4" },
		{ "/deadlocks/0/threads/1/held_by", "101" },
		{ "/lost/recursion_misses", "7" },
		{ "/warnings/0", "Mind the gap." },
	};
	g_autoptr(profile_t) shop = busy_shop();

	add_cycle(shop);
	shop->lost.recursion_misses = 7;
	profile_warn(shop, "Mind the gap.");

	g_autofree char *text = render(shop, "json");

	assert_members(text, members, G_N_ELEMENTS(members));
}

static void test_json_leaves_the_unknown_null(void)
{
	static const char *const members[][2] = {
		{ "/locks/0/estimated", "true" },   { "/locks/0/contended", NULL },
		{ "/locks/0/wait_avg_ns", NULL },   { "/locks/0/wait_p99_ns", NULL },
		{ "/locks/0/mappings/1/pid", "8" }, { "/locks/0/mappings/1/address", "0x2000" },
	};
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct wait_row sampled = waiter_of(shop, 101, "spin");
	struct lock *lock = lock_of(shop, "a", "pthread_spin", LAYER_USER);

	sampled.stats.wait_ns = sampled.stats.estimated_ns = SECOND;
	profile_add_wait(shop, lock, &sampled);
	profile_add_mapping(lock, 7, 0x1000);
	profile_add_mapping(lock, 8, 0x2000);

	g_autofree char *text = render(shop, "json");

	assert_members(text, members, G_N_ELEMENTS(members));
}

static void test_json_lists_off_cpu_stacks(void)
{
	static const char *const members[][2] = {
		{ "/mode", "offcpu" },
		{ "/stacks/0/tid", "102" },
		{ "/stacks/0/reason", "io" },
		{ "/stacks/0/time_ns", "2000" },
		{ "/stacks/0/runqueue_ns", "200" },
		{ "/layers/user/coverage", "none" },
	};
	g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);

	add_time(shop, 101, "sleep", "nap", US);
	add_time(shop, 102, "io", "flush", 2 * US);

	g_autofree char *text = render(shop, "json");

	assert_members(text, members, G_N_ELEMENTS(members));
}

static void test_folded_sums_before_it_rounds(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);

	for (uint32_t tid = 1; tid <= 10; tid++)
		add_time(shop, tid, "sleep", "k:schedule k:~entry ~nanosleep main", 400);
	add_time(shop, 1, "other", "", 2 * US);

	g_autofree char *text = render(shop, "folded");

	g_assert_cmpstr(text, ==,
			"worker;main;nanosleep;entry_[k];schedule_[k] 4\n"
			"worker;[unknown] 2\n");
}

static void test_folded_holders_have_the_waiters_total(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *lock = mutex_of(shop, "a;b");

	add_waits(shop, lock, "get main", 10, US);
	add_holds(shop, lock, "flush main", 7 * US, US);

	g_autofree char *waiters = render(shop, "folded");
	g_autofree char *holders = render_view(shop, "folded", (struct view_options){ 0 },
					       (struct output_options){ .holders = true });

	g_assert_cmpstr(waiters, ==, "worker;lock:a:b;main;get 10\n");
	g_assert_cmpstr(holders, ==,
			"worker;lock:a:b;main;flush 7\n"
			"[no holder];lock:a:b;[unattributed] 3\n");
}

static void test_a_folded_line_ends_in_one_number(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);
	struct time_row row = { .thread = thread_of(shop, 1),
				.stack = profile_stack(shop,
						       &(struct frame){ .function = "step 2" }, 1),
				.reason = "sleep",
				.time_ns = 5 * US };

	profile_add_time(shop, &row);

	g_autofree char *text = render(shop, "folded");

	g_assert_cmpstr(text, ==, "worker;step_2 5\n");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(json_has_the_promised_members);
	ADD_TEST(json_leaves_the_unknown_null);
	ADD_TEST(json_lists_off_cpu_stacks);
	ADD_TEST(folded_sums_before_it_rounds);
	ADD_TEST(folded_holders_have_the_waiters_total);
	ADD_TEST(a_folded_line_ends_in_one_number);
	return g_test_run();
}
