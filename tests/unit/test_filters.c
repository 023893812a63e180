/* Filters, on the shop of builder.h: 20 s on cache.lock, 4 s on orders_lock, 1 s in the kernel. */
#include "cli/command.h"
#include "cli/gate.h"
#include "cli/lock_types.h"
#include "cli/parser.h"
#include "tests/unit/builder.h"

struct viewed {
	char **argv;
	struct settings settings;
	struct report *report;
};

static void viewed_clear(struct viewed *viewed)
{
	g_clear_pointer(&viewed->report, report_destroy);
	settings_clear(&viewed->settings);
	g_strfreev(viewed->argv);
}

typedef struct viewed viewed_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(viewed_t, viewed_clear)

/* As a command that reads a recording sees it. */
static struct viewed view(const struct profile *profile, const char *options)
{
	g_autofree char *line = g_strconcat("lockprof ", options, NULL);
	g_autoptr(GError) error = NULL;
	struct viewed viewed = { 0 };
	int argc;

	g_assert_true(g_shell_parse_argv(line, &argc, &viewed.argv, NULL));
	parser_read(&viewed.settings, &(struct command){ .groups = ~0U, .offline = true }, argc,
		    viewed.argv, &error);
	g_assert_no_error(error);
	viewed.report = report_create(profile, &viewed.settings.view);
	return viewed;
}

static const struct report_lock *first_of(const struct viewed *viewed)
{
	return viewed->report->locks->pdata[0];
}

static void assert_lists(const struct profile *profile, const char *options, const char *names,
			 uint64_t wait_ns)
{
	g_auto(viewed_t) viewed = view(profile, options);
	g_autoptr(GString) listed = g_string_new(NULL);

	for (guint i = 0; i < viewed.report->locks->len; i++) {
		const struct report_lock *entry = viewed.report->locks->pdata[i];

		g_string_append_printf(listed, "%s%s", i ? " " : "", entry->lock->info.name);
	}
	if (strcmp(listed->str, names) || viewed.report->wait_ns != wait_ns)
		g_error("%s: \"%s\" with %" G_GUINT64_FORMAT " ns", options, listed->str,
			viewed.report->wait_ns);
}

static void test_items_add_up_and_keys_intersect(void)
{
	g_autoptr(profile_t) shop = busy_shop();

	assert_lists(shop, "--layer spinlock,kernel-mutex", "mmap_lock rq_lock", SECOND);
	assert_lists(shop, "--layer !user", "mmap_lock rq_lock", SECOND);
	assert_lists(shop, "--layer !user -Y !rwsem", "rq_lock", 100 * MS);
	assert_lists(shop, "-Y rwsem -Y spinlock", "mmap_lock rq_lock", SECOND);
	assert_lists(shop, "-Y rwsem --layer user", "", 0);
	assert_lists(shop, "-L '*_lock,!rq_lock'", "orders_lock mmap_lock", 4900 * MS);
	assert_lists(shop, "-L cache", "", 0);
	assert_lists(shop, "-S place_ord", "cache.lock", 4 * SECOND);
	assert_lists(shop, "-S cache_,!handle_get", "cache.lock", 4 * SECOND);
	assert_lists(shop, "--dso kernel", "mmap_lock rq_lock", SECOND);
	assert_lists(shop, "--dso /opt/shop", "cache.lock orders_lock mmap_lock", 24900 * MS);
	assert_lists(shop, "--dso !shop", "rq_lock", 100 * MS);
	assert_lists(shop, "--dso sho", "", 0);
}

static void test_an_idle_wait_that_is_asked_for_is_ranked(void)
{
	g_autoptr(profile_t) shop = busy_shop();

	assert_lists(shop, "-Y condvar", "pool.ready", 40 * SECOND);
	assert_lists(shop, "-L pool.ready", "pool.ready", 40 * SECOND);
	assert_lists(shop, "-S pool_next_job", "", 0);
	assert_lists(shop, "--as-lock pool_next -L 'condvar in *'", "condvar in pool_next_job",
		     40 * SECOND);
}

static void test_a_lock_is_found_by_any_of_its_addresses(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	struct lock *orders = mutex_of(shop, "orders_lock");

	orders->info.address = 0x7f00deadbe00;
	profile_add_mapping(orders, 200, 0x7f1100001000);
	for (const char *const *at = (const char *[]){ "-L 0x7F00DEADBE00", "-L 7f00deadbe00",
						       "-L @adbe00", "-L 0x7f1100001000", NULL };
	     *at; at++)
		assert_lists(shop, *at, "orders_lock", 4 * SECOND);
	assert_lists(shop, "-L 0xadbe00", "", 0);
}

static void test_a_function_is_found_by_its_whole_or_shown_name(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_waits(shop, mutex_of(shop, "a"), "Map<int,long>::get(int)", 1, SECOND);
	add_waits(shop, mutex_of(shop, "b"), "Map<int,char>::put(int)", 1, MS);
	assert_lists(shop, "-S Map::get", "a", SECOND);
	assert_lists(shop, "-S 'Map<int,char>'", "b", MS);
	assert_lists(shop, "-S 'operator<,put'", "b", MS);
}

static void test_holders_keep_their_shares_when_waits_are_filtered(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_auto(viewed_t) viewed = view(shop, "-S cache_put");
	const struct report_lock *cache = first_of(&viewed);

	/* Of the whole lock, 90% is cache_flush's and 4% wake-up delay. */
	g_assert_cmpuint(cache->stats.wait_ns, ==, 4 * SECOND);
	g_assert_cmpuint(cache->waiters->len, ==, 1);
	g_assert_cmpstr(site_at(cache->holders, 0)->stack->frames[1]->function, ==, "cache_flush");
	g_assert_cmpuint(cache->blame_ns, ==, 3600 * MS);
	g_assert_cmpuint(cache->wakeup_ns, ==, 160 * MS);
	g_assert_cmpuint(site_at(cache->activities, 0)->time_ns, ==, 3200 * MS);
	g_assert_cmpuint(viewed.report->filtered_ns, ==, 21 * SECOND);
}

static void test_a_chain_leads_through_locks_that_were_filtered_out(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_auto(viewed_t) viewed = view(shop, "-L orders_lock");
	g_autofree char *text =
		render_view(shop, "text", viewed.settings.view, viewed.settings.output);

	assert_lists(shop, "-L orders_lock", "orders_lock", 4 * SECOND);
	g_assert_cmpuint(viewed.report->related->len, ==, 1);
	assert_contains(text, "#2 cache.lock");
	assert_contains(text, "fsync");
	assert_contains(text, "Filtered out: 21.0 s");
}

static void add_thread(struct profile *shop, const char *lock, struct thread thread)
{
	struct wait_row row = { .thread = profile_thread(shop, &thread),
				.stack = stack_of(shop, "work") };

	add_waits_like(shop, mutex_of(shop, lock), row, 1, SECOND);
}

static void test_targets_filter_a_recordings_threads(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_thread(shop, "a", (struct thread){ 1, 11, "io", "db", "/app", 0, .priority = 120 });
	add_thread(
		shop, "b",
		(struct thread){ 1, 12, "compaction-work", "db", "/app/bg", 7, .priority = 120 });
	add_thread(shop, "c", (struct thread){ 2, 21, "io", "web", "/apple", 7, .priority = 120 });
	add_thread(shop, "d", (struct thread){ 3, 31, NULL, NULL, NULL, 8, .priority = 120 });
	assert_lists(shop, "-p 1,3", "a b d", 3 * SECOND);
	assert_lists(shop, "-p 1 -t 12,21", "b", SECOND);
	assert_lists(shop, "-u root", "a", SECOND);
	assert_lists(shop, "-u 7 --comm io", "c", SECOND);
	assert_lists(shop, "--comm db", "a b", 2 * SECOND);
	assert_lists(shop, "--comm compaction-worker", "b", SECOND);
	assert_lists(shop, "-G app/", "a b", 2 * SECOND);
	assert_lists(shop, "-G /sys/fs/cgroup/app/bg", "b", SECOND);
	assert_lists(shop, "-G /", "a b c", 3 * SECOND);
}

static void test_failed_and_long_waits_are_filtered(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	struct wait_row late = waiter_of(shop, 103, "try_put"), other = waiter_of(shop, 101, "get");
	struct lock *cache = mutex_of(shop, "cache.lock");

	late.failed = true;
	add_waits_like(shop, cache, late, 3, 10 * MS);
	profile_add_long_wait(
		shop, &(struct long_wait){ late.thread, late.stack, cache, .wait_ns = 10 * MS,
					   .holders = { { .thread = other.thread } } });
	profile_add_long_wait(
		shop, &(struct long_wait){ other.thread, other.stack, cache, .wait_ns = MS });
	assert_lists(shop, "--failed", "cache.lock", 30 * MS);
	for (const char *const *at = (const char *[]){ "--failed", "-t 103", "-S !get", NULL }; *at;
	     at++) {
		g_auto(viewed_t) viewed = view(shop, *at);
		const GArray *waits = viewed.report->profile->long_waits;

		g_assert_cmpuint(waits->len, ==, 1);
		g_assert_cmpuint(g_array_index(waits, struct long_wait, 0).holders[0].thread->tid,
				 ==, 101);
	}
}

static void test_time_is_filtered_by_state_and_stack(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);

	add_time(shop, 101, "sleep", "~nanosleep nap", 3 * SECOND);
	add_time(shop, 102, "io", "~fsync flush", SECOND);
	profile_add_time(shop, &(struct time_row){ thread_of(shop, 102), stack_of(shop, "flush"),
						   "io", 'D', .time_ns = 5 * MS, .count = 1 });

	g_auto(viewed_t) in_d = view(shop, "--state D"), not_d = view(shop, "--state !D -S flush");

	g_assert_cmpuint(in_d.report->time_ns, ==, 5 * MS);
	g_assert_cmpuint(in_d.report->filtered_ns, ==, 4 * SECOND);
	g_assert_cmpuint(not_d.report->time_ns, ==, SECOND);
}

static void test_lost_time_counts_only_for_its_layer(void)
{
	g_autoptr(profile_t) shop = busy_shop();

	shop->lost.wait_ns = shop->lost.layer_ns[LAYER_SPINLOCK] = 7 * MS;
	assert_lists(shop, "--layer spinlock", "rq_lock", 107 * MS);
	assert_lists(shop, "--layer kernel-mutex", "mmap_lock", 900 * MS);
	assert_lists(shop, "-L rq_lock", "rq_lock", 100 * MS);
}

static void test_a_name_that_matches_nothing_is_pointed_out(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_auto(viewed_t) viewed = view(shop, "-L rq_lock,ordrs_lock,!gone -S cache_get");
	const GArray *warnings = viewed.report->profile->warnings;

	g_assert_cmpuint(warnings->len, ==, 1);
	assert_contains(warning_at(warnings, 0)->text, "--lock ordrs_lock matched nothing");
}

static void test_a_type_is_valid_if_a_recording_holds_it(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_auto(viewed_t) viewed = view(shop, "-Y ticket");
	const struct filter *filter = &viewed.settings.view.filter;
	g_autoptr(GError) error = NULL;
	const struct profile *recording = shop;

	g_assert_false(filter_check_types(filter, &recording, 1, &error));
	assert_contains(error->message, "pthread_rwlock");
	assert_contains(error->message, "pcpu-sem");
	lock_of(shop, "queue", "ticket", LAYER_USER);
	g_assert_true(filter_check_types(filter, &recording, 1, NULL));
}

static int gate(const struct profile *profile, const char *options)
{
	g_auto(viewed_t) viewed = view(profile, options);

	viewed.settings.quiet = true;
	return gate_status(profile, &viewed.settings);
}

static void test_gates_see_one_lock_at_a_time_after_the_filters(void)
{
	g_autoptr(profile_t) shop = busy_shop();

	g_assert_cmpint(gate(shop, "--fail-over 19.9"), ==, 3);
	g_assert_cmpint(gate(shop, "--fail-over 20"), ==, 0);
	g_assert_cmpint(gate(shop, "--fail-over 19 -k contended -n 1"), ==, 3);
	g_assert_cmpint(gate(shop, "--fail-over 5 -L !cache.lock"), ==, 0);
	g_assert_cmpint(gate(shop, "--fail-over 30 --idle"), ==, 3);
	g_assert_cmpint(gate(shop, "--fail-on-deadlock"), ==, 0);
	add_cycle(shop);
	g_assert_cmpint(gate(shop, "--fail-on-deadlock -L rq_lock"), ==, 3);
	g_assert_cmpint(gate(shop, "--fail-on-deadlock -t 102"), ==, 3);
	g_assert_cmpint(gate(shop, "--fail-on-deadlock -p 5"), ==, 0);
	assert_lists(shop, "-L rq_lock", "rq_lock", 100 * MS);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(items_add_up_and_keys_intersect);
	ADD_TEST(an_idle_wait_that_is_asked_for_is_ranked);
	ADD_TEST(a_lock_is_found_by_any_of_its_addresses);
	ADD_TEST(a_function_is_found_by_its_whole_or_shown_name);
	ADD_TEST(holders_keep_their_shares_when_waits_are_filtered);
	ADD_TEST(a_chain_leads_through_locks_that_were_filtered_out);
	ADD_TEST(targets_filter_a_recordings_threads);
	ADD_TEST(failed_and_long_waits_are_filtered);
	ADD_TEST(time_is_filtered_by_state_and_stack);
	ADD_TEST(lost_time_counts_only_for_its_layer);
	ADD_TEST(a_name_that_matches_nothing_is_pointed_out);
	ADD_TEST(a_type_is_valid_if_a_recording_holds_it);
	ADD_TEST(gates_see_one_lock_at_a_time_after_the_filters);
	return g_test_run();
}
