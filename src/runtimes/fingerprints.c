/*
 * The symbols list the named functions that a frame's code calls, and these are compared with each
 * fingerprint. Only the few frames nearest to the leaf are tried, which keeps false matches rare.
 */
#include "runtimes/fingerprints.h"

#include "base/patterns.h"
#include "runtimes/runtime.h"

/*
 * How many of the modules' frames are tried. A lock's function may sleep through two wrappers, and
 * one with `is_far` through four. With more, an unrelated caller could fit by chance.
 */
#define NEAREST_FRAMES 3
#define FURTHEST_FRAMES 5

static bool fits(const struct fingerprint *print, const char *const *callees)
{
	const char *wanted[G_N_ELEMENTS(print->calls) + 1] = { 0 };

	memcpy(wanted, print->calls, sizeof(print->calls));
	for (size_t i = 0; wanted[i]; i++)
		if (!g_strv_contains(callees, wanted[i]))
			return false;
	for (; print->never && *callees; callees++)
		if (patterns_match(print->never, *callees) && !g_strv_contains(wanted, *callees) &&
		    strcmp(*callees, "__stack_chk_fail") != 0)
			return false;
	return true;
}

void fingerprints_name(struct space *space, GArray *frames, const char *modules,
		       const struct fingerprint *fingerprints)
{
	for (guint i = 1, seen = 0; i < frames->len && seen < FURTHEST_FRAMES; i++) {
		struct frame *frame = &g_array_index(frames, struct frame, i);

		if (!patterns_match(modules, frame->module))
			continue;
		seen++;
		for (const struct fingerprint *print = fingerprints;
		     print->name && !frame->function; print++)
			if ((seen <= NEAREST_FRAMES || print->is_far) &&
			    (!print->inside || frame_is_function(frame - 1, print->inside)) &&
			    fits(print, space_callees(space, frame)))
				frame->function = print->name;
	}
}
