#include "profile/trim.h"

#include "profile/copy.h"

/* Keeps the rows above a size, and as many of just that size as there is room for. */
struct sieve {
	uint64_t least_ns;
	uint32_t room_for_least;
};

static void add_size(GArray *sizes, uint64_t time_ns)
{
	g_array_append_val(sizes, time_ns);
}

static GArray *row_sizes(const struct profile *profile)
{
	GArray *sizes = g_array_new(false, false, sizeof(uint64_t));

	for (guint l = 0; l < profile->locks->len; l++) {
		const struct lock *lock = profile->locks->pdata[l];

		for (guint i = 0; i < lock->waits->len; i++)
			add_size(sizes, ((struct wait_row *)lock->waits->pdata[i])->stats.wait_ns);
		for (guint i = 0; i < lock->holds->len; i++)
			add_size(sizes, ((struct hold_row *)lock->holds->pdata[i])->blame_ns);
		for (guint i = 0; i < lock->activities->len; i++)
			add_size(sizes,
				 ((struct activity_row *)lock->activities->pdata[i])->blame_ns);
	}
	for (guint i = 0; i < profile->times->len; i++)
		add_size(sizes, ((struct time_row *)profile->times->pdata[i])->time_ns);
	return sizes;
}

static int largest_first(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a < b) - (a > b);
}

static struct sieve sieve_for(GArray *sizes, uint32_t kept)
{
	struct sieve sieve = { 0 };

	g_array_sort(sizes, largest_first);
	sieve.least_ns = g_array_index(sizes, uint64_t, kept - 1);
	while (kept && g_array_index(sizes, uint64_t, --kept) == sieve.least_ns)
		sieve.room_for_least++;
	return sieve;
}

static bool keeps(struct sieve *sieve, uint64_t time_ns)
{
	if (time_ns != sieve->least_ns || !sieve->room_for_least)
		return time_ns > sieve->least_ns;
	sieve->room_for_least--;
	return true;
}

static void sift_lock(struct copier *copier, struct sieve *sieve, const struct lock *lock,
		      struct lost *lost)
{
	for (guint i = 0; i < lock->waits->len; i++) {
		const struct wait_row *row = lock->waits->pdata[i];

		if (keeps(sieve, row->stats.wait_ns)) {
			copier_add_wait(copier, copier_lock(copier, lock), row);
			continue;
		}
		lost->events += row->stats.contended;
		lost->wait_ns += row->stats.wait_ns;
		lost->layer_ns[lock->info.layer] += lock->info.idle ? 0 : row->stats.wait_ns;
	}
	for (guint i = 0; i < lock->holds->len; i++)
		if (keeps(sieve, ((struct hold_row *)lock->holds->pdata[i])->blame_ns))
			copier_add_hold(copier, copier_lock(copier, lock), lock->holds->pdata[i]);
	for (guint i = 0; i < lock->activities->len; i++)
		if (keeps(sieve, ((struct activity_row *)lock->activities->pdata[i])->blame_ns))
			copier_add_activity(copier, copier_lock(copier, lock),
					    lock->activities->pdata[i]);
}

struct profile *profile_trim(struct profile *profile, uint32_t max_rows)
{
	g_autoptr(GArray) sizes = row_sizes(profile);

	if (sizes->len <= max_rows)
		return profile;

	struct sieve sieve = sieve_for(sizes, max_rows - max_rows / 4);
	struct profile *trimmed = profile_create(profile->mode);
	struct copier *copier = copier_create(trimmed);

	copier_add_summary(copier, profile);
	copier_add_long_waits(copier, profile);
	for (guint i = 0; i < profile->locks->len; i++)
		sift_lock(copier, &sieve, profile->locks->pdata[i], &trimmed->lost);
	for (guint i = 0; i < profile->times->len; i++) {
		const struct time_row *row = profile->times->pdata[i];

		if (keeps(&sieve, row->time_ns)) {
			copier_add_time(copier, row);
		} else {
			trimmed->lost.events += row->count;
			trimmed->lost.wait_ns += row->time_ns;
		}
	}
	copier_destroy(copier);
	profile_destroy(profile);
	return trimmed;
}
