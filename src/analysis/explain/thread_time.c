/*
 * The scheduler tells whether a thread ran, queued or slept, but not that it was waiting for a
 * lock. So each thread gets an account with both its usage and its waits, and its wait for locks is
 * moved out of the parts in which the scheduler saw it.
 */
#include "analysis/explain/thread_time.h"

#include "analysis/callers.h"
#include "analysis/sums.h"
#include "base/each.h"
#include "profile/traits.h"

/*
 * A program is idle if its busy threads are active for less than this part of the trace, and it
 * runs for less than this share of all CPUs' time. The second test keeps a large pool of threads
 * that are each mostly idle, but that fill the CPUs together, from passing for idle.
 */
#define IDLE_BUSY_PARTS 4
#define IDLE_CPU_TENTHS 7ULL

const char *const part_names[PART_COUNT] = { "running", "runqueue", "lock",   "io",
					     "idle",	"blocked",  "unknown" };
const char *const part_titles[PART_COUNT] = { "running", "run queue", "locks",	"I/O",
					      "idle",	 "blocked",   "unknown" };

struct account {
	struct thread_sum sum; /* first, so that others can read report->thread_sums as these */
	struct usage_row latest_usage; /* only its numbers stay valid once a filter is applied */
	uint64_t spent_ns[USE_COUNT];
	uint64_t lock_ns;
	uint64_t io_wait_ns; /* a part of that, which is a wait for the disk */
	uint64_t idle_wait_ns;
	uint64_t lock_sleeps;
	uint64_t idle_sleeps;
};

static void *key_of(const struct thread *thread)
{
	return GSIZE_TO_POINTER((uint64_t)thread->pid << 32 | thread->tid);
}

static struct account *account_of(const struct report *report, const struct thread *thread)
{
	struct account *account = g_hash_table_lookup(report->thread_sums, key_of(thread));

	if (!account) {
		account = g_new0(struct account, 1);
		account->sum = (struct thread_sum){ .pid = thread->pid, .tid = thread->tid };
		g_hash_table_insert(report->thread_sums, key_of(thread), account);
	}
	return account;
}

static void add_usage(struct report *report, const struct usage_row *row, GHashTable *places)
{
	struct account *account = account_of(report, row->thread);

	account->latest_usage = *row;
	account->sum.usage = &account->latest_usage;
	account->sum.quota_periods += row->quota_periods;
	account->sum.throttled_periods += row->throttled_periods;
	for (int use = 0; use < USE_COUNT; use++) {
		account->spent_ns[use] += row->spent_ns[use];
		account->sum.total_ns += row->spent_ns[use];
	}
	sums_add(places, row->io_stack, row->spent_ns[USE_IO]);
}

/* Books a row to its thread. If the thread is not known, returns the row's waiting for locks. */
static uint64_t add_wait(struct report *report, const struct lock *lock, const struct wait_row *row,
			 GHashTable *places)
{
	const struct wait_stats *stats = &row->stats;
	struct account *account;

	/* A task gives up its thread while it waits, so that time is no thread's. */
	if (lock_task_noun(lock))
		return 0;
	if (!row->thread->tid)
		return lock->info.idle ? 0 : stats->wait_ns;
	account = account_of(report, row->thread);
	/* Only the census saw this, so the scheduler has it as an ordinary sleep. */
	if (lock->info.is_blocking && !stats->contended && !stats->sleeps)
		return 0;
	if (lock_traits(&lock->info)->is_polled) {
		uint64_t napped_ns = MIN(stats->wait_ns, account->spent_ns[USE_PAUSE]);
		uint64_t slept_ns = MIN(stats->wait_ns - napped_ns, account->spent_ns[USE_ASLEEP]);

		if (!stats->sleeps) {
			account->spent_ns[USE_PAUSE] -= napped_ns;
			account->spent_ns[USE_ASLEEP] -= slept_ns;
			account->spent_ns[USE_WAIT_ASLEEP] += napped_ns + slept_ns;
		}
	}
	if (lock->info.idle) {
		account->idle_wait_ns += stats->wait_ns;
		account->idle_sleeps += stats->sleeps;
		return 0;
	}
	account->lock_ns += stats->wait_ns;
	account->lock_sleeps += lock->info.layer == LAYER_SPINLOCK ? 0 : stats->sleeps;
	if (lock_traits(&lock->info)->is_io) {
		account->io_wait_ns += stats->wait_ns;
		sums_add(places, row->stack, stats->wait_ns);
	}
	return 0;
}

/* Moves up to `ns` from one part to another, and returns how much it moved. */
static uint64_t move(uint64_t *parts_ns, enum part from, enum part to, uint64_t ns)
{
	ns = MIN(ns, parts_ns[from]);
	parts_ns[from] -= ns;
	parts_ns[to] += ns;
	return ns;
}

/*
 * Takes the wait for locks out of the parts that the scheduler saw it in. Each wake is followed by
 * about the same time in the run queue, whatever the wait was for. Returns what found no place.
 */
static uint64_t split_into_parts(struct account *account)
{
	const uint64_t *spent_ns = account->spent_ns;
	uint64_t *parts_ns = account->sum.parts_ns, left_ns = account->lock_ns;
	uint64_t waits_ns = account->lock_ns + account->idle_wait_ns;
	uint64_t off_ns = spent_ns[USE_WAIT_ASLEEP] + spent_ns[USE_WAIT_RUNQUEUE];
	uint64_t queued_ns = scale(spent_ns[USE_WAIT_RUNQUEUE], account->lock_sleeps,
				   account->lock_sleeps + account->idle_sleeps);

	parts_ns[PART_RUNNING] = spent_ns[USE_RUNNING];
	parts_ns[PART_RUNQUEUE] = spent_ns[USE_RUNQUEUE] + spent_ns[USE_WAIT_RUNQUEUE];
	parts_ns[PART_IO] = spent_ns[USE_IO];
	parts_ns[PART_IDLE] = spent_ns[USE_WAIT_ASLEEP];
	left_ns -= move(parts_ns, PART_RUNQUEUE, PART_LOCK, MIN(queued_ns, left_ns));

	/* A spinner is preempted as much as the rest of the thread's work is. */
	uint64_t spin_ns = MIN(left_ns, waits_ns - MIN(off_ns, waits_ns));
	uint64_t preempted_ns = scale(spin_ns, spent_ns[USE_RUNQUEUE],
				      spent_ns[USE_RUNQUEUE] + spent_ns[USE_RUNNING]);

	left_ns -= move(parts_ns, PART_RUNQUEUE, PART_LOCK, preempted_ns);
	left_ns -= move(parts_ns, PART_RUNNING, PART_LOCK, spin_ns - preempted_ns);
	left_ns -= move(parts_ns, PART_IDLE, PART_LOCK, left_ns);
	move(parts_ns, PART_LOCK, PART_IO, account->io_wait_ns);
	account->sum.pool_ns = parts_ns[PART_IDLE];
	account->sum.pause_ns = spent_ns[USE_PAUSE];
	parts_ns[PART_IDLE] += spent_ns[USE_PAUSE] + spent_ns[USE_ASLEEP] + spent_ns[USE_STOPPED];
	return left_ns;
}

/* Names the place with over half of the I/O, or returns NULL. `places` has the time by stack. */
static char *main_io_place(GHashTable *places, uint64_t io_ns)
{
	g_autoptr(GHashTable) sums = sums_by_text();
	GHashTableIter iterator;
	void *stack, *time;

	g_hash_table_iter_init(&iterator, places);
	while (g_hash_table_iter_next(&iterator, &stack, &time)) {
		struct callers callers = callers_of_activity(stack, LAYER_USER);
		g_autofree char *place = callers_join(&callers, 2);

		if (*place && sums_add(sums, g_strdup(place), GPOINTER_TO_SIZE(time)) > io_ns / 2)
			return g_steal_pointer(&place);
	}
	return NULL;
}

static void add_up(struct report *report, uint64_t unplaced_ns)
{
	struct thread_time *time = &report->thread_time;

	FOR_EACH_VALUE (struct account, account, report->thread_sums) {
		const struct thread_sum *sum = &account->sum;

		unplaced_ns += split_into_parts(account);
		time->total_ns += sum->total_ns;
		time->stopped_ns += account->spent_ns[USE_STOPPED];
		for (int part = 0; part < PART_COUNT; part++)
			time->parts_ns[part] += sum->parts_ns[part];
		if (sum->parts_ns[PART_IDLE] < sum->total_ns / 2)
			time->busy_ns += sum->total_ns - sum->parts_ns[PART_IDLE];
	}
	/* Waiting that no thread's account has room for was most likely spent asleep. */
	move(time->parts_ns, PART_IDLE, PART_LOCK, unplaced_ns);
	if (filter_has_threads(&report->view.filter))
		return;
	move(time->parts_ns, PART_IDLE, PART_BLOCKED, report->judged.blocked_ns);
	move(time->parts_ns, PART_IDLE, PART_UNKNOWN, report->judged.unknown_ns);
}

void thread_time_find(struct report *report)
{
	const struct profile *profile = report->profile;
	const struct filter *filter = &report->view.filter;
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
	uint64_t unplaced_ns = 0;

	report->thread_sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	FOR_EACH_POINTER (const struct usage_row, row, profile->usages)
		if (filter_passes_thread(filter, row->thread))
			add_usage(report, row, places);
	FOR_EACH_POINTER (const struct lock, lock, profile->locks)
		FOR_EACH_POINTER (const struct wait_row, row, lock->waits)
			if (filter_passes_thread(filter, row->thread))
				unplaced_ns += add_wait(report, lock, row, places);
	for (int layer = 0; !filter_has_threads(filter) && layer < LAYER_COUNT; layer++)
		unplaced_ns += profile->lost.layer_ns[layer];
	add_up(report, unplaced_ns);
	report->thread_time.io_place = main_io_place(places, report->thread_time.parts_ns[PART_IO]);
}

void thread_time_clear(struct report *report)
{
	g_hash_table_unref(report->thread_sums);
	g_free(report->thread_time.io_place);
}

const struct thread_sum *thread_time_of(const struct report *report, const struct thread *thread)
{
	const struct thread_sum *sum = g_hash_table_lookup(report->thread_sums, key_of(thread));

	return sum && sum->usage && thread->tid ? sum : NULL;
}

bool thread_time_fills_cpus(const struct report *report)
{
	const struct profile *profile = report->profile;

	return report->thread_time.parts_ns[PART_RUNNING] >=
	       scale(profile->duration_ns, profile->cpu_count * IDLE_CPU_TENTHS, 10);
}

bool thread_time_is_idle(const struct report *report)
{
	return report->thread_time.busy_ns < report->profile->duration_ns / IDLE_BUSY_PARTS &&
	       !thread_time_fills_cpus(report);
}
