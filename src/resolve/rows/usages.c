/*
 * The kernel side gives each thread's totals since it was first followed, at each scan and at its
 * exit. The last reading of each thread is kept here, and a row has the difference.
 */
#include "resolve/rows/usages.h"

#include "base/each.h"
#include "resolve/rows/by_id.h"

/* A thread's exit may be read before the scan that still had it alive. */
#define SCANS_REMEMBERED 2

struct last_reading {
	uint64_t task;
	uint64_t spent_ns[USE_COUNT];
	struct quota quota;
	uint32_t scans_since;
};

struct usages {
	GHashTable *last; /* a set of struct last_reading */
};

struct usages *usages_create(void)
{
	struct usages *usages = g_new(struct usages, 1);

	usages->last = by_id_create();
	return usages;
}

void usages_destroy(struct usages *usages)
{
	g_hash_table_unref(usages->last);
	g_free(usages);
}

static uint64_t total_ns(const void *spent_ns)
{
	uint64_t sum_ns = 0;

	for (int use = 0; use < USE_COUNT; use++)
		sum_ns += ((const uint64_t *)spent_ns)[use];
	return sum_ns;
}

/*
 * Gives the row the time since the last reading, and returns false if there is none. A sleep under
 * way may turn out to be of another kind, so the parts are capped to add up to the whole.
 */
static bool subtract(struct usage_row *row, const struct usage *reading, struct last_reading *last)
{
	uint64_t before_ns = total_ns(last->spent_ns), left_ns = total_ns(reading->spent_ns);

	if (left_ns <= before_ns)
		return false;
	left_ns -= before_ns;
	for (int use = 0; use < USE_COUNT; use++) {
		uint64_t more_ns =
			reading->spent_ns[use] - MIN(last->spent_ns[use], reading->spent_ns[use]);

		row->spent_ns[use] = MIN(more_ns, left_ns);
		left_ns -= row->spent_ns[use];
		last->spent_ns[use] = reading->spent_ns[use];
	}
	return true;
}

static void subtract_periods(struct usage_row *row, struct quota now, struct quota *last)
{
	row->quota_periods = now.periods - MIN(last->periods, now.periods);
	row->throttled_periods =
		now.throttled_periods - MIN(last->throttled_periods, now.throttled_periods);
	*last = now;
}

/* Threads that sleep through a slice share one row for their process, as there may be thousands. */
static const struct thread *any_of_its_process(struct profile *profile, const struct thread *thread)
{
	struct thread any = *thread;

	any.tid = 0;
	any.comm = any.process;
	return profile_thread(profile, &any);
}

void usages_add(struct usages *usages, struct resolver *resolver, const struct usage *reading)
{
	struct last_reading *last = by_id_get(usages->last, reading->task, sizeof(*last));
	struct usage_row row = { .cpus = reading->cpus,
				 .cpu_set = reading->cpu_set,
				 .quota_millicpus = reading->quota.millicpus };
	/* The kernel side keeps these ids, so they stay in use even in a slice with no I/O. */
	bool has_user_stack = catalog_stack(resolver->catalog, reading->io_stacks.user);
	bool has_kernel_stack = catalog_stack(resolver->catalog, reading->io_stacks.kernel);

	last->scans_since = 0;
	if (!subtract(&row, reading, last))
		return;
	subtract_periods(&row, reading->quota, &last->quota);
	row.thread = resolver_thread(resolver, reading->thread);
	if (row.spent_ns[USE_ASLEEP] == total_ns(row.spent_ns))
		row.thread = any_of_its_process(resolver->profile, row.thread);
	row.io_stack =
		row.spent_ns[USE_IO]
			? resolver_stack(resolver, has_user_stack ? reading->io_stacks.user : 0,
					 has_kernel_stack ? reading->io_stacks.kernel : 0)
			: resolver_stack(resolver, 0, 0);
	profile_add_usage(resolver->profile, &row);
}

static gboolean is_gone(void *key, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *unused)
{
	return ((struct last_reading *)key)->scans_since++ > SCANS_REMEMBERED;
}

void usages_add_scan(struct usages *usages, struct resolver *resolver, const struct scan *scan)
{
	FOR_EACH (const struct thread_snapshot, snapshot, scan->snapshots)
		if (snapshot->usage.task)
			usages_add(usages, resolver, &snapshot->usage);
	g_hash_table_foreach_remove(usages->last, is_gone, NULL);
}
