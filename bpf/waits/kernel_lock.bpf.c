/*
 * The kernel's locks, by its contention tracepoints. These fire with locks held and in interrupts:
 * the handlers never allocate, and wait for no lock themselves (see core/ring.h and user_buffer()).
 *
 * The kernel skips a handler while the same one is interrupted or preempted on that CPU, so a
 * wait's end can go unseen. An open wait is therefore believed only while the task's state bears it
 * out.
 *
 * A wait for a spinlock is the CPU's, and any other is the thread's. Where no release is seen, the
 * waiter that wins the lock charges the holder: the previous winner, or the owner that it saw.
 */
#include "bpf/core/meter.h"
#include "bpf/waits/inode.h"
#include "bpf/waits/storm.h"

#define LCB_FLAGS 0x3f
#define WINS 1024
/* A spinlock has no owner field. Its last other winner is named only if it won this lately. */
#define RECENT_WIN_NS 10000000
/* A task's CPU time is brought up to date at each tick, so this is two of the longest. */
#define BETWEEN_SLEEPS_NS 20000000

/* Where a task last took a lock after a wait: the best guess at where it holds it now. */
struct win {
	__u64 key;
	struct holder holder;
	__u64 padding[4];
};

ARRAY_MAP(wins, struct win, WINS);

static __always_inline struct win *win_slot(__u64 key)
{
	__u32 index = (key >> 32) % WINS;

	return bpf_map_lookup_elem(&wins, &index);
}

/* An inode's own address space points back at it, which other memory hardly will. */
static __always_inline bool read_inode_name(__u64 address, char *name)
{
	struct inode *inode = (void *)(address - bpf_core_field_offset(struct inode, i_rwsem));

	if (BPF_CORE_READ(inode, i_data.host) != inode)
		return false;
	inode_read_name(inode, name);
	return true;
}

/* An open file is recognised by its pointing at the same inode as its directory entry does. */
static __always_inline bool read_open_file_name(__u64 address, char *name)
{
	struct file *file = (void *)(address - bpf_core_field_offset(struct file, f_pos_lock));
	struct dentry *entry = BPF_CORE_READ(file, f_path.dentry);
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if (!inode || BPF_CORE_READ(entry, d_inode) != inode ||
	    BPF_CORE_READ(inode, i_data.host) != inode)
		return false;
	dentry_read_name(entry, name);
	return true;
}

static __always_inline enum lock_hint hint_of(struct task_struct *task, __u64 address)
{
	__u64 in_mm = address - (__u64)BPF_CORE_READ(task, mm);

	if (in_mm == bpf_core_field_offset(struct mm_struct, mmap_lock))
		return HINT_MMAP_LOCK;
	if (in_mm == bpf_core_field_offset(struct mm_struct, page_table_lock))
		return HINT_PAGE_TABLE_LOCK;
	if (address - (__u64)BPF_CORE_READ(task, sighand) ==
	    bpf_core_field_offset(struct sighand_struct, siglock))
		return HINT_SIGLOCK;
	if (address - (__u64)BPF_CORE_READ(task, files) ==
	    bpf_core_field_offset(struct files_struct, file_lock))
		return HINT_FILE_LOCK;
	return HINT_KERNEL;
}

GLOBAL int kernel_lock_announce(__u64 task, __u64 address, __u32 flags)
{
	struct task_struct *waiter = (struct task_struct *)task;
	struct lock_record *record =
		announce_begin_lock(kernel_lock_id(address, flags), HINT_KERNEL, address);

	if (!record)
		return 0;
	record->hint = hint_of(waiter, address);
	/* On PREEMPT_RT, those who wait for an rwsem's writer wait for the rt-mutex inside it. */
	if (flags == KERNEL_WAIT(WAIT_RT) && bpf_core_type_exists(struct rwbase_rt)) {
		address -= bpf_core_field_offset(struct rwbase_rt, rtmutex);
		if (hint_of(waiter, address) == HINT_MMAP_LOCK)
			record->hint = HINT_MMAP_LOCK;
	}
	if (record->hint == HINT_KERNEL && flags & (WAIT_READ | WAIT_WRITE | WAIT_RT) &&
	    read_inode_name(address, record->file_name))
		record->hint = HINT_INODE;
	if (record->hint == HINT_KERNEL && flags & (WAIT_MUTEX | WAIT_RT) &&
	    read_open_file_name(record->address, record->file_name))
		record->hint = HINT_POSITION;
	announce_end_lock(record);
	return 0;
}

static __always_inline bool is_spinning_on(const struct work *work, struct task_struct *task,
					   __u64 address)
{
	return spin_is_open(work) && work->spin.wait.address == address &&
	       work->spin.switch_id == context_switch_id(task);
}

/* An rwlock's inner lock, and an interrupt's spinning, belong to the spin that is open. */
static __always_inline void begin_spin(struct work *work, struct task_struct *task, __u64 address,
				       __u32 flags)
{
	if (spin_is_open(work)) {
		if (work->spin.wait.address != address &&
		    work->spin.switch_id == context_switch_id(task))
			return;
		wait_abandon(work, &work->spin.wait);
	}
	/*
	 * Above another handler, the spin's end may well be skipped. So there it joins the queue
	 * only at that end.
	 */
	spin_open(work, task, address, flags, work->level);
}

static __always_inline void begin_sleep(struct work *work, struct task_struct *task,
					struct thread *thread, __u64 address, __u32 flags)
{
	__u64 begin_ns = work->now_ns;

	kernel_wait_note_event(thread, task, flags);
	thread->contention.owner = kernel_lock_owner(address, flags);
	/* A mutex's spin that was begun as part of a storm has turned into a sleep. */
	if (is_spinning_on(work, task, address) && flags & WAIT_MUTEX)
		begin_ns = spin_hand_over(work);
	kernel_wait_open(work, thread, address, flags & ~WAIT_SPIN, begin_ns);
}

/*
 * A mutex fires again whenever it changes between spinning and sleeping: so with other flags, after
 * one sleep at most, and before the task has used more CPU time than a spin can.
 */
static __always_inline bool is_same_mutex_wait(const struct thread *thread,
					       struct task_struct *task, __u32 flags)
{
	return flags & WAIT_MUTEX && flags != thread->contention.flags &&
	       (__u32)task->nvcsw - thread->contention.sleeps <= 1 &&
	       (thread->contention.flags & WAIT_SPIN ||
		task->se.sum_exec_runtime - thread->contention.runtime_ns < BETWEEN_SLEEPS_NS);
}

/*
 * Whether this begin is part of the open wait. On PREEMPT_RT, a wait may need a spinlock that
 * sleeps. Any other begin means that the end of the last was missed.
 */
static __always_inline bool is_within(struct thread *thread, struct task_struct *task,
				      __u64 address, __u32 flags)
{
	const struct wait *wait = &thread->wait;

	if (wait_kind(wait->flags) != WAIT_KIND_KERNEL_LOCK || wait_is_spinlock(flags) ||
	    (flags & WAIT_RT && wait->address != address)) {
		thread->contention.nested = address;
		return true;
	}
	if ((wait->address && wait->address != address) || !is_same_mutex_wait(thread, task, flags))
		return false;
	kernel_wait_note_event(thread, task, flags);
	return true;
}

static __always_inline int begin_contention(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 flags = KERNEL_WAIT(context[1] & LCB_FLAGS);
	struct work *work = work_begin();
	__u64 address = context[0];
	struct thread *thread;

	if (!work)
		return 0;
	if (work->is_late || storm_begin(work, task, address, flags))
		goto done;
	thread = thread_find(task);
	/* An idle CPU has no thread, but its interrupts take spinlocks. */
	if (!cpu_counts(work->cpu) || (thread ? !thread->counted : !config.everything || task->pid))
		goto done;
	if (thread && thread->wait.booked_ns) {
		if (is_within(thread, task, address, flags))
			goto done;
		wait_abandon(work, &thread->wait);
	}
	if (wait_is_spinlock(flags))
		begin_spin(work, task, address, flags);
	else if (thread)
		begin_sleep(work, task, thread, address, flags);
done:
	work_end(work);
	return 0;
}

ATOMIC_HOOK("tp_btf/contention_begin", on_contention_begin, HOOK_CONTENTION_BEGIN,
	    !control.is_unhooked, begin_contention(context))

/* Finds who held the lock, where no release was seen. holder->thread stays 0 if that is unknown. */
static __always_inline enum hold_evidence find_holder(const struct lock_state *state,
						      const struct wait *wait, __u64 owner,
						      __u64 winner, struct holder *holder)
{
	if (state->kernel.won_ns >= wait->begin_ns) {
		*holder = state->kernel.winners[0];
	} else if (owner) {
		__u64 key = hash_mix(wait->lock, owner);
		const struct win *win = win_slot(key);

		if (win && win->key == key)
			*holder = win->holder;
		else
			holder->thread = thread_id_at(owner);
		return HOLD_OWNER;
	} else if (wait->begin_ns - state->kernel.won_ns < RECENT_WIN_NS) {
		*holder = state->kernel.winners[0].thread == winner ? state->kernel.winners[1]
								    : state->kernel.winners[0];
	}
	return HOLD_PREVIOUS_WINNER;
}

static __always_inline void note_win(struct lock_state *state, const struct wait *wait,
				     const struct holder *winner, __u64 now_ns)
{
	__u64 key = hash_mix(wait->lock, bpf_get_current_task());
	struct win *win = wait_is_spinlock(wait->flags) ? NULL : win_slot(key);

	if (state->kernel.winners[0].thread != winner->thread)
		state->kernel.winners[1] = state->kernel.winners[0];
	state->kernel.winners[0] = *winner;
	state->kernel.won_ns = now_ns;
	if (win && (win->key != key || win->holder.stacks.kernel != winner->stacks.kernel ||
		    win->holder.stacks.user != winner->stacks.user)) {
		win->key = key;
		win->holder = *winner;
	}
}

/*
 * Charges the hold that a closed wait was for, which needs the waiter in work->booking. If that
 * hold's release was seen, what has accrued since is this wait's wake-up delay instead.
 */
GLOBAL int kernel_lock_charge(struct work *work, const struct wait *wait, __u64 owner)
{
	struct lock_state *state = wait ? queue_at(wait->slot) : NULL;
	struct holder holder = { 0 };
	struct blame blame = { 0 };
	enum hold_evidence evidence;
	struct tally *tally;

	if (!work || !wait || !state)
		return 0;
	blame.at_ns = work->booking.to_ns;
	blame.slot = wait->slot;
	queue_take(&blame, 0, ALL_WAITERS);
	/* Readers that are let in together do not hold each other up. */
	if (state->released_ns >= wait->begin_ns &&
	    (state->released_ns >= state->kernel.won_ns || wait->flags & WAIT_READ)) {
		work->booking.wakeup_ns = blame.ns;
	} else {
		evidence = find_holder(state, wait, owner, work->booking.waiter.thread, &holder);
		tally = wait_charge(work, wait->lock, &holder, evidence, blame);
		tally->count += work->carried.count;
		tally->ns += work->carried.ns;
		tally->hold.held_ns += work->carried.ns;
		/* Waiters spin only for as long as the holder is running. */
		tally->hold.unsampled_ns = wait->has_slept ? 0 : tally->ns;
		if (holder.thread && tally->ns)
			tally_add(work, blame.at_ns);
	}
	note_win(state, wait, &work->booking.waiter, blame.at_ns);
	return 0;
}

/* Closes the CPU's or the thread's wait for this lock, and copies it to work->cut. */
static __always_inline __u64 close_wait(struct work *work, struct task_struct *task,
					struct thread *thread, __u64 address, __u64 *owner)
{
	struct wait *spin = &work->spin.wait;

	if (is_spinning_on(work, task, address)) {
		if (spin->slot == NO_SLOT)
			spin->slot = queue_enter(spin->lock, spin->begin_ns);
		work->cut = *spin;
		*owner = work->spin.owner;
		return wait_close(work, spin, false, work->now_ns);
	}
	if (!thread || wait_kind(thread->wait.flags) != WAIT_KIND_KERNEL_LOCK)
		return 0;
	if (thread->contention.nested == address) {
		thread->contention.nested = 0;
		return 0;
	}
	if (thread->wait.address && thread->wait.address != address)
		return 0;
	work->cut = thread->wait;
	work->cut.address = address;
	work->cut.lock = kernel_lock_id(address, work->cut.flags);
	*owner = thread->contention.owner;
	return wait_close(work, &thread->wait, false, work->now_ns);
}

static __always_inline void end_wait(__u64 *context, struct work *work, struct task_struct *task,
				     bool in_storm)
{
	struct holder *winner = &work->booking.waiter;
	struct thread *thread = thread_find(task);
	bool has_failed = (int)context[1] != 0;
	const struct wait *wait = &work->cut;
	__u64 owner = 0, booked_ns = close_wait(work, task, thread, context[0], &owner);

	if (!booked_ns || booked_ns >= work->now_ns)
		return;
	winner->thread = thread_id(task);
	winner->stacks = stacks_for(context, true, true, work, winner->thread + wait->lock,
				    in_storm ? ALWAYS_OWN_NS : work->now_ns - wait->begin_ns);
	storm_restart(work, task, wait, winner);
	if (thread && wait->has_slept)
		stacks_give_to_periods(thread, winner->stacks);
	kernel_lock_announce(bpf_get_current_task(), wait->address, wait->flags);
	if (!has_failed && !work->is_late)
		kernel_lock_charge(work, wait, owner);
	wait_book(work, wait,
		  has_failed	    ? OUTCOME_FAILED
		  : wait->has_slept ? OUTCOME_SLEPT
				    : OUTCOME_SPUN);
}

static __always_inline void end_contention(__u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct work *work = work_begin();
	bool in_storm;

	if (!work) {
		control.has_missed_ends = true;
		return;
	}
	in_storm = is_spinning_on(work, task, context[0]) && work->spin.storm_key;
	if (!in_storm || !storm_end(work))
		end_wait(context, work, task, in_storm);
	work_end(work);
}

/*
 * A spin that began just before the hooks go must still end, or it would stay in its lock's queue.
 */
static __always_inline bool has_open_spin(void)
{
	const struct work *work = work_at(bpf_get_smp_processor_id(), 0);

	return work && spin_is_open(work);
}

ATOMIC_HOOK("tp_btf/contention_end", on_contention_end, HOOK_CONTENTION_END,
	    !control.is_unhooked || has_open_spin(), end_contention(context))

static __always_inline int note_release(__u64 *context)
{
	struct work *work = work_begin();

	if (!work)
		return 0;
	kernel_lock_release(context, work, kernel_lock_id(context[0], WAIT_MUTEX));
	kernel_lock_release(context, work, kernel_lock_id(context[0], WAIT_SPIN));
	work_end(work);
	return 0;
}

/* FEATURE_RELEASE in src/capture/features.h says what this hook costs. */
ATOMIC_HOOK("tp_btf/contended_release", on_contended_release, HOOK_CONTENDED_RELEASE,
	    !control.is_unhooked, note_release(context))
