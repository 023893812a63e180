/*
 * Each slice is analysed by itself, and its waiting is added to the current step of each lock's
 * series. When the steps run out, neighbours are joined, so memory does not grow with the trace.
 */
#include "analysis/trend.h"

#include "base/each.h"

/* These limits are judgements that trade detail against memory and the cost of ending a slice. */
#define MOST_SERIES 8192
#define SLICES_PER_TRACE 100
#define SHORTEST_SLICE_NS 100000000
#define OPEN_ENDED_SLICE_NS 200000000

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
};

struct trend *trend_create(const struct view_options *view, uint64_t least_step_ns)
{
	struct trend *trend = g_new0(struct trend, 1);

	trend->view = *view;
	trend->view.top = 1; /* explaining the locks is the slow part, and is not needed */
	trend->step_ns = least_step_ns;
	trend->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	return trend;
}

void trend_destroy(struct trend *trend)
{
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
static void choose_step(struct trend *trend, uint64_t slice_ns)
{
	if (trend->length &&
	    trend->durations.steps_ns[trend->length - 1] + slice_ns / 2 <= trend->step_ns)
		return;
	if (trend->length == TREND_STEPS) {
		halve(NULL, &trend->durations, NULL);
		g_hash_table_foreach(trend->by_key, halve, NULL);
		trend->length /= 2;
		trend->step_ns = trend->durations.total_ns / trend->length;
	}
	trend->length++;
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

void trend_add(struct trend *trend, const struct profile *slice)
{
	if (!trend)
		return;

	g_autoptr(report_t) report = report_create(slice, &trend->view);
	const GPtrArray *locks = report->profile->locks;

	choose_step(trend, profile_span_ns(slice));
	add_to_series(trend, &trend->durations, profile_span_ns(slice));
	FOR_EACH_POINTER (const struct lock, lock, locks)
		add_time(trend, lock->info.key, report_find(report, lock)->stats.wait_ns);
	FOR_EACH (const struct reason_total, total, report->reasons)
		add_time(trend, total->reason, total->time_ns);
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

uint64_t trend_interval_ns(uint64_t duration_ns)
{
	return duration_ns ? MAX(duration_ns / SLICES_PER_TRACE, SHORTEST_SLICE_NS)
			   : OPEN_ENDED_SLICE_NS;
}
