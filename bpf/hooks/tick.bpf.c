/*
 * The sampler. While the hooks are detached, two CPUs' clocks interrupt them together every few
 * milliseconds. Each tick visits its half of the roster: the odd places, or the even ones. The
 * targets run no code of lockprof's for this.
 *
 * One CPU could do it all, but on a small machine it would then often delay a lock's holder while
 * the other CPU waits. A hypervisor puts that one to sleep, and it is slow to wake. But while one
 * clock is silent, as its CPU is offline or is not being run, the other takes both halves in turn.
 *
 * A tick's work is bounded. It goes on round its half from where the last one stopped, which in
 * most services is all of it. Where there are more threads, the few that have lately run are
 * *watched* too, which is a second and shorter round.
 */
#include "bpf/core/meter.h"
#include "bpf/waits/sighting.h"

/* Each of a tick's two rounds stops after this many entries, or this much effort. */
#define ROUND_ENTRIES 32
#define ROUND_EFFORT 160
/* A thread that has not run for this long is no longer watched, unless it waits for a lock. */
#define WATCHED_FOR_NS 2000000000

/* Each of these belongs to the tick that has set `busy`. */
static struct half {
	__u64 busy;
	__u64 ticked_ns;
	__u32 watched[ROUND_ENTRIES]; /* places in the roster, or 0 */
	__u32 watched_count, next_watched, last_place, newcomers_met;
	/* As these are in memory, the verifier does not follow each value that they can take. */
	__u32 effort, steps_left;
} halves[TICK_CLOCKS];

static __always_inline struct half *half_of(__u64 clock)
{
	barrier_var(clock);
	return &halves[clock % TICK_CLOCKS];
}

static __always_inline bool fits_one_round(void)
{
	return sampler_board.entries_used <= TICK_CLOCKS * ROUND_ENTRIES;
}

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
GLOBAL __u32 tick_next_watched(__u32 clock, __u64 now_ns)
{
	struct half *half = half_of(clock);
	__u32 index = half->next_watched < half->watched_count ? half->next_watched : 0;
	__u32 place = half->watched[index % ROUND_ENTRIES];
	struct roster_entry *entry = roster_at(place);

	if (!entry || !half->watched_count)
		return 0;
	half->next_watched = index + 1;
	if (!is_worth_watching(entry, now_ns)) {
		entry->is_watched = false;
		half->watched[index % ROUND_ENTRIES] =
			half->watched[--half->watched_count % ROUND_ENTRIES];
		half->next_watched = index;
	}
	return place;
}

GLOBAL __u32 tick_next_in_roster(__u32 clock)
{
	struct half *half = half_of(clock);
	__u32 count = newcomer_count, place = half->last_place + TICK_CLOCKS;
	struct roster_entry *entry;

	if (count - half->newcomers_met > NEWCOMERS)
		half->newcomers_met = count - NEWCOMERS;
	if (count != half->newcomers_met && !fits_one_round())
		place = newcomers[half->newcomers_met++ % NEWCOMERS];
	else if (half->last_place && place <= sampler_board.entries_used)
		half->last_place = place;
	else
		half->last_place = place = clock + 1;
	entry = roster_at(place);
	return entry && !entry->is_watched && (place - 1) % TICK_CLOCKS == clock ? place : 0;
}

GLOBAL int tick_consider_watching(__u32 clock, __u32 place, __u64 now_ns)
{
	struct half *half = half_of(clock);
	struct roster_entry *entry = roster_at(place);

	if (entry && !entry->is_watched && !fits_one_round() &&
	    half->watched_count < ROUND_ENTRIES && is_worth_watching(entry, now_ns)) {
		entry->is_watched = true;
		half->watched[half->watched_count++ % ROUND_ENTRIES] = place;
	}
	return 0;
}

static __always_inline void go_round(struct work *work, __u32 clock, bool is_watched)
{
	struct half *half = half_of(clock);

	half->effort = 0;
	half->steps_left =
		is_watched ? half->watched_count
			   : (sampler_board.entries_used + TICK_CLOCKS - 1 - clock) / TICK_CLOCKS;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < ROUND_ENTRIES && half->steps_left && half->effort < ROUND_EFFORT;
	     i++) {
		__u32 place = is_watched ? tick_next_watched(clock, work->now_ns)
					 : tick_next_in_roster(clock);

		half->effort += sighting_visit(work, place);
		half->steps_left--;
		if (!is_watched)
			tick_consider_watching(clock, place, work->now_ns);
	}
}

/* Ticks that come together count as one, so that their samples share a lane. */
static __always_inline void count_tick(__u64 now_ns)
{
	static __u64 counted_ns;
	__u64 last_ns = counted_ns;

	if (elapsed_ns(last_ns, now_ns) > TICK_PERIOD_NS / 2 &&
	    __sync_val_compare_and_swap(&counted_ns, last_ns, now_ns) == last_ns)
		tick_count++;
}

/* Returns the clock whose half is due: this one, unless the other has missed a tick. */
GLOBAL __u32 tick_choose_half(__u32 clock)
{
	__u32 other = (clock + 1) % TICK_CLOCKS;
	__u64 lag_ns = elapsed_ns(half_of(other)->ticked_ns, half_of(clock)->ticked_ns);

	return lag_ns > TICK_PERIOD_NS / 2 ? other : clock;
}

static __always_inline int tick(__u32 own_clock)
{
	__u32 clock = tick_choose_half(own_clock);
	struct half *half = half_of(clock);
	struct work *work = work_begin();

	if (!work)
		return 0;
	count_tick(work->now_ns);
	if (!work->is_late && !__sync_val_compare_and_swap(&half->busy, 0, 1)) {
		half->ticked_ns = work->now_ns;
		go_round(work, clock, true);
		go_round(work, clock, false);
		arch_store_release(&half->busy, 0);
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

ATOMIC_HOOK_RETURNING("perf_event", on_tick, HOOK_TICK, true, tick(bpf_get_attach_cookie(context)),
		      control.awaits_long_sleeps &&has_new_long_sleep())
