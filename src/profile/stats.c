/* Adds up the statistics of waits and of holds, with their sparse histograms. */
#include <string.h>

#include "profile/profile.h"

void histogram_add(struct histogram *histogram, uint32_t bucket, int64_t count)
{
	uint32_t at = histogram->length;

	if (!count)
		return;
	while (at && histogram->bins[at - 1].bucket > bucket)
		at--;
	if (at && histogram->bins[at - 1].bucket == bucket) {
		histogram->bins[at - 1].count += count;
		return;
	}
	histogram->bins = g_renew(struct histogram_bin, histogram->bins, histogram->length + 1);
	memmove(&histogram->bins[at + 1], &histogram->bins[at],
		(histogram->length - at) * sizeof(*histogram->bins));
	histogram->bins[at] = (struct histogram_bin){ bucket, count };
	histogram->length++;
}

void histogram_merge(struct histogram *sum, const struct histogram *more)
{
	for (uint32_t i = 0; i < more->length; i++)
		histogram_add(sum, more->bins[i].bucket, more->bins[i].count);
}

void wait_stats_add(struct wait_stats *sum, const struct wait_stats *more)
{
	sum->wait_ns += more->wait_ns;
	sum->max_ns = MAX(sum->max_ns, more->max_ns);
	sum->contended += more->contended;
	sum->sleeps += more->sleeps;
	sum->retries += more->retries;
	sum->failed += more->failed;
	sum->in_progress += more->in_progress;
	sum->estimated_ns += more->estimated_ns;
	sum->wakeup_ns += more->wakeup_ns;
	sum->variance_us2 += more->variance_us2;
	histogram_merge(&sum->histogram, &more->histogram);
}

void wait_stats_clear(struct wait_stats *stats)
{
	g_free(stats->histogram.bins);
	*stats = (struct wait_stats){ 0 };
}

void hold_stats_add(struct hold_stats *sum, const struct hold_stats *more)
{
	sum->total_ns += more->total_ns;
	sum->covered_ns += more->covered_ns;
	sum->max_ns = MAX(sum->max_ns, more->max_ns);
	sum->count += more->count;
	sum->waited += more->waited;
	histogram_merge(&sum->histogram, &more->histogram);
}

void hold_stats_clear(struct hold_stats *stats)
{
	g_free(stats->histogram.bins);
	*stats = (struct hold_stats){ 0 };
}
