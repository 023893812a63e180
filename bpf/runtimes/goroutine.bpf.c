/*
 * Go's sync.Mutex and RWMutex park a goroutine, and no thread sleeps. Probes lie at the calls by
 * which package sync acquires and releases a semaphore, which it makes only under contention, and
 * just after the first of those. There is no return probe: that would crash the program when it
 * moves a stack.
 *
 * A goroutine may go on in another thread, so its wait is kept in a table.
 */
#include "bpf/waits/futex.h"
#include "bpf/core/uprobe.h"

#define GOROUTINE_WAYS 8
#define NO_GOROUTINE GOROUTINE_SLOTS
#define BEING_FILLED 1

struct goroutine_wait {
	__u64 key;
	__u64 booked_ns; /* as in struct wait. With 0, any goroutine may claim the slot */
	__u64 begin_ns;
	__u64 earlier_ns;
	__u64 lock;
	__u64 stack;
	__u64 thread; /* in which it parked */
	__u64 is_stack_exact;
	__u32 pid;
	__u32 flags;
	__u32 slot;
	__u32 queue_slot;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct goroutine_wait);
	__uint(max_entries, GOROUTINE_SLOTS);
} goroutines SEC(".maps");

GLOBAL __u32 goroutine_find(__u64 key);
GLOBAL __u32 goroutine_claim(__u64 key);
GLOBAL int goroutine_book(struct work *work, __u64 booked_ns, enum outcome outcome);
GLOBAL int goroutine_sweep(struct work *work, __u32 index, __u32 pid, int closes);
GLOBAL int goroutine_list(__u32 index);

static __always_inline struct goroutine_wait *goroutine_at(__u32 index)
{
	return bpf_map_lookup_elem(&goroutines, &index);
}

static __always_inline __u32 first_way(__u64 key)
{
	return (key >> 20) % (GOROUTINE_SLOTS / GOROUTINE_WAYS) * GOROUTINE_WAYS;
}

/* The slot of its last wait, open or not, or NO_GOROUTINE. */
GLOBAL __u32 goroutine_find(__u64 key)
{
	for (__u32 way = 0; way < GOROUTINE_WAYS; way++) {
		const struct goroutine_wait *parked = goroutine_at(first_way(key) + way);

		if (parked && parked->key == key && parked->booked_ns != BEING_FILLED)
			return first_way(key) + way;
	}
	return NO_GOROUTINE;
}

static __always_inline bool claim(struct goroutine_wait *parked)
{
	return parked && !parked->booked_ns &&
	       !__sync_val_compare_and_swap(&parked->booked_ns, 0, BEING_FILLED);
}

/* Its own slot if that is free, so that no two have its key. */
GLOBAL __u32 goroutine_claim(__u64 key)
{
	__u32 own = goroutine_find(key);

	if (claim(goroutine_at(own)))
		return own;
	for (__u32 way = 0; way < GOROUTINE_WAYS; way++) {
		__u32 index = first_way(key) + (way + (key >> 40)) % GOROUTINE_WAYS;

		if (claim(goroutine_at(index)))
			return index;
	}
	return NO_GOROUTINE;
}

static __always_inline __u64 weight_at(const struct work *work)
{
	return work->now_ns < control.weighted_until_ns ? control.goroutine_weight : 1;
}

/* Copies an open wait to work->closed. Returns how far it was booked; 0 if it is not open. */
static __always_inline __u64 recall_wait(struct work *work, const struct goroutine_wait *parked)
{
	__u64 booked_ns = *(const volatile __u64 *)&parked->booked_ns;

	arch_order_loads();
	work->closed = (struct wait){ .begin_ns = parked->begin_ns,
				      .earlier_ns = parked->earlier_ns,
				      .lock = parked->lock,
				      .stack = parked->stack,
				      .is_stack_exact = parked->is_stack_exact,
				      .slot = parked->slot,
				      .queue_slot = parked->queue_slot,
				      .flags = parked->flags };
	work->closed_thread = parked->thread;
	return booked_ns > BEING_FILLED ? booked_ns : 0;
}

/* Books work->closed. Where the probes rest at times, it also stands for waits that were not seen.
 */
GLOBAL int goroutine_book(struct work *work, __u64 booked_ns, enum outcome outcome)
{
	__u64 weight, wakeup_ns = 0;
	struct holder waiter = { 0 };
	struct tally *tally;
	struct wait *wait;

	if (!work)
		return 0;
	weight = weight_at(work);
	wait = &work->closed;
	if (outcome == OUTCOME_SLEPT && !work->is_late)
		wakeup_ns = wait_take_wakeup_delay(wait, work->now_ns);
	if (booked_ns >= work->now_ns)
		return 0;
	waiter.thread = work->closed_thread;
	waiter.stacks.user = wait_trusted_stack(wait, work->now_ns);
	work->head.lost.stacks += waiter.stacks.user != wait->stack;
	wait_tally(work, wait, booked_ns, &waiter, outcome);
	tally = &work->tally;
	tally->wait.wakeup_ns = wakeup_ns * weight;
	tally_add(work);
	if (weight == 1)
		return 0;
	tally->key.wait =
		(struct wait_key){ .flags = wait->flags | WAIT_SCALED, .is_continued = true };
	tally->ns *= weight - 1;
	return tally_add(work);
}

/* Takes an open wait away from all others. Returns how far it was booked, or 0. */
static __always_inline __u64 seize(struct goroutine_wait *parked)
{
	/* A sweep may move the mark between the reading and the swap, but hardly twice. */
#pragma clang loop unroll(full)
	for (__u32 try = 0; try < 2; try++) {
		__u64 booked_ns = *(volatile __u64 *)&parked->booked_ns;

		if (booked_ns > BEING_FILLED &&
		    __sync_val_compare_and_swap(&parked->booked_ns, booked_ns, BEING_FILLED) ==
			    booked_ns)
			return booked_ns;
	}
	return 0;
}

/* False if it was not open. */
static __always_inline bool end_wait(struct work *work, struct goroutine_wait *parked,
				     enum outcome outcome)
{
	__u64 booked_ns = seize(parked);

	if (!booked_ns)
		return false;
	recall_wait(work, parked);
	parked->earlier_ns += elapsed_ns(parked->begin_ns, work->now_ns);
	arch_store_release(&parked->booked_ns, 0);
	goroutine_book(work, booked_ns, outcome);
	blame_leave(work->closed.slot, work->closed.queue_slot, work->now_ns);
	return true;
}

/* NULL unless the probes are at work. */
static __always_inline struct work *begin_probe(void)
{
	struct work *work = work_begin_in_probe();

	if (!work)
		return NULL;
	work->head.probe_hits++;
	/* Probes have rests of their own, and go on through the hooks'. */
	work->weight = 1;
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
	struct record_header record = { RECORD_GOROUTINE, 0, goroutine, work->now_ns };

	key = hash_mix(key, control.goroutine_lists) | 1;
	if (is_seen(key))
		return;
	record.pid = task_pid(bpf_get_current_task());
	if (ring_send(&record, sizeof(record)))
		mark_seen(key);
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
	struct goroutine_wait *parked = goroutine_at(goroutine_find(key));
	struct lock_state *word;

	/* The news of its return may have been lost, or the list made from a stack in motion. */
	report_return(work, call.goroutine, key);
	/* No goroutine waits twice at once, so the end of that wait was missed. */
	if (parked && seize(parked)) {
		blame_leave(parked->slot, parked->queue_slot, parked->begin_ns);
		arch_store_release(&parked->booked_ns, 0);
		work->head.lost.events++;
	}
	parked = goroutine_at(goroutine_claim(key));
	if (!parked) {
		work->head.lost.events++;
		return;
	}
	if (!call.is_again || parked->key != key)
		parked->earlier_ns = 0;
	parked->key = key;
	parked->begin_ns = work->now_ns;
	parked->flags = go_wait_flags(semaphore);
	parked->lock = futex_id(task, 0, lock.address);
	futex_announce(address_of(task), parked->lock, 0, &lock);
	parked->stack = stacks_user(work, WORTH_WAIT);
	parked->is_stack_exact = !work->is_stack_borrowed;
	parked->thread = thread_id(task);
	parked->pid = task_pid(address_of(task));
	parked->slot =
		blame_enter_user(futex_id(task, 0, call.semaphore), parked->lock, work->now_ns);
	parked->queue_slot = blame_enter_user(parked->lock, parked->lock, work->now_ns);
	word = blame_state(parked->slot);
	if (word) {
		word->user.queue = parked->lock;
		word->user.horizon_ns = semaphore == GO_READERS ? work->now_ns : 0;
	}
	arch_store_release(&parked->booked_ns, work->now_ns);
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
	struct goroutine_wait *parked = goroutine_at(goroutine_find(key));
	struct work *work = begin_probe();

	if (!work)
		return;
	if (parked)
		end_wait(work, parked, OUTCOME_SLEPT);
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
	__u32 slot = blame_find(futex_id(task, 0, arch_go_call(task).semaphore));
	struct lock_state *word = blame_state(slot), *queue;
	struct holder holder = { 0 };
	struct blame blame = { 0 };
	__u64 lock;

	if (!word)
		return;
	lock = word->user.queue;
	slot = blame_find(lock);
	queue = blame_state(slot);
	if (queue && ends_hold(word, queue, work->now_ns))
		blame = blame_take(slot, work->now_ns);
	word->released_ns = work->now_ns;
	if (!blame.ns)
		return;
	holder.thread = thread_id(task);
	holder.stacks.user = stacks_user(work, WORTH_WAIT);
	blame_tally(work, lock, &holder, HOLD_RELEASE, blame)->ns *= weight_at(work);
	tally_add(work);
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

GLOBAL int goroutine_sweep(struct work *work, __u32 index, __u32 pid, int closes)
{
	struct goroutine_wait *parked = goroutine_at(index);
	__u64 booked_ns;

	if (!work || !parked || parked->booked_ns <= BEING_FILLED || (pid && parked->pid != pid))
		return 0;
	if (closes)
		return end_wait(work, parked, OUTCOME_PART);
	booked_ns = advance_mark(&parked->booked_ns, recall_wait(work, parked), work->now_ns);
	return booked_ns ? goroutine_book(work, booked_ns, OUTCOME_PART) : 0;
}

/* A lock's `since_ns` moves at each release, and when the first waiter of a queue arrives. */
GLOBAL int goroutine_list(__u32 index)
{
	const struct goroutine_wait *parked = goroutine_at(index);
	struct open_go_wait_record *record;
	const struct lock_state *queue;

	if (!parked || parked->booked_ns <= BEING_FILLED)
		return 0;
	queue = blame_state(parked->queue_slot);
	record = queue ? ring_reserve(sizeof(*record)) : NULL;
	if (!record)
		return 0;
	record->header.kind = RECORD_OPEN_GO_WAIT;
	record->header.id = parked->lock;
	record->thread = parked->thread;
	record->stack = parked->stack;
	record->unreleased_since_ns = queue->since_ns;
	record->flags = parked->flags;
	ring_commit(record, sizeof(*record));
	return 0;
}

/* User space runs this itself. */
SEC("raw_tp")
int on_go_sweep(const struct sweep *sweep)
{
	__u32 first = sweep->first_slot, pid = sweep->pid, closes = sweep->closes;
	__u64 until_ns = sweep->until_ns, lists = sweep->lists;
	struct work *work = work_begin();

	if (!work)
		return 0;
	work->weight = 1;
	if (until_ns < work->now_ns)
		work->now_ns = until_ns;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < SWEEP_SLOTS; i++) {
		goroutine_sweep(work, first + i, pid, closes);
		if (lists)
			goroutine_list(first + i);
	}
	work_end(work);
	return 0;
}
