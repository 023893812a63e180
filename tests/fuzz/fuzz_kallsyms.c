/* The kernel's symbols come out in order, and the one found for an address contains it. */
#include "symbols/kernel.h"
#include "tests/fuzz/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	int fd = input_open(data, size_bytes);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	struct kernel_symbols *symbols = kernel_symbols_load(path);
	uint64_t previous = 0;

	for (uint32_t i = 0; i < kernel_symbols_count(symbols); i++) {
		struct kernel_symbol symbol = kernel_symbols_at(symbols, i), found;
		const uint64_t addresses[] = { symbol.start - 1, symbol.start, symbol.end };

		g_assert_true(previous <= symbol.start && *symbol.name);
		previous = symbol.start;
		for (size_t a = 0; a < G_N_ELEMENTS(addresses); a++)
			if (kernel_symbols_find(symbols, addresses[a], &found))
				g_assert_true(found.start <= addresses[a] &&
					      addresses[a] < found.end);
	}
	kernel_symbols_destroy(symbols);
	close(fd);
	return 0;
}
