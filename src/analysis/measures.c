#include "analysis/measures.h"

#include "bpf/bucket.h"

const char *const sort_key_names[SORT_KEY_COUNT] = {
	"wait_total", "wait_max", "wait_avg", "wait_p99", "contended", "gain",
};

uint64_t measures_percentile_ns(const struct histogram *histogram, uint64_t max_ns,
				unsigned percent)
{
	uint64_t total = 0, seen = 0;

	for (uint32_t i = 0; i < histogram->length; i++)
		total += MAX(histogram->bins[i].count, 0);
	/* Among so few, it is the longest, which is known exactly. */
	if (total && total <= 99 / (100 - percent))
		return max_ns;
	for (uint32_t i = 0; total && i < histogram->length; i++) {
		uint32_t bucket = MIN(histogram->bins[i].bucket, BUCKET_COUNT - 1);

		seen += MAX(histogram->bins[i].count, 0);
		if (scale(seen, 100, total) < percent)
			continue;

		uint64_t floor_ns = bucket_floor_ns(bucket);
		uint64_t middle_ns = floor_ns + (bucket_floor_ns(bucket + 1) - floor_ns) / 2;

		return MIN(middle_ns, max_ns);
	}
	return 0;
}

void measures_derive(struct report_lock *entry, const struct profile *profile)
{
	struct wait_stats *stats = &entry->stats;

	stats->estimated_ns = MIN(stats->estimated_ns, stats->wait_ns);
	entry->estimated = profile->rested_ns || stats->estimated_ns > stats->wait_ns / 2;
	/* Sampled time has no count of acquisitions, so it has no place in their average. */
	entry->avg_ns = scale(stats->wait_ns - stats->estimated_ns, 1, stats->contended);
	entry->p50_ns = measures_percentile_ns(&stats->histogram, stats->max_ns, 50);
	entry->p99_ns = measures_percentile_ns(&stats->histogram, stats->max_ns, 99);
}

static uint64_t sort_value(const struct report_lock *entry, enum sort_key key)
{
	const uint64_t values[SORT_KEY_COUNT] = {
		[SORT_TOTAL] = entry->stats.wait_ns,
		[SORT_MAX] = entry->stats.max_ns,
		[SORT_AVG] = entry->avg_ns,
		[SORT_P99] = entry->p99_ns,
		[SORT_CONTENDED] = entry->stats.contended,
		[SORT_GAIN] = entry->gain.factor * 1000,
	};

	return values[key];
}

int measures_compare(const struct report_lock *a, const struct report_lock *b, enum sort_key key)
{
	int order = descending(sort_value(a, key), sort_value(b, key));

	return order ? order : descending(a->stats.wait_ns, b->stats.wait_ns);
}
