/*
 * Shares a hold's blame out over the holder's history by time, as if the number of waiters had been
 * steady. Periods off the CPU take their shares first, and the CPU samples divide the rest.
 */
#include "bpf/core/history.h"

/* Shares are in 65536ths, which keeps the products within 64 bits. */
#define SHARE_BITS 16
#define SUSPICION_NS 1000000000
/* A thread counts as blamed for this many times as long as it has made others wait. */
#define BLAMED_FOR 100
/* This id is never announced. It stands for another lock that shares the held lock's id. */
#define SOME_OTHER_LOCK 2

struct hold {
	__u64 thread;
	__u64 lock;
	__u64 release_stack;
	__u64 from_ns;
	__u64 to_ns;
	__u64 blame_ns; /* the blame for all the time from from_ns to to_ns */
	__u64 booked_ns;
};

static __always_inline __u64 blame_between(const struct hold *hold, __u64 from_ns, __u64 to_ns)
{
	__u64 overlap_ns = elapsed_ns(from_ns > hold->from_ns ? from_ns : hold->from_ns,
				      to_ns < hold->to_ns ? to_ns : hold->to_ns);

	return (overlap_ns << SHARE_BITS) / (hold->to_ns - hold->from_ns) * hold->blame_ns >>
	       SHARE_BITS;
}

static __always_inline void book_offcpu(struct work *work, const struct hold *hold,
					struct stacks stacks, enum task_state state,
					__u64 blocked_on, __u64 blame_ns)
{
	struct tally *tally;

	if (!blame_ns)
		return;
	tally = tally_begin(work, TALLY_HOLDER_OFFCPU, hold->thread, hold->lock, stacks);
	tally->key.holder_offcpu.state = state;
	tally->key.holder_offcpu.blocked_on = blocked_on;
	tally->key.holder_offcpu.release_stack = hold->release_stack;
	tally->ns = blame_ns;
	tally_add(work, hold->to_ns);
}

static __always_inline void book_running(struct work *work, const struct hold *hold,
					 struct stacks stacks, __u64 blame_ns)
{
	struct tally *tally;

	if (!blame_ns)
		return;
	tally = tally_begin(work, TALLY_HOLDER_RUNNING, hold->thread, hold->lock, stacks);
	tally->key.holder_running.release_stack = hold->release_stack;
	tally->ns = blame_ns;
	tally_add(work, hold->to_ns);
}

GLOBAL int history_share_period(struct work *work, struct hold *hold, struct off_period *period)
{
	__u64 asleep_ns, runnable_ns;

	if (!work || !hold || !period || period->to_ns <= hold->from_ns)
		return 0;
	asleep_ns = blame_between(hold, period->from_ns, period->woken_ns);
	runnable_ns = blame_between(hold, period->woken_ns, period->to_ns);
	hold->booked_ns += asleep_ns + runnable_ns;
	/* A thread cannot hold the lock that it waits for, so that time stays unexplained. */
	if (period->lock == hold->lock && !period->is_for_one_of_many)
		return 0;
	book_offcpu(work, hold, period->stacks, period->state,
		    period->lock == hold->lock ? SOME_OTHER_LOCK : period->lock, asleep_ns);
	book_offcpu(work, hold, period->stacks, TASK_IS_RUNNABLE, 0, runnable_ns);
	return 0;
}

/* Shares what is left among the samples. Returns it instead, if there are none. */
GLOBAL __u64 history_share_samples(struct work *work, struct hold *hold, struct history *history)
{
	__u64 running_ns, count = 0;

	if (!work || !hold || !history)
		return 0;
	running_ns = elapsed_ns(hold->booked_ns, hold->blame_ns);
	for (__u32 i = 0; i < SAMPLES; i++)
		count += history->samples[i].time_ns - hold->from_ns < hold->to_ns - hold->from_ns;
	if (!count)
		return running_ns;
#pragma clang loop unroll(full)
	for (__u32 i = 0; i < SAMPLES; i++)
		if (history->samples[i].time_ns - hold->from_ns < hold->to_ns - hold->from_ns)
			book_running(work, hold, history->samples[i].stacks, running_ns / count);
	return 0;
}

static __always_inline void note_blame(struct history *history, __u64 blame_ns, __u64 now_ns)
{
	__u64 left_ns = elapsed_ns(now_ns, history->blamed_until_ns) + blame_ns * BLAMED_FOR;

	history->blamed_until_ns = now_ns + (left_ns < SUSPICION_NS ? left_ns : SUSPICION_NS);
}

GLOBAL int history_add_hold(struct work *work, struct history *history, struct off_period *unended,
			    __u64 from_ns, __u64 to_ns)
{
	struct tally *tally;
	struct hold hold;
	__u64 known_from_ns;

	if (!work || !history || !unended)
		return 0;
	note_blame(history, work->tally.ns, to_ns);
	tally = &work->set_aside;
	*tally = work->tally;
	hold = (struct hold){ .thread = tally->key.thread,
			      .lock = tally->key.lock,
			      .release_stack = tally->key.stacks.user,
			      .from_ns = from_ns,
			      .to_ns = to_ns,
			      .blame_ns = tally->ns };

	/* Where a hold outlasts the history, the rest of the history stands for what is missing. */
	known_from_ns = history_period(history, 0)->from_ns;
	if (history->period_count > PERIODS && known_from_ns > from_ns && known_from_ns < to_ns) {
		history_share_period(work, &hold, &history->longest);
		hold.blame_ns -= hold.booked_ns;
		hold.booked_ns = 0;
		hold.from_ns = known_from_ns;
	}
	/*
	 * It is running, so the scheduler's hook was skipped as it came back. That period is left
	 * for the hook to end at the next switch, as a wait may end with it.
	 */
	if (unended->from_ns && unended->woken_ns) {
		unended->to_ns = unended->woken_ns;
		history_share_period(work, &hold, unended);
	}
#pragma clang loop unroll(disable)
	for (__u32 back = 1; back <= PERIODS; back++) {
		struct off_period *period = history_period(history, back);

		if (period->to_ns <= hold.from_ns)
			break;
		history_share_period(work, &hold, period);
	}
	/* Samples reach further back than the history of a thread that is often preempted. */
	hold.from_ns = from_ns;
	tally->hold.unsampled_ns = history_share_samples(work, &hold, history);
	work->tally = *tally;
	return tally_add(work, to_ns);
}
