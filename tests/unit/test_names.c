/* Names and numbers as reports show them. */
#include "analysis/callers.h"
#include "profile/names.h"
#include "analysis/quantity.h"
#include "output/escape.h"
#include "tests/unit/builder.h"

static void test_functions_are_shortened(void)
{
	static const char *const cases[][2] = {
		{ "cache_get", "cache_get" },
		{ "cache_get.constprop.0", "cache_get.constprop.0" },
		{ "db::Table::insert(int, char const*) const", "db::Table::insert" },
		{ "std::vector<int, std::allocator<int> >::push_back(int const&)",
		  "std::vector::push_back" },
		{ "std::pair<int, int> make<int>(int)", "make" },
		{ "(anonymous namespace)::run(void*)", "run" },
		{ "main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()" },
		{ "bool operator< <Key>(Key const&, Key const&)", "operator<" },
		{ "Log::operator<<(int)", "Log::operator<<" },
		{ "operator new(unsigned long)", "operator new" },
		{ "Id::operator unsigned long() const", "Id::operator unsigned long" },
		{ "name[abi:cxx11](int) [clone .cold]", "name" },
		{ "std::sys::Mutex::lock_contended::h0123456789abcdef",
		  "std::sys::Mutex::lock_contended" },
		{ "<shop::Cart<T> as core::ops::Drop>::drop", "shop::Cart::drop" },
		{ "core::ptr::drop_in_place::<shop::Cart>", "core::ptr::drop_in_place" },
		{ "shop::main::{{closure}}", "shop::main::{{closure}}" },
		{ "sync.(*Mutex).Lock", "sync.(*Mutex).Lock" },
		{ "broken<int(", "broken<int(" },
		{ FRAME_TRUNCATED, FRAME_TRUNCATED },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *name = name_shorten(cases[i][0]);

		g_assert_cmpstr(name, ==, cases[i][1]);
	}
}

static void test_a_nameless_frame_shows_its_module(void)
{
	g_autofree char *in_module =
		name_of_frame(&(struct frame){ .module = "libz.so", .offset = 0x2f0 }, true);
	g_autofree char *nowhere = name_of_frame(&(struct frame){ 0 }, true);

	g_assert_cmpstr(in_module, ==, "libz.so+0x2f0");
	g_assert_cmpstr(nowhere, ==, "[unknown]");
}

static void test_callers_skip_plumbing(void)
{
	static const struct {
		const char *stack;
		enum layer layer;
		const char *of_lock, *of_activity;
	} cases[] = {
		{ "~wait ~lock get serve ~clone", LAYER_USER, "get < serve", "lock < get < serve" },
		{ "k:~mutex_lock k:pipe_write k:vfs_write ~write emit", LAYER_KERNEL_MUTEX,
		  "pipe_write < emit", "pipe_write < emit" },
		{ "k:~spin k:flush k:kthread", LAYER_SPINLOCK, "flush < kthread",
		  "flush < kthread" },
		{ "~wait ~lock", LAYER_USER, "wait < lock", "wait < lock" },
		{ "get [truncated]", LAYER_USER, "get", "get" },
		{ "", LAYER_USER, "", "" },
	};
	g_autoptr(profile_t) profile = profile_create(MODE_LOCKS);

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		const struct stack *stack = stack_of(profile, cases[i].stack);
		struct callers lock = callers_of_lock(stack, cases[i].layer);
		struct callers activity = callers_of_activity(stack, cases[i].layer);
		g_autofree char *of_lock = callers_join(&lock, CALLERS_LIMIT);
		g_autofree char *of_activity = callers_join(&activity, CALLERS_LIMIT);

		g_assert_cmpstr(of_lock, ==, cases[i].of_lock);
		g_assert_cmpstr(of_activity, ==, cases[i].of_activity);
	}
}

static void assert_reads(struct quantity quantity, const char *text)
{
	g_assert_cmpstr(quantity.text, ==, text);
}

static void test_quantities_round_honestly(void)
{
	assert_reads(quantity_time(0), "0 ns");
	assert_reads(quantity_time(1840 * US), "1.8 ms");
	assert_reads(quantity_time(999700), "1.0 ms");
	assert_reads(quantity_time(99960), "100 us");
	assert_reads(quantity_time(7200 * SECOND), "7200 s");
	assert_reads(quantity_count(999), "999");
	assert_reads(quantity_count(UINT64_MAX), "18,446,744,073,709,551,615");
	assert_reads(quantity_share(1, 1000), "<1%");
	assert_reads(quantity_share(999, 1000), ">99%");
	assert_reads(quantity_share(7, 7), "100%");
	assert_reads(quantity_share(0, 0), "0%");
}

static void test_escapes_stay_text(void)
{
	static const char name[] = "a\033[2J;\n\xff\xc2\x9b\xe2\x80\x8f\"\xc3\xa9\xe4";
	g_autofree char *text = escape_text(name);
	g_autoptr(GString) folded = g_string_new(NULL);
	g_autoptr(GString) json = g_string_new(NULL);

	escape_append_folded(folded, name);
	escape_append_json(json, name);
	g_assert_cmpstr(text, ==, "a\\x1b[2J;\\x0a\\xff\\u009b\\u200f\"\xc3\xa9\\xe4");
	g_assert_cmpstr(folded->str, ==, "a?[2J:????\"\xc3\xa9?");
	g_assert_cmpstr(json->str, ==,
			"\"a\\u001b[2J;\\n\\ufffd\\u009b\\u200f\\\"\xc3\xa9\\ufffd\"");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(functions_are_shortened);
	ADD_TEST(a_nameless_frame_shows_its_module);
	ADD_TEST(callers_skip_plumbing);
	ADD_TEST(quantities_round_honestly);
	ADD_TEST(escapes_stay_text);
	return g_test_run();
}
