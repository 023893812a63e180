/*
 * Each slice is analysed by itself, and its waiting is added to the current step of each lock's
 * series. When the steps run out, neighbours are joined, so memory does not grow with the trace.
 *
 * Each step also has a moment, with its holders and its longest waits. Waiting is booked as it
 * happens, but a wait is recorded only at its end, and a hold's blame often only at its release.
 * So both are carried back to the earlier steps that they cover.
 */
#include "analysis/trend.h"

#include "analysis/rank/worst.h"
#include "analysis/sums.h"
#include "base/each.h"

/* These limits are judgements that trade detail against memory and the cost of ending a slice. */
#define MOST_SERIES 8192
#define SLICES_PER_TRACE 100
#define SHORTEST_SLICE_NS 100000000
#define OPEN_ENDED_SLICE_NS 200000000
#define LEAST_WAITS_OF_SLICE 32

struct series {
	uint64_t steps_ns[TREND_STEPS];
	uint64_t total_ns;
};

struct trend {
	struct view_options view;
	uint64_t step_ns;
	uint32_t length;
	struct series durations;
	GHashTable *by_key;
	uint64_t origin_ns; /* the trend's clock starts where its first slice does */
	struct moment *moments[TREND_STEPS];
	uint32_t waits_of_slice; /* how many of each slice's longest are looked at */
	GPtrArray *longest;	 /* of struct moment_wait */
};

/* The blame of one stack for one lock in a slice or, with no stack, the lock's wake-up delay. */
struct step_blame {
	const struct lock *lock;
	const struct stack *stack;
	uint64_t blame_ns;
	uint64_t earlier_ns; /* the part that is for waiting before the slice */
	uint64_t reach_ns;   /* how far before the slice that can be */
};

struct trend *trend_create(const struct view_options *view, uint64_t least_step_ns)
{
	struct trend *trend = g_new0(struct trend, 1);

	trend->view = *view;
	trend->view.top = 1; /* explaining the locks is the slow part, and is not needed */
	trend->view.worst = 0;
	trend->waits_of_slice = MAX(view->worst, LEAST_WAITS_OF_SLICE);
	trend->longest = g_ptr_array_new_with_free_func(moment_wait_unref);
	trend->step_ns = least_step_ns;
	trend->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	return trend;
}

void trend_destroy(struct trend *trend)
{
	for (uint32_t step = 0; step < trend->length; step++)
		moment_destroy(trend->moments[step]);
	g_ptr_array_unref(trend->longest);
	g_hash_table_unref(trend->by_key);
	g_free(trend);
}

static void halve(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *data)
{
	uint64_t *steps_ns = ((struct series *)value)->steps_ns;

	for (size_t i = 0; i < TREND_STEPS; i++)
		steps_ns[i] = i < TREND_STEPS / 2 ? steps_ns[2 * i] + steps_ns[2 * i + 1] : 0;
}

/* A slice joins the step that holds its middle. */
static void choose_step(struct trend *trend, const struct profile *slice)
{
	uint64_t slice_ns = profile_span_ns(slice);

	if (!trend->length)
		trend->origin_ns = slice->start_ns;
	if (trend->length &&
	    trend->durations.steps_ns[trend->length - 1] + slice_ns / 2 <= trend->step_ns)
		return;
	if (trend->length == TREND_STEPS) {
		halve(NULL, &trend->durations, NULL);
		g_hash_table_foreach(trend->by_key, halve, NULL);
		for (size_t step = 0; step < TREND_STEPS / 2; step++) {
			moment_join(trend->moments[2 * step], trend->moments[2 * step + 1]);
			trend->moments[step] = trend->moments[2 * step];
		}
		trend->length = TREND_STEPS / 2;
		trend->step_ns = trend->durations.total_ns / trend->length;
	}
	trend->moments[trend->length++] =
		moment_create(slice->epoch_ns ? slice->epoch_ns + slice->start_ns : 0);
}

static void add_to_series(const struct trend *trend, struct series *series, uint64_t time_ns)
{
	series->steps_ns[trend->length - 1] += time_ns;
	series->total_ns += time_ns;
}

static void add_time(struct trend *trend, const char *key, uint64_t time_ns)
{
	struct series *series = g_hash_table_lookup(trend->by_key, key);

	if (!time_ns)
		return;
	if (!series) {
		series = g_new0(struct series, 1);
		g_hash_table_insert(trend->by_key, g_strdup(key), series);
	}
	add_to_series(trend, series, time_ns);
}

static int compare_series(const void *left, const void *right)
{
	return descending(((const struct series *)left)->total_ns,
			  ((const struct series *)right)->total_ns);
}

static gboolean is_small(G_GNUC_UNUSED void *key, void *value, void *cut_ns)
{
	return ((struct series *)value)->total_ns <= *(uint64_t *)cut_ns;
}

static void forget_smallest(struct trend *trend)
{
	g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(trend->by_key), compare_series);
	uint64_t cut_ns = ((struct series *)g_list_nth_data(all, MOST_SERIES / 2))->total_ns;

	g_hash_table_foreach_remove(trend->by_key, is_small, &cut_ns);
}

/*
 * Blame beyond a slice's waiting is of a hold that began before it, which is taken to be the lock's
 * longest. Holds of very different lengths have separate rows.
 */
static const struct hold_row *find_longest_hold(const struct lock *lock)
{
	const struct hold_row *longest = NULL;

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
		if (!longest ||
		    row->held_ns / MAX(row->count, 1) > longest->held_ns / MAX(longest->count, 1))
			longest = row;
	return longest;
}

static void find_causes(GArray *causes, const struct report_lock *entry)
{
	const struct lock *lock = entry->lock;
	const struct hold_row *longest = find_longest_hold(lock);
	uint64_t booked_ns = entry->stats.wakeup_ns, wait_ns = entry->stats.wait_ns;
	struct step_blame cause = { lock, NULL, .blame_ns = entry->stats.wakeup_ns };

	if (cause.blame_ns)
		g_array_append_val(causes, cause);
	if (!longest)
		return;

	g_autoptr(GHashTable) by_stack = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds) {
		sums_add(by_stack, row->stack, row->blame_ns);
		booked_ns += row->blame_ns;
	}

	uint64_t earlier_ns = booked_ns > wait_ns ? MIN(booked_ns - wait_ns, longest->blame_ns) : 0;

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds) {
		cause = (struct step_blame){ lock, row->stack, sums_get(by_stack, row->stack),
					     row->stack == longest->stack ? earlier_ns : 0,
					     longest->held_ns };
		if (g_hash_table_remove(by_stack, row->stack))
			g_array_append_val(causes, cause);
	}
}

/* Going back, each step takes as much of the earlier blame as it has waiting with no cause. */
static void add_cause(struct trend *trend, const struct step_blame *cause)
{
	const struct lock_info *info = &cause->lock->info;
	const uint64_t *waits_ns = trend_times_ns(trend, info->key);
	struct moment_blame blame = { .lock_key = (char *)info->key,
				      .is_wakeup = !cause->stack,
				      .blame_ns = cause->blame_ns - cause->earlier_ns };
	uint64_t left_ns = cause->earlier_ns, back_ns = 0;

	if (cause->stack)
		blame.place = place_name_of(callers_of_lock(cause->stack, info->layer));
	moment_add_blame(trend->moments[trend->length - 1], &blame);
	for (uint32_t step = trend->length; left_ns && back_ns < cause->reach_ns && step--;) {
		uint64_t explained_ns = moment_explained_ns(trend->moments[step], info->key);

		blame.blame_ns = MIN(left_ns, waits_ns[step] - MIN(explained_ns, waits_ns[step]));
		moment_add_blame(trend->moments[step], &blame);
		left_ns -= blame.blame_ns;
		back_ns += step + 1 < trend->length ? trend->durations.steps_ns[step] : 0;
	}
	place_name_clear(&blame.place);
}

static int compare_causes(const void *left, const void *right)
{
	return descending(((const struct step_blame *)left)->blame_ns,
			  ((const struct step_blame *)right)->blame_ns);
}

/* Those that reach back come last, when the current step's own waiting has its causes. */
static void add_holders(struct trend *trend, const struct report *report)
{
	g_autoptr(GArray) causes = g_array_new(false, false, sizeof(struct step_blame));

	FOR_EACH_POINTER (const struct lock, lock, report->profile->locks)
		if (report_ranks(report, lock))
			find_causes(causes, report_find(report, lock));
	g_array_sort(causes, compare_causes);
	g_array_set_size(causes, MIN(causes->len, MOMENT_BLAMES));
	FOR_EACH (const struct step_blame, cause, causes)
		if (!cause->earlier_ns)
			add_cause(trend, cause);
	FOR_EACH (const struct step_blame, cause, causes)
		if (cause->earlier_ns)
			add_cause(trend, cause);
}

/* The slice is the latest that was added. */
static void add_long_wait(struct trend *trend, const struct profile *slice,
			  const struct long_wait *wait)
{
	uint64_t end_ns = trend->origin_ns + trend->durations.total_ns;
	uint64_t shifted_ns = end_ns - profile_span_ns(slice) + wait->begin_ns;
	uint64_t chart_ns = shifted_ns - MIN(slice->start_ns, shifted_ns);
	struct moment_wait *kept = moment_wait_create(wait, slice->epoch_ns, chart_ns);

	for (uint32_t step = trend->length; end_ns > chart_ns && step--;) {
		end_ns -= trend->durations.steps_ns[step];
		if (end_ns < chart_ns + wait->wait_ns)
			moment_add_wait(trend->moments[step], kept);
	}
	g_ptr_array_add(trend->longest, kept);
	/* Twice as many are kept as are listed, as a wait may have been recorded more than once. */
	if (trend->longest->len / 4 >= trend->waits_of_slice) {
		moment_waits_sort(trend->longest);
		g_ptr_array_set_size(trend->longest, (int)trend->longest->len / 2);
	}
}

void trend_add(struct trend *trend, const struct profile *slice)
{
	if (!trend)
		return;

	g_autoptr(report_t) report = report_create(slice, &trend->view);
	g_autoptr(GPtrArray) waits = worst_find(report, trend->waits_of_slice);
	const GPtrArray *locks = report->profile->locks;

	choose_step(trend, slice);
	add_to_series(trend, &trend->durations, profile_span_ns(slice));
	FOR_EACH_POINTER (const struct lock, lock, locks)
		add_time(trend, lock->info.key, report_find(report, lock)->stats.wait_ns);
	FOR_EACH (const struct reason_total, total, report->reasons)
		add_time(trend, total->reason, total->time_ns);
	add_holders(trend, report);
	FOR_EACH_POINTER (const struct long_wait, wait, waits)
		add_long_wait(trend, slice, wait);
	if (g_hash_table_size(trend->by_key) > MOST_SERIES)
		forget_smallest(trend);
}

uint32_t trend_length(const struct trend *trend)
{
	return trend->length;
}

const uint64_t *trend_durations_ns(const struct trend *trend)
{
	return trend->durations.steps_ns;
}

const uint64_t *trend_times_ns(const struct trend *trend, const char *key)
{
	static const struct series none;
	const struct series *series = g_hash_table_lookup(trend->by_key, key);

	return (series ? series : &none)->steps_ns;
}

const struct moment *trend_moment(const struct trend *trend, uint32_t step)
{
	return trend->moments[step];
}

const struct moment_wait *trend_find_wait(const struct trend *trend, const struct long_wait *wait)
{
	FOR_EACH_POINTER (const struct moment_wait, kept, trend->longest)
		if (kept->begin_ns == wait->begin_ns && kept->wait_ns == wait->wait_ns &&
		    kept->tid == wait->thread->tid)
			return kept;
	return NULL;
}

uint64_t trend_interval_ns(uint64_t duration_ns)
{
	return duration_ns ? MAX(duration_ns / SLICES_PER_TRACE, SHORTEST_SLICE_NS)
			   : OPEN_ENDED_SLICE_NS;
}
