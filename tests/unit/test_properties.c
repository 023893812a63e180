/* What holds for any profile. Each case tries the same seeds on every run. */
#include "profile/copy.h"
#include "profile/names.h"
#include "tests/unit/builder.h"
#include "tests/unit/well_formed.h"
#include "watch/metrics.h"

#define SEEDS 150
#define LOCKS 5

struct maker {
	GRand *random;
	struct profile *profile;
	bool hostile; /* else names repeat, so that rows meet when profiles merge */
	uint64_t wait_ns;
};

static uint32_t below(struct maker *maker, uint32_t limit)
{
	return g_rand_int_range(maker->random, 0, limit);
}

static uint64_t some_ns(struct maker *maker)
{
	uint64_t digits = below(maker, 1000);

	return digits << below(maker, 36);
}

static const char *some_name(struct maker *maker)
{
	static const char *const pieces[] = {
		"a",
		"name",
		" ",
		" 12",
		";",
		"\"",
		"\\",
		"\n",
		"\t",
		"\033[31m",
		"\x7f",
		"\xff",
		"\xc3",
		"\xc2\x9b",
		"\xe2\x80\xa8",
		"\xed\xa0\x80",
		"\xe6\x97\xa5",
		"e\xcc\x81",
		"\xf3\xa0\x80\x81",
		"%s%n",
		"<",
		">",
		"(",
		")",
		"[",
		"]",
		"{",
		"}",
		"::",
		" in ",
		" as ",
		"operator",
		"{lambda(",
		"(anonymous namespace)::",
		"/",
		",",
		"=1",
		"\r",
		"&amp",
		"]]>",
		"</script>",
		"<!--",
		"@DATA@",
		"\xef\xbf\xbf",
	};
	g_autoptr(GString) name = g_string_new(NULL);

	if (!maker->hostile)
		return pieces[below(maker, 2)];
	for (uint32_t left = below(maker, below(maker, 8) ? 6 : 90); left; left--)
		g_string_append(name, pieces[below(maker, G_N_ELEMENTS(pieces))]);
	return profile_string(maker->profile, name->str);
}

static const struct stack *some_stack(struct maker *maker)
{
	struct frame frames[12] = { 0 };
	uint32_t depth = below(maker, maker->hostile ? G_N_ELEMENTS(frames) : 3);
	uint32_t kernel_depth = below(maker, 3);

	for (uint32_t i = 0; i < depth; i++) {
		frames[i].function = below(maker, 8) ? some_name(maker) : NULL;
		frames[i].kind = i < kernel_depth ? FRAME_KERNEL : FRAME_NATIVE;
		if (!maker->hostile)
			continue;
		frames[i].module = below(maker, 8) ? some_name(maker) : NULL;
		frames[i].file = below(maker, 2) ? some_name(maker) : NULL;
		frames[i].plumbing = below(maker, 2);
	}
	return profile_stack(maker->profile, frames, depth);
}

static const struct thread *some_thread(struct maker *maker)
{
	struct thread thread = { .pid = 1, .tid = below(maker, 3) };

	thread.comm = some_name(maker);
	thread.process = maker->hostile ? some_name(maker) : NULL;
	thread.cgroup = thread.process;
	thread.priority = 119 + thread.tid;
	return profile_thread(maker->profile, &thread);
}

static struct lock *some_lock(struct maker *maker)
{
	uint32_t number = below(maker, LOCKS);
	char key[] = { '0' + number, '\0' };
	const char *name = maker->hostile ? some_name(maker) : key;

	return profile_lock(maker->profile, &(struct lock_info){ .key = key,
								 .name = name,
								 .type = "mutex",
								 .file = name,
								 .layer = number % LAYER_COUNT,
								 .idle = number == 3,
								 .address = number });
}

static void add_some_rows(struct maker *maker)
{
	struct profile *profile = maker->profile;
	const struct thread *thread = some_thread(maker);
	const struct stack *stack = some_stack(maker);
	struct wait_row wait = { .thread = thread, .stack = stack };
	struct hold_row hold = { .thread = thread, .stack = stack, .count = 1 };
	struct activity_row activity = { .thread = thread, .stack = stack };
	uint64_t each_ns = some_ns(maker);

	if (profile->mode != MODE_LOCKS) {
		struct time_row row = { thread, stack, "sleep", .time_ns = each_ns };

		if (maker->hostile && below(maker, 2)) {
			row.waker = some_thread(maker);
			row.waker_stack = some_stack(maker);
		}
		profile_add_time(profile, &row);
		return;
	}
	wait.access = below(maker, ACCESS_COUNT);
	wait.stats.wakeup_ns = some_ns(maker);
	add_waits_like(profile, some_lock(maker), wait, 3, each_ns);
	maker->wait_ns += 3 * each_ns;
	hold.evidence = below(maker, EVIDENCE_COUNT);
	hold.blame_ns = hold.held_ns = some_ns(maker);
	profile_add_hold(profile, some_lock(maker), &hold);
	activity.state = below(maker, HOLDER_STATE_COUNT);
	activity.blame_ns = some_ns(maker);
	if (activity.state == HOLDER_LOCK && below(maker, 4))
		activity.blocked_on = some_lock(maker);
	profile_add_activity(profile, some_lock(maker), &activity);
	if (maker->hostile)
		profile_add_long_wait(
			profile,
			&(struct long_wait){ thread, stack, some_lock(maker), .wait_ns = each_ns,
					     .holders = { { thread, stack, each_ns } } });
	if (!below(maker, 30)) {
		struct stuck_thread stuck = { thread, stack, some_lock(maker), 2 };

		profile_add_deadlock(profile, below(maker, DEADLOCK_KIND_COUNT), &stuck, 1);
	}
}

static void add_some_probed_rows(struct maker *maker)
{
	struct timed_hold_row row = { some_thread(maker), some_stack(maker), below(maker, 2),
				      below(maker, HOLD_END_COUNT),
				      .stats = { some_ns(maker), some_ns(maker), some_ns(maker),
						 .count = below(maker, 9) } };
	struct order_edge edges[2];

	for (size_t i = 0; i < G_N_ELEMENTS(edges); i++)
		edges[i] = (struct order_edge){ some_thread(maker), some_lock(maker),
						some_stack(maker), .stack = some_stack(maker) };
	maker->profile->has_holds = maker->profile->has_order = true;
	profile_add_timed_hold(maker->profile, some_lock(maker), &row);
	profile_add_inversion(maker->profile, edges, G_N_ELEMENTS(edges));
}

static struct maker make(uint32_t seed, enum mode mode, bool hostile)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct maker maker = { random, shop_create(mode), hostile, 0 };

	maker.profile->target = some_name(&maker);
	profile_warn(maker.profile, "%s", some_name(&maker));
	maker.profile->lost.events = below(&maker, 3);
	maker.profile->coverage[LAYER_SPINLOCK] = below(&maker, COVERAGE_COUNT);
	for (uint32_t left = below(&maker, 25); left; left--)
		add_some_rows(&maker);
	for (uint32_t left = hostile && mode == MODE_LOCKS ? below(&maker, 3) : 0; left; left--)
		add_some_probed_rows(&maker);
	maker.random = NULL;
	return maker;
}

static uint64_t sum_ns(const GArray *sites)
{
	uint64_t total_ns = 0;

	for (guint i = 0; i < sites->len; i++)
		total_ns += site_at(sites, i)->time_ns;
	return total_ns;
}

static uint64_t booked_ns(const struct lock *lock)
{
	uint64_t total_ns = 0;

	for (guint i = 0; i < lock->holds->len; i++)
		total_ns += ((const struct hold_row *)lock->holds->pdata[i])->blame_ns;
	for (guint i = 0; i < lock->waits->len; i++)
		total_ns += ((const struct wait_row *)lock->waits->pdata[i])->stats.wakeup_ns;
	return total_ns;
}

static void test_blame_is_conserved(void)
{
	g_autoptr(GPtrArray) texts = g_ptr_array_new();

	g_ptr_array_add(texts, "name");
	for (uint32_t seed = 0; seed < 4 * SEEDS; seed++) {
		struct maker made = make(seed, MODE_LOCKS, false);
		g_autoptr(profile_t) profile = made.profile;
		struct view_options view = { .idle = true, .as_lock = seed % 2 ? texts : NULL };
		g_autoptr(report_t) report = report_create(profile, &view);

		g_assert_cmpuint(report->wait_ns, ==, made.wait_ns);
		for (guint i = 0; i < report->locks->len; i++) {
			const struct report_lock *entry = report->locks->pdata[i];
			uint64_t wait_ns = entry->stats.wait_ns, blame_ns = sum_ns(entry->holders);

			g_assert_cmpuint(sum_ns(entry->waiters), ==, wait_ns);
			g_assert_cmpuint(sum_ns(entry->activities), ==, blame_ns);
			g_assert_cmpuint(MIN(entry->unattributed_ns, entry->excess_blame_ns), ==,
					 0);
			g_assert_cmpuint(blame_ns + entry->wakeup_ns + entry->excess_blame_ns, ==,
					 booked_ns(entry->lock));
			g_assert_cmpuint(blame_ns + entry->wakeup_ns + entry->unattributed_ns, ==,
					 wait_ns);
		}
	}
}

static void test_merging_is_associative(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		enum mode mode = seed % 4 ? MODE_LOCKS : MODE_OFFCPU;
		struct maker a = make(3 * seed, mode, false), b = make(3 * seed + 1, mode, false),
			     c = make(3 * seed + 2, mode, false);
		g_autoptr(profile_t) left = profile_create(mode);
		g_autoptr(profile_t) right = profile_create(mode);

		profile_merge(left, a.profile);
		profile_merge(left, b.profile);
		profile_merge(left, c.profile);
		profile_merge(b.profile, c.profile);
		profile_merge(right, a.profile);
		profile_merge(right, b.profile);
		profile_destroy(a.profile);
		profile_destroy(b.profile);
		profile_destroy(c.profile);

		g_autoptr(report_t) report =
			report_create(left, &(struct view_options){ .idle = true });
		g_autofree char *left_text = render(left, "json");
		g_autofree char *right_text = render(right, "json");

		g_assert_cmpuint(report->wait_ns, ==, a.wait_ns + b.wait_ns + c.wait_ns);
		g_assert_cmpstr(left_text, ==, right_text);
	}
}

static enum mode some_mode(uint32_t seed)
{
	return seed % 5 ? MODE_LOCKS : seed / 5 % MODE_COUNT;
}

static struct output_options some_options(uint32_t seed)
{
	return (struct output_options){ .holders = seed & 1,
					.histograms = seed & 2,
					.verbose = seed % 7 == 0,
					.width = 60 + seed % 70 };
}

static void test_well_formed_for_any_name(const void *data)
{
	const struct checked_format *checked = data;
	const struct format *format = format_by_name(checked->name);

	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		g_autoptr(profile_t) profile = make(seed, some_mode(seed), true).profile;
		g_autoptr(profile_t) other = make(SEEDS + seed, profile->mode, true).profile;
		struct view_options view = { .top = seed % 3,
					     .sort = seed / 5 % SORT_KEY_COUNT,
					     .wakers = seed & 4 };

		assert_well_formed_report(checked, profile, view, some_options(seed));
		view.by = seed % GROUPING_COUNT;
		if (format->has_groups && profile->mode == MODE_LOCKS)
			assert_well_formed_report(checked, profile, view, some_options(seed));
		if (format->write_diff)
			assert_well_formed_diff(checked, profile, other, some_options(seed));
	}
}

static void test_metrics_are_well_formed_for_any_name(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		g_autoptr(profile_t) profile = make(seed, MODE_LOCKS, true).profile;
		g_autoptr(metrics_t) metrics = metrics_create("1", 1 + seed % 20);
		g_autoptr(GString) text = g_string_new(NULL);

		add_to_metrics(metrics, profile);
		metrics_write(text, metrics);
		assert_prometheus(text->str);
	}
}

static void test_text_fits_and_folded_stacks_name_their_lock(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		g_autoptr(profile_t) profile = make(seed, some_mode(seed), true).profile;
		struct view_options view = { .top = seed % 3, .sort = seed % SORT_KEY_COUNT };
		struct output_options options = some_options(seed);
		g_autofree char *text = render_view(profile, "text", view, options);
		g_autofree char *folded = render_view(profile, "folded", view, options);

		if (!options.verbose)
			g_assert_cmpint(assert_harmless(text), <=, options.width);
		if (profile->mode == MODE_LOCKS)
			assert_lines(folded, "\n", "[^;]+;lock:[^;]*;.+");
	}
}

static void append_type(GString *name, GRand *random, int depth)
{
	static const char *const forms[][2] = {
		{ "ns::Box<", " >" },  { "Map<int, ", " >::Node" },	 { "Fn<void (", ")>" },
		{ "Array<", " [4]>" }, { "run(", ")::{lambda(int)#2}" },
	};
	const char *const *form = forms[g_rand_int_range(random, 0, G_N_ELEMENTS(forms))];

	g_string_append(name, depth ? form[0] : "char");
	if (depth) {
		append_type(name, random, depth - 1);
		g_string_append(name, form[1]);
	}
}

static void test_short_names_have_no_open_brackets(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GString) name = g_string_new(NULL);

		append_type(name, random, 1 + seed % 6);
		g_string_append(name, "::get(");
		append_type(name, random, seed % 4);
		g_string_append(name, ") const");

		g_autofree char *brief = name_shorten(name->str);

		g_assert_true(
			g_regex_match_simple("^(\\w+|::|\\{lambda#2\\})+::get$", brief, 0, 0));
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(blame_is_conserved);
	ADD_TEST(merging_is_associative);
	for (size_t i = 0; i < G_N_ELEMENTS(checked_formats); i++) {
		g_autofree char *path =
			g_strdup_printf("/%s_is_well_formed_for_any_name", checked_formats[i].name);

		g_test_add_data_func(path, &checked_formats[i], test_well_formed_for_any_name);
	}
	ADD_TEST(metrics_are_well_formed_for_any_name);
	ADD_TEST(text_fits_and_folded_stacks_name_their_lock);
	ADD_TEST(short_names_have_no_open_brackets);
	return g_test_run();
}
