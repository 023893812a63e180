/*
 * The task iterator, for what the hooks cannot see: waits that are under way when the trace begins,
 * or when a slice of it ends. The tasks keep running meanwhile, so all that is read may be stale.
 *
 * User space sets control.pass, which says what is done with each thread, and reads the snapshots.
 * Where a scan changes a thread's wait, it keeps the hooks away by `ready`, and afterwards checks
 * that the thread has not run.
 */
#include "bpf/holds/holdings.h"
#include "bpf/hooks/rest.h"
#include "bpf/hooks/sched.h"
#include "bpf/stacks/switch_stacks.h"
#include "bpf/threads/usage.h"
#include "bpf/waits/kernel_lock.h"
#include "bpf/waits/kernel_wait_search.h"
#include "bpf/waits/ranges.h"
#include "bpf/waits/sleep.h"
#include "bpf/waits/user_spin.h"

static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline bool has_run(struct task_struct *task, __u64 sleep_id)
{
	return is_on_cpu(task) || sleep_id_of(task) != sleep_id;
}

static __always_inline void seed_wait(struct work *work, struct task_struct *task,
				      struct thread *thread)
{
	struct futex_call futex;
	__u64 address;
	__u32 flags;

	if (config.user_waits && futex_is_waiting(task, &futex)) {
		thread->wait.stack = thread->off.stacks.user;
		futex_open(work, task, thread, &futex, 0);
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
		kernel_wait_open(work, thread, address, flags, work->now_ns);
	}
	thread->wait.has_slept = true;
	thread->off.lock = thread->wait.blame_id;
}

static __always_inline void seed(struct work *work, struct task_struct *task, struct thread *thread,
				 const struct thread_snapshot *snapshot)
{
	bool counts = thread->counted && cpu_counts(task_last_cpu(task));

	usage_restart(thread, task, work->now_ns);
	thread->usage.ended_ns = snapshot->exited ? work->now_ns : 0;
	if (snapshot->state != TASK_IS_RUNNING && !snapshot->exited) {
		thread->off = (struct off_period){
			.from_ns = work->now_ns,
			.woken_ns = snapshot->state == TASK_IS_RUNNABLE ? work->now_ns : 0,
			.stacks = { snapshot->user_stack, snapshot->kernel_stack },
			.state = snapshot->state,
		};
		thread->has_borrowed_stack = false;
		thread->off_id = snapshot->thread;
		thread->off_runtime_ns = task->se.sum_exec_runtime;
		if (counts && config.offcpu)
			thread->off_booked_ns = work->now_ns;
		if (thread->wait.booked_ns)
			thread->off.lock = thread->wait.blame_id;
		else if (counts)
			seed_wait(work, task, thread);
		/* If it has run meanwhile, the hooks have missed the end of all that. */
		if (has_run(task, snapshot->sleep_id)) {
			wait_close(work, &thread->wait, false, work->now_ns);
			thread->off.from_ns = thread->off_booked_ns = 0;
		}
	}
	arch_store_release(&thread->ready, true);
}

/*
 * A wait or a sleep may have begun before user space said what its place is. The hooks leave the
 * thread alone while it is put in its queue, as they do while it is seeded.
 */
static __always_inline void refile(struct task_struct *task, struct thread *thread)
{
	struct wait *wait = &thread->wait;
	bool is_waiting = wait->booked_ns;
	struct place place = place_find(is_waiting ? wait->stack : thread->off.stacks.user);
	__u64 sleep_id = sleep_id_of(task);
	bool is_told = may_be_server(task) && server_told_event(sleep_id) > FACT_NONE;
	__u64 object = control.has_vms && is_waiting && !(wait->flags & WAIT_FOR_OBJECT)
			       ? answer_lookup(fact_key(sleep_id, FACT_AWAITED))
			       : 0;
	struct work *work;

	if (!thread->counted || is_on_cpu(task) || !task->__state || !thread->off.from_ns)
		return;
	if (is_waiting && wait_kind(wait->flags) != WAIT_KIND_FUTEX)
		return;
	if (!is_told && !object &&
	    (is_waiting ? thread->futex.place.flags || !(place.flags & PLACE_OWN_WORD)
			: !(place.flags & PLACE_SLEEP)))
		return;
	work = work_begin();
	if (!work)
		return;
	if (__sync_lock_test_and_set(&thread->ready, false) && !has_run(task, sleep_id)) {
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
		}
	}
	if (has_run(task, sleep_id)) {
		wait_abandon(work, wait);
		thread->off.from_ns = 0;
	}
	arch_store_release(&thread->ready, true);
	work_end(work);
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
	snapshot->accrued_ns = blame.ns * work->weight;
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

/* Whether the task's own state bears out its open wait for a kernel lock. */
static __always_inline bool is_in_kernel_wait(struct work *work, struct task_struct *task,
					      const struct wait *wait)
{
	bool can_tell = config.slow_paths[0].end && !(wait->flags & WAIT_RT);
	__u64 address;

	return !control.has_missed_ends || find_kernel_wait(work, task, &address) ||
	       (!can_tell && thread_state(task) == TASK_IS_BLOCKED);
}

/* An open wait whose end was missed must not be taken for a long one. */
static __always_inline void snapshot_wait(struct work *work, struct task_struct *task,
					  const struct thread *thread,
					  struct thread_snapshot *snapshot)
{
	const struct wait *wait = &thread->wait;
	const struct lock_state *queue;
	struct futex_call futex;

	if (!wait->booked_ns || snapshot->state == TASK_IS_RUNNING || snapshot->exited)
		return;
	if (!wait_has(wait->flags, TRAIT_SLEEP) &&
	    !(wait_has(wait->flags, TRAIT_KERNEL) ? is_in_kernel_wait(work, task, wait)
						  : futex_is_waiting(task, &futex)))
		return;
	if (wait_kind(wait->flags) == WAIT_KIND_KERNEL_LOCK && wait->address) {
		__u64 owner = kernel_lock_owner(wait->address, wait->flags);

		kernel_lock_announce(address_of(task), wait->address, wait->flags);
		snapshot->owner = owner ? thread_id_at(owner) : 0;
		snapshot->owner_tid = owner ? task_tid(owner) : 0;
	}
	snapshot->lock = wait->lock;
	snapshot->address = wait->address;
	snapshot->wait_flags =
		wait->flags |
		(wait_kind(wait->flags) != WAIT_KIND_FUTEX ? 0 : futex_word_flags(wait));
	snapshot->blame_id = wait->blame_id;
	queue = queue_at(wait_queue_slot(wait));
	snapshot->unreleased_since_ns = wait->queued_ns;
	barrier();
	if (wait->flags & WAIT_RECHECKS)
		snapshot->stall_id = hash_mix(snapshot->thread, wait->queued_ns);
	else if (queue)
		snapshot->unreleased_since_ns = queue->since_ns;
}

static __always_inline void take_snapshot(struct work *work, struct task_struct *task,
					  struct thread *thread, struct thread_snapshot *snapshot)
{
	__u64 address = address_of(task);

	*snapshot = (struct thread_snapshot){
		.taken_ns = work->now_ns,
		.thread = thread_id(task),
		.image = image_of(task),
		.sleep_id = sleep_id_of(task),
		.pid = task_pid(address),
		.tid = task_tid(address),
		.inner_tid = task_inner_tid(address),
		.state = is_on_cpu(task) ? TASK_IS_RUNNING : thread_state(task),
		.exited = task->exit_state != 0,
		.is_forked = !!(task->group_leader->flags & PF_FORKNOEXEC),
		.thread_pointer = arch_thread_pointer(task),
	};
	snapshot->salted_image = snapshot->image + control.salt;
	snapshot->stall_id = snapshot->sleep_id;
	if (snapshot->state == TASK_IS_RUNNING) {
		const struct sample *last =
			&thread->history.samples[(thread->history.sample_count - 1) % SAMPLES];

		snapshot->since_ns = history_period(&thread->history, 1)->to_ns;
		snapshot->user_stack = last->stacks.user;
		snapshot->kernel_stack = last->stacks.kernel;
		/* The verifier refuses a load that the compiler has merged with one from a task. */
		barrier();
		return;
	}
	if (!traces_waits() && !config.offcpu)
		return;
	if (thread->off.from_ns) {
		snapshot->since_ns = thread->off.from_ns;
		snapshot->user_stack = switch_stacks_trusted(thread, work->now_ns).user;
		snapshot->kernel_stack = thread->off.stacks.kernel;
	}
	if (!snapshot->kernel_stack && !snapshot->exited)
		snapshot->kernel_stack = stacks_announce_kernel(
			work, bpf_get_task_stack(task, work->stack.frames, KERNEL_STACK_BYTES, 0));
	if (!has_user_stack(task))
		return;
	if (!snapshot->user_stack)
		snapshot->user_stack = snapshot->sleep_id;
	snapshot->is_unclassified = sleep_needs_place(task);
	if (may_be_server(task)) {
		snapshot->program = server_program(address);
		snapshot->lacks_facts = snapshot->user_stack == snapshot->sleep_id &&
					!server_told_event(snapshot->sleep_id);
	}
	snapshot->cursor = arch_user_cursor(task);
	snapshot->stack_end = user_stack_end(task, snapshot->cursor.sp);
	arch_saved_registers(task, snapshot->saved_registers);
}

static __always_inline int after_last_task(void)
{
	bool has_pending_blame = config.has_file_events && control.has_pending_blame;
	struct work *work =
		has_pending_blame && (control.pass == PASS_CLOSE || control.pass == PASS_REST)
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

static __always_inline void visit(struct seq_file *output, struct work *work,
				  struct task_struct *task, struct thread *thread)
{
	struct thread_snapshot *snapshot = &work->snapshot;

	/* A thread that was born as the rest began has been passed over by PASS_REST. */
	if (control.is_resting) {
		thread->ready = false;
		thread->has_rested = true;
	}
	if (!thread->ready && thread->has_rested)
		rest_catch_up(work, thread, has_run(task, thread->rest_sleep_id));
	take_snapshot(work, task, thread, snapshot);
	if (!thread->ready && control.pass == PASS_SEED)
		seed(work, task, thread, snapshot);
	if (traces_waits())
		snapshot_wait(work, task, thread, snapshot);
	if (control.pass >= PASS_BOOK && thread->ready) {
		scan_book(work, thread, snapshot);
		if (config.scheduler && thread->counted)
			usage_read(work, thread, address_of(task));
		if (control.pass == PASS_OPEN)
			usage_restart(thread, task, work->now_ns);
		if (control.pass == PASS_REST)
			rest_begin(thread, snapshot);
	}
	snapshot->usage.thread = snapshot->thread;
	snapshot->counted = thread->counted;
	bpf_seq_write(output, snapshot, sizeof(*snapshot));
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
	thread = thread_find(task);
	if (thread && control.pass == PASS_SEED) {
		thread_reconsider(thread, task);
		refile(task, thread);
		/*
		 * This renews its process's mark, which is lost when the table of announced ids is
		 * emptied.
		 */
		if (config.comm[0])
			task_is_target(address_of(task));
		return 0;
	}
	if (!thread_stored(task) &&
	    !(control.pass == PASS_SEED && task_is_target(address_of(task))))
		return 0;
	work = work_begin();
	if (!work)
		return 0;
	if (!thread) {
		thread = thread_create(work, task);
		holdings_create(task, false);
	}
	if (thread)
		visit(context->meta->seq, work, task, thread);
	work_end(work);
	return 0;
}
