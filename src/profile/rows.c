/*
 * A profile's rows. One table for each kind serves all locks, so that a lock costs no table of its
 * own: an entry is a row followed by the lock that it belongs to.
 */
#include "base/arithmetic.h"
#include "bpf/abi/bucket.h"
#include "profile/index.h"
#include "profile/profile.h"

struct wait_entry {
	struct wait_row row;
	const struct lock *lock;
};

struct hold_entry {
	struct hold_row row;
	const struct lock *lock;
	uint32_t bucket; /* of the row's mean length, which stays in it as like rows are added */
};

struct activity_entry {
	struct activity_row row;
	const struct lock *lock;
};

struct timed_hold_entry {
	struct timed_hold_row row;
	const struct lock *lock;
};

static uint64_t place_hash(const void *owner, const struct thread *thread,
			   const struct stack *stack)
{
	return index_hash_pointer(index_hash_pointer(index_hash_pointer(0, owner), thread), stack);
}

static guint wait_hash(const void *key)
{
	const struct wait_entry *entry = key;

	return place_hash(entry->lock, entry->row.thread, entry->row.stack);
}

static gboolean wait_equal(const void *left, const void *right)
{
	const struct wait_entry *a = left, *b = right;

	return a->lock == b->lock && a->row.thread == b->row.thread &&
	       a->row.stack == b->row.stack && a->row.access == b->row.access &&
	       a->row.retaken == b->row.retaken && a->row.failed == b->row.failed;
}

static void wait_destroy(void *data)
{
	struct wait_entry *entry = data;

	wait_stats_clear(&entry->row.stats);
	g_free(entry);
}

static guint hold_hash(const void *key)
{
	const struct hold_entry *entry = key;

	return place_hash(entry->lock, entry->row.thread, entry->row.stack);
}

static gboolean hold_equal(const void *left, const void *right)
{
	const struct hold_entry *a = left, *b = right;

	return a->lock == b->lock && a->row.thread == b->row.thread &&
	       a->row.stack == b->row.stack && a->row.evidence == b->row.evidence &&
	       a->row.access == b->row.access && a->bucket == b->bucket;
}

static guint activity_hash(const void *key)
{
	const struct activity_entry *entry = key;

	return index_hash_pointer(place_hash(entry->lock, entry->row.thread, entry->row.stack),
				  entry->row.blocked_on);
}

static gboolean activity_equal(const void *left, const void *right)
{
	const struct activity_entry *a = left, *b = right;

	return a->lock == b->lock && a->row.thread == b->row.thread &&
	       a->row.stack == b->row.stack && a->row.blocked_on == b->row.blocked_on &&
	       a->row.state == b->row.state;
}

static guint timed_hold_hash(const void *key)
{
	const struct timed_hold_entry *entry = key;

	return place_hash(entry->lock, entry->row.thread, entry->row.stack);
}

static gboolean timed_hold_equal(const void *left, const void *right)
{
	const struct timed_hold_entry *a = left, *b = right;

	return a->lock == b->lock && a->row.thread == b->row.thread &&
	       a->row.stack == b->row.stack && a->row.is_read == b->row.is_read &&
	       a->row.end == b->row.end;
}

static void timed_hold_destroy(void *data)
{
	struct timed_hold_entry *entry = data;

	hold_stats_clear(&entry->row.stats);
	g_free(entry);
}

static guint time_hash(const void *key)
{
	const struct time_row *row = key;

	return index_hash_pointer(place_hash(row->waker, row->thread, row->stack),
				  row->waker_stack);
}

static gboolean time_equal(const void *left, const void *right)
{
	const struct time_row *a = left, *b = right;

	return a->thread == b->thread && a->stack == b->stack && a->reason == b->reason &&
	       a->state == b->state && a->waker == b->waker && a->waker_stack == b->waker_stack;
}

static guint usage_hash(const void *key)
{
	const struct usage_row *row = key;

	return place_hash(NULL, row->thread, row->io_stack);
}

static gboolean usage_equal(const void *left, const void *right)
{
	const struct usage_row *a = left, *b = right;

	return a->thread == b->thread && a->io_stack == b->io_stack && a->cpus == b->cpus &&
	       a->cpu_set == b->cpu_set && a->quota_millicpus == b->quota_millicpus;
}

void index_create_row_tables(struct profile_index *index)
{
	index->waits = g_hash_table_new_full(wait_hash, wait_equal, wait_destroy, NULL);
	index->holds = g_hash_table_new_full(hold_hash, hold_equal, g_free, NULL);
	index->activities = g_hash_table_new_full(activity_hash, activity_equal, g_free, NULL);
	index->timed_holds =
		g_hash_table_new_full(timed_hold_hash, timed_hold_equal, timed_hold_destroy, NULL);
	index->times = g_hash_table_new_full(time_hash, time_equal, g_free, NULL);
	index->usages = g_hash_table_new_full(usage_hash, usage_equal, g_free, NULL);
}

/* The entry with the key of `empty`; if there is none, a copy joins the table and the list. */
static void *find_or_start(GHashTable *table, GPtrArray *list, const void *empty, size_t size_bytes)
{
	void *entry = g_hash_table_lookup(table, empty);

	if (!entry) {
		entry = g_memdup2(empty, size_bytes);
		g_hash_table_add(table, entry);
		g_ptr_array_add(list, entry);
	}
	return entry;
}

void profile_add_wait(struct profile *profile, struct lock *lock, const struct wait_row *row)
{
	struct wait_entry empty = { *row, lock };

	empty.row.stats = (struct wait_stats){ 0 };

	struct wait_row *sum =
		find_or_start(profile->index->waits, lock->waits, &empty, sizeof(empty));

	wait_stats_add(&sum->stats, &row->stats);
}

void profile_add_hold(struct profile *profile, struct lock *lock, const struct hold_row *row)
{
	uint32_t bucket = row->count ? bucket_of_hold(row->held_ns / row->count) : BUCKET_COUNT;
	struct hold_entry empty = { *row, lock, bucket };

	empty.row.blame_ns = empty.row.held_ns = empty.row.count = 0;

	struct hold_row *sum =
		find_or_start(profile->index->holds, lock->holds, &empty, sizeof(empty));

	sum->blame_ns += row->blame_ns;
	sum->held_ns += row->held_ns;
	sum->count += row->count;
}

void profile_add_activity(struct profile *profile, struct lock *lock,
			  const struct activity_row *row)
{
	struct activity_entry empty = { *row, lock };

	empty.row.blame_ns = 0;

	struct activity_row *sum =
		find_or_start(profile->index->activities, lock->activities, &empty, sizeof(empty));

	sum->blame_ns += row->blame_ns;
}

void profile_add_timed_hold(struct profile *profile, struct lock *lock,
			    const struct timed_hold_row *row)
{
	struct timed_hold_entry empty = { *row, lock };

	empty.row.stats = (struct hold_stats){ 0 };

	struct timed_hold_row *sum = find_or_start(profile->index->timed_holds, lock->timed_holds,
						   &empty, sizeof(empty));

	hold_stats_add(&sum->stats, &row->stats);
}

void profile_add_time(struct profile *profile, const struct time_row *row)
{
	struct time_row empty = *row;

	empty.reason = profile_string(profile, row->reason); /* callers pass literals */
	empty.time_ns = empty.runqueue_ns = empty.count = 0;

	struct time_row *sum =
		find_or_start(profile->index->times, profile->times, &empty, sizeof(empty));

	sum->time_ns += row->time_ns;
	sum->runqueue_ns += row->runqueue_ns;
	sum->count += row->count;
}

void profile_add_usage(struct profile *profile, const struct usage_row *row)
{
	struct usage_row empty = *row;

	memset(empty.spent_ns, 0, sizeof(empty.spent_ns));
	empty.quota_periods = empty.throttled_periods = 0;

	struct usage_row *sum =
		find_or_start(profile->index->usages, profile->usages, &empty, sizeof(empty));

	for (int use = 0; use < USE_COUNT; use++)
		sum->spent_ns[use] += row->spent_ns[use];
	sum->quota_periods += row->quota_periods;
	sum->throttled_periods += row->throttled_periods;
}

static int longest_first(const void *left, const void *right)
{
	const struct long_wait *a = left, *b = right;

	return descending(a->wait_ns, b->wait_ns);
}

void profile_add_long_wait(struct profile *profile, const struct long_wait *wait)
{
	g_array_append_vals(profile->long_waits, wait, 1);
	if (profile->long_waits->len == 2 * LONG_WAITS_KEPT) {
		g_array_sort(profile->long_waits, longest_first);
		g_array_set_size(profile->long_waits, LONG_WAITS_KEPT);
	}
}
