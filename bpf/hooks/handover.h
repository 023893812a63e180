/*
 * Hands a thread from the hooks to the sampler, and back. At any time it is one's or the other's,
 * so no time is booked twice, and a wait that is open goes with it.
 *
 * While the sampler has a thread, its wait lies in the roster. A scan *borrows* that, puts it where
 * the hooks keep theirs, works on the thread as on any other, and gives it back. A long sleep is
 * *adopted* on the way: it is opened as if the hooks had seen it begin, with its lock's queue and a
 * stack of its own.
 *
 * The caller must have claimed the entry. A thread that has none is not followed between bursts.
 */
#pragma once

#include "bpf/threads/usage.h"
#include "bpf/waits/sighting.h"

/* Moves what the sampler has counted, and its adopted wait, into the thread. */
int handover_borrow(struct work *work, struct thread *thread, struct roster_entry *entry);

/* Puts the thread's open wait or period, if it has one, in the place of the sampler's own. */
int handover_give_back(struct work *work, struct thread *thread, struct roster_entry *entry);

/*
 * Makes one acquisition of an adopted wait and the one before, if the thread only woke between them
 * to look at the lock, as some servers and virtual machines do. `sleeps` is
 * the task's count of them.
 */
int handover_join_waits(struct thread *thread, struct roster_entry *entry, __u32 sleeps);

/* Books the thread's open wait or period, which has ended just now, unseen. */
int handover_end_sleep(struct work *work, struct thread *thread, __u64 thread_id);

/* Gives the sampler a thread, as yet in no sleep. `entry` may be NULL. */
static __always_inline void handover_running(struct work *work, struct thread *thread,
					     struct roster_entry *entry, __u64 switches)
{
	thread->is_sampled = true;
	thread->usage.is_new = false;
	if (!entry)
		return;
	sampled_take_over(&entry->sleep, work->now_ns);
	entry->spent_until_ns = entry->stirred_ns = work->now_ns;
	entry->switches = entry->is_adopted = 0;
	entry->is_sampled = true;
	if (roster_note_switches(entry, switches, work->now_ns) && !entry->is_watched)
		newcomers[__sync_fetch_and_add(&newcomer_count, 1) % NEWCOMERS] =
			thread->roster_place;
}

/* Takes a thread from the hooks. `switches` is its switches_of(). */
int handover_to_sampler(struct work *work, struct thread *thread, struct roster_entry *entry,
			__u64 switches);

/* Forgets all that the hooks had noted of a thread before the sampler had it. */
static __always_inline void handover_to_hooks(struct work *work, struct thread *thread)
{
	thread->release.blame_id = thread->yield.sp = thread->futex.waited_ns = 0;
	thread->refused_lock = thread->acquiring.address = thread->slept.lock = 0;
	/* It may have woken others since these, so they give no signs. */
	for (__u32 i = 0; i < VISITS; i++)
		thread->visits[i].passed_ns = 1;
	thread->hooked_ns = work->now_ns;
	thread->is_sampled = false;
}
