/*
 * Probes on the C library's locking functions, for --holds and --lock-order.
 *
 * A return probe would replace a return address, which cuts stacks and breaks the unwinding of a
 * cancelled thread. So each return instruction has an ordinary probe, and belongs to the call that
 * began with the same stack pointer. Calls that such a function makes for the same lock are
 * ignored.
 */
#include "bpf/core/meter.h"
#include "bpf/core/uprobe.h"
#include "bpf/holds/order.h"
#include "bpf/waits/futex.h"

/* The futex words of a mutex or an rwlock lie within this much of its start. */
#define LOCK_WORDS_BYTES 16
#define MUSL_WORD_OFFSET 4
/*
 * A freed block is taken to be this large if its allocator does not say. Too much only hides an
 * inversion, while too little invents one.
 */
#define GUESSED_BLOCK_BYTES 512
#define CHUNK_FLAGS 0x7

static __always_inline __u64 identify(struct work *work, struct task_struct *task, __u64 address)
{
	struct futex_call word = { .address = address, .flags = WAIT_SHARED };
	__u64 page_key = shared_page_key(task, thread_find(task), &word, work->now_ns);
	__u64 lock = futex_id(task, page_key, address);

	if (config.narrows_holds && answer_lookup(fact_key(lock, FACT_UNWANTED)))
		return 0;
	futex_announce(address_of(task), lock, page_key ? image_of(task) : 0, &word);
	return lock;
}

/*
 * Between a wake and the woken thread's return, others can take and release a mutex with no system
 * call. Their holds are taken out of the wake-up delay.
 */
GLOBAL int lock_call_blame(struct work *work, __u64 address, __u64 begin_ns)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 slot = queue_find(futex_id(task, 0, address));
	struct lock_state *word;
	struct release release = { .evidence = HOLD_RELEASE };
	__u64 released_ns;

	if (slot == NO_SLOT)
		slot = queue_find(futex_id(task, 0, address + MUSL_WORD_OFFSET));
	word = queue_at(slot);
	if (!work || !word || !(word->accrual & WAITER_MASK) || word->user.queue ||
	    word->released_ns != word->since_ns)
		return 0;
	release.blame = wait_release(&released_ns, slot, begin_ns, ALL_WAITERS, work->now_ns);
	release.blame_id = word->user.blame_id;
	/*
	 * The test above needs the two times to stay equal. A release that took nothing has not
	 * moved `since_ns`, so it must not move `released_ns` either.
	 */
	if (release.blame.ns)
		word->released_ns = released_ns;
	holder_charge(work, thread_find(task), &release);
	return 0;
}

/*
 * Handles the release of a lock that the thread was not seen to take. Either it took the lock
 * before the trace, or another thread took it.
 */
static __always_inline void release_unseen(struct work *work, struct holdings *all, __u64 address,
					   __u32 type)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 lock = identify(work, task, address);
	struct hold_trace *trace = hold_trace_find(lock);
	const struct thread *thread = thread_find(task);
	struct held *held = &all->from_before;

	if (trace && trace->has_been_owned) {
		trace->disowned_ns = work->now_ns;
		return;
	}
	/* In glibc, pthread_spin_init is the very same code as pthread_spin_unlock. */
	if (!thread || !lock || all->is_fully_seen || type == HELD_SPINLOCK)
		return;
	*held = (struct held){ .lock = lock, .type = type };
	held->begin_ns = all->stray_return_ns ? all->stray_return_ns : thread->usage.since_ns;
	held->stacks.user = stacks_user(work, WORTH_WAIT);
	holdings_book(work, held, held->begin_ns, thread_id(task), HOLD_FROM_BEFORE);
}

/* Returns when the hold began, or 0 if none that was seen has ended. */
GLOBAL __u64 lock_call_release(struct work *work, struct holdings *all, __u64 address, __u32 type)
{
	struct hold_trace *trace;
	struct held *held;
	__u32 index;

	if (!work || !all)
		return 0;
	index = holdings_find(all, address);
	if (index == HELD_MOST) {
		release_unseen(work, all, address, type);
		if (config.orders_locks && type == HELD_SPINLOCK)
			order_renew(work, address, 1);
		return 0;
	}
	held = held_at(all, index);
	if (held->depth) {
		held->depth--;
		return 0;
	}
	trace = type == HELD_SPINLOCK ? hold_trace_find(held->lock) : NULL;
	if (trace)
		trace->released_ns = work->now_ns;
	holdings_end(work, all, index, HOLD_RELEASED);
	return held->begin_ns;
}

GLOBAL int lock_call_begin(struct work *work, struct holdings *all, __u64 address, __u64 cookie)
{
	struct task_struct *task = bpf_get_current_task_btf();
	union lock_cookie call = { cookie };

	if (!work || !all)
		return 0;
	all->call.sp = arch_user_sp(task);
	all->call.action = call.action;
	all->call.held = (struct held){ .begin_ns = work->now_ns,
					.lock = identify(work, task, address),
					.address = address,
					.type = call.type,
					.is_read = call.is_read };
	if (!all->call.held.lock)
		return 0;
	all->call.held.stacks.user = stacks_user(work, WORTH_WAIT);
	return config.orders_locks && call.action != LOCK_TRY ? order_note_call(work, all) : 0;
}

static __always_inline bool has_waited(const struct thread *thread, const struct held *call)
{
	const struct hold_trace *trace;

	if (call->type != HELD_SPINLOCK)
		return thread->wait.begin_ns >= call->begin_ns &&
		       thread->wait.address - call->address < LOCK_WORDS_BYTES;
	trace = hold_trace_find(call->lock);
	return trace && trace->released_ns > call->begin_ns;
}

static __always_inline void end_call(struct work *work, const struct thread *thread,
				     struct holdings *all, int result)
{
	all->call.sp = 0;
	/* A robust mutex is handed over with an error, and a wait that times out has its mutex. */
	if (!all->call.held.lock || (result && result != EOWNERDEAD &&
				     (result != ETIMEDOUT || all->call.action != LOCK_AWAIT)))
		return;
	all->call.held.has_waited = has_waited(thread, &all->call.held);
	all->call.held.has_slept = thread->wait.begin_ns >= all->call.held.begin_ns;
	holdings_begin(work, all, &all->call.held);
}

static __always_inline void note_freeing(struct work *work, const struct pt_regs *registers,
					 enum lock_action action)
{
	__u64 address = arch_probed_argument(registers, 0), size_bytes = 1;
	struct user_buffer *buffer = user_buffer(work);

	if (action == LOCK_FREE)
		size_bytes = GUESSED_BLOCK_BYTES;
	if (action == LOCK_FREE_SIZED)
		size_bytes = arch_probed_argument(registers, 1);
	if (action == LOCK_FREE_CHUNK && buffer && address)
		size_bytes = elapsed_ns(sizeof(__u64),
					user_read_single(buffer, address - sizeof(__u64)) &
						~CHUNK_FLAGS);
	order_renew(work, address, size_bytes);
}

static __always_inline void follow_call(struct work *work, const struct pt_regs *registers,
					const struct thread *thread, struct holdings *all,
					union lock_cookie call)
{
	__u64 address = arch_probed_argument(registers, call.action == LOCK_AWAIT);
	__u64 sp = arch_user_sp(bpf_get_current_task_btf()), held_since_ns = 0;

	if (call.action == LOCK_RETURN) {
		if (!all->call.sp)
			all->stray_return_ns = work->now_ns;
		else if (all->call.sp == sp)
			end_call(work, thread, all, arch_probed_result(registers));
		return;
	}
	if (all->call.sp >= sp && all->call.held.address == address &&
	    (call.action != LOCK_UNLOCK || all->call.sp > sp))
		return;
	/* A thread that is cancelled in a wait has its mutex again, and never returns. */
	if (all->call.sp && all->call.sp <= sp)
		end_call(work, thread, all, all->call.action == LOCK_AWAIT ? 0 : EINTR);
	if (call.action == LOCK_UNLOCK || call.action == LOCK_AWAIT)
		held_since_ns = lock_call_release(work, all, address, call.type);
	if (config.times_holds && held_since_ns && call.type == HELD_MUTEX)
		lock_call_blame(work, address, held_since_ns);
	if (call.action != LOCK_UNLOCK)
		lock_call_begin(work, all, address, call.bits);
}

/*
 * In a trial, lockprof holds a mutex of its own, and compares the time measured here with its own
 * measure: see src/capture/calibration.c.
 */
static __always_inline void calibrate(enum lock_action action, __u64 now_ns)
{
	if (action == LOCK_RETURN)
		control.trial_taken_ns = bpf_ktime_get_ns();
	if (action == LOCK_UNLOCK)
		control.trial_hold_ns = now_ns - control.trial_taken_ns;
}

static __always_inline void handle(const struct pt_regs *registers)
{
	union lock_cookie call = { bpf_get_attach_cookie((void *)registers) };
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 began_ns = control.is_in_trial ? bpf_ktime_get_ns() : 0;
	struct work *work = work_begin_in_probe();
	const struct thread *thread;
	struct holdings *all;

	if (!work)
		return;
	thread = thread_find(task);
	all = holdings_of(task);
	if (control.is_in_trial) {
		calibrate(call.action, began_ns);
	} else if (thread && all && !work->is_late) {
		work->head.probe_hits++;
		if (config.orders_locks && call.action >= LOCK_RENEW && call.action < LOCK_RETURN)
			note_freeing(work, registers, call.action);
		else if (thread->counted)
			follow_call(work, registers, thread, all, call);
	}
	work_end(work);
}

static __always_inline void handle_metered(const struct pt_regs *registers)
{
	METERED_IF(!control.is_unhooked, handle(registers));
}

UPROBE_PROGRAM(on_lock_call, handle_metered)
