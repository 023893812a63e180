/* The steps of a sleep that the sampler follows. sampled.h has the reasoning. */
#include "bpf/core/sampled.h"

static __always_inline struct tally *begin_offcpu(struct work *work,
						  const struct sampled_sleep *sleep, __u32 basis)
{
	struct tally *tally =
		tally_begin(work, TALLY_OFFCPU, sleep->waiter.thread, 0, sleep->waiter.stacks);

	tally->key.offcpu.state = sleep->state;
	tally->key.offcpu.basis = basis;
	tally->key.offcpu.site = sleep->wait.site;
	return tally;
}

GLOBAL int sampled_book_sample(struct work *work, const struct sampled_sleep *sleep, __u64 time_ns,
			       __u64 end_ns)
{
	struct tally *tally;
	__u32 basis;

	/* A sleep that only one tick sees is shorter than two gaps. */
	if (!work || !sleep || config.min_wait_ns >= 2 * time_ns)
		return 0;
	basis = BASIS_BRIEF + sleep->lane;
	if (config.offcpu) {
		tally = begin_offcpu(work, sleep, basis);
		tally->offcpu.runqueue_ns =
			sleep->runqueue_ns < time_ns ? sleep->runqueue_ns : time_ns;
	} else {
		tally = tally_begin(work, TALLY_WAIT, sleep->waiter.thread, sleep->wait.lock,
				    sleep->waiter.stacks);
		tally->key.wait.flags = sleep->wait.flags;
		tally->key.wait.basis = basis;
		tally->key.wait.site = sleep->wait.site;
	}
	tally->ns = time_ns;
	return tally_add(work, end_ns);
}

/* User space may have read the owner meanwhile, so a long hold is sent by itself. */
GLOBAL int sampled_release(struct work *work, struct wait *wait, __u64 time_ns)
{
	struct holder nobody = { 0 };
	struct blame blame;
	__u32 slot;

	if (!work || !wait || !wait->lock)
		return 0;
	slot = wait_queue_slot(wait);
	if (wait->basis != BASIS_ADOPTED && !(wait->flags & WAIT_TIMED))
		slot = queue_find(wait->lock);
	blame = wait_release(&wait->released_ns, slot, wait_horizon_ns(wait), ALL_WAITERS, time_ns);
	if (!blame.ns)
		return 0;
	if (wait_charge(work, wait->blame_id, &nobody, HOLD_UNSEEN, blame)->hold.held_ns <
	    LONG_SLEEP_NS)
		return tally_add(work, time_ns);
	return wait_send_long_hold(work, time_ns);
}

static __always_inline void book_offcpu(struct work *work, struct sampled_sleep *sleep)
{
	struct tally *tally = begin_offcpu(work, sleep, sleep->wait.basis);
	const struct booking *part = &work->booking;

	tally->key.offcpu.is_continued = part->from_ns > sleep->wait.begin_ns;
	tally->ns = elapsed_ns(part->from_ns, part->to_ns);
	tally->offcpu.runqueue_ns = sleep->runqueue_ns < tally->ns ? sleep->runqueue_ns : tally->ns;
	sleep->runqueue_ns -= tally->offcpu.runqueue_ns;
	if (wait_length_ns(work, &sleep->wait) >= config.min_wait_ns)
		tally_add(work, part->to_ns);
}

GLOBAL int sampled_end(struct work *work, struct sampled_sleep *sleep, enum outcome outcome,
		       __u64 time_ns)
{
	__u64 gap_ns, end_ns, credit_ns;
	struct blame delay;

	if (!work || !sleep || !sleep->wait.booked_ns)
		return 0;
	/* What the hooks have handed over, and no tick has seen, may have ended at once. */
	gap_ns = sleep->sightings ? elapsed_ns(sleep->visited_ns, time_ns) : 0;
	end_ns = sleep->visited_ns + part_in_length_ns(gap_ns);
	credit_ns = (sleep->first_gap_ns + gap_ns) / 2 + sleep->visited_ns - sleep->first_ns;
	if (credit_ns < sleep->first_gap_ns || (sleep->sightings == 1 && sleep->first_gap_ns))
		credit_ns = sleep->first_gap_ns;
	delay = (struct blame){ .at_ns = end_ns, .slot = wait_queue_slot(&sleep->wait) };
	if (outcome == OUTCOME_SLEPT && sleep->wait.released_ns)
		queue_take(&delay, wait_horizon_ns(&sleep->wait) ? sleep->wait.released_ns : 0,
			   ALL_WAITERS);
	else if (outcome == OUTCOME_SLEPT)
		sampled_release(work, &sleep->wait, end_ns);
	wait_close(work, &sleep->wait, false, end_ns);
	work->booking.wakeup_ns = delay.ns;
	if (sleep->sightings > 1 || sleep->wait.basis == BASIS_ADOPTED) {
		credit_ns -= part_in_length_ns(sleep->first_gap_ns) + end_ns - sleep->first_ns;
		work->booking.waiter = sleep->waiter;
		if (config.offcpu)
			book_offcpu(work, sleep);
		else
			wait_book(work, &sleep->wait, outcome);
		/* A remainder that is only the rounding of the halves is no sample. */
		if (credit_ns <= 1)
			return 0;
	}
	return sampled_book_sample(work, sleep, credit_ns, end_ns);
}
