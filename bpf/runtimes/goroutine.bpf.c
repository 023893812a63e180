/*
 * Go's sync.Mutex and RWMutex park a goroutine, and no thread sleeps. Probes lie at the calls by
 * which package sync acquires and releases a semaphore, which it makes only under contention, and
 * just after the first of those. There is no return probe: that would crash the program when it
 * moves a stack.
 *
 * A goroutine is a task, whose wait is kept in the table of core/task_waits.h.
 */
#include "bpf/core/task_waits.h"
#include "bpf/core/uprobe.h"
#include "bpf/waits/futex.h"

/* Books work->cut. */
GLOBAL int goroutine_book(struct work *work, enum outcome outcome)
{
	struct booking *part;

	if (!work || work->booking.from_ns >= work->booking.to_ns)
		return 0;
	part = &work->booking;
	part->waiter.stacks.user = stacks_trusted(&work->cut, part->to_ns);
	work->head.lost.stacks += part->waiter.stacks.user != work->cut.stack;
	work->cut.basis = control.samples_tasks ? BASIS_EXAMPLE : BASIS_HOOKS;
	return wait_book(work, &work->cut, outcome);
}

/* Returns a work area, or NULL if none is free or the probes are resting. */
static __always_inline struct work *begin_probe(void)
{
	struct work *work = work_begin_in_probe();

	if (!work)
		return NULL;
	work->head.probe_hits++;
	if (!control.probes_rest)
		return work;
	work_end(work);
	return NULL;
}

static __always_inline __u64 key_of(struct task_struct *task, __u64 goroutine)
{
	return hash_mix(image_of(task), goroutine) | 1;
}

/*
 * User space has a list of those that were waiting before the probes were there. It hears of each
 * goroutine's first sign of life since that list was made.
 */
static __always_inline void report_return(struct work *work, __u64 goroutine, __u64 key)
{
	__u64 mention = hash_mix(key, control.goroutine_lists) | 1;
	struct record_header *record =
		announce_begin(mention, RECORD_GOROUTINE, goroutine, sizeof(*record));

	if (record) {
		record->pid = task_pid(bpf_get_current_task());
		/* Until the trace begins, its clock stands at 0. */
		record->time_ns = work->now_ns ?: record->time_ns;
		announce_end(mention, record, sizeof(*record));
	}
}

static __always_inline enum go_semaphore which_semaphore(void *context, struct work *work,
							 struct task_struct *task)
{
	union probe_cookie cookie = { bpf_get_attach_cookie(context) };
	struct cursor at = arch_user_cursor(task);
	struct user_buffer *buffer = user_buffer(work);

	if (cookie.semaphore != GO_ANY)
		return cookie.semaphore;
	if (arch_go_call(task).skipped_frames || !buffer)
		return GO_MUTEX;
	return user_read_single(buffer, at.fp + sizeof(__u64)) ==
			       (at.frame & ~FRAME_EXACT) + cookie.to_writer
		       ? GO_WRITERS
		       : GO_READERS;
}

static __always_inline void begin_wait(struct work *work, struct task_struct *task,
				       enum go_semaphore semaphore)
{
	struct go_call call = arch_go_call(task);
	struct futex_call lock = { .address = call.semaphore - semaphore };
	__u64 key = key_of(task, call.goroutine);
	__u64 id = futex_id(task, 0, lock.address);
	struct task_wait *parked;
	struct lock_state *word;

	/* The news of its return may have been lost, or the list made from a stack in motion. */
	report_return(work, call.goroutine, key);
	parked = task_wait_at(task_wait_claim(work, key));
	if (!parked)
		return;
	futex_announce(address_of(task), id, 0, &lock);
	parked->wait.stack = stacks_user(work, WORTH_WAIT);
	parked->wait.is_stack_exact = !work->is_stack_borrowed;
	parked->thread = thread_id(task);
	parked->pid = task_pid(address_of(task));
	/* An RWMutex has several semaphores, whose waiting accrues in the one queue of the lock. */
	work->resource = (struct resource){ .lock = id,
					    .word = futex_id(task, 0, call.semaphore),
					    .queue = id,
					    .flags = go_wait_flags(semaphore) };
	wait_open(&parked->wait, &work->resource, call.is_again ? parked->waited_ns : 0,
		  work->now_ns);
	parked->wait.site = go_site(parked->pid, lock.address, parked->wait.flags);
	word = queue_at(parked->wait.slot);
	if (word) {
		word->user.queue = id;
		word->user.horizon_ns = semaphore == GO_READERS ? work->now_ns : 0;
	}
}

static __always_inline void note_wait(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_stored(task);
	struct work *work = begin_probe();

	if (!work)
		return;
	if (thread && thread_counts(work, thread) && !work->is_late)
		begin_wait(work, task, which_semaphore(context, work, task));
	work_end(work);
}

UPROBE_PROGRAM(on_go_wait, note_wait)

static __always_inline void note_return(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 goroutine = arch_go_call(task).goroutine, key = key_of(task, goroutine);
	struct work *work = begin_probe();

	if (!work)
		return;
	if (task_wait_close(work, task_wait_at(task_wait_find(key)), true, work->now_ns))
		goroutine_book(work, OUTCOME_SLEPT);
	report_return(work, goroutine, key);
	work_end(work);
}

UPROBE_PROGRAM(on_go_return, note_return)

/*
 * One RWMutex.Unlock releases the readers' semaphore once for each reader, and then that of the
 * next writer. Only the first of these ends a hold; counting the others would make holds look
 * short. The readers' word has the arrival of its latest waiter in `horizon_ns`, and the lock's
 * queue has the time at which readers were last let in, in `released_ns`.
 */
static __always_inline bool ends_hold(const struct lock_state *word, struct lock_state *queue,
				      __u64 now_ns)
{
	if (!word->user.horizon_ns)
		return queue->released_ns <= word->released_ns ||
		       queue->released_ns < word->user.busy_since_ns;
	queue->released_ns = now_ns;
	return word->user.horizon_ns > word->released_ns;
}

/* The thread's history is not the goroutine's, so what the holder did stays unknown. */
static __always_inline void release(struct work *work, struct task_struct *task)
{
	__u32 slot = queue_find(futex_id(task, 0, arch_go_call(task).semaphore));
	struct lock_state *word = queue_at(slot), *queue;
	struct holder holder = { 0 };
	struct blame blame;
	__u64 lock;

	if (!word)
		return;
	lock = word->user.queue;
	slot = queue_find(lock);
	queue = queue_at(slot);
	if (!queue || !ends_hold(word, queue, work->now_ns))
		slot = NO_SLOT;
	blame = wait_release(&word->released_ns, slot, 0, ALL_WAITERS, work->now_ns);
	if (!blame.ns)
		return;
	holder.thread = thread_id(task);
	holder.stacks.user = stacks_user(work, WORTH_WAIT);
	wait_charge(work, lock, &holder, HOLD_RELEASE, blame);
	tally_add(work, work->now_ns);
}

static __always_inline void note_release(void *context)
{
	struct work *work = begin_probe();

	if (!work)
		return;
	if (!work->is_late)
		release(work, bpf_get_current_task_btf());
	work_end(work);
}

UPROBE_PROGRAM(on_go_release, note_release)

/* Tells user space of an open wait. A queue's `since_ns` moves at each release. */
static __always_inline void list_wait(const struct task_wait *parked)
{
	const struct lock_state *queue = queue_at(parked->wait.queue_slot);
	struct open_go_wait_record *record = queue ? ring_reserve(sizeof(*record)) : NULL;

	if (!record)
		return;
	record->header.kind = RECORD_OPEN_GO_WAIT;
	record->header.id = parked->wait.lock;
	record->thread = parked->thread;
	record->stack = parked->wait.stack;
	record->unreleased_since_ns = queue->since_ns;
	record->flags = parked->wait.flags;
	ring_commit(record, sizeof(*record));
}

GLOBAL int goroutine_sweep(struct work *work, __u32 index, const struct sweep *sweep)
{
	struct task_wait *parked = task_wait_at(index);
	__u64 thread;

	if (!work || !sweep || !parked || !parked->wait.booked_ns ||
	    (sweep->pid && parked->pid != sweep->pid))
		return 0;
	thread = parked->thread;
	if (sweep->closes ? task_wait_close(work, parked, false, sweep->until_ns)
			  : wait_cut(work, &parked->wait, sweep->until_ns)) {
		work->booking.waiter.thread = thread;
		goroutine_book(work, OUTCOME_PART);
	}
	if (sweep->lists && !control.samples_tasks && parked->wait.booked_ns)
		list_wait(parked);
	return 0;
}

/* User space runs this itself. */
SEC("raw_tp")
int on_go_sweep(const struct sweep *request)
{
	struct sweep sweep = *request;
	struct work *work = work_begin();

	if (!work)
		return 0;
	if (sweep.until_ns > work->now_ns)
		sweep.until_ns = work->now_ns;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < SWEEP_SLOTS; i++)
		goroutine_sweep(work, sweep.first_slot + i, &sweep);
	work_end(work);
	return 0;
}
