/*
 * Usage: scenes FOLDER
 *
 * Writes recordings whose every figure is set here, so that test_page.py needs no trace and no
 * timing. Each slice lasts 100 ms.
 */
#include "store/recording.h"
#include "tests/unit/builder.h"

#define SLICE_NS (100 * MS)
#define EPOCH_NS (1700000000 * SECOND) /* 2023-11-14 22:13:20 UTC */
#define SCOPES                                                                                     \
	"acme::storage::engine::replication::internal::detail::version_two::partitioning::"        \
	"write_ahead::compaction::ShardedColumnFamilyTable::"

struct scene {
	const char *name;
	enum mode mode;
	uint32_t slice_count;
	uint32_t event; /* the slice in which something begins */
	uint64_t epoch_ns;
	void (*fill)(struct profile *slice, int64_t since_event);
};

/* Without a `holder`, none was seen. */
static void add_long_wait(struct profile *slice, const struct lock *lock, uint32_t tid,
			  const char *stack, uint64_t begin_ns, uint64_t wait_ns,
			  const char *holder)
{
	struct long_wait wait = { thread_of(slice, tid), stack_of(slice, stack), lock, begin_ns,
				  .wait_ns = wait_ns };

	if (holder)
		wait.holders[0] = (struct wait_holder){ thread_of(slice, 102),
							stack_of(slice, holder), wait_ns };
	profile_add_long_wait(slice, &wait);
}

static void add_calm(struct profile *slice, int64_t since_event)
{
	struct lock *wal = mutex_of(slice, "wal_lock");

	(void)since_event;
	add_waits(slice, wal, "append", 50, 2 * MS);
	add_holds(slice, wal, "refresh", 100 * MS, 2 * MS);
	add_activity(slice, wal, HOLDER_IO, "~fsync refresh", NULL, 100 * MS);
	add_long_wait(slice, wal, 101, "append", slice->start_ns + 50 * MS, 2 * MS, "refresh");
}

static void add_long_names(struct profile *slice)
{
	struct lock *table = mutex_of(slice, SCOPES "rows_mutex");
	const char *waiter = SCOPES "insert_row " SCOPES "apply_batch";
	const char *holder = SCOPES "flush_rows " SCOPES "run_flusher";

	add_waits(slice, table, waiter, 1, 30 * MS);
	add_holds(slice, table, holder, 29990 * US, 3 * MS);
	add_activity(slice, table, HOLDER_PREEMPTED, holder, NULL, 29990 * US);
	add_long_wait(slice, table, 107, waiter, slice->start_ns, 30 * MS, holder);
	profile_add_timed_hold(
		slice, table,
		&(struct timed_hold_row){ .thread = thread_of(slice, 102),
					  .stack = stack_of(slice, holder),
					  .stats = { 30 * MS, 30 * MS, 30 * MS, .count = 1 } });
}

/*
 * Four threads wait out a hold of 225 ms by snapshot. As with any lock that records no owner, its
 * blame comes with the release, two slices after it began. Over the whole trace refresh has more.
 */
static void add_spike(struct profile *slice, int64_t since_event)
{
	struct lock *wal = mutex_of(slice, "wal_lock");

	slice->has_holds = true;
	if (since_event == -7)
		add_long_names(slice);
	if (since_event == 0 || since_event == 1)
		add_waits(slice, wal, "commit", 4, SLICE_NS);
	else
		add_calm(slice, since_event);
	if (since_event != 2)
		return;
	add_waits(slice, wal, "commit", 4, 25 * MS);
	add_holds(slice, wal, "snapshot", 900 * MS, 225 * MS);
	for (uint32_t tid = 103; tid < 107; tid++)
		add_long_wait(slice, wal, tid, "commit", slice->start_ns - 2 * SLICE_NS, 225 * MS,
			      "snapshot");
}

/* A thread waits from the event to the end of the third slice after it. No holder is blamed. */
static struct stuck_thread add_hang(struct profile *slice, int64_t since_event, uint32_t tid,
				    const char *stack, const char *name, uint32_t owner)
{
	struct lock *lock = mutex_of(slice, name);

	if (since_event >= 0)
		add_waits(slice, lock, stack, 1, SLICE_NS);
	if (since_event == 3)
		add_long_wait(slice, lock, tid, stack, slice->start_ns - 3 * SLICE_NS, 4 * SLICE_NS,
			      NULL);
	return (struct stuck_thread){ thread_of(slice, tid), stack_of(slice, stack), lock, owner };
}

static void add_deadlock(struct profile *slice, int64_t since_event)
{
	struct stuck_thread threads[] = {
		add_hang(slice, since_event, 101, "debit", "account_a", 102),
		add_hang(slice, since_event, 102, "credit", "account_b", 101),
	};

	if (since_event == 3)
		profile_add_deadlock(slice, DEADLOCK_CYCLE, threads, 2);
}

/* Before it hangs, the thread has waited for 1 ms, when the lock had some other owner. */
static void add_dead_owner(struct profile *slice, int64_t since_event)
{
	struct stuck_thread thread = add_hang(slice, since_event, 101, "debit", "account_a", 109);

	if (since_event == -1) {
		add_waits(slice, mutex_of(slice, "account_a"), "debit", 1, MS);
		add_long_wait(slice, thread.waits_for, 101, "debit", slice->start_ns, MS, NULL);
	}
	if (since_event == 3)
		profile_add_deadlock(slice, DEADLOCK_OWNER_EXITED, &thread, 1);
}

static void add_other_lock(struct profile *slice, int64_t since_event)
{
	(void)since_event;
	add_waits(slice, mutex_of(slice, "index_lock"), "look_up", 10, 2 * MS);
}

/* From the event on, the disk takes a quarter of the time, and the rest becomes idle. */
static void add_sleeps(struct profile *slice, int64_t since_event)
{
	add_time(slice, 100, "idle", "~pthread_join main", SLICE_NS);
	add_time(slice, 101, "io", "~fsync save_order", since_event < 0 ? 40 * MS : 10 * MS);
	if (since_event >= 0)
		add_time(slice, 101, "idle", "~pthread_cond_wait next_order", 60 * MS);
}

static void add_tiers(struct profile *slice, int64_t since_event)
{
	const struct scripted_step steps[] = {
		{ 2, 1, LINK_PROCESS, SEEN_UNANSWERED, "stock", 700, .threads = 2 },
		{ 3, 1, LINK_WORKER, SEEN_LOCK, "stock", 700, "reserve handle_request main",
		  "shelf_lock", .threads = 2 },
		{ 4, 3, LINK_SUSPECT, SEEN_FULL, "stock", 700, "~write audit reserve main",
		  .threads = 1 },
		{ 5, 4, LINK_PROCESS, SEEN_UNANSWERED, "<b>ship</b>", 900, .threads = 1 },
		{ 6, 4, LINK_PEER, SEEN_TIMER, "<b>ship</b>", 900, "~nanosleep back_off main",
		  .threads = 1 },
	};

	(void)since_event;
	add_hung_replies(slice);
	for (size_t i = 0; i < G_N_ELEMENTS(steps); i++)
		add_step(slice, steps[i]);
}

static const struct scene scenes[] = {
	{ "tiers", MODE_LOCKS, 20, 0, EPOCH_NS, add_tiers },
	{ "spike", MODE_LOCKS, 20, 10, EPOCH_NS, add_spike },
	{ "long_spike", MODE_LOCKS, 300, 204, EPOCH_NS, add_spike },
	{ "calm", MODE_LOCKS, 10, 0, EPOCH_NS - 3600 * SECOND, add_calm },
	{ "other_lock", MODE_LOCKS, 10, 0, EPOCH_NS, add_other_lock },
	{ "deadlock", MODE_LOCKS, 5, 1, EPOCH_NS, add_deadlock },
	{ "dead_owner", MODE_LOCKS, 5, 1, EPOCH_NS, add_dead_owner },
	{ "slow_disk", MODE_OFFCPU, 5, 5, EPOCH_NS, add_sleeps },
	{ "fast_disk", MODE_OFFCPU, 5, 0, EPOCH_NS, add_sleeps },
};

static bool write_scene(const struct scene *scene, const char *folder, GError **error)
{
	g_autofree char *path = g_build_filename(folder, scene->name, NULL);
	g_autoptr(recording_t) recording = recording_open(path, error);

	for (uint32_t i = 0; recording && i < scene->slice_count; i++) {
		g_autoptr(profile_t) slice = shop_create(scene->mode);

		slice->epoch_ns = scene->epoch_ns;
		slice->start_ns = i * SLICE_NS;
		slice->duration_ns = SLICE_NS;
		scene->fill(slice, (int64_t)i - scene->event);
		if (!recording_append(recording, slice, error))
			return false;
	}
	return recording && recording_finish(recording, error);
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;

	if (argc != 2)
		g_error("usage: scenes FOLDER");
	for (size_t i = 0; i < G_N_ELEMENTS(scenes); i++)
		if (!write_scene(&scenes[i], argv[1], &error))
			g_error("%s", error->message);
	return 0;
}
