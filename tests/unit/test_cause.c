/* The choice of a path among scripted steps, and what is said of its end. */
#include "tests/unit/builder.h"

#define STOCK .process = "stock", .pid = 700
#define STEP(...) add_step(shop, (struct scripted_step){ __VA_ARGS__ })

static struct profile *hung_shop(bool reaches_stock)
{
	struct profile *shop = shop_create(MODE_LOCKS);

	shop->cpu_count = 2;
	add_hung_replies(shop);
	if (reaches_stock)
		STEP(2, 1, LINK_PROCESS, SEEN_UNANSWERED, STOCK, .threads = 2);
	return shop;
}

/* Destroys the profile. */
static void assert_cause(struct profile *profile, const char *cause, const char *step)
{
	g_autoptr(profile_t) shop = profile;
	g_autoptr(report_t) report = report_create(shop, &(struct view_options){ 0 });

	g_assert_cmpstr(report->cause.text, ==, cause);
	assert_contains(report->verdict.step, step);
}

static void test_idle_threads_at_the_other_end_are_no_cause_however_many(void)
{
	struct profile *shop = hung_shop(true);

	STEP(3, 1, LINK_WORKER, SEEN_FUTEX, STOCK, "~pthread_cond_wait worker_loop", .threads = 30);
	STEP(4, 1, LINK_WORKER, SEEN_POLL, STOCK, "~epoll_wait listen_loop main");
	STEP(5, 1, LINK_WORKER, SEEN_RUNNING, STOCK, .threads = 2);
	assert_cause(shop, "The cause is in stock (pid 700), which is computing.",
		     "--oncpu -p 700");
}

static void test_the_threads_of_other_clients_are_not_blamed_for_being_more(void)
{
	struct profile *shop = hung_shop(true);

	STEP(3, 1, LINK_AMONG, SEEN_REPLY, STOCK, "~recv export handle_request", .threads = 40);
	STEP(4, 1, LINK_AMONG, SEEN_RUNNING, STOCK, .threads = 2);
	assert_cause(shop,
		     "The cause is in stock (pid 700), or beyond it. It has other work too, and "
		     "lockprof cannot tell which is for this wait.",
		     "lockprof -p 700");
}

static void test_threads_that_slept_as_the_requests_came_are_theirs(void)
{
	struct profile *shop = hung_shop(true);

	STEP(3, 1, LINK_AMONG, SEEN_REPLY, STOCK, "~recv export handle_request", .threads = 40);
	STEP(4, 1, LINK_AMONG, SEEN_TIMER, STOCK, "~nanosleep count_shelves serve", .threads = 2,
	     .is_timely = true);
	assert_cause(shop,
		     "The cause is in stock (pid 700), which sleeps in count_shelves (shop.c:52).",
		     "pid 700");
}

static void test_a_lone_sleeper_that_nothing_ties_to_the_request_is_only_probable(void)
{
	struct profile *shop = hung_shop(true);

	STEP(3, 1, LINK_WORKER, SEEN_TIMER, STOCK, "~nanosleep tidy_up run");
	assert_cause(
		shop,
		"The cause is in stock (pid 700), which sleeps in tidy_up (shop.c:52), though that thread is only a suspect.",
		"pid 700");
}

static void test_a_remote_peer_comes_with_the_command_to_run_there(void)
{
	struct profile *shop = hung_shop(false);

	STEP(2, 1, LINK_REMOTE, SEEN_OTHER, .process = "[unknown]", .threads = 2);
	assert_cause(shop, "The cause is on another machine, at 10.0.0.7:9000.",
		     "ss -ltnp 'sport = :9000'");
}

static void test_a_path_that_stops_says_why(void)
{
	struct profile *shop = hung_shop(false);

	STEP(2, 1, LINK_UNREADABLE, SEEN_OTHER, STOCK);
	assert_cause(shop, "The path stops at stock (pid 700): it has exited, or cannot be read.",
		     "-p 700");
}

static void test_without_a_path_the_screen_still_ends_in_a_step(void)
{
	g_autoptr(profile_t) shop = hung_shop(false);
	g_autofree char *text = render(shop, "text"), *json = render(shop, "json");

	g_assert_true(
		g_str_has_suffix(text, "\nNext: look at that peer, and give the call a timeout\n"));
	assert_contains(json, "\"cause\": null");
}

static void test_steps_that_follow_themselves_end(void)
{
	struct profile *shop = hung_shop(false);
	g_autofree char *text = NULL;

	STEP(3, 1, LINK_PEER, SEEN_REPLY, STOCK, "~recv relay", .threads = 2);
	STEP(1, 3, LINK_PEER, SEEN_REPLY, STOCK, "~recv relay");
	STEP(0, 3, LINK_PEER, SEEN_REPLY, STOCK, "~recv relay");
	text = render(shop, "text");
	assert_contains(text, "The cause is in ");
	profile_destroy(shop);
}

static void test_every_format_with_a_path_keeps_names_as_text(void)
{
	g_autoptr(profile_t) shop = hung_shop(false);
	const char *const formats[] = { "text", "json", "dot", "html" };

	STEP(3, 1, LINK_PEER, SEEN_TIMER, .process = "a\x1b[2J\"</script>", 700,
	     "~nanosleep count_shelves", .threads = 2);
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		g_autofree char *text = render(shop, formats[i]);

		assert_contains(text, "count_shelves");
		assert_lacks(text, "\x1b[2J");
		if (i)
			assert_lacks(text, "J\"</script>");
	}
}

static struct profile *shop_with_rows(uint64_t quick_waits)
{
	struct profile *shop = shop_create(MODE_LOCKS);
	struct lock *rows = lock_of(shop, "row locks", "innodb_row", LAYER_USER);
	struct wait_row hung = waiter_of(shop, 101, "update");

	hung.stats.in_progress = 1;
	add_waits_like(shop, rows, hung, 1, 10 * SECOND);
	add_waits_like(shop, rows, waiter_of(shop, 102, "update"), quick_waits, 20 * MS);
	add_holds(shop, rows, "commit", 2 * quick_waits * 20 * MS, 20 * MS);
	return shop;
}

static void test_a_waiter_that_many_releases_pass_over_is_stuck_on_another_row(void)
{
	g_autoptr(profile_t) shop = shop_with_rows(100);
	g_autoptr(report_t) report = report_create(shop, &(struct view_options){ 0 });
	const struct report_lock *stuck = report->locks->pdata[0], *busy = report->locks->pdata[1];

	g_assert_cmpuint(report->stuck->len, ==, 1);
	g_assert_cmpuint(stuck->stuck_ns, ==, 10 * SECOND);
	g_assert_cmpuint(stuck->blame_ns, ==, 0);
	g_assert_cmpuint(busy->blame_ns, ==, 2 * SECOND);
}

static void test_a_waiter_that_few_releases_pass_over_may_only_be_last_in_line(void)
{
	g_autoptr(profile_t) shop = shop_with_rows(2);
	g_autoptr(report_t) report = report_create(shop, &(struct view_options){ 0 });

	g_assert_cmpuint(report->locks->len, ==, 1);
	g_assert_cmpuint(report->stuck->len, ==, 0);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(idle_threads_at_the_other_end_are_no_cause_however_many);
	ADD_TEST(the_threads_of_other_clients_are_not_blamed_for_being_more);
	ADD_TEST(threads_that_slept_as_the_requests_came_are_theirs);
	ADD_TEST(a_lone_sleeper_that_nothing_ties_to_the_request_is_only_probable);
	ADD_TEST(a_remote_peer_comes_with_the_command_to_run_there);
	ADD_TEST(a_path_that_stops_says_why);
	ADD_TEST(without_a_path_the_screen_still_ends_in_a_step);
	ADD_TEST(steps_that_follow_themselves_end);
	ADD_TEST(every_format_with_a_path_keeps_names_as_text);
	ADD_TEST(a_waiter_that_many_releases_pass_over_is_stuck_on_another_row);
	ADD_TEST(a_waiter_that_few_releases_pass_over_may_only_be_last_in_line);
	return g_test_run();
}
