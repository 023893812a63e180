/* --by in each format, CSV, and the rows that a table leaves out. */
#include "output/text/page.h"
#include "tests/unit/builder.h"

#define VIEW(...) ((struct view_options){ __VA_ARGS__ })
#define OUTPUT(...) ((struct output_options){ __VA_ARGS__ })

/* As "key=milliseconds", with spaces between. */
static void assert_groups(const struct profile *profile, struct view_options view,
			  const char *expected)
{
	g_autoptr(report_t) report = report_create(profile, &view);
	g_autoptr(GString) text = g_string_new(NULL);

	for (guint i = 0; i < report->groups->len; i++) {
		const struct report_group *group = report->groups->pdata[i];

		g_string_append_printf(text, "%s%s=%llu", i ? " " : "", group->key,
				       group->sum.stats.wait_ns / MS);
	}
	g_assert_cmpstr(text->str, ==, expected);
}

static void test_each_key_shares_out_the_whole_wait(void)
{
	g_autoptr(profile_t) shop = busy_shop();

	assert_groups(shop, VIEW(.by = BY_LOCK),
		      "cache.lock=20000 orders_lock=4000 mmap_lock=900 rq_lock=100");
	assert_groups(shop, VIEW(.by = BY_CALLER),
		      "cache_get=16000 cache_put=4000 list_orders=4000 vm_mmap=900 "
		      "try_to_wake_up=100");
	assert_groups(shop, VIEW(.by = BY_HOLDER),
		      "cache_flush=18000 place_order=4000 [unattributed]=2200 [wake-up delay]=800");
	assert_groups(shop, VIEW(.by = BY_THREAD), "worker (tid 101)=25000");
	assert_groups(shop, VIEW(.by = BY_PROCESS, .idle = true), "shop (pid 100)=65000");
	assert_groups(shop, VIEW(.by = BY_CGROUP), "[unknown]=25000");
	assert_groups(shop, VIEW(.by = BY_DSO), "shop=24000 kernel=1000");
	shop->lost.layer_ns[LAYER_USER] = 7 * MS;
	assert_groups(shop, VIEW(.by = BY_LAYER),
		      "user=24000 kernel-mutex=900 spinlock=100 [lost]=7");
}

static void test_groups_are_summed_before_they_are_ranked_and_cut(void)
{
	g_autoptr(profile_t) shop = busy_shop();

	add_waits(shop, mutex_of(shop, "orders_lock"), "cache_put", 1, 13 * SECOND);
	add_waits(shop, mutex_of(shop, "small"), "cache_put", 1, SECOND);
	assert_groups(shop, VIEW(.by = BY_CALLER, .top = 1), "cache_put=18000");
	assert_groups(shop, VIEW(.by = BY_CALLER, .top = 1, .sort = SORT_CONTENDED),
		      "try_to_wake_up=100");

	g_autofree char *json = render_view(shop, "json", VIEW(.by = BY_CALLER), OUTPUT(0));

	assert_contains(json, "{\"key\": \"cache_put\", \"contended\": 502, "
			      "\"wait_total_ns\": 18000000000,");
	assert_contains(json, "\"main_lock\": \"orders_lock\"},\n    {\"key\": \"cache_get\"");
}

static void test_time_goes_to_the_blocking_caller_or_the_running_leaf(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_WALL);

	add_time(shop, 101, "io", "k:~schedule ~fsync flush main", 3 * SECOND);
	add_time(shop, 102, "sleep", "~nanosleep flush main", SECOND);
	add_time(shop, 102, "cpu", "~memcpy flush main", 2 * SECOND);
	add_time(shop, 102, "other", FRAME_TRUNCATED, 5 * MS);
	assert_groups(shop, VIEW(.by = BY_CALLER), "flush=4000 memcpy=2000 [unknown]=5");
	assert_groups(shop, VIEW(.by = BY_DSO), "shop=4000 libc.so.6=2000 [unknown]=5");

	g_autofree char *csv = render_view(shop, "csv", VIEW(.by = BY_CALLER, .top = 1), OUTPUT(0));
	g_autofree char *stacks = render(shop, "csv");

	g_assert_cmpstr(csv, ==,
			"key,count,time_ns,runqueue_ns\r\n\"flush\",2,4000000000,400000000\r\n");
	assert_contains(stacks, "\r\n100,101,\"worker\",\"io\",1,3000000000,300000000,"
				"\"schedule < fsync < flush < main\"\r\n");
}

static void test_a_name_in_csv_is_one_field_and_no_formula(void)
{
	static const char *const cases[][2] = {
		{ "=1+1", "\"'=1+1\"" },
		{ "+a", "\"'+a\"" },
		{ "-[View draw]", "\"'-[View draw]\"" },
		{ "  @SUM(A1)", "\"'  @SUM(A1)\"" },
		{ "\uff1d1", "\"'\uff1d1\"" },
		{ "\t=1", "\"\\x09=1\"" },
		{ "a\",\"=b\r\n\xff", "\"a\"\",\"\"=b\\x0d\\x0a\\xff\"" },
		{ "a-b", "\"a-b\"" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

		add_waits(shop, mutex_of(shop, cases[i][0]), "work", 1, MS);

		g_autofree char *csv = render(shop, "csv");
		g_autofree char *start = g_strdup_printf("\r\n1,%s,\"user\",", cases[i][1]);

		assert_contains(csv, start);
	}
}

static void test_noise_is_counted_but_not_listed(void)
{
	g_autoptr(profile_t) shop = busy_shop();

	add_waits(shop, mutex_of(shop, "just_over"), "a", 1, 26 * MS);
	add_waits(shop, mutex_of(shop, "just_under"), "b", 1, 24 * MS);
	add_waits(shop, mutex_of(shop, "tiny"), "c", 1, US);

	g_autofree char *brief = render_view(shop, "text", VIEW(0), OUTPUT(.hide_noise = true));
	g_autofree char *by_max =
		render_view(shop, "text", VIEW(.sort = SORT_MAX), OUTPUT(.hide_noise = true));
	g_autofree char *all = render(shop, "text");

	assert_contains(brief, "just_over\n and 2 more, each under 0.1%");
	assert_lacks(brief, "just_under");
	assert_contains(by_max, "tiny");
	assert_contains(all, "tiny");
}

static void test_groups_fit_the_terminal(void)
{
	g_autoptr(profile_t) shop = busy_shop();
	g_autofree char *name = g_strnfill(200, 'x');

	add_waits(shop, mutex_of(shop, name), name, 1, SECOND);
	for (uint32_t width = 60; width <= 140; width += 20) {
		for (enum grouping by = BY_LOCK; by < GROUPING_COUNT; by++) {
			g_autofree char *text =
				render_view(shop, "text", VIEW(.by = by), OUTPUT(.width = width));
			g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

			if (width >= 80)
				assert_contains(text, "cache.lock");
			for (char **line = lines; *line; line++)
				g_assert_cmpint(page_measure(*line), <=, width);
		}
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(each_key_shares_out_the_whole_wait);
	ADD_TEST(groups_are_summed_before_they_are_ranked_and_cut);
	ADD_TEST(time_goes_to_the_blocking_caller_or_the_running_leaf);
	ADD_TEST(a_name_in_csv_is_one_field_and_no_formula);
	ADD_TEST(noise_is_counted_but_not_listed);
	ADD_TEST(groups_fit_the_terminal);
	return g_test_run();
}
