/* Drives the kernel side's core as a source would, and adds up all that it has booked. */
#pragma once

#include <glib.h>

#include "tests/unit/stand_in.h"

#include "bpf/core/task_waits.h"
#include "capture/ring.h"

/* Ids of threads and of locks are below this. */
#define IDS 16
#define START_NS 1000000000
#define ADD_TEST(name) g_test_add_func("/" #name, test_##name)

/* The core may only read `config`, which the tests set under this name. */
extern struct config settings __asm__("config");

struct books {
	uint64_t wait_ns[IDS][IDS]; /* These two are by lock, and then by thread. */
	uint64_t blame_ns[IDS][IDS];
	uint64_t wakeup_ns[IDS];
	uint64_t waits;
	uint64_t longest_ns;
	uint64_t asleep_ns; /* This and the next are the parts of the blame that histories explain.
			     */
	uint64_t running_ns;
	uint64_t announcements;
};

static inline uint64_t sum_of(const uint64_t by_thread[IDS])
{
	uint64_t sum = 0;

	for (int thread = 0; thread < IDS; thread++)
		sum += by_thread[thread];
	return sum;
}

/* Returns a work area. Its own time is far off, so a step that ignores its argument goes wrong. */
static inline struct work *core_start(void)
{
	stand_in_reset();
	settings = (struct config){ .ring_bytes = RING_SEGMENT_BYTES };
	control = (struct control){ .end_ns = UINT64_MAX };
	ring_cursors = (struct ring_cursors){ 0 };
	stand_in_now_ns = 1000ULL * START_NS;
	return work_begin();
}

static inline void add_to_books(struct books *books, const struct tally *tally)
{
	uint64_t lock = tally->key.lock % IDS, thread = tally->key.thread % IDS;

	if (tally->key.kind == TALLY_WAIT) {
		books->wait_ns[lock][thread] += tally->ns;
		books->wakeup_ns[lock] += tally->wait.wakeup_ns;
		books->waits += tally_is_event(&tally->key) ? tally->count : 0;
		books->longest_ns = MAX(books->longest_ns, tally->wait.longest_ns);
	}
	books->blame_ns[lock][thread] += tally->key.kind == TALLY_HOLD ? tally->ns : 0;
	books->asleep_ns += tally->key.kind == TALLY_HOLDER_OFFCPU ? tally->ns : 0;
	books->running_ns += tally->key.kind == TALLY_HOLDER_RUNNING ? tally->ns : 0;
}

static inline int on_record(void *books, void *data, G_GNUC_UNUSED size_t size_bytes)
{
	const struct tally_record *record = data;

	if (record->header.kind == RECORD_TALLY)
		add_to_books(books, &record->tally);
	else
		((struct books *)books)->announcements++;
	return 0;
}

/* Empties the table of sums and the ring, as user space does. */
static inline struct books core_drain(void)
{
	struct books books = { 0 };
	size_t size_bytes;
	struct tally *sums = stand_in_table("&tallies", &size_bytes);
	struct ring reader;

	for (size_t i = 0; sums && i < size_bytes / sizeof(*sums); i++) {
		add_to_books(&books, &sums[i]);
		sums[i] = (struct tally){ 0 };
	}
	reader = (struct ring){ stand_in_table("&ring", &size_bytes), &ring_cursors,
				settings.ring_bytes };
	if (reader.segments)
		ring_consume(&reader, on_record, &books);
	return books;
}

/* Like real ids, these differ in their high bits, which choose their places in the tables. */
static inline uint64_t lock_id(uint32_t number)
{
	return hash_mix(1, number) / IDS * IDS + number;
}

static inline void open_wait(struct wait *wait, uint32_t lock, uint32_t flags, uint64_t time_ns)
{
	wait_open(wait, &(struct resource){ .lock = lock_id(lock), .flags = flags }, 0, time_ns);
}

static inline void book(struct work *work, const struct wait *wait, uint32_t thread,
			enum outcome outcome)
{
	work->booking.waiter.thread = thread;
	wait_book(work, wait, outcome);
}

static inline void close_wait(struct work *work, struct wait *wait, uint32_t thread,
			      uint64_t time_ns)
{
	if (wait_close(work, wait, true, time_ns))
		book(work, wait, thread, OUTCOME_SLEPT);
}

static inline void cut_wait(struct work *work, struct wait *wait, uint32_t thread, uint64_t time_ns)
{
	if (wait_cut(work, wait, time_ns))
		book(work, &work->cut, thread, OUTCOME_PART);
}

/* `woken` is the wait that this release ends. It need not be open, if that event was skipped. */
static inline void release(struct work *work, uint32_t lock, uint32_t thread, struct wait *woken,
			   uint64_t time_ns)
{
	uint32_t slot = queue_find(lock_id(lock));
	struct lock_state *queue = queue_at(slot);
	struct blame blame;

	if (!queue)
		return;
	blame = wait_release(wait_has(woken->flags, TRAIT_WOKEN_ALONE) ? &woken->released_ns
								       : &queue->released_ns,
			     slot, wait_horizon_ns(woken), ALL_WAITERS, time_ns);
	wait_charge(work, lock_id(lock), &(struct holder){ .thread = thread }, HOLD_RELEASE, blame);
	tally_add(work, time_ns);
}
