/*
 * A census's cost is the collector's time over it, and an allowance for the reader's. The lesser of
 * the last two times counts: one hiccup, as when a host takes the CPU away, would else be
 * multiplied into a gap as long as a brief trace.
 */
#include "trace/census_clock.h"

#include "base/kernel_clock.h"

#define LEAST_GAP_NS 80000000
/* The first seconds may take more, or a short trace of a large service would have too few. */
#define EARLY_NS 5000000000
#define EARLY_PARTS 100
#define TRACE_PARTS 400
#define WATCH_PARTS 4000
/* What the reader takes to unwind and name one stack. */
#define COPY_NS 100000
/* With no time before it, the first census counts for this much a thread or channel at most. */
#define LISTED_NS 20000

struct census_clock census_clock_start(struct scanner *scanner, const struct trace_options *options,
				       uint64_t now_ns)
{
	return (struct census_clock){
		.due_ns = options->mode == MODE_ONCPU ? UINT64_MAX : now_ns + LEAST_GAP_NS,
		.scanner = scanner,
		.last_ns = now_ns,
		.affordable_ns = options->mode == MODE_ONCPU ? UINT64_MAX : now_ns,
		.parts = options->is_watching ? WATCH_PARTS : TRACE_PARTS,
		.start_ns = now_ns,
	};
}

static uint64_t note_cost(struct census_clock *clock, const struct scan *scan, uint64_t used_ns)
{
	uint64_t listed = scan->snapshots->len + scan->census->channels->len;
	uint64_t usual_ns = MIN(used_ns, clock->used_ns ?: listed * LISTED_NS);

	clock->used_ns = used_ns;
	return usual_ns + (uint64_t)scan->copy_count * COPY_NS;
}

struct scan *census_clock_scan(struct census_clock *clock, enum pass pass, uint64_t now_ns)
{
	bool is_census = clock->due_ns != UINT64_MAX &&
			 (pass == PASS_CLOSE ||
			  now_ns >= (pass == PASS_BOOK ? clock->affordable_ns : clock->due_ns));
	bool is_early = now_ns - clock->start_ns < EARLY_NS && clock->parts == TRACE_PARTS;
	uint64_t used_ns = kernel_clock_thread_ns(), gap_ns;
	struct scan *scan = scan_take(clock->scanner, PASS_LIST, pass,
				      is_census ? now_ns - MIN(clock->last_ns, now_ns) : 0);

	if (!scan->census)
		return scan;
	gap_ns = note_cost(clock, scan, kernel_clock_thread_ns() - used_ns) *
		 (is_early ? EARLY_PARTS : clock->parts);
	clock->last_ns = now_ns;
	clock->affordable_ns = now_ns + gap_ns / clock->parts * TRACE_PARTS / 2;
	clock->due_ns =
		now_ns + (uint64_t)(MAX(gap_ns, LEAST_GAP_NS) * g_random_double_range(0.5, 1.5));
	return scan;
}
