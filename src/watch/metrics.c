/*
 * Each slice is analysed as a report, whose totals are added to counters. The text for a scrape is
 * made from those counters alone.
 */
#include "watch/metrics.h"

#include "analysis/sums.h"
#include "base/each.h"
#include "base/host.h"
#include "bpf/abi/bucket.h"
#include "output/export/prometheus.h"
#include "watch/series_table.h"

/* Powers of four from 4 us to 17 s. They are edges of the tracer's buckets, so counts are exact. */
#define BOUND_COUNT 12
#define FIRST_BOUND_NS 4096ULL

struct layer_totals {
	uint64_t wait_ns;
	uint64_t timed_ns; /* of the acquisitions in the histogram */
	/*
	 * Both are cumulative. An acquisition that sleeps again leaves its bucket for a later one,
	 * so the true count can fall; what is served stays at its highest until that catches up.
	 */
	int64_t true_counts[BOUND_COUNT + 1];
	int64_t served_counts[BOUND_COUNT + 1];
	enum coverage coverage;
};

/* What only a census shows. It is kept through the slices that have none. */
struct census_gauges {
	uint32_t hangs;
	uint64_t longest_hang_ns;
	uint64_t unanswered;
	uint64_t in_backlog;
	uint64_t oldest_request_ns;
};

struct metrics {
	const char *version;
	struct series_table *series_table;
	struct series_table *families;
	struct series_table *blocked;
	struct census_gauges census;
	struct layer_totals layers[LAYER_COUNT];
	uint64_t traced_ns;
	uint64_t rested_ns;
	uint64_t cost_ns;
	uint64_t idle_ns;
	uint64_t thread_ns[PART_COUNT];
	uint32_t deadlocks;
	uint32_t stuck_locks;
	uint64_t longest_stuck_ns;
	uint32_t untraced_children;
	struct lost lost;
};

struct metrics *metrics_create(const char *version, uint32_t max_series)
{
	struct metrics *metrics = g_new0(struct metrics, 1);

	metrics->version = version;
	metrics->series_table = series_table_create(max_series, SERIES_OF_LOCKS);
	metrics->families = series_table_create(max_series, SERIES_OF_FAMILIES);
	metrics->blocked = series_table_create(max_series, SERIES_OF_BLOCKED);
	return metrics;
}

void metrics_destroy(struct metrics *metrics)
{
	series_table_destroy(metrics->series_table);
	series_table_destroy(metrics->families);
	series_table_destroy(metrics->blocked);
	g_free(metrics);
}

/* Returns a bucket's upper bound, or 0 for the last bucket, which has none. */
static uint64_t bound_ns(int index)
{
	return index < BOUND_COUNT ? FIRST_BOUND_NS << (2 * index) : 0;
}

static void add_lengths(struct layer_totals *totals, const struct wait_stats *stats)
{
	totals->timed_ns += stats->wait_ns - stats->estimated_ns;
	for (uint32_t i = 0; i < stats->histogram.length; i++) {
		const struct histogram_bin *bin = &stats->histogram.bins[i];

		for (int b = 0; b <= BOUND_COUNT; b++)
			if (b == BOUND_COUNT || bin->bucket < bucket_of(bound_ns(b)))
				totals->true_counts[b] += bin->count;
	}
}

static void add_layers(struct metrics *metrics, const struct report *report)
{
	FOR_EACH_POINTER (const struct report_lock, entry, report->locks)
		add_lengths(&metrics->layers[entry->lock->info.layer], &entry->stats);
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		struct layer_totals *totals = &metrics->layers[layer];
		int64_t highest = 0;

		totals->wait_ns += report->layer_ns[layer];
		totals->coverage = report->profile->coverage[layer];
		for (int b = 0; b <= BOUND_COUNT; b++) {
			highest = MAX(highest, totals->true_counts[b]);
			totals->served_counts[b] = MAX(totals->served_counts[b], highest);
		}
	}
}

/*
 * Returns the time that a slice's sockets stand for, or 0 if it has no server. That is the time
 * since the census before, which may be much more or less than the slice's length.
 */
static uint64_t find_census_ns(const struct profile *slice)
{
	g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
	uint64_t most_ns = 0;

	FOR_EACH_POINTER (const struct census_row, row, slice->census) {
		uint64_t sum_ns = sums_add(by_pid, GUINT_TO_POINTER(row->thread->pid),
					   row->seen == SEEN_SERVING ? row->time_ns : 0);

		most_ns = MAX(most_ns, sum_ns);
	}
	return most_ns;
}

static struct census_gauges read_census(const struct report *report, const struct profile *slice)
{
	const struct requests *requests = &report->judged.requests;
	uint64_t census_ns = find_census_ns(slice);
	double factor = census_ns ? (double)slice->duration_ns / (double)census_ns : 0;
	struct census_gauges gauges = {
		.unanswered = (uint64_t)(requests->unanswered * factor + 0.5),
		.in_backlog = (uint64_t)(requests->in_backlog * factor + 0.5),
		.oldest_request_ns = requests->oldest_ns,
	};

	FOR_EACH_POINTER (const struct report_lock, entry, report->blocked) {
		gauges.hangs += entry->stuck_ns > 0;
		gauges.longest_hang_ns = MAX(gauges.longest_hang_ns, entry->stuck_ns);
	}
	return gauges;
}

void metrics_add(struct metrics *metrics, const struct profile *slice, const struct report *report)
{
	add_layers(metrics, report);
	series_table_add(metrics->series_table, report);
	series_table_add(metrics->families, report);
	series_table_add(metrics->blocked, report);
	if (slice->census->len || !slice->thread_count)
		metrics->census = read_census(report, slice);
	metrics->traced_ns += slice->duration_ns;
	metrics->rested_ns += slice->rested_ns;
	metrics->cost_ns += slice->cost_ns;
	metrics->idle_ns += report->idle_ns;
	metrics->deadlocks = report->profile->deadlocks->len;
	metrics->stuck_locks = report->stuck->len + metrics->census.hangs;
	metrics->longest_stuck_ns = metrics->census.longest_hang_ns;
	FOR_EACH_POINTER (const struct report_lock, entry, report->stuck)
		metrics->longest_stuck_ns = MAX(metrics->longest_stuck_ns, entry->stuck_ns);
	for (int part = 0; part < PART_COUNT; part++)
		metrics->thread_ns[part] += report->thread_time.parts_ns[part];
	metrics->untraced_children = slice->untraced_children;
	metrics->lost.events += slice->lost.events;
	metrics->lost.stacks += slice->lost.stacks;
	metrics->lost.wait_ns += slice->lost.wait_ns;
	metrics->lost.recursion_misses += slice->lost.recursion_misses;
}

static int by_labels(const void *left, const void *right)
{
	return g_strcmp0(((const struct lock_series *)left)->labels,
			 ((const struct lock_series *)right)->labels);
}

static void write_locks(GString *out, const struct series_table *series_table)
{
	static const struct {
		const char *name;
		const char *help;
		size_t member;
		void (*write)(GString *out, const char *name, const char *labels, uint64_t value);
		bool omits_zero;
	} families[] = {
		{ "lockprof_lock_wait_seconds_total", "Time that threads waited for this lock.",
		  offsetof(struct lock_series, wait_ns), prometheus_seconds, false },
		{ "lockprof_lock_estimated_wait_seconds_total",
		  "The part of this lock's waiting that is estimated from samples.",
		  offsetof(struct lock_series, estimated_ns), prometheus_seconds, true },
		{ "lockprof_lock_contentions_total", "Acquisitions of this lock that had to wait.",
		  offsetof(struct lock_series, contended), prometheus_count, false },
	};
	g_autoptr(GList) sorted =
		g_list_sort(g_hash_table_get_values(series_table->listed), by_labels);

	for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
		prometheus_family(out, families[i].name, "counter", families[i].help);
		for (const GList *link = sorted; link; link = link->next) {
			const struct lock_series *series = link->data;
			uint64_t value = G_STRUCT_MEMBER(uint64_t, series, families[i].member);

			if (value || !families[i].omits_zero)
				families[i].write(out, families[i].name, series->labels, value);
		}
	}
	prometheus_family(out, "lockprof_lock_inferred", "gauge",
			  "1 for a lock that only its behaviour shows to be one.");
	for (const GList *link = sorted; link; link = link->next) {
		const struct lock_series *series = link->data;

		if (series->inferred)
			prometheus_count(out, "lockprof_lock_inferred", series->labels, 1);
	}
}

static void write_times(GString *out, const struct series_table *table, const char *name,
			const char *help)
{
	g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(table->listed), by_labels);

	prometheus_family(out, name, "counter", help);
	for (const GList *link = sorted; link; link = link->next) {
		const struct lock_series *series = link->data;

		prometheus_seconds(out, name, series->labels, series->wait_ns);
	}
}

struct layer_label {
	char text[64];
};

static struct layer_label label_of(enum layer layer)
{
	struct layer_label label;

	g_snprintf(label.text, sizeof(label.text), "layer=\"%s\"", layer_names[layer]);
	return label;
}

static void write_layers(GString *out, const struct metrics *metrics)
{
	const char *name = "lockprof_wait_seconds_total";

	prometheus_family(out, name, "counter", "Time that threads waited for any lock.");
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		prometheus_seconds(out, name, label_of(layer).text, metrics->layers[layer].wait_ns);

	name = "lockprof_unlisted_wait_seconds_total";
	prometheus_family(out, name, "counter",
			  "Time that threads waited for locks that have no series of their own.");
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		prometheus_seconds(out, name, label_of(layer).text,
				   metrics->series_table->unlisted_ns[layer]);

	name = "lockprof_layer_coverage";
	prometheus_family(out, name, "gauge", "1 for how much of a layer the last interval saw.");
	for (int layer = 0; metrics->traced_ns && layer < LAYER_COUNT; layer++) {
		for (enum coverage coverage = 0; coverage < COVERAGE_COUNT; coverage++) {
			g_autoptr(GString) labels = g_string_new(label_of(layer).text);

			prometheus_label(labels, "coverage", coverage_names[coverage]);
			prometheus_count(out, name, labels->str,
					 coverage == metrics->layers[layer].coverage);
		}
	}
}

static void write_lengths(GString *out, const struct metrics *metrics)
{
#define LENGTHS "lockprof_wait_duration_seconds"
	prometheus_family(out, LENGTHS, "histogram", "How long single acquisitions waited.");
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		const struct layer_totals *totals = &metrics->layers[layer];
		struct layer_label label = label_of(layer);

		for (int b = 0; b <= BOUND_COUNT; b++)
			prometheus_bucket(out, LENGTHS, label.text, bound_ns(b),
					  totals->served_counts[b]);
		prometheus_seconds(out, LENGTHS "_sum", label.text, totals->timed_ns);
		prometheus_count(out, LENGTHS "_count", label.text,
				 totals->served_counts[BOUND_COUNT]);
	}
}

static void write_thread_time(GString *out, const struct metrics *metrics)
{
	const char *name = "lockprof_thread_seconds_total";

	prometheus_family(out, name, "counter", "Where the traced threads' time went.");
	for (int part = 0; part < PART_COUNT; part++) {
		g_autoptr(GString) labels = g_string_new(NULL);

		prometheus_label(labels, "state", part_names[part]);
		prometheus_seconds(out, name, labels->str, metrics->thread_ns[part]);
	}
}

static void write_totals(GString *out, const struct metrics *metrics)
{
	const struct prometheus_total totals[] = {
		{ "lockprof_traced_seconds_total", "Time that the other counters cover.",
		  metrics->traced_ns },
		{ "lockprof_rested_seconds_total",
		  "The part of that time in which the hooks were detached, and threads sampled.",
		  metrics->rested_ns },
		{ "lockprof_cost_seconds_total", "CPU time that tracing took.", metrics->cost_ns },
		{ "lockprof_idle_wait_seconds_total",
		  "Time that threads waited for work, which is not contention.", metrics->idle_ns },
		{ "lockprof_deadlocks", "Deadlocks that were seen in the last interval.",
		  metrics->deadlocks },
		{ "lockprof_stuck_locks",
		  "Locks, and other things that jobs wait for, that were stuck in the last interval.",
		  metrics->stuck_locks },
		{ "lockprof_longest_stuck_seconds", "The longest that one of those has been stuck.",
		  metrics->longest_stuck_ns },
		{ "lockprof_unanswered_requests", "Requests that the servers have not answered.",
		  metrics->census.unanswered },
		{ "lockprof_backlog_requests", "Those of them that are in a listen backlog.",
		  metrics->census.in_backlog },
		{ "lockprof_oldest_request_seconds", "The age of the oldest unanswered request.",
		  metrics->census.oldest_request_ns },
		{ "lockprof_unlisted_blocked_seconds_total",
		  "Blocked time that has no series of its own.",
		  metrics->blocked->unlisted_ns[LAYER_USER] },
		{ "lockprof_untraced_children",
		  "Child processes that the targets have had, and that --children would add.",
		  metrics->untraced_children },
		{ "lockprof_series_evictions_total",
		  "Times that a lock gave its series up to a hotter one.",
		  metrics->series_table->evictions },
		{ "lockprof_lost_wait_seconds_total", "Waiting that is booked to no lock.",
		  metrics->lost.wait_ns },
		{ "lockprof_lost_events_total", "Events that there was no room for.",
		  metrics->lost.events },
		{ "lockprof_lost_stacks_total", "Stacks that there was no room for.",
		  metrics->lost.stacks },
		{ "lockprof_lost_nested_events_total",
		  "Events that the kernel skipped because they arose inside the tracer.",
		  metrics->lost.recursion_misses },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(totals); i++)
		prometheus_total(out, &totals[i]);
}

void metrics_write(GString *out, const struct metrics *metrics)
{
	g_autoptr(GString) labels = g_string_new(NULL);

	prometheus_label(labels, "version", metrics->version);
	prometheus_family(out, "lockprof_build_info", "gauge", "Always 1.");
	prometheus_count(out, "lockprof_build_info", labels->str, 1);
	prometheus_label(g_string_truncate(labels, 0), "host", host_name());
	prometheus_family(out, "lockprof_host_info", "gauge", "Always 1.");
	prometheus_count(out, "lockprof_host_info", labels->str, 1);
	write_totals(out, metrics);
	write_thread_time(out, metrics);
	write_layers(out, metrics);
	write_lengths(out, metrics);
	write_locks(out, metrics->series_table);
	write_times(out, metrics->families, "lockprof_family_wait_seconds_total",
		    "Time that threads waited for this family of locks, or lock without one.");
	write_times(out, metrics->blocked, "lockprof_blocked_seconds_total",
		    "Time that jobs were held up by this, which is no lock.");
}
