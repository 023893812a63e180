/*
 * A task's count of context switches tells whether it is still in the same sleep, so most visits
 * read only that and its state. A new sleep is identified once, from a copy of its registers.
 */
#include "bpf/waits/sighting.h"

#include "bpf/waits/futex.h"
#include "bpf/waits/kernel_sleep.h"
#include "bpf/waits/kernel_wait_search.h"

/* A wait for a lock is scanned again each time that its age has trebled, and then this often. */
#define MOST_BETWEEN_SCANS_NS 1000000000
/* CPU samples are kept from this age of a wait on, so that the first scan finds one. */
#define WARNING_NS (LONG_SLEEP_NS / 2)

__u64 tick_count = 0;
__u64 long_wait_until_ns = 0;

static __always_inline enum sleep_verdict verdict_of(const struct roster_entry *entry)
{
	__u32 flags = entry->sleep.wait.flags;
	__u64 slot = verdict_slot(entry->key), found;

	barrier_var(slot);
	found = sampler_board.verdicts[slot % VERDICT_SLOTS];
	if ((found & ~VERDICT_MASK) != entry->key)
		return SLEEP_UNKNOWN;
	/* A site may have both waits for a kernel lock and sleeps for I/O. */
	if (wait_has(flags, TRAIT_KERNEL) && (found & VERDICT_MASK) == SLEEP_IDLE)
		return SLEEP_UNKNOWN;
	return found & VERDICT_MASK;
}

GLOBAL int sighting_classify(struct roster_entry *entry, __u64 word)
{
	if (!entry)
		return 0;
	entry->key = sleep_key(entry->sleep.wait.site, word);
	entry->verdict = verdict_of(entry);
	entry->scan_due_ns = entry->sleep.wait.begin_ns + LONG_SLEEP_NS;
	return 0;
}

GLOBAL int sighting_identify_word(struct work *work, struct roster_entry *entry,
				  const struct futex_call *futex)
{
	__u64 page, page_key = 0;

	if (!work || !entry || !futex)
		return 0;
	page = futex->address & -(__u64)SMALLEST_PAGE_BYTES;
	if (futex->flags & WAIT_SHARED && config.has_find_vma) {
		page_key = entry->page == page ? entry->page_key
					       : shared_page_key_of_other(entry->head.task, page);
		entry->page = page_key == PAGE_UNKNOWN ? 0 : page;
		entry->page_key = page_key = entry->page ? page_key : 0;
	}
	work->resource.lock = futex_id_in(entry->image, page_key, futex->address);
	work->resource.address = futex->address;
	work->resource.flags = futex_wait_flags(futex);
	return futex_announce(entry->head.task, work->resource.lock, page_key ? entry->image : 0,
			      futex);
}

/* Whether a lock's waiter may sleep in this call, which is not futex. */
static __always_inline bool is_call_for_lock(const struct roster_entry *entry, long number)
{
	return number == NR_FLOCK || number == NR_FCNTL || number == NR_SEMOP ||
	       number == NR_SEMTIMEDOP ||
	       (entry->is_server && (number == NR_EPOLL_WAIT || number == NR_EPOLL_PWAIT));
}

/*
 * Sets work->resource if the task is in a futex wait, and entry->use and entry->may_be_lock as its
 * call shows them. Returns its site, or 0 if it is running outside any wait.
 */
GLOBAL __u32 sighting_read_call(struct work *work, struct roster_entry *entry,
				enum task_state state)
{
	struct task_struct *task = (struct task_struct *)(entry ? entry->head.task : 0);
	bool is_waiting = false, is_preempted = config.offcpu && state == TASK_IS_RUNNABLE;
	bool is_off = state > TASK_IS_RUNNABLE || is_preempted;
	const struct pt_regs *registers;
	struct futex_call futex;
	struct call call;
	long number;
	__u32 site;

	if (!work || !entry)
		return 0;
	if (!entry->registers)
		return is_off ? KERNEL_THREAD_SITE : 0;
	registers = (const void *)work->kernel_words;
	bpf_probe_read_kernel(work->kernel_words, bpf_core_type_size(struct pt_regs),
			      (const void *)entry->registers);
	/* A thread that has lost its CPU on the way back from a call is still in it, to its
	 * program. */
	number = arch_is_in_call(registers) || state == TASK_IS_RUNNABLE
			 ? arch_call_number(registers)
			 : -1;
	if (config.user_waits && number >= 0) {
		arch_decode_call(registers, arch_read_is_32_bit(task), &call);
		is_waiting = futex_decode_call(task, &call, &futex) == ACTION_WAIT;
		if (is_waiting)
			sighting_identify_word(work, entry, &futex);
	}
	site = site_at(arch_cursor(registers), is_preempted, entry->thread_pointer,
		       entry->first_stack);
	/* That call mostly runs with interrupts off, so the tick often comes just as it returns. */
	if (config.user_waits && number == NR_SCHED_YIELD)
		entry->yield_site = site;
	is_waiting |= site == entry->yield_site;
	/* A waiter that has been woken goes on waiting until it has a CPU, as under the hooks. */
	is_waiting |= config.user_waits && state == TASK_IS_RUNNABLE &&
		      arch_is_in_call(registers) && is_call_for_lock(entry, number);
	if (!is_waiting && !is_off)
		return 0;
	entry->may_be_lock = is_waiting || entry->is_server || is_call_for_lock(entry, number);
	if (entry->has_pauses && (number == NR_NANOSLEEP || number == NR_CLOCK_NANOSLEEP))
		entry->use = USE_PAUSE;
	return site;
}

/*
 * Returns whether the task sleeps on a mutex or the like. To search for its address may take long,
 * so that is known only where the task points to it.
 */
GLOBAL int sighting_search_kernel(struct work *work, __u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	__u64 sp = arch_read_kernel_sp(task), lock = 0;
	__u64 mmap_lock =
		(__u64)BPF_CORE_READ(task, mm) + bpf_core_field_offset(struct mm_struct, mmap_lock);
	__u32 flags = scan_kernel_stack(work, sp, mmap_lock);

	if (!work)
		return 0;
	if (flags & IS_MMAP_LOCK && flags & (WAIT_READ | WAIT_WRITE))
		lock = mmap_lock;
	else if (flags & WAIT_MUTEX && bpf_core_field_exists(task->blocked_on))
		lock = (__u64)BPF_CORE_READ(task, blocked_on);
	if (bpf_core_field_exists(task->pi_blocked_on) && BPF_CORE_READ(task, pi_blocked_on)) {
		lock = (__u64)BPF_CORE_READ(task, pi_blocked_on, lock);
		flags = KERNEL_WAIT(WAIT_RT);
	}
	if (!flags)
		return false;
	work->resource = kernel_lock_resource(lock, flags & ~IS_MMAP_LOCK);
	if (lock)
		kernel_lock_announce(address, lock, work->resource.flags);
	return true;
}

static __always_inline enum use use_in(enum task_state state)
{
	if (state == TASK_IS_STOPPED)
		return USE_STOPPED;
	return state == TASK_IS_IO || state == TASK_IS_BLOCKED ? USE_IO : USE_ASLEEP;
}

static __always_inline __u32 count_sleeps(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;

	return BPF_CORE_READ(task, nvcsw);
}

/* Opens a wait for whatever the task is in now, unless that is only running. Returns the effort. */
GLOBAL __u32 sighting_begin(struct work *work, struct roster_entry *entry, enum task_state state,
			    __u32 kernel_state)
{
	bool is_searched, is_futex;
	__u32 site;

	if (!work || !entry)
		return 0;
	work->resource = (struct resource){ .flags = WAIT_OF(WAIT_KIND_SLEEP) };
	entry->use = use_in(state);
	entry->may_be_lock = false;
	site = sighting_read_call(work, entry, state);
	if (!site || (config.has_cpus && !cpu_counts(task_last_cpu((void *)entry->head.task))))
		return EFFORT_OF_NEW_SLEEP;
	is_futex = wait_kind(work->resource.flags) == WAIT_KIND_FUTEX;
	is_searched = config.kernel_waits && !is_futex &&
		      (kernel_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
	if (is_searched && !sighting_search_kernel(work, entry->head.task))
		kernel_sleep_identify(work, entry->head.task,
				      arch_read_kernel_sp((void *)entry->head.task),
				      &work->resource);
	if (work->resource.flags & WAIT_TIMED)
		entry->wait_sleeps = count_sleeps(entry->head.task);
	work->resource.is_unqueued = true;
	sampled_begin(&entry->sleep, &work->resource, work->now_ns);
	entry->sleep.wait.site = site;
	entry->sleep.state = state;
	entry->sleep.lane = tick_count % BRIEF_LANES;
	sighting_classify(entry, is_futex ? work->resource.lock : 0);
	entry->may_be_lock |= config.offcpu || wait_has(work->resource.flags, TRAIT_KERNEL);
	/*
	 * Where the kernel's stack shows no lock, this sleep is not what its site's verdict is of.
	 */
	if (is_searched && !wait_has(work->resource.flags, TRAIT_KERNEL)) {
		entry->verdict = SLEEP_IDLE;
	} else if (wait_kind(work->resource.flags) != WAIT_KIND_SLEEP ||
		   entry->verdict == SLEEP_FOR_LOCK) {
		entry->use = USE_WAIT_ASLEEP;
	}
	task_announce(entry->head.task, entry->sleep.waiter.thread);
	return is_searched ? EFFORT_OF_KERNEL_SEARCH : EFFORT_OF_NEW_SLEEP;
}

GLOBAL int sighting_report(struct roster_entry *entry, __u64 gap_ns, __u64 now_ns)
{
	__u64 age_ns;

	if (!entry || entry->verdict == SLEEP_IDLE)
		return 0;
	age_ns = elapsed_ns(entry->sleep.wait.begin_ns, now_ns);
	if (entry->verdict == SLEEP_UNKNOWN)
		entry->verdict = verdict_of(entry);
	/* By this age a scan has had its chance to tell, and bursts would show nothing of it. */
	if (entry->verdict == SLEEP_UNKNOWN ? !entry->may_be_lock || age_ns > MOST_BETWEEN_SCANS_NS
					    : entry->verdict == SLEEP_IDLE)
		return 0;
	if (entry->verdict == SLEEP_FOR_LOCK)
		__sync_fetch_and_add(&sampler_board.lock_ns, gap_ns);
	else if (age_ns < LONG_SLEEP_NS)
		__sync_fetch_and_add(&sampler_board.unknown_ns, gap_ns);
	if (age_ns >= WARNING_NS)
		long_wait_until_ns = now_ns + WARNING_NS;
	if (now_ns < entry->scan_due_ns)
		return 0;
	entry->scan_due_ns =
		now_ns + (2 * age_ns < MOST_BETWEEN_SCANS_NS ? 2 * age_ns : MOST_BETWEEN_SCANS_NS);
	/* A wait that the hooks have handed over may have had no scan, and then has no stack. */
	if (entry->is_adopted &&
	    entry->sleep.waiter.stacks.user | entry->sleep.waiter.stacks.kernel)
		__sync_fetch_and_add(&sampler_board.aged_sleeps, 1);
	else
		__sync_fetch_and_add(&sampler_board.long_sleeps, 1);
	return 0;
}

GLOBAL int sighting_spend(struct roster_entry *entry, __u32 kernel_state, __u64 now_ns)
{
	__u64 use, gap_ns;

	if (!entry)
		return 0;
	use = entry->use;
	gap_ns = elapsed_ns(entry->spent_until_ns, now_ns);
	entry->spent_until_ns += gap_ns;
	if (!entry->switches)
		return 0;
	if (!kernel_state) {
		use = use == USE_WAIT_ASLEEP ? USE_WAIT_RUNQUEUE : USE_RUNQUEUE;
		entry->sleep.runqueue_ns += gap_ns;
	}
	barrier_var(use);
	if (use < USE_COUNT)
		entry->spent_ns[use] += gap_ns;
	return 0;
}

static __always_inline __u32 read_kernel_state(struct task_struct *task)
{
	return BPF_CORE_READ(task, __state) & ~TASK_WAKING;
}

static __always_inline void end_sleep(struct work *work, struct roster_entry *entry)
{
	const struct wait *wait = &entry->sleep.wait;

	if (!wait->booked_ns)
		return;
	sampled_end(work, &entry->sleep, OUTCOME_SLEPT, work->now_ns);
	entry->ended_for = wait_kind(wait->flags) == WAIT_KIND_FUTEX ? entry->key
			   : wait->basis == BASIS_ADOPTED	     ? wait->lock
								     : 0;
	entry->ended_length_ns = wait_length_ns(work, wait);
	entry->ended_sleeps = entry->wait_sleeps;
}

/*
 * Carries a wait with WAIT_RECHECKS over into the task's next sleep, if that is at the same site.
 * Such timeouts begin short and grow. So only a long sleep is carried over, and a new acquisition
 * that is taken for the old one ends it at the next tick.
 */
GLOBAL int sighting_follow_recheck(struct work *work, struct roster_entry *entry, __u64 switches)
{
	const struct pt_regs *registers;

	if (!work || !entry || !entry->sleep.wait.booked_ns || !switches ||
	    elapsed_ns(entry->stirred_ns, work->now_ns) < LONG_SLEEP_NS ||
	    count_sleeps(entry->head.task) != entry->wait_sleeps + 1)
		return 0;
	registers = (const void *)work->kernel_words;
	bpf_probe_read_kernel(work->kernel_words, bpf_core_type_size(struct pt_regs),
			      (const void *)entry->registers);
	if (site_at(arch_cursor(registers), false, entry->thread_pointer, entry->first_stack) !=
	    entry->sleep.wait.site)
		return 0;
	wait_note_recheck(&entry->sleep.wait, work->now_ns);
	entry->wait_sleeps++;
	entry->switches = switches;
	entry->stirred_ns = work->now_ns;
	entry->sleep.wait.released_ns = 0;
	return 0;
}

GLOBAL int sighting_catch_up(struct work *work, struct roster_entry *entry)
{
	struct task_struct *task = (struct task_struct *)(entry ? entry->head.task : 0);

	if (!work || !entry || !entry->is_counted)
		return 0;
	if (entry->sleep.wait.flags & WAIT_RECHECKS)
		sighting_follow_recheck(work, entry, switches_of(task));
	if (entry->switches && entry->switches == switches_of(task)) {
		/*
		 * A scan comes when lockprof has a CPU, so it must not make a sample a timed wait.
		 */
		if (entry->sleep.sightings != 1 && entry->sleep.visited_ns < work->now_ns)
			entry->sleep.visited_ns = work->now_ns;
		return sighting_spend(entry, read_kernel_state(task), work->now_ns);
	}
	sighting_spend(entry, TASK_INTERRUPTIBLE, work->now_ns);
	end_sleep(work, entry);
	entry->switches = entry->is_adopted = 0;
	return 0;
}

static __always_inline enum task_state read_state(struct task_struct *task, __u32 kernel_state)
{
	// NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): libbpf's macro has no default.
	return state_of(kernel_state,
			kernel_state && BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait));
}

static __always_inline __u32 visit(struct work *work, struct roster_entry *entry)
{
	struct task_struct *task = (struct task_struct *)entry->head.task;
	__u32 effort = EFFORT_OF_VISIT, kernel_state;
	__u64 switches, gap_ns;

	if (!entry->is_sampled || !entry->is_counted || entry->sleep.visited_ns >= work->now_ns)
		return 0;
	switches = switches_of(task);
	kernel_state = read_kernel_state(task);
	gap_ns = work->now_ns - entry->sleep.visited_ns;
	if (kernel_state & TASK_DEAD || ((!switches || switches != entry->switches) &&
					 BPF_CORE_READ(task, start_time) != entry->start_time))
		return effort;
	roster_note_switches(entry, switches, work->now_ns);
	if (entry->sleep.wait.flags & WAIT_RECHECKS && switches != entry->switches)
		sighting_follow_recheck(work, entry, switches);
	if (!switches || switches != entry->switches) {
		end_sleep(work, entry);
		entry->switches = switches;
		entry->stirred_ns = work->now_ns;
		entry->is_adopted = false;
		effort += sighting_begin(
			work, entry, switches ? read_state(task, kernel_state) : TASK_IS_RUNNING,
			switches ? kernel_state : 0);
	}
	if (!kernel_state && entry->is_adopted && entry->sleep.wait.booked_ns &&
	    !entry->sleep.wait.released_ns)
		sampled_release(work, &entry->sleep.wait, work->now_ns - part_in_length_ns(gap_ns));
	if (entry->sleep.visited_ns < work->now_ns)
		sampled_continue(&entry->sleep, work->now_ns);
	sighting_spend(entry, kernel_state, work->now_ns);
	if (entry->sleep.wait.booked_ns)
		sighting_report(entry, gap_ns, work->now_ns);
	return effort;
}

GLOBAL __u32 sighting_visit(struct work *work, __u32 place)
{
	struct roster_entry *entry = roster_at(place);
	__u32 effort;

	if (!work || !entry || !entry->is_sampled || !roster_try_claim(entry))
		return 0;
	effort = visit(work, entry);
	roster_let_go(entry);
	return effort;
}
