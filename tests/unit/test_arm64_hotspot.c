/* HotSpot's references as they are read on arm64, whichever machine runs this test. */
#define __TARGET_ARCH_arm64 /* NOLINT: it is the name by which bpf/abi/arch.h chooses. */

#include <glib.h>

#include "bpf/abi.h"

#define OBJECT 0x40012345678ULL
#define REMAPPED_BITS 0xf000ULL
#define MARK_BITS 0x0510ULL

/* On arm64 the remapped bits are stored inverted, so that three of the four are set. */
static void test_zgc_address_is_the_same_in_every_colour(void)
{
	struct hotspot_layout layout = { .has_coloured_references = 1 };

	for (int bit = 12; bit < 16; bit++) {
		__u64 reference = OBJECT << 16 | (REMAPPED_BITS ^ 1ULL << bit) | MARK_BITS;

		g_assert_cmphex(hotspot_uncolour(&layout, reference), ==, OBJECT);
	}
}

static void test_other_collectors_have_plain_addresses(void)
{
	g_assert_cmphex(hotspot_uncolour(&(struct hotspot_layout){ 0 }, OBJECT), ==, OBJECT);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/zgc_address_is_the_same_in_every_colour",
			test_zgc_address_is_the_same_in_every_colour);
	g_test_add_func("/other_collectors_have_plain_addresses",
			test_other_collectors_have_plain_addresses);
	return g_test_run();
}
