/*
 * The threads that are followed: which they are, their ids, and what is kept for each.
 *
 * A followed thread has a struct thread in task storage, which is made at a fork, an exec or a
 * scan. Hooks get it from thread_find(), and never allocate one. Only a *counted* thread has its
 * waits booked. The others are followed because they may hold the locks that it waits for.
 */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/core/history.h"

/* A visit is a futex wait that has ended: see waits/behaviour.h. */
struct visit {
	__u64 spot; /* see visit_spot() */
	__u64 stack;
	__u64 word;
	__u64 queue;
	__u64 queued_ns;
	__u64 ended_ns;
	__u64 passed_ns; /* when it has since last woken another in that queue, or 0 */
	__u32 was_woken;
	__u32 was_short;
};

/* A try for a file lock that has failed. */
struct refusal {
	__u64 queue;
	__u64 byte;
	__u64 at_ns;
	__u32 sleeps; /* the task's count of sleeps at that time */
	__u16 flags;
	__u16 is_optional_trylock;
};

/* A search of a process's descriptors for the database that it writes to. */
struct writer_search {
	__u64 found_inode; /* the first such database in this pass, or 0 */
	__u32 next;	   /* the descriptor to go on from */
	__u32 found;	   /* one more than that database's descriptor; 0 for none, or several */
	__u32 answer;	   /* `found` as the last whole pass left it */
	__u32 reads;	   /* the reads of memory during this sleep */
};

/* This describes a release, until holder_charge() books it. */
struct release {
	struct blame blame;
	__u64 blame_id;	    /* The hold is booked to this id. */
	__u64 kernel_stack; /* This is 0 unless the lock is the kernel's. */
	__u32 evidence;	    /* This is an enum hold_evidence. */
	/* User space must hear of the stack, to tell which places are one lock's. */
	__u32 is_by_place;
};

enum call_edge {
	EDGE_NONE,
	EDGE_ENTRY,
	EDGE_EXIT,
};

#define VISITS 4
/* A thread has a buffer for each of this many levels of work: see user_buffer(). */
#define BUFFERS 2

struct thread {
	__u64 ready; /* the hooks leave a thread alone until the iterator has seeded it */
	__u16 was_counted;
	__u16 handled_edge; /* enum call_edge: see first_hook_was_skipped() */
	__u32 counted;	    /* its waits count; the others are followed only as holders */

	/* What every context switch touches comes first. */
	__u64 off_id; /* its id when it left the CPU */
	__u64 off_waker;
	__u64 off_runtime_ns;	  /* the CPU time that it had used by then */
	__u64 off_booked_ns;	  /* its time off the CPU is booked up to here, if not 0 */
	__u64 spin_booked_ns;	  /* the same mark for a preemption in a user spinlock's loop */
	struct off_period off;	  /* from_ns is 0 while it runs */
	__u64 has_borrowed_stack; /* `off` has another's stack: see stacks/switch_stacks.h */
	__u64 last_off_ns;	  /* the length of its previous period off the CPU */

	/* These are its totals of time, which usage.h describes. */
	struct {
		__u64 spent_ns[USE_COUNT]; /* in the periods that have ended */
		__u64 since_ns;
		__u64 ended_ns; /* when it exited, or 0 */
		__u64 is_new;	/* it has not run yet */
		__u64 requests; /* 16 bits for each of its last four timed sleeps */
		__u64 io_lead_ns;
		struct stacks io_stacks;
		struct quota quota;
		struct quota_counts groups[QUOTA_LEVELS]; /* as last read, from its own upwards */
	} usage;

	/* These are used only under a budget: see hooks/handover.h. */
	__u64 hooked_ns;      /* when the hooks last got it back from the sampler, or 0 */
	__u32 roster_place;   /* one more than the index of its entry, or 0 if it has none */
	__u32 is_sampled;     /* the sampler has it, so it is not `ready` */
	__u32 off_site;	      /* the site_of() its period off the CPU */
	__u32 is_off_adopted; /* that period began while the sampler had it */

	__u32 samples_met;
	struct wait wait;

	/* What the source of that wait keeps beside it. */
	struct {
		struct place place;
		__u64 script_mark; /* This is vm_mark() as the call began, or 0. */
		__u64 resumed_ns;  /* It last got a CPU after a sleep at this time, or 0. */
		__u64 waited_ns;   /* The acquisition had this length as the call ended, or 0. */
		__u32 value;	   /* The word was expected to have this value. */
	} futex;
	struct {
		/* The lock at this address was the last to be waited for inside this wait. */
		__u64 nested;
		/*
		 * The task at this address had the lock as the wait began. It is 0 if that is
		 * unknown.
		 */
		__u64 owner;
		/* These are the flags of its last contention_begin, and the task's counts then. */
		__u32 flags;
		__u32 sleeps;
		__u64 runtime_ns;
	} contention;
	__u64 cancel_word; /* This is a sleep's, from its struct resource. */

	/* A mutex that it has slept for, and has not released since. */
	struct {
		__u64 address;
		__u64 sp;
		__u64 sleeps; /* the task's count of sleeps when that wait ended */
		__u64 waited_ns;
	} acquiring;
	__u64 signalled_ns; /* when it was last woken on a word of its own: see waits/requeue.h */

	/* Blame that was taken on the way into a wake, and is booked on the way out. */
	struct release release;

	/* The last sleep for a lock that no release ended. */
	struct {
		__u64 lock;
		__u64 until_ns;
		__u64 waited_ns;
		bool was_interrupted; /* as by a signal: its release would have been seen */
	} slept;

	/* Its last run of sched_yield calls: see waits/yield.bpf.c. */
	struct {
		__u64 sp; /* 0 once the run has been dealt with */
		__u64 stack;
		__u64 site;
		__u64 begin_ns;
		__u64 entered_ns; /* when the last call began */
		__u64 left_ns;
		__u64 resumed_ns;  /* when it last got the CPU back inside a call */
		__u64 ended_ns;	   /* when the run before was dealt with */
		__u64 suspect;	   /* the stack of the thread that may have ended the run before */
		__u64 streak;	   /* how many runs before that one had the same */
		__u64 breaks;	   /* how many earlier runs are to be judged with this one */
		__u64 unjudged_ns; /* and their length */
	} yield;

	/* A sleep in the kernel's queue ends a refusal, so the two share their room. */
	__u64 refused_lock; /* 0 unless `refusal` is in use */
	union {
		struct refusal refusal;
		/* This is for a wait of WAIT_KIND_FILE_LOCK or WAIT_KIND_SEMAPHORE. */
		struct {
			__u64 entry;  /* the address of its struct file_lock or sem_queue */
			__u64 behind; /* a request, the struct pid of a semaphore's taker, or 0 */
		} queued;
	};

	struct writer_search writer_search;

	/* The last page of shared memory that it used a futex in. */
	struct {
		__u64 address;
		__u64 key;
		__u64 checked_ns;
	} page;

	struct visit visits[VISITS];
	struct history history;

	struct user_buffer buffers[BUFFERS];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads __weak SEC(".maps");

/* These take the address of a task, which need not be the current one. */
/*
 * The first two return its thread's and its process's id in lockprof's PID namespace, or 0 if it
 * has none there. The third returns its thread's id in its own namespace.
 */
__u32 task_tid(__u64 task);
__u32 task_pid(__u64 task);
__u32 task_inner_tid(__u64 task);
/*
 * Returns whether the targets include the task. With a COMMAND it returns false, as that is
 * followed by descent instead.
 */
int task_is_target(__u64 task);
/* Returns whether the task's own waits count. */
int task_is_counted(__u64 task);
int task_announce(__u64 task, __u64 id);

/* The verifier allows no arithmetic on a pointer, but lets one be copied as plain bytes. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), (const void *)&pointer);
	return address;
}

static __always_inline bool is_current_task(const struct task_struct *task)
{
	return task->pid == (int)bpf_get_current_pid_tgid();
}

/* Returns 0 if the word cannot be read. */
static __always_inline __u64 read_kernel_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}

/* Returns NULL if the task is not followed. The thread may not be ready yet. */
static __always_inline struct thread *thread_stored(struct task_struct *task)
{
	return bpf_task_storage_get(&threads, task, NULL, 0);
}

/* Returns NULL unless the task is followed and ready. What seeding wrote is then visible. */
static __always_inline struct thread *thread_find(struct task_struct *task)
{
	struct thread *thread = thread_stored(task);

	if (!thread || !thread->ready)
		return NULL;
	arch_order_loads();
	return thread;
}

/*
 * Returns the buffer into which the current task's memory may be read, or NULL if none is safe.
 *
 * Linux 5.19 to 6.3 without commit d319f344561d check such a copy by looking up its destination
 * under vmap_area_lock, if that is vmalloc memory, as all arrays and the interrupt stacks are. The
 * code under a hook may hold that lock, or be waited for by its holder. Task storage is always slab
 * memory, whose check takes no lock.
 */
static __always_inline struct user_buffer *user_buffer(struct work *work)
{
	struct thread *thread = thread_stored(bpf_get_current_task_btf());
	__u64 level = work->level;

	barrier_var(level);
	if (thread && level < BUFFERS)
		return &thread->buffers[level];
	return work->holds_no_lock ? &work->spare_buffer : NULL;
}

/* Returns a value that changes whenever the task leaves the CPU. */
static __always_inline __u64 context_switch_id(struct task_struct *task)
{
	return ((__u64)task->pid << 32) + task->nvcsw + task->nivcsw;
}

/* Returns an id of the task's present sleep, which changes each time that it leaves a CPU. */
static __always_inline __u64 sleep_id_of(struct task_struct *task)
{
	return hash_mix(BPF_CORE_READ(task, start_time) + BPF_CORE_READ(task, pid),
			BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw)) |
	       1;
}

/* Names, users and cgroups change, so this is asked again at each exec and each seeding. */
static __always_inline void thread_reconsider(struct thread *thread, struct task_struct *task)
{
	thread->counted = task_is_counted(address_of(task)) != 0;
	if (thread->counted && !thread->was_counted) {
		thread->was_counted = true;
		__sync_fetch_and_add(&control.thread_count, 1);
	}
}

/*
 * Follows a task, or returns NULL if there is no memory. It allocates, so the handlers of lock
 * events must never call it. A new thread is not yet ready.
 */
static __always_inline struct thread *thread_create(struct work *work, struct task_struct *task)
{
	struct thread *thread =
		bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	/*
	 * The first lookup fills a cache under a lock. It is made here, as a hook that runs under
	 * other locks must not take that one.
	 */
	if (thread && thread_stored(task))
		thread_reconsider(thread, task);
	else
		work->head.lost.events++;
	return thread;
}

/* Whether it has lately caused enough waiting for all that it does to be worth knowing. */
static __always_inline bool thread_is_blamed(const struct work *work, const struct thread *thread)
{
	return work->now_ns < thread->history.blamed_until_ns;
}

/* Whether a wait that begins here and now counts. */
static __always_inline bool thread_counts(const struct work *work, const struct thread *thread)
{
	return thread->counted && cpu_counts(work->cpu);
}

static __always_inline __u32 task_last_cpu(struct task_struct *task)
{
	struct task_struct___with_cpu *older = (void *)task;

	return bpf_core_field_exists(older->cpu) ? BPF_CORE_READ(older, cpu)
						 : BPF_CORE_READ(task, thread_info.cpu);
}

/* Tells apart the programs that one process runs, and the processes that have had one pid. */
static __always_inline __u64 image_of(struct task_struct *task)
{
	return hash_mix(task->group_leader->start_time,
			(task->self_exec_id << 32) + (__u32)task->tgid);
}

/* A new name or priority makes a new id, so no hook needs to watch for either. */
static __always_inline __u64 thread_id_unannounced(struct task_struct *task)
{
	const __u64 *comm = (const __u64 *)task->comm;
	__u64 id = hash_mix(task->start_time, (__u64)task->normal_prio << 32 | (__u32)task->pid);

	return hash_mix(hash_mix(id, comm[0]), comm[1] + task->self_exec_id) | 1;
}

static __always_inline __u64 thread_id(struct task_struct *task)
{
	__u64 id = thread_id_unannounced(task);

	if (!is_seen(id))
		task_announce(address_of(task), id);
	return id;
}

/* Returns an announced id for a task that is known only by its address, such as a lock's owner. */
static __always_inline __u64 thread_id_at(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	__u64 id = hash_mix(address, BPF_CORE_READ(task, start_time)) | 1;

	task_announce(address, id);
	return id;
}

static __always_inline enum task_state state_of(unsigned int state, bool is_in_iowait)
{
	if (!state)
		return TASK_IS_RUNNABLE;
	if (state & TASK_STOPPED_OR_TRACED)
		return TASK_IS_STOPPED;
	if (is_in_iowait)
		return TASK_IS_IO;
	/* A kernel thread that waits for work adds TASK_NOLOAD to an uninterruptible sleep. */
	return state & (TASK_INTERRUPTIBLE | TASK_NOLOAD) ? TASK_IS_SLEEPING : TASK_IS_BLOCKED;
}

static __always_inline enum task_state thread_state(struct task_struct *task)
{
	// NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): libbpf's macro has no default.
	return state_of(task->__state, BPF_CORE_READ_BITFIELD(task, in_iowait));
}

/* The task may be known only as an address. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

/*
 * The state that an onlooker finds. A task that is being woken has its sleep behind it. Not so at
 * a switch, where the wake has overtaken a sleep that is still to be counted.
 */
static __always_inline enum task_state state_from_outside(struct task_struct *task)
{
	if (is_on_cpu(task))
		return TASK_IS_RUNNING;
	return task->__state == TASK_WAKING ? TASK_IS_RUNNABLE : thread_state(task);
}
