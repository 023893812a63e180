#include "profile/trim.h"

#include "base/arithmetic.h"
#include "profile/copy.h"
#include "profile/index.h"

enum sacrifice {
	SACRIFICE_THREADS,
	SACRIFICE_STACKS,
	SACRIFICE_HOLDERS,
	SACRIFICE_ROWS
};

/* Keeps the rows above a size, and as many of just that size as there is room for. */
struct sieve {
	uint64_t least_ns;
	uint32_t room_for_least;
	enum sacrifice sacrifice; /* of the others */
	struct profile *from;
	struct profile *into;
	struct copier *copier;
};

static void add_size(GArray *sizes, uint64_t time_ns)
{
	g_array_append_val(sizes, time_ns);
}

/* Threads that only sleep are the first to share a row. */
static uint64_t usage_size_ns(const struct usage_row *row)
{
	return row->spent_ns[USE_RUNNING] + row->spent_ns[USE_IO];
}

static GArray *row_sizes(const struct profile *profile, enum sacrifice sacrifice)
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
		for (guint i = 0; i < lock->timed_holds->len; i++)
			add_size(sizes, ((struct timed_hold_row *)lock->timed_holds->pdata[i])
						->stats.total_ns);
	}
	for (guint i = 0; i < profile->times->len; i++)
		add_size(sizes, ((struct time_row *)profile->times->pdata[i])->time_ns);
	for (guint i = 0; sacrifice != SACRIFICE_ROWS && i < profile->usages->len; i++)
		add_size(sizes, usage_size_ns(profile->usages->pdata[i]));
	return sizes;
}

static int largest_first(const void *left, const void *right)
{
	return descending(*(const uint64_t *)left, *(const uint64_t *)right);
}

static struct sieve sieve_for(GArray *sizes, uint32_t kept)
{
	struct sieve sieve = { 0 };

	if (sizes->len < kept)
		return (struct sieve){ .room_for_least = kept };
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

/* Makes a row's key coarser, if it is a small one. False if it is to be dropped. */
static bool sift(struct sieve *sieve, enum sacrifice dropped_at, uint64_t time_ns,
		 const struct thread **thread, const struct stack **stack)
{
	struct thread any = **thread;

	if (keeps(sieve, time_ns))
		return true;
	if (sieve->sacrifice >= dropped_at)
		return false;
	any.tid = 0;
	any.comm = any.process;
	*thread = profile_thread(sieve->from, &any);
	if (sieve->sacrifice >= SACRIFICE_STACKS && (*stack)->depth) {
		*stack = profile_stack(sieve->from, NULL, 0);
		sieve->into->lost.stacks++;
	}
	return true;
}

/* A lock is copied only if one of its rows is. */
static struct lock *counterpart(struct copier *copier, const struct lock *lock, struct lock **copy)
{
	if (!*copy)
		*copy = copier_lock(copier, lock);
	return *copy;
}

static void sift_lock(struct sieve *sieve, const struct lock *lock)
{
	struct copier *copier = sieve->copier;
	struct lost *lost = &sieve->into->lost;
	struct lock *copy = NULL;

	for (guint i = 0; i < lock->waits->len; i++) {
		struct wait_row row = *(struct wait_row *)lock->waits->pdata[i];

		if (sift(sieve, SACRIFICE_ROWS, row.stats.wait_ns, &row.thread, &row.stack)) {
			copier_add_wait(copier, counterpart(copier, lock, &copy), &row);
			continue;
		}
		lost->events += row.stats.contended;
		lost->wait_ns += row.stats.wait_ns;
		lost->layer_ns[lock->info.layer] += lock->info.idle ? 0 : row.stats.wait_ns;
	}
	for (guint i = 0; i < lock->holds->len; i++) {
		struct hold_row row = *(struct hold_row *)lock->holds->pdata[i];

		if (sift(sieve, SACRIFICE_HOLDERS, row.blame_ns, &row.thread, &row.stack))
			copier_add_hold(copier, counterpart(copier, lock, &copy), &row);
	}
	for (guint i = 0; i < lock->activities->len; i++) {
		struct activity_row row = *(struct activity_row *)lock->activities->pdata[i];

		if (sift(sieve, SACRIFICE_HOLDERS, row.blame_ns, &row.thread, &row.stack))
			copier_add_activity(copier, counterpart(copier, lock, &copy), &row);
	}
	for (guint i = 0; i < lock->timed_holds->len; i++) {
		struct timed_hold_row row = *(struct timed_hold_row *)lock->timed_holds->pdata[i];

		if (sift(sieve, SACRIFICE_HOLDERS, row.stats.total_ns, &row.thread, &row.stack))
			copier_add_timed_hold(copier, counterpart(copier, lock, &copy), &row);
		else
			lost->events += row.stats.count;
	}
}

static void sift_time(struct sieve *sieve, struct time_row row)
{
	if (sift(sieve, SACRIFICE_ROWS, row.time_ns, &row.thread, &row.stack)) {
		copier_add_time(sieve->copier, &row);
	} else {
		sieve->into->lost.events += row.count;
		sieve->into->lost.wait_ns += row.time_ns;
	}
}

/* Threads' time is never lost: before any wait is, it no longer says whose it is. */
static void sift_usage(struct sieve *sieve, struct usage_row row)
{
	static const struct thread anyone = { .comm = "[unknown]", .process = "[unknown]" };

	if (sieve->sacrifice != SACRIFICE_ROWS) {
		sift(sieve, SACRIFICE_ROWS, usage_size_ns(&row), &row.thread, &row.io_stack);
	} else {
		row.thread = profile_thread(sieve->from, &anyone);
		row.io_stack = profile_stack(sieve->from, NULL, 0);
		row.cpus = row.cpu_set = row.quota_millicpus = 0;
	}
	copier_add_usage(sieve->copier, &row);
}

static struct profile *shrink(struct profile *profile, uint32_t kept, enum sacrifice sacrifice)
{
	g_autoptr(GArray) sizes = row_sizes(profile, sacrifice);
	g_autoptr(GPtrArray) no_usages = g_ptr_array_new();
	struct sieve sieve = sieve_for(sizes, kept);
	struct profile summary = *profile;

	summary.usages = no_usages;
	sieve.sacrifice = sacrifice;
	sieve.from = profile;
	sieve.into = profile_create(profile->mode);
	sieve.copier = copier_create(sieve.into);
	copier_add_summary(sieve.copier, &summary);
	copier_add_long_waits(sieve.copier, profile);
	for (guint i = 0; i < profile->locks->len; i++)
		sift_lock(&sieve, profile->locks->pdata[i]);
	for (guint i = 0; i < profile->times->len; i++)
		sift_time(&sieve, *(struct time_row *)profile->times->pdata[i]);
	for (guint i = 0; i < profile->usages->len; i++)
		sift_usage(&sieve, *(struct usage_row *)profile->usages->pdata[i]);
	copier_destroy(sieve.copier);
	profile_destroy(profile);
	return sieve.into;
}

size_t profile_count_rows(const struct profile *profile)
{
	const struct profile_index *index = profile->index;

	return (size_t)g_hash_table_size(index->waits) + g_hash_table_size(index->holds) +
	       g_hash_table_size(index->activities) + g_hash_table_size(index->times) +
	       g_hash_table_size(index->usages) + g_hash_table_size(index->timed_holds);
}

struct profile *profile_trim(struct profile *profile, uint32_t max_rows)
{
	uint32_t goal = max_rows - max_rows / 4;

	if (profile_count_rows(profile) <= max_rows)
		return profile;
	/* The last step leaves room for one row of usage that is nobody's. */
	for (enum sacrifice sacrifice = 0; profile_count_rows(profile) > goal; sacrifice++)
		profile = shrink(profile,
				 sacrifice == SACRIFICE_ROWS ? goal - !!profile->usages->len
							     : max_rows / 4,
				 sacrifice);
	profile_warn(profile,
		     "there were over %u rows, so the smallest were merged across threads, or "
		     "lost; raise --max-entries to keep them",
		     max_rows);
	return profile;
}
