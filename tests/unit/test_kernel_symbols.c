#include <glib.h>
#include <glib/gstdio.h>
#include <inttypes.h>
#include <unistd.h>

#include "symbols/kernel.h"

static const char KALLSYMS[] = "0000000000000000 A fixed_percpu_data\n"
			       "0000000000031000 A runqueues\n"
			       "ffffffff81000000 T _stext\n"
			       "ffffffff81000000 t startup_64\n"
			       "ffffffff81000000 T _text\n"
			       "ffffffff810000f0 t __pfx_pipe_write\n"
			       "ffffffff81000100 t pipe_write.isra.0.cold\n"
			       "ffffffff81000200 t __do_sys_getpid\n"
			       "ffffffff81000200 T __ia32_sys_getpid\n"
			       "ffffffff81000200 T __x64_sys_getpid\n"
			       "ffffffff81000300 T __start_tty\n"
			       "ffffffff81000400 T __lock_text_start\n"
			       "ffffffff81000400 t spin_slowly\n"
			       "ffffffff81000500 T _etext\n"
			       "ffffffff82000000 d tasklist_lock\n"
			       "ffffffff82000040 B _end\n"
			       "ffffffffc0100100 t second\t[ext4]\n"
			       "ffffffffc0100000 t first\t[ext4]\n"
			       "not a symbol\n"
			       "ffffffffc0000000 t bpf_prog_12ab_on_switch\t[bpf]";

static struct kernel_symbols *load(const char *text)
{
	g_autofree char *path = NULL;
	struct kernel_symbols *symbols;

	close(g_file_open_tmp(NULL, &path, NULL));
	g_assert_true(g_file_set_contents_full(path, text, -1, 0, 0600, NULL));
	symbols = kernel_symbols_load(path);
	g_unlink(path);
	return symbols;
}

static const char *name_at(const struct kernel_symbols *symbols, uint64_t address)
{
	struct kernel_symbol symbol;

	return kernel_symbols_find(symbols, address, &symbol) ? symbol.name : NULL;
}

static void an_address_gets_the_best_name_or_none(void)
{
	static const struct {
		uint64_t address;
		const char *name;
	} cases[] = {
		{ 0xffffffff81000000, "startup_64" },
		{ 0xffffffff81000100, "pipe_write" },
		{ 0xffffffff810001ff, "pipe_write" },
		{ 0xffffffff81000200, "__x64_sys_getpid" },
		{ 0xffffffff81000310, "__start_tty" },
		{ 0xffffffff81000410, "spin_slowly" },
		{ 0xffffffff82000008, "tasklist_lock" },
		{ 0xffffffffc0000010, "bpf_prog_12ab_on_switch" },
		{ 0xffffffffc01000ff, "first" },
		{ 0xffffffffc0100180, "second" },
		{ 0, NULL },
		{ 0x31008, NULL },	      /* a per-CPU offset */
		{ 0xffff888004000000, NULL }, /* the heap */
		{ 0xffffffff81800000, NULL }, /* data that is not listed */
		{ 0xffffffff82000048, NULL },
		{ 0xffffffffc0080000, NULL }, /* between modules */
		{ UINT64_MAX, NULL },
	};
	struct kernel_symbols *symbols = load(KALLSYMS);

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		g_assert_cmpstr(name_at(symbols, cases[i].address), ==, cases[i].name);
	kernel_symbols_destroy(symbols);
}

static void a_symbol_has_its_extent_module_and_kind(void)
{
	struct kernel_symbols *symbols = load(KALLSYMS);
	struct kernel_symbol symbol;

	g_assert_true(kernel_symbols_find(symbols, 0xffffffffc0100010, &symbol));
	g_assert_cmpstr(symbol.module, ==, "ext4");
	g_assert_cmphex(symbol.start, ==, 0xffffffffc0100000);
	g_assert_cmphex(symbol.end, ==, 0xffffffffc0100100);
	g_assert_true(symbol.is_code);
	g_assert_true(kernel_symbols_find(symbols, 0xffffffff82000000, &symbol));
	g_assert_cmpstr(symbol.module, ==, "kernel");
	g_assert_false(symbol.is_code);
	kernel_symbols_destroy(symbols);
}

static void the_list_has_markers_but_no_padding(void)
{
	struct kernel_symbols *symbols = load(KALLSYMS);
	uint64_t marker = 0, previous = 0;

	g_assert_cmpuint(kernel_symbols_count(symbols), ==, 17);
	for (uint32_t i = 0; i < kernel_symbols_count(symbols); i++) {
		struct kernel_symbol symbol = kernel_symbols_at(symbols, i);

		g_assert_cmphex(symbol.start, >=, previous);
		g_assert_cmphex(symbol.end, >, symbol.start);
		g_assert_false(g_str_has_prefix(symbol.name, "__pfx_"));
		if (g_str_equal(symbol.name, "__lock_text_start"))
			marker = symbol.start;
		previous = symbol.start;
	}
	g_assert_cmphex(marker, ==, 0xffffffff81000400);
	kernel_symbols_destroy(symbols);
}

static void hidden_addresses_or_no_file_give_an_empty_table(void)
{
	struct kernel_symbols *tables[] = {
		load("0000000000000000 T _stext\n0000000000000000 t pipe_write\n"),
		kernel_symbols_load("/nonexistent/kallsyms"),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		g_assert_cmpuint(kernel_symbols_count(tables[i]), ==, 0);
		g_assert_null(name_at(tables[i], 0xffffffff81000000));
		kernel_symbols_destroy(tables[i]);
	}
}

static void the_order_of_lines_does_not_matter(void)
{
	enum {
		COUNT = 200,
		SIZE = 64
	};
	const uint64_t base = 0xffffffff81000000;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int in_order = 0; in_order <= COUNT; in_order += 20) {
		g_autoptr(GString) text = g_string_new(NULL);
		struct kernel_symbols *symbols;
		int order[COUNT];

		for (int i = 0; i < COUNT; i++) {
			int other =
				i < in_order ? i : g_rand_int_range(random, in_order / 2, i + 1);

			order[i] = i;
			order[i] = order[other];
			order[other] = i;
		}
		for (int i = 0; i < COUNT; i++)
			g_string_append_printf(text, "%" PRIx64 " t f%d\n", base + order[i] * SIZE,
					       order[i]);
		symbols = load(text->str);
		for (int i = 0; i < COUNT; i++) {
			g_autofree char *name = g_strdup_printf("f%d", i);

			g_assert_cmpstr(name_at(symbols, base + i * SIZE + i % SIZE), ==, name);
		}
		kernel_symbols_destroy(symbols);
	}
}

#define ADD(test) g_test_add_func("/kernel_symbols/" #test, test)

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD(an_address_gets_the_best_name_or_none);
	ADD(a_symbol_has_its_extent_module_and_kind);
	ADD(the_list_has_markers_but_no_padding);
	ADD(hidden_addresses_or_no_file_give_an_empty_table);
	ADD(the_order_of_lines_does_not_matter);
	return g_test_run();
}
