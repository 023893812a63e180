/*
 * The sampler. While the hooks are detached, one CPU's clock interrupts it every few milliseconds,
 * and each tick visits the threads of the roster. The targets run no code of lockprof's for this.
 *
 * A tick's work is bounded. It goes on round the roster from where the last one stopped, which in
 * most services is all of it. Where there are more threads, the few that have lately run are
 * *watched* too, which is a second and shorter round.
 */
#include "bpf/core/meter.h"
#include "bpf/waits/sighting.h"

/* Each of a tick's two rounds stops after this many entries, or this much effort. */
#define ROUND_ENTRIES 64
#define ROUND_EFFORT 320
/* A thread that has not run for this long is no longer watched, unless it waits for a lock. */
#define WATCHED_FOR_NS 2000000000

/* Only the ticks use these, and no two of them run at once. */
static __u32 watched[ROUND_ENTRIES]; /* places in the roster, or 0 */
static __u32 watched_count, next_watched, last_place, newcomers_met;
/* As these are in memory, the verifier does not follow each value that they can take. */
static __u32 effort, steps_left;

static __always_inline bool is_worth_watching(const struct roster_entry *entry, __u64 now_ns)
{
	return entry->head.task &&
	       (elapsed_ns(entry->ran_ns, now_ns) < WATCHED_FOR_NS ||
		(entry->verdict == SLEEP_FOR_LOCK && entry->sleep.wait.booked_ns));
}

/*
 * These two return the place of a round's next thread, or 0 to pass over one. What its last visit
 * has found decides whether it is watched.
 */
GLOBAL __u32 tick_next_watched(__u64 now_ns)
{
	__u32 index = next_watched < watched_count ? next_watched : 0;
	__u32 place = watched[index % ROUND_ENTRIES];
	struct roster_entry *entry = roster_at(place);

	if (!entry || !watched_count)
		return 0;
	next_watched = index + 1;
	if (!is_worth_watching(entry, now_ns)) {
		entry->is_watched = false;
		watched[index % ROUND_ENTRIES] = watched[--watched_count % ROUND_ENTRIES];
		next_watched = index;
	}
	return place;
}

GLOBAL __u32 tick_next_in_roster(void)
{
	__u32 count = newcomer_count, place;
	struct roster_entry *entry;

	if (count - newcomers_met > NEWCOMERS)
		newcomers_met = count - NEWCOMERS;
	if (count != newcomers_met && sampler_board.entries_used > ROUND_ENTRIES)
		place = newcomers[newcomers_met++ % NEWCOMERS];
	else
		place = last_place = last_place < sampler_board.entries_used ? last_place + 1 : 1;
	entry = roster_at(place);
	return entry && !entry->is_watched ? place : 0;
}

GLOBAL int tick_consider_watching(__u32 place, __u64 now_ns)
{
	struct roster_entry *entry = roster_at(place);

	if (entry && !entry->is_watched && sampler_board.entries_used > ROUND_ENTRIES &&
	    watched_count < ROUND_ENTRIES && is_worth_watching(entry, now_ns)) {
		entry->is_watched = true;
		watched[watched_count++ % ROUND_ENTRIES] = place;
	}
	return 0;
}

static __always_inline void go_round(struct work *work, bool is_watched)
{
	effort = 0;
	steps_left = is_watched ? watched_count : sampler_board.entries_used;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < ROUND_ENTRIES && steps_left && effort < ROUND_EFFORT; i++) {
		__u32 place = is_watched ? tick_next_watched(work->now_ns) : tick_next_in_roster();

		effort += sighting_visit(work, place);
		steps_left--;
		if (!is_watched)
			tick_consider_watching(place, work->now_ns);
	}
}

static __always_inline int tick(void)
{
	struct work *work = work_begin();

	if (!work)
		return 0;
	tick_count++;
	if (!work->is_late) {
		go_round(work, true);
		go_round(work, false);
	}
	work_end(work);
	return 0;
}

/* A result of 1 has the kernel wake user space. */
static __always_inline bool has_new_long_sleep(void)
{
	static __u64 told_of;
	__u64 count = sampler_board.long_sleeps + sampler_board.aged_sleeps;
	bool is_new = count != told_of;

	told_of = count;
	return is_new;
}

ATOMIC_HOOK_RETURNING("perf_event", on_tick, HOOK_TICK, true, tick(), has_new_long_sleep())
