/* Sums of waits, and their histograms. */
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
	for (uint32_t i = 0; i < more->histogram.length; i++) {
		const struct histogram_bin *bin = &more->histogram.bins[i];

		histogram_add(&sum->histogram, bin->bucket, bin->count);
	}
}

void wait_stats_clear(struct wait_stats *stats)
{
	g_free(stats->histogram.bins);
	*stats = (struct wait_stats){ 0 };
}
