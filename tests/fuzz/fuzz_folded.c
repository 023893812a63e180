/* Folded text is refused with a reason, or drawn as well-formed SVG. */
#include "flame/reader.h"
#include "output/html/svg.h"
#include "tests/fuzz/input.h"
#include "tests/unit/well_formed.h"

/* Few, so that small inputs go over it. */
#define MOST_FRAMES 20

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *warning = NULL;
	struct flame_tree *tree =
		flame_read_folded(input_open(data, size_bytes), "input", &warning, &error);

	g_assert_true(!tree != !error);
	if (!tree)
		return 0;

	g_autoptr(flame_t) flame = flame_create(tree, MOST_FRAMES, size_bytes % 2 * 1000, "");
	g_autofree char *text = NULL;
	FILE *out = open_memstream(&text, &size_bytes);

	svg_draw(out, flame, "", "");
	fclose(out);
	assert_svg(text);
	return 0;
}
