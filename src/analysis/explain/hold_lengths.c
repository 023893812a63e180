/*
 * Each hold row has holds of one class of length (see bucket_of_hold()). The rows are sorted by
 * length. The run of like lengths that has the most blame becomes one group, and so on with the
 * rest, until no run has a notable part.
 */
#include "analysis/explain/hold_lengths.h"
#include "analysis/sums.h"
#include "base/each.h"

/*
 * The thresholds for grouping holds by length. All are judgements: finer ones would list more
 * lengths, and coarser ones would average unlike holds, as when 2 ms and 150 ms were once reported
 * as 42 ms. A name that ends in _PARTS stands for one part in so many.
 */

/* Lengths within this factor of one another are alike. */
#define ALIKE_FACTOR 3
/* A length is reported if it has this part of the blame. */
#define NOTABLE_PARTS 20
/* This smaller part is enough if it is SPIKE_FACTOR times the length with the most blame. */
#define SPIKE_PARTS 100
#define SPIKE_FACTOR 10
/*
 * A hold is timed only from when its first waiter comes, so some of the long holds of a function
 * look short. Those should be under half as many as the rest. To allow for chance, short holds
 * count as their own kind only if they are as many as the long ones, less this part.
 */
#define CUT_SHORT_MARGIN_PARTS 4

static int shortest_first(const void *left, const void *right)
{
	const struct hold_length *a = left, *b = right;

	return a->ns != b->ns ? ascending(a->ns, b->ns) : stack_compare(a->stack, b->stack);
}

/* Adds a length for each hold row that was timed, and returns the blame of those rows. */
static uint64_t add_rows(GArray *rows, const struct lock *lock)
{
	uint64_t timed_ns = 0;

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds) {
		struct hold_length length = { scale(row->held_ns, 1, row->count), row->blame_ns,
					      row->stack, row->count };

		if (!length.ns || !length.blame_ns)
			continue;
		timed_ns += length.blame_ns;
		g_array_append_val(rows, length);
	}
	g_array_sort(rows, shortest_first);
	return timed_ns;
}

static struct hold_length merge(const GArray *rows, guint first, guint end)
{
	g_autoptr(GHashTable) blames = g_hash_table_new(NULL, NULL);
	struct hold_length group = { 0 };
	uint64_t most_ns = 0;
	double weighted = 0;

	for (guint i = first; i < end; i++) {
		const struct hold_length *row = hold_length_at(rows, i);
		uint64_t stack_ns = sums_add(blames, row->stack, row->blame_ns);

		if (stack_ns >= most_ns) {
			most_ns = stack_ns;
			group.stack = row->stack;
		}
		weighted += (double)row->ns * (double)row->blame_ns;
		group.blame_ns += row->blame_ns;
		group.count += row->count;
	}
	group.ns = group.blame_ns ? (uint64_t)(weighted / (double)group.blame_ns) : 0;
	return group;
}

/* Removes the run of like lengths that has the most blame. There must be a row. */
static struct hold_length take_largest_group(GArray *rows)
{
	uint64_t run_ns = 0, most_ns = 0;
	guint first = 0, best_first = 0, best_end = 0;

	for (guint last = 0; last < rows->len; last++) {
		const struct hold_length *row = hold_length_at(rows, last);

		run_ns += row->blame_ns;
		while (hold_length_at(rows, first)->ns < row->ns / ALIKE_FACTOR)
			run_ns -= hold_length_at(rows, first++)->blame_ns;
		if (run_ns >= most_ns) {
			most_ns = run_ns;
			best_first = first;
			best_end = last + 1;
		}
	}

	struct hold_length group = merge(rows, best_first, best_end);

	g_array_remove_range(rows, best_first, best_end - best_first);
	return group;
}

/* Whether the group is likely to be only the ends of longer holds in the same function. */
static bool is_end_of_longer(const struct hold_length *group, const GArray *lengths)
{
	FOR_EACH (const struct hold_length, other, lengths)
		if (other->stack == group->stack && other->ns > group->ns &&
		    group->count < other->count - other->count / CUT_SHORT_MARGIN_PARTS)
			return true;
	return false;
}

GArray *hold_lengths_find(const struct report_lock *entry)
{
	g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct hold_length));
	GArray *lengths = g_array_new(false, false, sizeof(struct hold_length));
	uint64_t timed_ns = add_rows(rows, entry->lock);

	while (rows->len && timed_ns > entry->booked_blame_ns / 2) {
		struct hold_length group = take_largest_group(rows);
		bool is_notable = !lengths->len || group.blame_ns >= timed_ns / NOTABLE_PARTS ||
				  group.ns / SPIKE_FACTOR >= hold_length_at(lengths, 0)->ns;

		if (group.blame_ns < timed_ns / SPIKE_PARTS)
			break;
		group.blame_ns = scale(group.blame_ns, entry->blame_ns, entry->booked_blame_ns);
		if (is_notable && !is_end_of_longer(&group, lengths))
			g_array_append_val(lengths, group);
	}
	g_array_sort(lengths, shortest_first);
	return lengths;
}
