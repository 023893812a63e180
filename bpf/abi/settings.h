/*
 * What user space asks of the programs. `config` is fixed before they are loaded, while `control`
 * changes during the trace, from both sides. bpf/core/settings.h declares the two variables.
 */
#pragma once

#include "bpf/abi/basics.h"

struct id_list {
	__u32 count;
	__u32 ids[ABI_MAX_IDS];
};

/* This is a range of the kernel's code, and the flags of the lock that a thread in it waits for. */
struct code_range {
	__u64 start;
	__u64 end;
	__u32 flags;
	__u32 unused;
};

#define ABI_RANGES 16

/* This is fixed before loading, so the verifier drops the code that is not needed. */
struct config {
	/* The first six are the sources, which may be chosen in any combination. */
	__u8 user_waits;
	__u8 kernel_waits;
	__u8 scheduler; /* The scheduler's hooks keep each thread's times, and its history. */
	__u8 samples;	/* CPU samples add to that history, and show spinning. */
	__u8 offcpu;
	__u8 oncpu;

	__u8 exact;
	__u8 wakers;
	__u8 long_waits;
	__u8 everything;	 /* no target: the whole system */
	__u8 asks_of_all_sleeps; /* any sleep may be a wait, and not only a timed one */
	__u8 children;		 /* the descendants of `processes` are targets too */
	__u8 workers;		 /* those that run the same program are */
	__u8 has_find_vma;
	__u8 has_release_event;
	__u8 has_file_events;
	__u8 has_call_events; /* the hooks are on single calls, and not on all */
	__u8 preempts_hooks;  /* Hooks can be preempted: see hooks/calls.bpf.c. */
	__u8 times_holds;
	__u8 orders_locks;
	__u8 follows_holds; /* times_holds or orders_locks is set */
	__u8 narrows_holds; /* user space says which locks are FACT_UNWANTED */
	__u8 has_switches;
	__u8 times_hooks; /* time every run of the hooks in hooks.h */
	__u32 max_frames;
	__u32 roster_entries;	/* 0 without a budget, as then nothing is ever sampled */
	__u32 first_spare_work; /* see work_claim_for_probe() */
	__u32 spare_works;
	__u32 page_bytes;
	__u32 own_pid;
	__u32 pid_namespace; /* its inode; all process and thread ids are of this namespace */
	/*
	 * This process is followed from its exec on, with its descendants. It is 0 without a
	 * COMMAND.
	 */
	__u32 command_pid;
	__u64 sample_period_ns;
	__u64 ring_bytes;
	__u64 min_wait_ns;
	__u64 max_events;
	__u64 has_cgroup;		/* see control.cgroup_id */
	__u64 comm[ABI_COMM_BYTES / 8]; /* the target name, or empty for any */
	__u32 uid;
	__u8 has_uid;
	__u8 has_cpus;
	__u64 cpus[ABI_MAX_CPUS / 64];
	__u64 named_ns;		  /* a task that is born later has only reused a listed id */
	struct id_list processes; /* all their threads are followed, as holders */
	struct id_list pids;	  /* Only these processes' waits count, or all if it is empty. */
	struct id_list tids;
	struct code_range spin_loops[ABI_RANGES];
	struct code_range slow_paths[ABI_RANGES];
	struct code_range schedulers[ABI_RANGES];
	__u64 folio_waker; /* the address of the function that wakes a folio's waiters, or 0 */
};

/*
 * This says what one scan by the task iterator does. PASS_LIST only gives a snapshot of each
 * thread. Any scan hands the threads over as control.is_sampling says.
 */
enum pass {
	PASS_LIST,
	PASS_MEET,  /* give only the image of each process that is a target, followed or not */
	PASS_TURN,  /* give nothing, and only hand each thread to the hooks or the sampler */
	PASS_SEED,  /* follow, and list, the targets that are new; open their waits under way */
	PASS_BOOK,  /* book the waits under way so far */
	PASS_CLOSE, /* book them for the last time, and take the blame that is left */
};

/* This is read on every event, and rarely written, so it stays in each CPU's cache. */
struct control {
	__u64 end_ns; /* no time after this counts; 0 until the trace begins */
	/* This is mixed into rule keys and stack ids, and is changed when code is replaced. */
	__u64 salt;
	__u64 cgroup_id;    /* the target cgroup, which a restart of its service makes anew */
	__u64 late_loop_ns; /* until then an event loop may be a holder, so all CPU samples are kept
			     */
	__u64 listed_ns;    /* when the list for the next PASS_BOOK began */
	__u64 long_wait_ns; /* a wait this long is also sent by itself */
	__u64 events;	    /* counted only with config.max_events */
	__u64 is_in_trial;  /* lockprof times the probes on itself */
	__u64 trial_taken_ns;
	__u64 trial_hold_ns;
	/* What probes add to a hold: [1] just after a sleep, else [0]. */
	__u64 probes_in_hold_ns[2];
	__u32 epoch; /* which of each CPU's two tables of tallies is in use */
	__u32 pass;
	__u32 scan_number;
	__u32 is_sampling; /* the sampler is to follow the threads: see hooks/handover.h */
	__u32 is_unhooked; /* it has them all, so the hooks do nothing until they are detached */
	__u32 awaits_long_sleeps; /* user space is to be woken when the sampler finds one */
	__u32 sample_period_ns;	  /* where it is not 0, it overrides the one in struct config */
	__u32 thread_count;
	__u32 has_shared_waiters;
	__u32 has_moves;	 /* a waiter has been requeued: see core/moves.h */
	__u32 has_sleep_places;	 /* some place has PLACE_SLEEP */
	__u32 has_pending_blame; /* a file lock has had some: see waits/file_poll.h */
	__u32 has_missed_ends;	 /* the end of some wait for a kernel lock has gone unseen */
	__u32 has_unseen_calls;	 /* a 32-bit program has waited, unseen by the call events */
	__u32 has_vms;		 /* some process has a layout: see abi/vms.h */
	__u32 has_go_probes;
	__u32 samples_tasks;   /* so the waits that Go's probes see are only examples */
	__u32 goroutine_lists; /* how often parked goroutines have been listed again */
	__u32 probes_rest;     /* Go's probes do nothing, until they are taken out */
	__u32 backlog_fill;    /* copies that are out of the ring but unread, in 64ths of it */
};
