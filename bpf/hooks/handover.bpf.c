/*
 * In a trace of locks, the wait is copied whole between the thread and the roster. In a trace of
 * time off the CPU, the roster's wait keeps the two times that thread->off and its mark have.
 */
#include "bpf/hooks/handover.h"

#include "bpf/hooks/sched.h"
#include "bpf/waits/sleep.h"
#include "bpf/waits/user_spin.h"
#include "bpf/waits/yield.h"

GLOBAL int handover_borrow(struct work *work, struct thread *thread, struct roster_entry *entry)
{
	struct wait *wait;

	if (!work || !thread || !entry)
		return 0;
	wait = &entry->sleep.wait;
	sighting_catch_up(work, entry);
	for (__u32 use = 0; use < USE_COUNT; use++) {
		thread->usage.spent_ns[use] += entry->spent_ns[use];
		entry->spent_ns[use] = 0;
	}
	/* A hook that was running as the sampler took the thread may have left these. */
	wait_close(work, &thread->wait, false, thread->wait.begin_ns);
	thread->off_booked_ns = thread->spin_booked_ns = 0;
	if (!entry->is_adopted)
		thread->off.from_ns = 0;
	if (!wait->booked_ns || wait->basis != BASIS_ADOPTED)
		return 0;
	if (config.offcpu)
		thread->off_booked_ns = wait->booked_ns;
	else
		thread->wait = *wait;
	wait->booked_ns = 0;
	return 0;
}

GLOBAL int handover_give_back(struct work *work, struct thread *thread, struct roster_entry *entry)
{
	struct sampled_sleep *sleep;

	if (!work || !thread || !entry || !entry->is_adopted)
		return 0;
	sleep = &entry->sleep;
	if (thread->wait.booked_ns) {
		sleep->wait = thread->wait;
		thread->wait.booked_ns = 0;
		entry->use = USE_WAIT_ASLEEP;
		entry->may_be_lock = true;
	} else if (thread->off_booked_ns) {
		work->resource = (struct resource){ .is_unqueued = true };
		wait_open(&sleep->wait, &work->resource, 0, thread->off.from_ns);
		sleep->wait.booked_ns = thread->off_booked_ns;
		sleep->wait.site = thread->off_site;
		sleep->state = thread->off.state;
		thread->off_booked_ns = 0;
	} else {
		/* Other stacks may have its site, so it is not left to the examples of any. */
		if (thread->off.from_ns && wait_kind(sleep->wait.flags) == WAIT_KIND_SLEEP) {
			sleep->waiter.stacks.user = thread->off.stacks.user;
			sleep->wait.flags |= WAIT_UNCLASSIFIED;
		}
		if (elapsed_ns(sleep->first_ns, work->now_ns) > NO_WAIT_AFTER_NS)
			wait_close(work, &sleep->wait, false, work->now_ns);
		return 0;
	}
	sleep->wait.basis = BASIS_ADOPTED;
	sleep->waiter.stacks = thread->off.stacks;
	if (!config.offcpu && !wait_has(sleep->wait.flags, TRAIT_KERNEL))
		sleep->waiter.stacks.kernel = 0;
	if (!sleep->waiter.stacks.user && sleep->wait.is_stack_exact)
		sleep->waiter.stacks.user = sleep->wait.stack;
	return 0;
}

GLOBAL int handover_join_waits(struct thread *thread, struct roster_entry *entry, __u32 sleeps)
{
	struct wait *wait;

	if (!thread || !entry)
		return 0;
	wait = &thread->wait;
	if (wait->booked_ns)
		entry->wait_sleeps = sleeps;
	if (sleeps == entry->ended_sleeps + 1 && wait->booked_ns == wait->begin_ns &&
	    wait->basis == BASIS_ADOPTED && wait->lock &&
	    (wait->flags & WAIT_RECHECKS ? entry->ended_for == entry->key
					 : entry->ended_for == wait->lock && entry->is_server &&
						   wait_has(wait->flags, TRAIT_SLEEP)))
		wait->earlier_ns = entry->ended_length_ns;
	return 0;
}

GLOBAL int handover_end_sleep(struct work *work, struct thread *thread, __u64 thread_id)
{
	__u64 booked_ns;

	if (!work || !thread)
		return 0;
	booked_ns = config.offcpu ? __sync_lock_test_and_set(&thread->off_booked_ns, 0) : 0;
	if (booked_ns)
		offcpu_book(work, thread, thread->off.stacks, booked_ns, work->now_ns);
	thread->off.from_ns = 0;
	if (!wait_close(work, &thread->wait, true, work->now_ns))
		return 0;
	thread->wait.basis = BASIS_ADOPTED;
	work->booking.waiter.thread = thread_id;
	return wait_book(work, &thread->wait, OUTCOME_SLEPT);
}

GLOBAL int handover_to_sampler(struct work *work, struct thread *thread, struct roster_entry *entry,
			       __u64 switches)
{
	const struct lock_state *word;
	bool is_unclaimed;

	if (!work || !thread)
		return 0;
	if (config.scheduler && switches)
		usage_end_period(thread, work->now_ns);
	if (config.user_waits)
		user_spin_book(work, thread, true, work->now_ns);
	if (config.user_waits && thread->yield.sp)
		yield_cut_run(work, thread);
	handover_running(work, thread, entry, switches);
	if (!entry)
		return 0;
	word = thread->wait.booked_ns && wait_kind(thread->wait.flags) == WAIT_KIND_FUTEX
		       ? queue_at(thread->wait.slot)
		       : NULL;
	is_unclaimed = config.user_waits && thread->is_off_adopted && thread->off.from_ns &&
		       !thread->wait.booked_ns && thread->off.state == TASK_IS_SLEEPING;
	/* Any other sleep is left for the next tick to find. */
	entry->is_adopted =
		switches && (thread->wait.booked_ns || thread->off_booked_ns || is_unclaimed);
	entry->switches = entry->is_adopted ? switches : 0;
	entry->use = thread->off.is_pause ? USE_PAUSE : USE_ASLEEP;
	entry->may_be_lock = config.offcpu || entry->is_server;
	if (entry->is_adopted && is_unclaimed &&
	    elapsed_ns(thread->off.from_ns, work->now_ns) < NO_WAIT_AFTER_NS) {
		work->resource = (struct resource){ .flags = WAIT_OF(WAIT_KIND_SLEEP) };
		wait_open(&entry->sleep.wait, &work->resource, 0, thread->off.from_ns);
		entry->sleep.wait.basis = BASIS_TIMED;
		entry->sleep.waiter.stacks = (struct stacks){ 0 };
		entry->sleep.sightings = 2;
	}
	handover_give_back(work, thread, entry);
	if (!word)
		entry->sleep.wait.site = thread->off_site;
	sighting_classify(entry, word ? word->id : 0);
	if (entry->sleep.wait.booked_ns)
		sighting_report(entry, 0, work->now_ns);
	return 0;
}
