/*
 * Decodes futex calls, gives each futex word an id, and declares the steps of a futex wait.
 *
 * A call is read from the task's saved registers, so the same code serves a hook on the current
 * task and a scan of a sleeping one. A private word's id is a hash of its image and address. A word
 * in shared memory goes by its page instead, so that all processes give it one id.
 */
#pragma once

#include <linux/futex.h>

#include "bpf/threads/shared_page.h"
#include "bpf/waits/holder.h"
#include "bpf/waits/runtime.h"

#define FUTEX2_PRIVATE_FLAG 128
/* How long a thread trusts what it found out about a page. */
#define PAGE_TRUST_NS 10000000

enum futex_action {
	ACTION_NONE,
	ACTION_WAIT,
	ACTION_RELEASE,
};

struct futex_call {
	__u64 address;
	__u32 value; /* the value that a wait expects, or how many threads a wake wakes */
	__u32 flags;
};

static __always_inline enum futex_action decode_operation(const struct call *call,
							  struct futex_call *futex)
{
	__u32 operation = call->arguments[1];

	futex->value = call->arguments[2];
	futex->flags = (operation & FUTEX_PRIVATE_FLAG ? 0 : WAIT_SHARED) |
		       (call->arguments[3] ? WAIT_TIMED : 0);
	switch (operation & FUTEX_CMD_MASK) {
	case FUTEX_WAIT:
		return ACTION_WAIT;
	case FUTEX_WAIT_BITSET:
		futex->flags |= WAIT_BITSET;
		return ACTION_WAIT;
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
		futex->flags |= WAIT_PI;
		return ACTION_WAIT;
	case FUTEX_WAIT_REQUEUE_PI:
		futex->flags |= WAIT_REQUEUE;
		return ACTION_WAIT;
	case FUTEX_REQUEUE:
	case FUTEX_CMP_REQUEUE:
		futex->flags |= !futex->value && (__u32)call->arguments[3] ? WAIT_MOVED : 0;
		return ACTION_RELEASE;
	case FUTEX_TRYLOCK_PI:
		return ACTION_NONE;
	default:
		return ACTION_RELEASE;
	}
}

/* Reads one of the words that the current task has given to futex_waitv. */
static __always_inline void read_vector(const struct call *call, __u32 index,
					struct futex_call *futex)
{
	struct futex_waitv word;

	if (bpf_probe_read_user(&word, sizeof(word),
				(const struct futex_waitv *)call->arguments[0] + index))
		return;
	futex->address = word.uaddr;
	futex->flags |= word.flags & FUTEX2_PRIVATE_FLAG ? 0 : WAIT_SHARED;
}

/*
 * Decodes a system call of the task, which may be known only as an address. `futex` means nothing
 * after ACTION_NONE.
 */
static __always_inline enum futex_action
futex_decode_call(struct task_struct *task, const struct call *call, struct futex_call *futex)
{
	*futex = (struct futex_call){ .address = call->arguments[0] };
	switch (call->kind) {
	case CALL_RESTART:
		/* It still has its arguments. The restart block shows that it was ours. */
		if (call->arguments[0] != (__u64)BPF_CORE_READ(task, restart_block.futex.uaddr) ||
		    (__u32)call->arguments[2] != BPF_CORE_READ(task, restart_block.futex.val) ||
		    !arch_is_user_address(call->arguments[0]))
			return ACTION_NONE;
		__attribute__((fallthrough));
	case CALL_FUTEX:
		return decode_operation(call, futex);
	case CALL_FUTEX_WAIT:
		futex->value = call->arguments[1];
		futex->flags = WAIT_BITSET | (call->arguments[4] ? WAIT_TIMED : 0) |
			       (call->arguments[3] & FUTEX2_PRIVATE_FLAG ? 0 : WAIT_SHARED);
		return ACTION_WAIT;
	case CALL_FUTEX_WAKE:
		futex->value = call->arguments[2];
		futex->flags = call->arguments[3] & FUTEX2_PRIVATE_FLAG ? 0 : WAIT_SHARED;
		return ACTION_RELEASE;
	case CALL_FUTEX_WAITV:
		futex->flags = WAIT_VECTOR | (call->arguments[3] ? WAIT_TIMED : 0);
		return ACTION_WAIT;
	default:
		return ACTION_NONE;
	}
}

/*
 * Decodes the system call that a task is in. A futex_waitv begins on its first word. Another task's
 * memory cannot be read, so there the vector's own address stands in.
 */
static __always_inline enum futex_action futex_decode(struct task_struct *task,
						      struct futex_call *futex)
{
	enum futex_action action;
	struct call call;

	arch_read_call(task, &call);
	action = futex_decode_call(task, &call, futex);
	if (call.kind == CALL_FUTEX_WAITV && is_current_task(task))
		read_vector(&call, 0, futex);
	return action;
}

static __always_inline bool futex_is_waiting(struct task_struct *task, struct futex_call *futex)
{
	return has_user_stack(task) && arch_is_in_call(arch_user_registers(task)) &&
	       futex_decode(task, futex) == ACTION_WAIT;
}

/* Whether a task that is off its CPU has ended a futex wait, but is not yet back in its program. */
static __always_inline bool futex_is_returning(struct task_struct *task, struct futex_call *futex)
{
	return has_user_stack(task) && !task->__state &&
	       !arch_is_in_call(arch_user_registers(task)) &&
	       futex_decode(task, futex) == ACTION_WAIT;
}

/*
 * Returns a key for the word's page that is the same in every process, or 0 for private memory.
 * `thread` may be NULL; otherwise it caches the answer.
 */
static __always_inline __u64 shared_page_key(struct task_struct *task, struct thread *thread,
					     const struct futex_call *futex, __u64 now_ns)
{
	__u64 page = futex->address & -(__u64)SMALLEST_PAGE_BYTES, key;
	bool is_known = thread && thread->page.address == page;

	if (!(futex->flags & WAIT_SHARED) || !config.has_find_vma)
		return 0;
	if (is_known && now_ns - thread->page.checked_ns < PAGE_TRUST_NS)
		return thread->page.key;
	key = is_current_task(task) ? shared_page_key_of_current(page)
				    : shared_page_key_of_other(address_of(task), page);
	if (key == PAGE_UNKNOWN)
		return is_known ? thread->page.key : 0;
	if (thread) {
		thread->page.address = page;
		thread->page.key = key;
		thread->page.checked_ns = now_ns;
	}
	return key;
}

static __always_inline __u64 futex_id_in(__u64 image, __u64 page_key, __u64 address)
{
	return page_key ? hash_mix(page_key, address % SMALLEST_PAGE_BYTES) | 1
			: hash_mix(image, address) | 1;
}

static __always_inline __u64 futex_id(struct task_struct *task, __u64 page_key, __u64 address)
{
	return futex_id_in(page_key ? 0 : image_of(task), page_key, address);
}

static __always_inline __u32 futex_wait_flags(const struct futex_call *futex)
{
	return futex->flags | (futex->value == 1 ? WAIT_ON_ONE : 0) |
	       (futex->value == 2 ? WAIT_ON_TWO : 0);
}

static __always_inline __u64 futex_pair(__u64 address)
{
	return address & -sizeof(__u64);
}

/*
 * Announces a futex word. `task` is a task's address. Each image that uses a word in shared memory
 * announces it for itself, as `sharing_image`, which is 0 for a private word.
 */
int futex_announce(__u64 task, __u64 lock, __u64 sharing_image, const struct futex_call *futex);

/*
 * Describes and announces a word that a thread waits for. With `is_paired`, a wake finds the waiter
 * by the id of the aligned pair of words.
 */
static __always_inline struct resource futex_identify(struct task_struct *task,
						      struct thread *thread,
						      const struct futex_call *futex,
						      bool is_paired, __u64 now_ns)
{
	__u64 page_key = shared_page_key(task, thread, futex, now_ns);
	__u64 lock = futex_id(task, page_key, futex->address);

	if (page_key && !control.has_shared_waiters)
		control.has_shared_waiters = true;
	futex_announce(address_of(task), lock, page_key ? image_of(task) : 0, futex);
	return (struct resource){
		.lock = lock,
		.word = is_paired ? futex_id(task, page_key, futex_pair(futex->address)) : lock,
		.address = futex->address,
		.flags = futex_wait_flags(futex),
	};
}

/* Puts an open wait in its place's queue, if it belongs there, and tells its word's wakers so. */
int futex_join_queue(struct thread *thread);

/* Books an open wait to the lock that a server says it is for, if any. */
static __always_inline void futex_claim_for_server(struct work *work, struct task_struct *task,
						   struct wait *wait)
{
	if (server_identify(work, address_of(task)) && wait->lock != work->resource.lock)
		wait_reassign(wait, work->resource.lock, WAIT_BY_PLACE);
}

/* Opens the thread's futex wait. The caller must have set the wait's stack and place. */
static __always_inline void futex_open(struct work *work, struct task_struct *task,
				       struct thread *thread, const struct futex_call *futex,
				       __u64 earlier_ns, __u64 begin_ns)
{
	work->resource = futex_identify(task, thread, futex,
					thread->futex.place.flags & PLACE_PAIRED, work->now_ns);
	thread->futex.value = futex->value;
	thread->futex.script_mark = thread->futex.resumed_ns = thread->futex.waited_ns = 0;
	wait_open(&thread->wait, &work->resource, earlier_ns, begin_ns);
	thread->wait.site = site_of(task, false);
	if (futex->flags & WAIT_SHARED && may_be_server(task))
		futex_claim_for_server(work, task, &thread->wait);
	futex_join_queue(thread);
}

/* Returns what the word's waiters have shown of it so far, as flags of a wait. */
static __always_inline __u32 futex_word_flags(const struct wait *wait)
{
	const struct lock_state *word = queue_at(wait->slot);

	return word && word->user.is_crowded ? WAIT_CROWDED : 0;
}

/*
 * The hooks of system calls call these for the current task: the first two at a call's entry, and
 * the others at its exit. futex_release() takes a NULL `thread` for a waker that is not followed.
 */
int futex_begin_wait(struct work *work, struct thread *thread, const struct futex_call *futex);
int futex_release(struct work *work, struct thread *thread, const struct futex_call *futex);
int futex_adopt_requeued(struct work *work, struct thread *thread);
int futex_end_wait(struct work *work, struct thread *thread, long result);
int futex_end_release(struct work *work, struct thread *thread);
/*
 * Ends the current task's open wait, whose end was missed. The task must be in no call that could
 * be that wait.
 */
int futex_end_missed_wait(struct work *work, struct thread *thread);
/*
 * A thread may lose its CPU between the exit of a wait's call and its program. Since Linux 6.18,
 * that is where a CPU quota stops it. To the program this is part of the wait, so the first
 * function opens the wait again as the current task leaves the CPU, and the second ends it as the
 * thread comes back.
 */
int futex_wait_on_return(struct work *work, struct thread *thread);
int futex_end_return(struct work *work, struct thread *thread, __u64 time_ns);
/*
 * Makes up for a release that the call's hook has not seen, as the current task wakes `woken`. The
 * blame is booked at the exit of its call.
 */
int futex_note_unseen_wake(struct thread *woken);
