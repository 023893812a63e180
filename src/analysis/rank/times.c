/*
 * Copies the profile's time rows, merges those that the view does not tell apart, and sums them by
 * reason.
 */
#include "analysis/rank/times.h"
#include "analysis/sums.h"

static int compare_places(const struct thread *a, const struct stack *a_stack,
			  const struct thread *b, const struct stack *b_stack)
{
	if (!a || !b)
		return !a - !b;

	int order = stack_compare(a_stack, b_stack);

	if (!order)
		order = ascending(a->tid, b->tid);
	if (!order)
		order = ascending(a->pid, b->pid);
	return order ? order : g_strcmp0(a->comm, b->comm);
}

static int compare_keys(const void *left, const void *right)
{
	const struct time_row *a = left, *b = right;
	int order = compare_places(a->thread, a->stack, b->thread, b->stack);

	if (!order)
		order = g_strcmp0(a->reason, b->reason);
	return order ? order : compare_places(a->waker, a->waker_stack, b->waker, b->waker_stack);
}

static int compare_times(const void *left, const void *right)
{
	return descending(((const struct time_row *)left)->time_ns,
			  ((const struct time_row *)right)->time_ns);
}

static int compare_reasons(const void *left, const void *right)
{
	return descending(((const struct reason_total *)left)->time_ns,
			  ((const struct reason_total *)right)->time_ns);
}

static void add_row(void *into, const void *more)
{
	struct time_row *sum = into;
	const struct time_row *row = more;

	sum->time_ns += row->time_ns;
	sum->runqueue_ns += row->runqueue_ns;
	sum->count += row->count;
}

static struct reason_total *find_reason(GArray *reasons, const char *reason)
{
	guint at = 0;

	while (at < reasons->len &&
	       g_array_index(reasons, struct reason_total, at).reason != reason)
		at++;
	if (at == reasons->len)
		g_array_append_vals(reasons, &(struct reason_total){ .reason = reason }, 1);
	return &g_array_index(reasons, struct reason_total, at);
}

void times_rank(struct report *report)
{
	const GPtrArray *rows = report->profile->times;

	report->times = g_array_sized_new(false, false, sizeof(struct time_row), rows->len);
	report->reasons = g_array_new(false, false, sizeof(struct reason_total));
	for (guint i = 0; i < rows->len; i++) {
		struct time_row row = *(const struct time_row *)rows->pdata[i];
		struct reason_total *total = find_reason(report->reasons, row.reason);

		total->time_ns += row.time_ns;
		total->runqueue_ns += row.runqueue_ns;
		total->count += row.count;
		report->time_ns += row.time_ns;
		report->runqueue_ns += row.runqueue_ns;
		if (!report->view.wakers || !row.waker || !row.waker_stack) {
			row.waker = NULL;
			row.waker_stack = NULL;
		}
		g_array_append_val(report->times, row);
	}
	sums_merge_rows(report->times, compare_keys, add_row);
	g_array_sort(report->times, compare_times);
	g_array_sort(report->reasons, compare_reasons);
}
