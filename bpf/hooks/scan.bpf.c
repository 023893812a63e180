/*
 * The task iterator, for what the hooks cannot see: waits that are under way when the trace begins,
 * or when a slice of it ends. The tasks keep running meanwhile, so all that is read may be stale.
 *
 * User space sets control.pass, which says what is done with each thread, and reads the snapshots.
 * Where a scan changes a thread's wait, it keeps the hooks away by `ready`, and afterwards checks
 * that the thread has not run.
 */
#include "bpf/holds/holdings.h"
#include "bpf/hooks/handover.h"
#include "bpf/hooks/sched.h"
#include "bpf/hooks/snapshot.h"
#include "bpf/threads/usage.h"
#include "bpf/waits/kernel_lock.h"
#include "bpf/waits/kernel_wait_search.h"
#include "bpf/waits/ranges.h"
#include "bpf/waits/sleep.h"
#include "bpf/waits/user_spin.h"

static __always_inline bool has_run(struct task_struct *task, __u64 sleep_id)
{
	return is_on_cpu(task) || sleep_id_of(task) != sleep_id;
}

static __always_inline void seed_wait(struct work *work, struct task_struct *task,
				      struct thread *thread)
{
	__u64 begin_ns = thread->off.from_ns;
	struct futex_call futex;
	bool is_returning =
		config.user_waits && config.scheduler && futex_is_returning(task, &futex);
	__u64 address;
	__u32 flags;

	if (config.user_waits && (is_returning || futex_is_waiting(task, &futex))) {
		thread->wait.stack = thread->off.stacks.user;
		futex_open(work, task, thread, &futex, 0, begin_ns);
		thread->wait.is_returning = is_returning;
	} else {
		flags = config.kernel_waits ? find_kernel_wait(work, task, &address) : 0;
		if (!flags) {
			if (thread->off.state != TASK_IS_RUNNABLE &&
			    thread->off.state != TASK_IS_STOPPED)
				sleep_begin(NULL, work, task, thread, false);
			return;
		}
		if (address)
			kernel_lock_announce(address_of(task), address, flags);
		kernel_wait_note_event(thread, task, flags);
		kernel_wait_open(work, thread, address, flags, begin_ns);
		thread->wait.site = thread->off_site;
	}
	thread->wait.has_slept = true;
	thread->off.lock = thread->wait.blame_id;
}

/* Opens the period, and the wait if any, that the snapshot shows. Both begin at this time. */
static __always_inline void open_sleep(struct work *work, struct task_struct *task,
				       struct thread *thread, __u64 begin_ns)
{
	const struct thread_snapshot *snapshot = &work->snapshot;
	bool counts = thread->counted && cpu_counts(task_last_cpu(task));

	thread->off = (struct off_period){
		.from_ns = begin_ns,
		.woken_ns = snapshot->state == TASK_IS_RUNNABLE ? work->now_ns : 0,
		.stacks = { snapshot->user_stack, snapshot->kernel_stack },
		.state = snapshot->state,
	};
	thread->off_site = site_of(task, snapshot->state == TASK_IS_RUNNABLE);
	thread->is_off_adopted = thread->is_sampled;
	thread->has_borrowed_stack = false;
	thread->off_id = snapshot->thread;
	thread->off_runtime_ns = task->se.sum_exec_runtime;
	if (counts && config.offcpu)
		thread->off_booked_ns = begin_ns;
	if (thread->wait.booked_ns)
		thread->off.lock = thread->wait.blame_id;
	else if (counts)
		seed_wait(work, task, thread);
	if (thread->is_sampled)
		thread->wait.basis = BASIS_ADOPTED;
	/* If it has run meanwhile, the end of all that has been missed. */
	if (has_run(task, snapshot->sleep_id)) {
		wait_close(work, &thread->wait, false, begin_ns);
		thread->off.from_ns = thread->off_booked_ns = 0;
	}
}

/*
 * Returns when the sleep of a sampled thread began, if it is to be adopted now, and else 0. The
 * hooks are to have any sleep, and the sampler then books what it has seen only once.
 */
static __always_inline __u64 adoption_ns(struct work *work, struct roster_entry *entry)
{
	struct sampled_sleep *sleep = entry ? &entry->sleep : NULL;

	if (entry && entry->is_adopted)
		return 0;
	/* A sleep that is half as long is taken too, as the next scan cannot come soon enough. */
	if (sleep && sleep->wait.booked_ns &&
	    sleep->visited_ns - sleep->first_ns >= LONG_SLEEP_NS / 2)
		return sleep->wait.begin_ns;
	if (control.is_sampling && control.pass != PASS_CLOSE)
		return 0;
	if (sleep && sleep->wait.booked_ns && sleep->sightings > 1) {
		/* The hooks can say nothing of a sleep whose lock is in the program's memory. */
		sampler_board.long_sleeps += entry->is_server && entry->verdict != SLEEP_IDLE;
		return sleep->wait.begin_ns;
	}
	if (sleep)
		sampled_end(work, sleep, OUTCOME_PART, sleep->visited_ns);
	return work->now_ns;
}

/*
 * A wait or a sleep may have begun before user space said what its place is. The hooks leave the
 * thread alone while it is put in its queue, as they do while it is seeded.
 */
static __always_inline void refile(struct work *work, struct task_struct *task,
				   struct thread *thread)
{
	struct wait *wait = &thread->wait;
	bool is_waiting = wait->booked_ns;
	struct place place = place_find(is_waiting ? wait->stack : thread->off.stacks.user);
	__u64 sleep_id = sleep_id_of(task);
	bool is_told = may_be_server(task) && server_told_event(sleep_id) > FACT_NONE;
	__u64 object = control.has_vms && is_waiting && !(wait->flags & WAIT_FOR_OBJECT)
			       ? answer_lookup(fact_key(sleep_id, FACT_AWAITED))
			       : 0;

	if (!thread->counted || is_on_cpu(task) || !task->__state || !thread->off.from_ns)
		return;
	if (is_waiting && wait_kind(wait->flags) != WAIT_KIND_FUTEX)
		return;
	if (!is_told && !object &&
	    (is_waiting ? thread->futex.place.flags || !(place.flags & PLACE_OWN_WORD)
			: !(place.flags & PLACE_SLEEP)))
		return;
	__sync_lock_test_and_set(&thread->ready, false);
	if (!has_run(task, sleep_id)) {
		if (is_waiting) {
			thread->futex.place = place;
			if (is_told)
				futex_claim_for_server(work, task, wait);
			if (object)
				wait_reassign(
					wait, object,
					answer_lookup(fact_key(sleep_id, FACT_AWAITED_FLAGS)));
			futex_join_queue(thread);
			thread->off.lock = wait->blame_id;
		} else {
			sleep_begin(NULL, work, task, thread, false);
			wait->basis = thread->is_off_adopted ? BASIS_ADOPTED : BASIS_HOOKS;
		}
	}
	if (thread->is_sampled)
		return;
	if (has_run(task, sleep_id)) {
		wait_abandon(work, wait);
		thread->off.from_ns = 0;
	}
	arch_store_release(&thread->ready, true);
}

static __always_inline void book_wait(struct work *work, struct thread *thread,
				      struct thread_snapshot *snapshot)
{
	struct blame blame = { .at_ns = work->now_ns };
	struct wait *wait = &work->cut;
	struct lock_state *queue;

	/*
	 * User space has no stack for a thread that has run since the list was made. So this part
	 * is left for the next slice to book.
	 */
	if (control.pass == PASS_BOOK && snapshot->since_ns >= control.listed_ns)
		return;
	if (!wait_cut(work, &thread->wait, work->now_ns))
		return;
	work->booking.waiter =
		(struct holder){ snapshot->thread, { .user = snapshot->user_stack } };
	if (wait_has(wait->flags, TRAIT_KERNEL))
		work->booking.waiter.stacks.kernel = snapshot->kernel_stack;
	wait->flags = snapshot->wait_flags;
	wait->signs = 0;
	wait_book(work, wait, OUTCOME_PART);
	if (control.pass < PASS_CLOSE)
		return;
	/* No release has taken this, so user space charges the lock's owner with it. */
	blame.slot = wait_queue_slot(wait);
	queue_take(&blame, 0, ALL_WAITERS);
	snapshot->accrued_ns = blame.ns;
	if (config.has_switches)
		snapshot->accrued_ns =
			switch_share(blame.ns, counted_ns(blame.since_ns, work->now_ns),
				     elapsed_ns(blame.since_ns, work->now_ns));
	snapshot->accrued_since_ns = blame.since_ns;
	queue = queue_at(blame.slot);
	if (queue)
		queue->since_ns = blame.since_ns;
}

GLOBAL int scan_book(struct work *work, struct thread *thread, struct thread_snapshot *snapshot)
{
	if (!work || !thread || !snapshot)
		return 0;
	if (config.offcpu && snapshot->state != TASK_IS_RUNNING) {
		__u64 booked_ns =
			advance_mark(&thread->off_booked_ns, thread->off_booked_ns, work->now_ns);

		if (booked_ns)
			offcpu_book(work, thread, switch_stacks_trusted(thread, work->now_ns),
				    booked_ns, work->now_ns);
	}
	if (snapshot->state == TASK_IS_RUNNABLE)
		user_spin_book(work, thread, false, work->now_ns);
	if (snapshot->wait_flags || snapshot->lock)
		book_wait(work, thread, snapshot);
	return 0;
}

static __always_inline int after_last_task(void)
{
	bool has_pending_blame = config.has_file_events && control.has_pending_blame;
	struct work *work =
		has_pending_blame && (control.pass == PASS_CLOSE ||
				      (control.pass == PASS_TURN && control.is_sampling))
			? work_begin()
			: NULL;

	if (work) {
		file_poll_settle(work);
		work_end(work);
	}
	return 0;
}

static __always_inline int meet(struct seq_file *output, struct task_struct *task)
{
	bool is_met = task->pid == task->tgid && task->mm && task_is_target(address_of(task));
	struct work *work = is_met ? work_begin() : NULL;

	if (!work)
		return 0;
	work->snapshot.salted_image = image_of(task) + control.salt;
	work->snapshot.pid = task_pid(address_of(task));
	bpf_seq_write(output, &work->snapshot, sizeof(work->snapshot));
	work_end(work);
	return 0;
}

/* Adds what the sampler knows of a thread to its snapshot, and the stacks to its adopted sleep. */
GLOBAL int scan_note_sampled(struct work *work, struct thread *thread,
			     const struct roster_entry *entry)
{
	struct thread_snapshot *snapshot;

	if (!work || !thread || !entry)
		return 0;
	snapshot = &work->snapshot;
	if (thread->is_sampled || thread->is_off_adopted) {
		bool is_open = thread->wait.booked_ns || thread->off_booked_ns;

		snapshot->sleep_key = thread->off.from_ns ? entry->key : 0;
		snapshot->is_stack_spare = !snapshot->sleep_key || entry->verdict == SLEEP_IDLE ||
					   !(is_open || entry->may_be_lock);
	}
	if (!thread->is_sampled)
		return 0;
	if (!thread->off.from_ns) {
		snapshot->since_ns = entry->stirred_ns;
	} else if (!thread->off.stacks.user) {
		thread->off.stacks =
			(struct stacks){ snapshot->user_stack, snapshot->kernel_stack };
		if (!thread->wait.is_stack_exact)
			thread->wait.stack = snapshot->user_stack;
	}
	return 0;
}

/* Takes the thread's snapshot, and does with it what the pass asks. */
static __always_inline void visit(struct work *work, struct task_struct *task,
				  struct thread *thread, struct roster_entry *entry, bool is_new)
{
	struct thread_snapshot *snapshot = &work->snapshot;
	__u64 begin_ns = is_new ? work->now_ns : 0;

	take_snapshot(work, task, thread, entry);
	if (may_sample() && thread->is_sampled)
		begin_ns = adoption_ns(work, entry);
	/* Nothing has counted the time of a sampled thread that has no entry. */
	if (is_new || (begin_ns && !entry && !thread->usage.ended_ns)) {
		usage_restart(thread, task, work->now_ns);
		thread->usage.ended_ns = snapshot->exited ? work->now_ns : 0;
	}
	if (begin_ns && snapshot->state != TASK_IS_RUNNING && !snapshot->exited)
		open_sleep(work, task, thread, begin_ns);
	if (begin_ns && entry && thread->is_sampled)
		entry->is_adopted = thread->off.from_ns != 0;
	if (entry)
		handover_join_waits(thread, entry, task->nvcsw);
	if (is_new)
		arch_store_release(&thread->ready, true);
	if (control.pass == PASS_TURN)
		return;
	if (may_sample())
		scan_note_sampled(work, thread, entry);
	if (traces_waits())
		snapshot_wait(work, task, thread, snapshot);
	if (control.pass >= PASS_BOOK && (thread->ready || (entry && thread->is_sampled))) {
		scan_book(work, thread, snapshot);
		if (config.scheduler && thread->counted)
			usage_read(work, thread, address_of(task));
	}
	snapshot->usage.thread = snapshot->thread;
	snapshot->counted = thread->counted;
}

/* Leaves the thread with the sampler or with the hooks, as control.is_sampling says. */
static __always_inline void hand_over(struct work *work, struct task_struct *task,
				      struct thread *thread, struct roster_entry *entry)
{
	bool has_ended = false;
	__u64 switches;

	if (control.is_sampling && thread->is_sampled) {
		has_ended = !entry;
		handover_give_back(work, thread, entry);
	} else if (control.is_sampling && __sync_lock_test_and_set(&thread->ready, false)) {
		switches = switches_of(task);
		thread_id(task);
		handover_join_waits(thread, entry, task->nvcsw);
		handover_to_sampler(work, thread, entry, switches);
		has_ended = !switches || !entry;
	} else if (thread->is_sampled) {
		handover_to_hooks(work, thread);
		if (entry) {
			wait_close(work, &entry->sleep.wait, false, work->now_ns);
			entry->is_sampled = false;
		}
		if (entry && switches_of(task) != entry->switches)
			handover_end_sleep(work, thread, thread_id(task));
		arch_store_release(&thread->ready, true);
	}
	if (has_ended)
		handover_end_sleep(work, thread, thread_id(task));
}

static __always_inline void scan_thread(struct seq_file *output, struct work *work,
					struct task_struct *task, struct thread *thread)
{
	bool is_new = control.pass == PASS_SEED && !thread->ready && !thread->is_sampled;
	struct roster_entry *entry = may_sample() ? roster_find(task, thread) : NULL;
	bool is_listed = control.pass != PASS_SEED && control.pass != PASS_TURN;
	bool is_left = entry && !roster_claim(entry);

	if (is_left)
		entry = NULL;
	if (entry) {
		entry->head.scan_number = control.scan_number;
		roster_describe(entry, task, thread);
		entry->is_server = may_be_server(task);
		if (is_new)
			entry->known_switches = switches_of(task);
	}
	if (may_sample() && thread->is_sampled)
		handover_borrow(work, thread, entry);
	if (control.pass == PASS_SEED && !is_new) {
		thread_reconsider(thread, task);
		/* This renews its process's mark, which is lost with the table of announced ids. */
		if (config.comm[0])
			task_is_target(address_of(task));
	}
	if (!is_new && (control.pass == PASS_SEED || (thread->is_sampled && entry)))
		refile(work, task, thread);
	if (is_new || is_listed || (thread->is_sampled && !control.is_sampling)) {
		visit(work, task, thread, entry, is_new);
		if (is_new || is_listed)
			bpf_seq_write(output, &work->snapshot, sizeof(work->snapshot));
	}
	if (may_sample() && !is_left)
		hand_over(work, task, thread, entry);
	if (entry)
		roster_let_go(entry);
}

SEC("iter/task")
int on_task(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct thread *thread;
	struct work *work;

	if (!task)
		return after_last_task();
	if (control.pass == PASS_MEET)
		return meet(context->meta->seq, task);
	thread = thread_stored(task);
	if (!thread && !(control.pass == PASS_SEED && task_is_target(address_of(task))))
		return 0;
	work = work_begin();
	if (!work)
		return 0;
	if (!thread || !(thread->ready || thread->is_sampled)) {
		thread = thread_create(work, task);
		holdings_create(task, false);
	}
	if (thread)
		scan_thread(context->meta->seq, work, task, thread);
	work_end(work);
	return 0;
}
