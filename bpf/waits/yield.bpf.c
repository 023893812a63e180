/*
 * A run of sched_yield calls from one place, with only moments between them, is one wait if user
 * space says that the place is a lock's. Nothing marks its end, so each call books its own part.
 *
 * No release is seen either. But a holder that sleeps gives itself away: it was asleep for most of
 * the run, which ended just after it came back. Any sleeper may do so by chance, so one is blamed
 * only if the waiter's last long run ended in the same way.
 *
 * An interrupt or a hypervisor can break a run in two. So a run that ends with no suspect, and is
 * soon followed by another from the same place, is judged together with that one.
 */
#include "bpf/waits/yield.h"

#include "bpf/waits/holder.h"

/* A holder may take this long from getting the CPU to releasing the lock. */
#define RELEASE_DELAY_NS 100000
#define LONG_RUN_NS (2 * RELEASE_DELAY_NS)

/* Making one lock of two places cannot be undone, so it takes more such runs in a row. */
#define MERGING_STREAK 4

/* A break may also have been a short hold. These limit how many runs a chance suspect can get. */
#define LONGEST_BREAK_NS 1000000
#define MOST_BREAKS 2

/* Where no call is as quick as this, as on an emulated machine, the limits grow in proportion. */
#define QUICK_CALL_NS 1000

#define RETURN_SLOTS 64
#define RETURNS 8

struct ended_sleep {
	struct holder sleeper;
	__u64 image;
	__u64 from_ns;
	__u64 to_ns;
	__u64 state;
};

/* The last long sleeps to end in the processes that share this slot. */
struct returns {
	__u64 count;
	struct ended_sleep sleeps[RETURNS];
};

ARRAY_MAP(returns, struct returns, RETURN_SLOTS);

static __always_inline __u64 at_own_pace(const struct work *work, __u64 limit_ns)
{
	__u64 scaled_ns = limit_ns * work->quickest_yield_ns / QUICK_CALL_NS;

	return scaled_ns > limit_ns ? scaled_ns : limit_ns;
}

/* A thread may be preempted on its way out of the last call, after the hook at its exit. */
static __always_inline __u64 returned_ns(const struct thread *thread)
{
	return thread->yield.left_ns + elapsed_ns(thread->yield.left_ns, thread->yield.resumed_ns);
}

/* Until its place is known, a run is booked as one that user space may yet drop. */
GLOBAL int yield_book(struct work *work, struct thread *thread, __u64 until_ns)
{
	const __u32 flags = WAIT_OF(WAIT_KIND_YIELD) | WAIT_BY_PLACE;
	struct place place;

	if (!work || !thread || thread->yield.left_ns >= until_ns)
		return 0;
	place = place_ask(thread->yield.stack, flags);
	if (place.flags ? place.flags & PLACE_SLEEP : thread->yield.stack) {
		wait_pass(work, place.flags ? place_queue_id(place.queue) : 0,
			  place.flags ? flags : flags | WAIT_UNCLASSIFIED, thread->yield.begin_ns,
			  thread->yield.left_ns, until_ns);
		work->cut.site = thread->yield.site;
		work->booking.waiter.thread = thread_id(bpf_get_current_task_btf());
		work->booking.waiter.stacks.user = thread->yield.stack;
		wait_book(work, &work->cut, OUTCOME_SPUN);
	}
	thread->yield.left_ns = until_ns;
	return 0;
}

static __always_inline struct returns *returns_of(__u64 image)
{
	__u32 index = (image >> 32) % RETURN_SLOTS;

	return bpf_map_lookup_elem(&returns, &index);
}

GLOBAL int yield_note_return(struct thread *thread, __u64 image, __u64 thread_id, __u64 end_ns)
{
	struct returns *recent = returns_of(image);

	if (!thread || !recent || end_ns - thread->off.from_ns < RELEASE_DELAY_NS)
		return 0;
	recent->sleeps[__sync_fetch_and_add(&recent->count, 1) % RETURNS] =
		(struct ended_sleep){ { thread_id, thread->off.stacks },
				      image,
				      thread->off.from_ns,
				      end_ns,
				      thread->off.state };
	return 0;
}

/* Returns how much of the run the sleep covers, or 0 unless it ended just before the run did. */
static __always_inline __u64 covered_ns(const struct work *work, const struct ended_sleep *sleep,
					const struct thread *thread, __u64 image)
{
	__u64 begin_ns = thread->yield.begin_ns;

	if (sleep->image != image || sleep->to_ns > thread->yield.left_ns ||
	    sleep->to_ns + at_own_pace(work, RELEASE_DELAY_NS) < thread->yield.entered_ns)
		return 0;
	return elapsed_ns(sleep->from_ns > begin_ns ? sleep->from_ns : begin_ns, sleep->to_ns);
}

static __always_inline void blame(struct work *work, const struct ended_sleep *sleep, __u64 lock,
				  __u64 blame_ns)
{
	struct stacks user = { .user = sleep->sleeper.stacks.user };
	struct tally *tally = tally_begin(work, TALLY_HOLD, sleep->sleeper.thread, lock, user);

	tally->key.hold.evidence = HOLD_WAKER;
	tally->key.hold.bucket = bucket_of_hold(blame_ns);
	tally->ns = tally->hold.held_ns = blame_ns;
	tally_add(work, work->now_ns);
	tally = tally_begin(work, TALLY_HOLDER_OFFCPU, sleep->sleeper.thread, lock,
			    sleep->sleeper.stacks);
	tally->key.holder_offcpu.state = sleep->state;
	tally->key.holder_offcpu.release_stack = user.user;
	tally->ns = blame_ns;
	tally_add(work, work->now_ns);
}

static __always_inline __u64 last_run_ns(const struct thread *thread)
{
	return elapsed_ns(thread->yield.begin_ns, thread->yield.left_ns);
}

/*
 * Returns the suspect's index among the recent sleeps, or RETURNS if there is none. Timers that
 * expire together can wake the holders of two locks at once, and then neither is a suspect.
 */
GLOBAL __u64 yield_find_suspect(struct work *work, struct thread *thread, __u64 image)
{
	const struct returns *recent = returns_of(image);
	__u32 found = RETURNS;

	if (!work || !thread || !recent)
		return RETURNS;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < RETURNS; i++) {
		if (covered_ns(work, &recent->sleeps[i], thread, image) <= last_run_ns(thread) / 2)
			continue;
		if (found < RETURNS)
			return RETURNS;
		found = i;
	}
	return found;
}

/* How much of the runs before a break this sleep covers. */
static __always_inline __u64 covered_before_ns(const struct ended_sleep *sleep,
					       const struct thread *thread)
{
	__u64 asleep_ns = elapsed_ns(sleep->from_ns, thread->yield.begin_ns);

	return asleep_ns < thread->yield.unjudged_ns ? asleep_ns : thread->yield.unjudged_ns;
}

GLOBAL int yield_cut_run(struct work *work, struct thread *thread)
{
	struct place place = place_find(thread ? thread->yield.stack : 0);
	struct tally *tally;

	if (!work || !thread || !(place.flags & PLACE_SLEEP))
		return 0;
	tally = tally_begin(work, TALLY_HOLD, 0, place_queue_id(place.queue), (struct stacks){ 0 });
	tally->key.hold.evidence = HOLD_CUT;
	tally->ns = thread->yield.unjudged_ns + last_run_ns(thread);
	return tally_add(work, work->now_ns);
}

GLOBAL int yield_end_run(struct work *work, struct thread *thread)
{
	__u64 image = image_of(bpf_get_current_task_btf()), run_ns, suspect, index;
	const struct ended_sleep *sleep = NULL;
	struct returns *recent = returns_of(image);
	struct place place;
	bool is_first;

	if (!work || !thread || !recent)
		return 0;
	is_first = thread->yield.ended_ns < thread->hooked_ns;
	thread->yield.ended_ns = work->now_ns;
	thread->yield.sp = 0;
	yield_book(work, thread, returned_ns(thread));
	run_ns = thread->yield.unjudged_ns + last_run_ns(thread);
	place = place_find(thread->yield.stack);
	if (run_ns < at_own_pace(work, LONG_RUN_NS) || !(place.flags & PLACE_SLEEP))
		return 0;
	index = yield_find_suspect(work, thread, image);
	if (index < RETURNS) {
		/* Without it, the compiler may work out the address before the test. */
		barrier_var(index);
		sleep = &recent->sleeps[index % RETURNS];
	}
	suspect = sleep ? sleep->sleeper.stacks.user : 1;
	/* The holder may have fallen asleep before the burst, so this speaks against no suspect. */
	if (is_first && suspect != thread->yield.suspect)
		return yield_cut_run(work, thread);
	is_first = !thread->yield.suspect;
	thread->yield.streak = suspect == thread->yield.suspect ? thread->yield.streak + 1 : 0;
	thread->yield.suspect = suspect;
	if (!sleep || !thread->yield.streak)
		return is_first && may_sample() ? yield_cut_run(work, thread) : 0;
	blame(work, sleep, place_queue_id(place.queue),
	      covered_before_ns(sleep, thread) + covered_ns(work, sleep, thread, image));
	if (thread->yield.streak >= MERGING_STREAK)
		place_note_release(suspect, place_queue_id(place.queue));
	return 0;
}

/* Returns the CPU time since the last call, as a spinner may be preempted between two. */
static __always_inline __u64 time_between_calls_ns(const struct work *work, struct thread *thread)
{
	const struct off_period *last = history_period(&thread->history, 1);
	__u64 gap_ns = elapsed_ns(returned_ns(thread), work->now_ns);

	return last->from_ns >= returned_ns(thread)
		       ? elapsed_ns(last->to_ns - last->from_ns, gap_ns)
		       : gap_ns;
}

/* Leaves the last run to be judged with the next. Returns false if it must be judged by itself. */
GLOBAL int yield_break_run(struct work *work, struct thread *thread)
{
	if (!work || !thread || thread->yield.breaks >= MOST_BREAKS)
		return false;
	yield_book(work, thread, returned_ns(thread));
	if (yield_find_suspect(work, thread, image_of(bpf_get_current_task_btf())) < RETURNS)
		return false;
	thread->yield.unjudged_ns += last_run_ns(thread);
	thread->yield.breaks++;
	return true;
}

GLOBAL int yield_enter(struct thread *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct work *work = thread ? work_begin_in_call() : NULL;
	__u64 gap_ns;

	if (!work || !thread)
		return 0;
	gap_ns = thread->yield.sp == arch_user_sp(task) ? time_between_calls_ns(work, thread)
							: ~0ULL;
	if (gap_ns >= at_own_pace(work, YIELD_GAP_NS)) {
		if (gap_ns >= LONGEST_BREAK_NS || !yield_break_run(work, thread)) {
			if (thread->yield.sp)
				yield_end_run(work, thread);
			thread->yield.unjudged_ns = thread->yield.breaks = 0;
		}
		thread->yield.sp = thread_counts(work, thread) ? arch_user_sp(task) : 0;
		thread->yield.begin_ns = thread->yield.left_ns = work->now_ns;
		thread->yield.stack = stacks_user(work, WORTH_WAIT);
		thread->yield.site = site_of(task, false);
	}
	thread->yield.entered_ns = work->now_ns;
	work_end(work);
	return 0;
}

GLOBAL int yield_exit(struct thread *thread)
{
	struct work *work = thread ? work_begin_in_call() : NULL;
	__u64 call_ns;

	if (!work || !thread)
		return 0;
	call_ns = elapsed_ns(thread->yield.entered_ns, work->now_ns);
	/* A call that was long only for switching tasks says nothing of the machine. */
	if (history_period(&thread->history, 1)->to_ns < thread->yield.entered_ns &&
	    (!work->quickest_yield_ns || call_ns < work->quickest_yield_ns))
		work->quickest_yield_ns = call_ns;
	yield_book(work, thread, work->now_ns);
	work_end(work);
	return 0;
}
