/*
 * The data model: what was measured, symbolized, needing no process and no binary.
 *
 * A profile owns all that it refers to. Strings, frames, stacks and threads are interned, so that
 * within one profile equal ones are the same pointer. The profile_add_ functions take interned
 * pointers of the same profile, and add to the row with the same key or start one.
 */
#pragma once

#include <glib.h>

#include "bpf/abi/use.h"
#include "profile/census.h"
#include "profile/frame.h"
#include "profile/mode.h"
#include "profile/steps.h"
#include "profile/warning.h"

enum layer {
	LAYER_USER,
	LAYER_KERNEL_MUTEX,
	LAYER_SPINLOCK,
	LAYER_COUNT
};
enum coverage {
	COVERAGE_FULL,
	COVERAGE_PARTIAL,
	COVERAGE_NONE,
	COVERAGE_COUNT
};
enum evidence {
	EVIDENCE_RELEASE,
	EVIDENCE_OWNER,
	EVIDENCE_PREVIOUS_WINNER,
	EVIDENCE_WAKER,
	EVIDENCE_CENSUS,
	EVIDENCE_COUNT
};
enum holder_state {
	HOLDER_RUNNING,
	HOLDER_PREEMPTED,
	HOLDER_SLEEP,
	HOLDER_IO,
	HOLDER_LOCK,
	HOLDER_UNKNOWN,
	HOLDER_STATE_COUNT,
};
enum deadlock_kind {
	DEADLOCK_CYCLE,
	DEADLOCK_OWNER_EXITED,
	DEADLOCK_HELD_AT_FORK,
	DEADLOCK_KIND_COUNT
};
enum access {
	ACCESS_EXCLUSIVE,
	ACCESS_READ,
	ACCESS_WRITE,
	ACCESS_COUNT
};

enum hold_end {
	END_RELEASED,	 /* or, in a slice, yet to be */
	END_FROM_BEFORE, /* it was taken before the trace; the stack is that of the release */
	END_OPEN,	 /* still held at the end of the trace, or of its process */
	END_ORPHANED,	 /* still held at its thread's exit */
	HOLD_END_COUNT
};

/* The names that users see. */
extern const char *const hold_end_names[HOLD_END_COUNT];
extern const char *const layer_names[LAYER_COUNT];
extern const char *const coverage_names[COVERAGE_COUNT];
extern const char *const evidence_names[EVIDENCE_COUNT];
extern const char *const holder_state_names[HOLDER_STATE_COUNT];
extern const char *const deadlock_kind_names[DEADLOCK_KIND_COUNT];

/* Returns the state of a holder that the census has seen so. */
enum holder_state holder_state_of(enum seen seen);

struct thread {
	uint32_t pid; /* ids are those of lockprof's PID namespace; 0 is unknown */
	uint32_t tid;
	const char *comm;
	const char *process; /* the comm of the process's first thread */
	const char *cgroup;  /* its cgroup v2 path, or NULL */
	uint32_t uid;	     /* its real user, as the host numbers it */
	int32_t priority;    /* the kernel's: under 100 is real-time, else 120 + nice */
	const char *pod;     /* "namespace/name", or NULL */
};

/*
 * Sparse, in order of bucket (see bpf/abi/bucket.h). An acquisition that sleeps again moves to a
 * later bucket, so in one slice of a trace a count may be negative; readers take that as 0.
 */
struct histogram {
	uint32_t length;
	struct histogram_bin {
		uint32_t bucket;
		int64_t count;
	} * bins;
};

void histogram_add(struct histogram *histogram, uint32_t bucket, int64_t count);
void histogram_merge(struct histogram *sum, const struct histogram *more);

struct wait_stats {
	uint64_t wait_ns;
	uint64_t max_ns;
	uint64_t contended; /* acquisitions that waited; 0 in a row that is only an estimate */
	uint64_t sleeps;
	uint64_t retries;
	uint64_t failed;
	uint64_t in_progress; /* still waiting when the trace ended; these are in `contended` too */
	uint64_t estimated_ns; /* the part of wait_ns that comes from samples */
	uint64_t wakeup_ns;    /* the lock's waiting between a release and these waiters' return */
	uint64_t variance_us2; /* of wait_ns, where the sampler has had a part in it; else 0 */
	struct histogram histogram; /* of the acquisitions */
};

void wait_stats_add(struct wait_stats *sum, const struct wait_stats *more);
void wait_stats_clear(struct wait_stats *stats);

struct hold_stats {
	uint64_t total_ns;
	uint64_t covered_ns; /* their part of the time that the lock was held, as readers overlap */
	uint64_t max_ns;
	uint64_t count; /* of acquisitions */
	uint64_t waited;
	struct histogram histogram;
};

void hold_stats_add(struct hold_stats *sum, const struct hold_stats *more);
void hold_stats_clear(struct hold_stats *stats);

struct lock;

/*
 * In each kind of row, the fields above the blank line are its key. The profile sets `lock`, which
 * is a part of the key too. row_kinds.c describes each of these structs, member by member.
 */
struct wait_row {
	const struct thread *thread;
	const struct stack *stack;
	enum access access;
	bool retaken; /* a mutex taken again on the way out of a condition variable's wait */
	bool failed;  /* these waits timed out, or were interrupted */

	struct wait_stats stats;
	struct lock *lock;
};

/* Holds of very different lengths stay in separate rows: see bucket_of_hold(). */
struct hold_row {
	const struct thread *thread;
	const struct stack *stack;
	enum evidence evidence;
	enum access access;

	uint64_t blame_ns; /* waiters x time */
	uint64_t held_ns;  /* how long it held the lock while someone waited */
	uint64_t count;
	struct lock *lock;
};

/* From --holds: each hold from its beginning, whether or not anyone waited. */
struct timed_hold_row {
	const struct thread *thread;
	const struct stack *stack; /* where it was taken */
	bool is_read;
	enum hold_end end;

	struct hold_stats stats;
	struct lock *lock;
};

/* What holders did while others waited. A lock's rows add up to at most its holders' blame. */
struct activity_row {
	const struct thread *thread; /* the holder */
	const struct stack *stack;
	const struct lock *blocked_on; /* with HOLDER_LOCK; NULL if unknown */
	enum holder_state state;

	uint64_t blame_ns;
	struct lock *lock;
};

struct lock_mapping {
	uint32_t pid;
	uint64_t address;
};

struct lock_info {
	const char *key; /* tells locks apart, and is the same in all slices of one trace */
	const char *name;
	const char *type; /* "pthread_mutex", "condvar", "rwsem"... */
	const char *file; /* where it is declared, or NULL */
	uint32_t line;
	enum layer layer;
	bool idle;	  /* waiting here is waiting for work, not contention */
	uint32_t pid;	  /* 0 for a kernel lock */
	uint64_t address; /* 0 if unknown, or if this is many objects merged by call site */
	bool inferred;	  /* only its behaviour shows that it is a lock */

	/* But for an event loop, only the analysis sets these: see analysis/judge/judge.h. */
	bool is_blocking;   /* it is `idle` as it is no lock, but it holds jobs up */
	const char *reason; /* a literal that says why it was so judged, or NULL */
	const char *peer;   /* the address of whoever is waited for, or NULL */
};

/*
 * Waiting is booked as it happens and blame when the lock is released, so in a slice, or after a
 * filter, blame can exceed the wait. The analysis reconciles them. A lock may have no waits.
 */
struct lock {
	struct lock_info info;
	GArray *mappings; /* of struct lock_mapping; NULL unless process-shared */
	GPtrArray *waits;
	GPtrArray *holds;
	GPtrArray *activities;
	GPtrArray *timed_holds;
};

/* Time off or on the CPU, from SOURCE_OFFCPU and SOURCE_ONCPU. */
struct time_row {
	const struct thread *thread;
	const struct stack *stack;
	/* "lock", "idle", "io", "network", "pipe", "sleep", "fault", "preempted", "cpu", "other" */
	const char *reason;
	char state;			 /* 'S', 'D', 'R' (runnable or running) or 'T' */
	const struct thread *waker;	 /* NULL unless wakers were traced and it is known */
	const struct stack *waker_stack; /* likewise */

	uint64_t time_ns; /* runqueue_ns is a part of it */
	uint64_t runqueue_ns;
	uint64_t count;

	/* Only the analysis sets this, to a literal: "idle", "blocked", "unknown" or NULL. */
	const char *judgement;
};

/* Whether times with this reason are CPU samples. */
static inline bool time_is_sampled(const char *reason)
{
	return !g_strcmp0(reason, "cpu");
}

/* Where a thread's time went, in a view of locks. Threads that only slept may share a row. */
struct usage_row {
	const struct thread *thread;
	const struct stack *io_stack; /* where most of its I/O was */
	uint32_t cpus;		      /* how many its affinity allows */
	uint32_t cpu_set;	      /* equal where the affinity is */
	uint32_t quota_millicpus;     /* of its cgroup; 0: there is none */

	uint64_t spent_ns[USE_COUNT];
	uint64_t quota_periods;	    /* that passed meanwhile */
	uint64_t throttled_periods; /* those in which the quota was used up */
};

#define WAIT_HOLDERS 3

/* One wait by itself. */
struct long_wait {
	const struct thread *thread;
	const struct stack *stack;
	const struct lock *lock;
	uint64_t begin_ns; /* from the start of the trace */
	uint64_t wait_ns;
	/* Those that held the lock for most of it, the longest first, up to one with no thread. */
	struct wait_holder {
		const struct thread *thread;
		const struct stack *stack;
		uint64_t held_ns; /* during this wait; 0 is unknown */
	} holders[WAIT_HOLDERS];
};

static inline int long_wait_count_holders(const struct long_wait *wait)
{
	int count = 0;

	while (count < WAIT_HOLDERS && wait->holders[count].thread && wait->holders[count].stack)
		count++;
	return count;
}

/* A profile keeps at least this many of the longest, and fewer than twice as many. */
#define LONG_WAITS_KEPT 2500

struct stuck_thread {
	const struct thread *thread;
	const struct stack *stack;
	const struct lock *waits_for;
	uint32_t held_by; /* a tid; 0 is unknown */
};

/* A thread that waits, at the profile's end, for a lock that has long gone without a release. */
struct stall {
	struct stuck_thread waiter;
	uint64_t unreleased_ns; /* this may reach back before the profile's start */
};

/*
 * Returns whether a lock that went unreleased for so long counts as stuck. Three quarters of the
 * trace are enough, since a COMMAND needs some time to get stuck.
 */
static inline bool stall_fills(uint64_t unreleased_ns, uint64_t duration_ns)
{
	return duration_ns && unreleased_ns >= duration_ns - duration_ns / 4;
}

struct deadlock {
	enum deadlock_kind kind;
	GArray *threads; /* of struct stuck_thread; in a cycle, each waits for the next */
};

/* An inversion is a GArray of these. Each thread asked for the lock that the next one held. */
struct order_edge {
	const struct thread *thread;
	const struct lock *held;
	const struct stack *held_stack; /* where it took that */
	const struct stack *stack;	/* where it asked for the next */
	bool holds_to_read;
	bool takes_to_read;
};

/* The index may be one past the last. */
static inline const struct order_edge *inversion_edge(const GArray *inversion, guint index)
{
	return &g_array_index(inversion, struct order_edge, index % inversion->len);
}

#define INVERSIONS_KEPT 100

struct lost {
	uint64_t events;
	uint64_t stacks;
	uint64_t wait_ns; /* time that is in no row */
	uint64_t recursion_misses;
	uint64_t layer_ns[LAYER_COUNT]; /* the part of wait_ns to add to each layer's total */
};

struct profile {
	enum mode mode;
	const char *target; /* for people: "shop (pid 4121)", "the whole system" */
	const char *host;   /* NULL if it is unknown, or if there are several */
	uint64_t epoch_ns;  /* when the trace began, since 1970; 0 is unknown */
	uint64_t start_ns;  /* of this slice, or of the first that was merged, from then */
	uint64_t duration_ns;
	uint64_t rested_ns; /* of that, with the hooks detached; if any, all sums are estimates */
	uint64_t cost_ns;   /* the CPU time that tracing took; 0 is unknown */
	uint64_t switched_off_ns;   /* beside the duration: see --switch-on */
	uint64_t probes_ns;	    /* the part of the cost that probes took from the targets */
	uint64_t hold_cost_ns;	    /* what probes add to one lock and unlock; 0 is unknown */
	bool has_holds;		    /* it was traced with --holds */
	bool has_order;		    /* and with --lock-order */
	uint32_t thread_count;	    /* threads traced, waiting or not */
	uint32_t untraced_children; /* descendants of the targets, which --children would add */
	uint32_t cpu_count;	    /* that were online; 0 is unknown */
	bool omits_waits;	    /* as -m and -C do */
	enum coverage coverage[LAYER_COUNT];
	struct lost lost;
	GPtrArray *locks;
	GPtrArray *times;
	GPtrArray *usages;
	GPtrArray *census;
	GPtrArray *steps;
	GPtrArray *deadlocks;
	GPtrArray *inversions;	     /* see struct order_edge */
	GArray *stalls;		     /* of struct stall */
	GArray *long_waits;	     /* of struct long_wait, in no order */
	GArray *warnings;	     /* of struct warning */
	struct profile_index *index; /* private */
};

/* Returns the time from its start to its end, including any that was switched off. */
static inline uint64_t profile_span_ns(const struct profile *profile)
{
	return profile->duration_ns + profile->switched_off_ns;
}

/* Returns so much time as an average number of threads, or of requests. */
static inline double profile_count(const struct profile *profile, uint64_t time_ns)
{
	return (double)time_ns / (double)MAX(profile->duration_ns, 1);
}

/* Returns the cost as a share of all the CPUs' time, or 0 if it is unknown. */
static inline double profile_cost_share(const struct profile *profile)
{
	double whole_ns = (double)profile_span_ns(profile) * profile->cpu_count;

	return whole_ns ? profile->cost_ns / whole_ns : 0;
}

static inline uint64_t profile_traced_ns(const struct profile *profile)
{
	return profile->duration_ns - MIN(profile->rested_ns, profile->duration_ns);
}

struct profile *profile_create(enum mode mode);
void profile_destroy(struct profile *profile);
typedef struct profile profile_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, profile_destroy)

/* These copy what they are given, strings included. profile_string(NULL) is NULL. */
const char *profile_string(struct profile *profile, const char *text);
const struct stack *profile_stack(struct profile *profile, const struct frame *frames,
				  size_t depth);
const struct frame *profile_frame(struct profile *profile, const struct frame *frame);
/* Makes a stack of frames that are interned already. */
const struct stack *profile_stack_of(struct profile *profile, const struct frame *const *frames,
				     size_t depth);
const struct thread *profile_thread(struct profile *profile, const struct thread *thread);
/*
 * The lock with this key; it is made from `info` if it is new. Behaviour is judged on all of a
 * trace so far, so a later `idle` and `inferred` replace earlier ones.
 */
struct lock *profile_lock(struct profile *profile, const struct lock_info *info);

/* These copy the text. A warning that the profile has already is dropped. */
void profile_add_warning(struct profile *profile, const struct warning *warning);
void profile_warn_of_gap(struct profile *profile, enum gap gap, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
#define profile_warn(profile, ...) profile_warn_of_gap(profile, GAP_NONE, __VA_ARGS__)
/* Returns the text of the first warning of such a gap, or NULL. */
const char *profile_find_gap(const struct profile *profile, enum gap gap);

void profile_add_mapping(struct lock *lock, uint32_t pid, uint64_t address);
void profile_add_wait(struct profile *profile, struct lock *lock, const struct wait_row *row);
void profile_add_hold(struct profile *profile, struct lock *lock, const struct hold_row *row);
void profile_add_activity(struct profile *profile, struct lock *lock,
			  const struct activity_row *row);
void profile_add_timed_hold(struct profile *profile, struct lock *lock,
			    const struct timed_hold_row *row);
void profile_add_time(struct profile *profile, const struct time_row *row);
void profile_add_usage(struct profile *profile, const struct usage_row *row);
void profile_add_long_wait(struct profile *profile, const struct long_wait *wait);
void profile_add_deadlock(struct profile *profile, enum deadlock_kind kind,
			  const struct stuck_thread *threads, size_t count);
/*
 * Adds it unless the profile has one at the same places that is no longer, or has INVERSIONS_KEPT.
 */
void profile_add_inversion(struct profile *profile, const struct order_edge *edges, size_t count);
