/* What good command lines mean. Bad ones are tried on the program itself, in test_cli.py. */
#include "cli/command.h"
#include "cli/parser.h"
#include "cli/values.h"
#include "tests/unit/builder.h"

static void parse(struct settings *settings, char **argv)
{
	g_autoptr(GError) error = NULL;
	const struct command command = { .groups = ~0U };

	parser_read(settings, &command, g_strv_length(argv), argv, &error);
	g_assert_no_error(error);
}

static void test_durations_have_units(void)
{
	static const struct {
		const char *text;
		uint64_t ns;
	} cases[] = {
		{ "10", 10 * SECOND },	 { "0.5", 500 * MS },	 { ".25s", 250 * MS },
		{ "500ms", 500 * MS },	 { "2m", 120 * SECOND }, { "1.5h", 5400 * SECOND },
		{ "30us", 30 * US },	 { "0.3", 300 * MS },	 { "010", 10 * SECOND },
		{ "1min", 60 * SECOND }, { "50µs", 50 * US },	 { "2sec", 2 * SECOND },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		uint64_t ns = 0;

		g_assert_true(value_duration(cases[i].text, &ns, NULL));
		g_assert_cmpuint(ns, ==, cases[i].ns);
	}
}

static void test_ids_add_up_without_repeats(void)
{
	char *argv[] = { "lockprof", "-p7, 8,", "--pid= 8", "-p", "9 10\n", "-qt", "11", NULL };
	static const uint32_t pids[] = { 7, 8, 9, 10 };
	g_auto(settings_t) settings = { 0 };

	parse(&settings, argv);
	g_assert_cmpmem(settings.trace.pids->data, settings.trace.pids->len * sizeof(*pids), pids,
			sizeof(pids));
	g_assert_cmpuint(settings.trace.tids->len, ==, 1);
	g_assert_true(settings.quiet);
	g_assert_null(settings.trace.command);
}

static void test_a_command_keeps_its_options(void)
{
	char *argv[] = { "lockprof", "-k", "Avg_Wait", "--", "ls", "-d", "--", "--json", NULL };
	g_auto(settings_t) settings = { 0 };

	parse(&settings, argv);
	g_assert_true(settings.trace.command == argv + 4);
	g_assert_cmpuint(settings.trace.duration_ns, ==, 0);
	g_assert_cmpint(settings.view.sort, ==, SORT_AVG);
}

static void test_a_flag_or_else_the_extension_picks_the_format(void)
{
	struct {
		char *argv[6];
		const char *format;
		uint32_t top;
	} cases[] = {
		{ { "lockprof" }, "text", 10 },
		{ { "lockprof", "-n", "0" }, "text", 0 },
		{ { "lockprof", "-o", "a.JSON" }, "json", 0 },
		{ { "lockprof", "-o", "a.htm", "-n5" }, "html", 5 },
		{ { "lockprof", "-o", "a.json/report" }, "text", 10 },
		{ { "lockprof", "-o", "a.json", "--folded", "-n3" }, "folded", 3 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_auto(settings_t) settings = { 0 };

		parse(&settings, cases[i].argv);
		g_assert_cmpstr(settings.format->name, ==, cases[i].format);
		g_assert_cmpuint(settings.view.top, ==, cases[i].top);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(durations_have_units);
	ADD_TEST(ids_add_up_without_repeats);
	ADD_TEST(a_command_keeps_its_options);
	ADD_TEST(a_flag_or_else_the_extension_picks_the_format);
	return g_test_run();
}
