/*
 * The roster lists the followed threads in an array, under a budget. The sampler goes through it,
 * and user space reads it to scan those threads alone and not the whole machine's.
 *
 * The sampler knows a task only by its address, and so cannot reach its task storage. An entry has
 * all that it needs. The address may outlive the task, so it is only ever read in ways that cannot
 * fault, and the task's start time is checked whenever it seems to have run.
 *
 * An entry belongs to whoever has claimed it. The sampler never waits for one, and others only try
 * for some microseconds.
 */
#pragma once

#include "bpf/core/sampled.h"
#include "bpf/threads/thread.h"

struct roster_entry {
	struct roster_head head;

	/* roster_describe() copies these from the task. */
	__u64 start_time;
	__u64 registers; /* the address of its saved user registers; 0 for a kernel thread */
	__u64 image;
	__u64 thread_pointer;
	__u64 first_stack; /* where the stack of its process's first thread begins */
	__u8 is_sampled;
	__u8 is_watched; /* every tick visits it */
	__u8 is_counted;
	__u8 is_server;
	__u8 has_pauses; /* the hooks have found its timed sleeps to be pauses: see USE_PAUSE */

	/* These describe its present sleep. */
	__u8 use;	  /* enum use */
	__u8 verdict;	  /* enum sleep_verdict */
	__u8 may_be_lock; /* with no verdict, it is worth a scan and a burst */
	__u8 is_adopted;  /* a scan has put it in thread->off too */
	__u64 switches;	  /* one more than the task's count of them; 0 while it is on a CPU */
	__u64 key;	  /* see sleep_key() */
	__u64 scan_due_ns;
	struct sampled_sleep sleep;

	/* These describe the last wait to end, which the next may continue. */
	__u64 ended_for; /* a futex wait's `key`, an adopted wait's lock, or else 0 */
	__u64 ended_length_ns;
	__u32 ended_sleeps;
	__u32 wait_sleeps; /* the task's count of sleeps, when it was last found waiting */

	__u64 stirred_ns;     /* since when it is known to be in its present state */
	__u64 ran_ns;	      /* when it was last found to have run */
	__u32 yield_site;     /* where it was last seen in sched_yield */
	__u32 known_switches; /* as of the last look by anyone */
	__u64 page, page_key; /* of its last futex in shared memory */
	__u64 spent_until_ns;
	__u64 spent_ns[USE_COUNT]; /* since a scan last took these */
};

_Static_assert(sizeof(struct roster_entry) <= ROSTER_ENTRY_BYTES, "an entry outgrew its place");

/* User space gives it config.roster_entries. */
ARRAY_MAP(roster, char[ROSTER_ENTRY_BYTES], 1);

extern struct sampler_board sampler_board;

/* The places of threads that have just run, which the next tick visits out of turn. */
#define NEWCOMERS 64
extern __u32 newcomers[NEWCOMERS], newcomer_count;

/* Returns NULL for a place of 0. */
static __always_inline struct roster_entry *roster_at(__u32 place)
{
	__u32 index = place - 1;

	return may_sample() ? bpf_map_lookup_elem(&roster, &index) : NULL;
}

/* Returns the place of an empty entry for the task at this address, or 0 if the roster is full. */
__u32 roster_add(__u64 task);
int roster_remove(__u32 place);

static __always_inline bool roster_try_claim(struct roster_entry *entry)
{
	return !__sync_val_compare_and_swap(&entry->head.busy, 0, 1);
}

/* Tries for longer than one visit of the sampler takes. */
int roster_claim(struct roster_entry *entry);

static __always_inline void roster_let_go(struct roster_entry *entry)
{
	__sync_lock_test_and_set(&entry->head.busy, 0);
}

/* Returns the thread's entry, which is added if it has none. A task that is exiting gets none. */
static __always_inline struct roster_entry *roster_find(struct task_struct *task,
							struct thread *thread)
{
	if (may_sample() && !thread->roster_place && !(task->flags & PF_EXITING))
		thread->roster_place = roster_add(address_of(task));
	/* Where two CPUs race, the lower place may win. The next scan mends that. */
	if (thread->roster_place > sampler_board.entries_used)
		sampler_board.entries_used = thread->roster_place;
	return roster_at(thread->roster_place);
}

/* Returns whether the thread has run since the last look. `switches` is its switches_of(). */
static __always_inline bool roster_note_switches(struct roster_entry *entry, __u64 switches,
						 __u64 now_ns)
{
	bool has_run = !switches || (__u32)switches != entry->known_switches;

	entry->known_switches = switches;
	if (has_run)
		entry->ran_ns = now_ns;
	return has_run;
}

/* An exec or a new name changes these, so they are copied again at each exec and each scan. */
static __always_inline void roster_describe(struct roster_entry *entry, struct task_struct *task,
					    const struct thread *thread)
{
	if (entry->image != image_of(task)) {
		entry->head.pid = task_pid(address_of(task));
		entry->head.tid = task_tid(address_of(task));
		entry->registers = task->mm && !(task->flags & PF_KTHREAD)
					   ? address_of(arch_user_registers(task))
					   : 0;
	}
	entry->start_time = task->start_time;
	entry->image = image_of(task);
	entry->thread_pointer = arch_thread_pointer(task);
	entry->first_stack = BPF_CORE_READ(task, mm, start_stack);
	entry->sleep.waiter.thread = thread_id_unannounced(task);
	entry->is_counted = thread->counted;
	entry->has_pauses = thread->usage.spent_ns[USE_PAUSE] != 0;
}
