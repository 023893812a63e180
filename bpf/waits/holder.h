/*
 * Charges the current task, which has just released a lock, with the waiting that it has caused.
 * The source has taken the blame already, with wait_release(). This adds the holder's stacks and,
 * for a followed thread, what it did during the hold (core/history.h).
 */
#pragma once

#include "bpf/core/wait.h"
#include "bpf/stacks/place.h"

/* Adds the tally that wait_charge() has started. `thread` is NULL if the holder is not followed. */
static __always_inline void holder_add(struct work *work, struct thread *thread, struct blame blame)
{
	__u64 from_ns = blame.since_ns;

	/* Nothing is known of what the holder did while the sampler had it. */
	if (thread && from_ns < thread->hooked_ns)
		from_ns = thread->hooked_ns;
	if (thread && config.scheduler && from_ns < blame.at_ns)
		history_add_hold(work, &thread->history, &thread->off, from_ns, blame.at_ns);
	else
		tally_add(work, blame.at_ns);
}

/* Takes the holder's user stack, and books the hold. */
static __always_inline void holder_charge(struct work *work, struct thread *thread,
					  const struct release *release)
{
	struct holder holder = { .stacks.kernel = release->kernel_stack };

	if (!release->blame.ns)
		return;
	holder.thread = thread_id(bpf_get_current_task_btf());
	holder.stacks.user =
		stacks_user_for(work, holder.thread - release->blame_id, release->blame.ns);
	if (release->is_by_place)
		place_note_release(holder.stacks.user, release->blame_id);
	wait_charge(work, release->blame_id, &holder, release->evidence, release->blame);
	holder_add(work, thread, release->blame);
}
