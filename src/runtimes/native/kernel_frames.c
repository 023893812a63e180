/*
 * Each question is answered by patterns of the kernel's function names. They are wide, as names
 * differ between versions and with inlining, and an unknown name only gives a vaguer answer.
 */
#include "runtimes/native/kernel_frames.h"

#include "bpf/abi.h"
#include "base/patterns.h"
#include "symbols/arch.h"

bool kernel_frame_is_tracer(const char *function)
{
	return patterns_match(
		"bpf_prog_* bpf_trace_run* __bpf_trace_* __traceiter_* bpf_get_stack* "
		"__bpf_get_stack trace_contention_* trace_contended_* "
		"*trace_contended_release*",
		function);
}

bool kernel_frame_is_lock(const char *function)
{
	return patterns_match(
		"*spin_lock* *spin_unlock* *_raw_* raw_spin_* queued_* *mutex_lock* *mutex_unlock* "
		"mutex_*spin* *rt_mutex_* rt_read_* rt_write_* rtlock_* rwbase_* *rwsem_* osq_* "
		"down down_* __down* up up_* __up* *percpu_down_* percpu_up_* *pv_wait* kvm_wait",
		function);
}

bool kernel_frame_is_plumbing(const char *function)
{
	return kernel_frame_is_lock(function) ||
	       patterns_match(
		       "schedule schedule_* __schedule io_schedule* *preempt_schedule* "
		       "*cond_resched* try_to_wake_up wake_up_q wake_up_state wake_up_process "
		       "__wake_up* *_wake_function wake_page_function folio_wait_bit_common "
		       "__folio_lock* folio_wake_bit folio_unlock unlock_page "
		       "ret_from_fork* kthread *exit_to_user_mode* irqentry_exit* " ARCH_KERNEL_ENTRIES,
		       function);
}

/* The first frame that is no part of a lock is the one that took it, even in the scheduler. */
const char *kernel_frames_lock_name(const struct frame *frames, size_t count)
{
	static const struct {
		const char *functions;
		const char *name;
	} locks[] = {
		{ "raw_spin_rq_lock* *task_rq_lock double_rq_lock", "rq_lock" },
		{ "futex_wake futex_q_lock futex_wait_setup futex_unqueue futex_requeue "
		  "futex_wake_op futex_*lock_pi",
		  "futex bucket" },
	};

	for (size_t i = 0; i < count; i++) {
		/* The scheduler takes no other, and raw_spin_rq_lock() may be inlined. */
		if (i && patterns_match("__schedule", frames[i].function) &&
		    patterns_match("*spin_lock*", frames[i - 1].function))
			return "rq_lock";
		for (size_t j = 0; j < G_N_ELEMENTS(locks); j++)
			if (patterns_match(locks[j].functions, frames[i].function))
				return locks[j].name;
		if (!kernel_frame_is_lock(frames[i].function))
			break;
	}
	return NULL;
}

bool kernel_frames_are_readers(const struct frame *frames, size_t count)
{
	for (size_t i = 0; i < count && frames[i].plumbing; i++)
		if (patterns_match("*up_read* *down_read* *read_lock* *read_unlock*",
				   frames[i].function))
			return true;
	return false;
}

size_t kernel_frames_in_interrupt(const struct frame *frames, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (patterns_match(ARCH_IRQ_ENTRIES " " ARCH_NMI_ENTRIES
						    " do_softirq do_softirq_own_stack",
				   frames[i].function))
			return i + 1;
	return 0;
}

static bool has_frame(const struct frame *frames, size_t count, const char *functions)
{
	for (size_t i = 0; i < count; i++)
		if (patterns_match(functions, frames[i].function))
			return true;
	return false;
}

bool kernel_frames_read_pipe(const struct frame *frames, size_t count)
{
	return has_frame(frames, count, "*pipe_read");
}

bool kernel_frames_deliver_own_packet(const struct frame *frames, size_t count)
{
	size_t inner = kernel_frames_in_interrupt(frames, count);

	return inner && patterns_match("do_softirq*", frames[inner - 1].function) &&
	       has_frame(frames, inner, "process_backlog") &&
	       has_frame(frames + inner, count - inner, "*dev_queue_xmit") &&
	       !has_frame(frames + inner, count - inner, ARCH_IRQ_ENTRIES);
}

bool kernel_frame_passes_wakeup(const char *function)
{
	return patterns_match("*wake_up* *wake_*function complete complete_all", function);
}

enum blocking kernel_frames_blocking(const struct frame *frames, size_t count)
{
	/* The first row that any frame matches. */
	static const struct {
		const char *functions;
		enum blocking blocking;
	} causes[] = {
		{ "*futex_wait* futex_do_wait futex_lock_pi do_futex", BLOCKING_FUTEX },
		{ "*mutex_lock* rwsem_down_* rt_mutex_slowlock* rwbase_* percpu_rwsem_wait __down* "
		  "rtlock_slowlock* *_lock_inode_wait fcntl_setlk",
		  BLOCKING_LOCK },
		{ "*exc_page_fault handle_mm_fault", BLOCKING_FAULT },
		{ "*pipe_read *pipe_write pipe_wait_* fifo_*", BLOCKING_PIPE },
		{ "ep_poll do_epoll_wait do_sys_poll do_select sock_* sk_* *_recvmsg *_sendmsg "
		  "*_accept __sys_connect",
		  BLOCKING_NETWORK },
		{ "io_schedule* *fsync* *sync_file* folio_wait_* submit_bio* blk_* jbd2_* ext4_* "
		  "xfs_* btrfs_* nfs_* iomap_* filemap_* balance_dirty_pages* io_cqring_wait "
		  "do_io_getevents",
		  BLOCKING_DISK },
		{ "*nanosleep* *nsleep msleep* *_sys_pause", BLOCKING_SLEEP },
		{ "do_wait *sigsuspend do_sigtimedwait n_tty_read eventfd_read worker_thread "
		  "rescuer_thread smpboot_thread_fn kthreadd kthread_worker_fn "
		  "wait_for_vfork_done wait_for_completion_state",
		  BLOCKING_IDLE },
	};

	for (size_t j = 0; j < G_N_ELEMENTS(causes); j++)
		if (has_frame(frames, count, causes[j].functions))
			return causes[j].blocking;
	return BLOCKING_OTHER;
}

const char *kernel_lock_type(uint32_t flags)
{
	bool is_shared = flags & (WAIT_READ | WAIT_WRITE);

	if (wait_kind(flags) == WAIT_KIND_FOLIO)
		return "folio_lock";
	if (wait_kind(flags) == WAIT_KIND_JOURNAL)
		return "journal";
	if (flags & WAIT_MUTEX)
		return "mutex";
	if (flags & WAIT_SPIN)
		return is_shared ? "rwlock" : "spinlock";
	if (flags & WAIT_PERCPU)
		return "pcpu-sem";
	if (is_shared)
		return "rwsem";
	return flags & WAIT_RT ? "rt-mutex" : "semaphore";
}

enum layer kernel_lock_layer(uint32_t flags)
{
	return wait_is_spinlock(flags) ? LAYER_SPINLOCK : LAYER_KERNEL_MUTEX;
}
