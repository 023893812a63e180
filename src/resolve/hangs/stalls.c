/*
 * Each waiter's snapshot says when its queue last saw a release. The first pass finds the longest
 * such time for each lock, and the second reports all the waiters of the locks for which it is long
 * enough.
 */
#include "resolve/hangs/stalls.h"

#include "base/each.h"

/*
 * A lock is stuck if it goes unreleased for the last three quarters of the window: see
 * stall_fills(). The window is the slice, but no less than this, so that a short slice does not
 * make a stuck lock of one slow hold. A second is a judgement: more would report a real hang later.
 */
#define LEAST_STALL_WINDOW_NS 1000000000

/* A trace that is shorter than that must still be able to show a hang, at its end. */
uint64_t stalls_window_ns(uint64_t slice_ns, uint64_t trace_ns, bool is_last)
{
	return MAX(slice_ns,
		   is_last ? MIN(trace_ns, LEAST_STALL_WINDOW_NS) : LEAST_STALL_WINDOW_NS);
}

void stalls_find(struct resolver *resolver, const GArray *stuck, uint64_t window_ns,
		 uint64_t end_ns)
{
	g_autoptr(GHashTable) longest = g_hash_table_new(NULL, NULL);

	/*
	 * The waiters of one lock may be in several queues. One that is inferred may also have
	 * drawn in a thread that waits for something else, so all of its queues must be still.
	 */
	FOR_EACH (const struct stuck, one, stuck) {
		uint64_t unreleased_ns = end_ns - MIN(one->waiter->unreleased_since_ns, end_ns);
		void *known_ns;

		if (one->object->info.idle || !one->waiter->unreleased_since_ns)
			continue;
		if (!g_hash_table_lookup_extended(longest, one->object, NULL, &known_ns) ||
		    one->object->info.inferred == (unreleased_ns < GPOINTER_TO_SIZE(known_ns)))
			g_hash_table_insert(longest, one->object, GSIZE_TO_POINTER(unreleased_ns));
	}
	FOR_EACH (const struct stuck, one, stuck) {
		struct stall stall = { .unreleased_ns = GPOINTER_TO_SIZE(
					       g_hash_table_lookup(longest, one->object)) };

		if (!stall_fills(stall.unreleased_ns, window_ns))
			continue;
		stall.waiter = owners_describe(resolver, one);
		/* It has got the lock since the scan. One that waits for itself is a deadlock. */
		if (one->owner == one->waiter)
			stall.waiter.held_by = 0;
		g_array_append_val(resolver->profile->stalls, stall);
	}
}
