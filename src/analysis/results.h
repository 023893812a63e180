/*
 * The data of a report, which the steps of the analysis fill in and every format reads. Strings
 * marked untrusted come from traced programs, and must go through output/escape.h before they are
 * shown.
 */
#pragma once

#include "analysis/filter.h"
#include "base/arithmetic.h"
#include "base/service.h"
#include "profile/profile.h"

enum sort_key {
	SORT_TOTAL,
	SORT_MAX,
	SORT_AVG,
	SORT_P99,
	SORT_CONTENDED,
	SORT_GAIN,
	SORT_KEY_COUNT
};

enum grouping {
	BY_NOTHING,
	BY_LOCK,
	BY_CALLER,
	BY_HOLDER,
	BY_THREAD,
	BY_PROCESS,
	BY_CGROUP,
	BY_DSO,
	BY_LAYER,
	GROUPING_COUNT
};

enum diagnosis_kind {
	DIAGNOSIS_NONE,
	DIAGNOSIS_BLOCKED_HOLDER,
	DIAGNOSIS_LONG_COMPUTATION,
	DIAGNOSIS_PREEMPTED_HOLDER,
	DIAGNOSIS_PRIORITY_INVERSION,
	DIAGNOSIS_CHAIN,
	DIAGNOSIS_SHORT_HOLDS,
	DIAGNOSIS_WRITER_BLOCKS_READERS,
	DIAGNOSIS_THUNDERING_HERD,
	DIAGNOSIS_DEADLOCK,
	DIAGNOSIS_SPINNING,
	DIAGNOSIS_KIND_COUNT,
};

/* Where threads' time goes. A wait for a lock includes its spinning, and getting a CPU back. */
enum part {
	PART_RUNNING,
	PART_RUNQUEUE,
	PART_LOCK,
	PART_IO,
	PART_IDLE,
	/* These two come out of the idle time, and only in the total of all threads. */
	PART_BLOCKED,
	PART_UNKNOWN,
	PART_COUNT
};

enum gain_limit {
	LIMIT_THREADS,
	LIMIT_CPU,
	LIMIT_LOCK,
	LIMIT_DEMAND,
	LIMIT_COUNT
};

enum verdict_kind {
	VERDICT_LOCKS,
	VERDICT_BLOCKED,
	VERDICT_CPU,
	VERDICT_IO,
	VERDICT_IDLE,
	VERDICT_UNSEEN,
	VERDICT_KIND_COUNT
};

/* What a place's sleeps are judged to be. */
enum standing {
	STANDING_IDLE,
	STANDING_UNKNOWN,
	STANDING_BLOCKED,
	STANDING_POOL, /* or any other lock that only the judgement finds */
	STANDING_LOCK,
	STANDING_ACTIVE, /* they are no sleeps */
	STANDING_COUNT
};

extern const char *const standing_names[STANDING_COUNT];
extern const char *const part_names[PART_COUNT];
extern const char *const part_titles[PART_COUNT]; /* for people */
extern const char *const gain_limit_names[LIMIT_COUNT];
extern const char *const verdict_kind_names[VERDICT_KIND_COUNT];
extern const char *const sort_key_names[SORT_KEY_COUNT];
extern const char *const grouping_names[GROUPING_COUNT]; /* NULL for BY_NOTHING */
extern const char *const diagnosis_kind_names[DIAGNOSIS_KIND_COUNT];

struct view_options {
	enum sort_key sort;
	uint32_t top;	      /* 0: all */
	uint32_t worst;	      /* how many of the longest single waits to list */
	bool idle;	      /* rank idle waits with the rest */
	bool wakers;	      /* tell times apart by who ended them */
	GPtrArray *as_lock;   /* of char *, or NULL */
	struct filter filter; /* a copy shares its lists */
	enum grouping by;
	bool merges_families; /* each ranks as one lock, unless `by` is BY_LOCK */
};

static inline bool view_merges_families(const struct view_options *view)
{
	return view->merges_families && view->by != BY_LOCK;
}

/* How many of `count` rows the view lists. */
static inline guint view_count_listed(const struct view_options *view, guint count)
{
	return view->top ? MIN(view->top, count) : count;
}

struct thread_time {
	uint64_t total_ns; /* 0: unknown, as in a recording of format 1 */
	uint64_t parts_ns[PART_COUNT];
	uint64_t stopped_ns; /* a part of the idle time */
	uint64_t busy_ns;    /* the active time of the threads that are mostly active */
	char *io_place;	     /* where most of the I/O was; untrusted; or NULL */
};

/* What some locks cost the threads that use them. */
struct gain {
	uint64_t wait_ns;   /* with the waiting behind holders that wait for them */
	uint64_t active_ns; /* of those threads, the wait included; 0 is unknown */
	double factor;	    /* of their throughput, without the wait; 0: the model does not apply */
	enum gain_limit limit;
	char *limit_text; /* with a factor: "the 2 CPUs are the limit"; untrusted */
	char *text;	  /* likewise: a sentence or two */
};

static inline void gain_clear(struct gain *gain)
{
	g_free(gain->limit_text);
	g_free(gain->text);
}

struct report_lock;

struct verdict {
	enum verdict_kind kind;
	char *text;	 /* untrusted; NULL in a view of times */
	const char *gap; /* with VERDICT_UNSEEN: the end of that, which says what was not seen */
	char *next; /* the option that would tell more, or NULL; untrusted, but quoted for a shell
		     */
	/* These two are only for trouble, and may be NULL even then. */
	const struct report_lock *entry; /* what it is about */
	char *step;			 /* what to do; untrusted */
	bool shows_unknown;		 /* it is about the places that could not be judged */
	bool is_final;			 /* the locks have nothing to add to it */
};

/* One step of the way from the waiters to the cause. It owns its strings, which are untrusted. */
struct cause_step {
	const struct thread *thread; /* the one with the largest part; its ids may be 0 */
	const struct stack *stack;
	char *does;		  /* "4 threads wait for 127.0.0.1:5432" */
	char *where;		  /* "charge_account (app.py:12)", or NULL */
	const char *waits_for;	  /* an address, a lock's name or a word; or NULL */
	bool has_other_processes; /* beside that thread's */
	bool is_suspect;	  /* nothing proves that the step before waits for it */
};

struct cause {
	char *text;   /* untrusted; NULL if no wait could be followed */
	GArray *path; /* of struct cause_step, the waiters first */
};

struct judged_place {
	char *where;	/* untrusted */
	char *function; /* likewise: what to give to --as-lock, or NULL */
	enum standing standing;
	const char *reason; /* a literal */
	const char *noun;   /* likewise: "thread", or what its tasks are called */
	bool is_scheduler;  /* it is where a runtime's threads wait while their tasks do */
	uint64_t time_ns;
};

/* The counts are averages over the trace. */
struct requests {
	bool is_known;	  /* a target is a server */
	bool are_pending; /* they wait for longer than a healthy service takes */
	double unanswered;
	double in_backlog; /* a part of that */
	uint64_t oldest_ns;
};

/* What judge/judge.h has found, of all threads, whatever the filter leaves out. */
struct judged {
	GArray *places; /* of struct judged_place, the longest first */
	uint64_t blocked_ns;
	uint64_t unknown_ns;
	uint64_t unknown_task_ns; /* Those two are of threads alone. */
	uint64_t spinning_ns;	  /* on a CPU, in loops that could not be judged */
	bool has_unseen_tasks;
	struct requests requests;
};

/* Two or more locks that serve one purpose: see group/clusters.h. */
struct family {
	uint32_t id;	    /* from 1, the most waited for first */
	char *name;	    /* untrusted */
	GPtrArray *members; /* of const struct lock, the hottest first */
	uint32_t process_count;
	uint64_t wait_ns;
	uint64_t hottest_ns;
	struct gain gain; /* only where families are not merged */
};

/* The idle waits of one type in one function. */
struct idle_place {
	char *name; /* untrusted */
	const char *type;
	uint64_t wait_ns;
};

/* The rows of all threads that have one stack: a waiter, a holder, or what holders did. */
struct site {
	const struct stack *stack;
	enum evidence evidence;		/* of a holder */
	enum holder_state state;	/* of an activity */
	struct report_lock *blocked_on; /* of an activity, or NULL */

	uint64_t time_ns; /* a waiter's wait; else blame */
	uint64_t count;
	uint64_t held_ns; /* of a holder */

	/* Of a holder: the thread with the most blame here, and that blame before any scaling. */
	const struct thread *thread;
	uint64_t thread_ns;
	bool has_other_threads;
	uint32_t own_pid; /* of a user lock's holder with no stack, which only this tells apart */
};

/* The timed holds of all threads that have one stack. */
struct hold_site {
	const struct stack *stack;
	bool is_read;
	bool is_release; /* see END_FROM_BEFORE */
	uint64_t total_ns;
	uint64_t count;
};

/* The timed holds of a lock or, where families are merged, of several that are alike. */
struct hold_sum {
	const struct lock *lock; /* the most held of them */
	uint64_t held_ns;	 /* how long any thread had that one */
	char *name;		 /* untrusted */
	uint32_t lock_count;
	struct hold_stats stats;
	uint64_t avg_ns;
	uint64_t p50_ns;
	uint64_t p99_ns;
	GArray *sites; /* of struct hold_site, largest first */
};

struct open_hold {
	const struct lock *lock;
	const struct timed_hold_row *row;
};

struct report_lock {
	const struct lock *lock;
	uint32_t id; /* from 1, in order of rank; idle waits follow the ranked locks */
	struct wait_stats stats;
	uint64_t avg_ns; /* with stats.contended == 0, these three and stats.max_ns are unknown */
	uint64_t p50_ns;
	uint64_t p99_ns;
	bool estimated;
	bool is_error_known;
	uint64_t error_ns; /* half of the 95% interval of its wait; 0 if that is exact */
	bool referred_to;  /* by an activity or a hang */
	const struct deadlock *deadlock; /* one in which a thread waits for it, or NULL */
	uint64_t stuck_ns;	   /* how long it has gone without a release; 0: it is not stuck */
	const struct thread *peer; /* of what is no lock: one at its other end, or NULL */
	struct gain gain;	   /* only of the most waited for */
	const struct family *family;  /* or NULL */
	const struct hold_sum *holds; /* or NULL, as always where families are merged */
	bool is_family;		      /* it stands for all of that family, and is no member */

	/* The rest is worked out only for the locks in the report's lists. */
	uint64_t blame_ns; /* blame_ns + wakeup_ns + unattributed_ns = stats.wait_ns */
	uint64_t wakeup_ns;
	uint64_t unattributed_ns;
	uint64_t excess_blame_ns;     /* blame and wake-up delay removed to make that so */
	uint64_t booked_blame_ns;     /* the sum of lock->holds; blame_ns is what fits the wait */
	GArray *waiters;	      /* of struct site, largest first */
	GArray *holders;	      /* likewise; they add up to blame_ns */
	GArray *activities;	      /* likewise */
	enum holder_state main_state; /* HOLDER_UNKNOWN unless one explains a quarter of the wait */
	enum diagnosis_kind diagnosis;
	char *diagnosis_text; /* one sentence, with untrusted names in it, or NULL */
};

struct report_group {
	char *key; /* untrusted */
	/*
	 * As if its waits were one lock's: from `id` to `estimated`. Holders have only a wait_ns,
	 * their blame. In the other modes wait_ns is the time, and `contended` the count.
	 */
	struct report_lock sum;
	uint64_t runqueue_ns;
	const struct report_lock *main_lock; /* the one with the largest part, or NULL */
	uint64_t main_lock_ns;

	/* Private. */
	const struct report_lock *latest_lock;
	uint64_t latest_lock_ns;
};

struct reason_total {
	const char *reason;
	uint64_t time_ns;
	uint64_t runqueue_ns;
	uint64_t count;
};

struct report {
	const struct profile *profile; /* after --as-lock, the filter and any merging */
	struct view_options view;

	/* Totals are of all locks, however few are listed. */
	uint64_t layer_ns[LAYER_COUNT];
	uint64_t wait_ns;
	uint64_t task_ns;      /* the part of that which is by tasks, and so not thread time */
	const char *task_noun; /* what one of those is called */
	uint64_t idle_ns;      /* of the waits that are not ranked */
	uint64_t filtered_ns;  /* what the filter left out; idle waits count only with view.idle */
	uint32_t lock_count;
	uint32_t idle_count;
	struct idle_place largest_idle; /* without a name if there is none */
	GPtrArray *families;		/* of struct family, by id; never cut */

	/* These two are of all locks, whatever the filter leaves out. */
	struct thread_time thread_time;
	GHashTable *thread_sums; /* its values are struct thread_sum: see explain/thread_time.h */

	struct service service; /* as far as all the threads share it */
	struct judged judged;
	struct verdict verdict;
	struct cause cause;
	GPtrArray *worst_waits; /* of const struct long_wait, the longest first */
	GPtrArray *stuck;	/* of struct report_lock; profile->stalls has their threads */

	/* Of struct report_lock. */
	GPtrArray *locks;      /* worst first, cut to view.top */
	GPtrArray *idle_waits; /* likewise */
	GPtrArray *blocked;    /* likewise: what holds jobs up and is no lock; hangs come first */
	GPtrArray *related;    /* cut or filtered out, but something that is listed needs it */
	GPtrArray *unwaited; /* only held, the most first; they follow `locks` as far as view.top */

	/* From --holds and --lock-order. Their locks may be of a profile before its merging. */
	GPtrArray *holds;   /* of struct hold_sum, the most held first; never cut */
	GArray *open_holds; /* of struct open_hold: those of threads that exited, then the longest
			     */
	const GPtrArray *inversions;
	double slowdown; /* of the targets' work, by the probes; 0 is unknown */

	/* Of struct report_group, worst first, cut to view.top. Uncut, they add up to the total. */
	GPtrArray *groups;
	uint32_t group_count;

	/* The other modes, largest first. Not cut to view.top: each format merges its own way. */
	GArray *times;	 /* of struct time_row, one for each thread, stack, reason and waker */
	GArray *reasons; /* of struct reason_total */
	uint64_t time_ns;
	uint64_t runqueue_ns;

	/* Private. */
	GHashTable *by_lock;
	GHashTable *family_by_lock;
	GHashTable *context;	  /* see struct selection; NULL without a filter */
	struct profile *unmerged; /* the copies that the report owns; either may be NULL */
	struct profile *merged;
};

/* The entry for a lock of report->profile. NULL gives NULL. */
static inline struct report_lock *report_find(const struct report *report, const struct lock *lock)
{
	return g_hash_table_lookup(report->by_lock, lock);
}

/* Whether its waits count as contention in this view. */
static inline bool report_ranks(const struct report *report, const struct lock *lock)
{
	return !lock->info.idle || report->view.idle || filter_names_locks(&report->view.filter);
}

/* Returns the entry of a hang that is no lock's, or NULL. */
static inline const struct report_lock *report_hang(const struct report *report)
{
	const struct report_lock *first = report->blocked->len ? report->blocked->pdata[0] : NULL;

	return first && first->stuck_ns ? first : NULL;
}

/* Whether the filter kept it only to explain another lock. */
static inline bool report_is_context(const struct report *report, const struct lock *lock)
{
	return report->context && g_hash_table_contains(report->context, lock->info.key);
}

/* The locks that an entry stands for: a family's members, or else just its own. */
static inline guint report_count_parts(const struct report_lock *entry)
{
	return entry->is_family ? entry->family->members->len : 1;
}

static inline const struct lock *report_part(const struct report_lock *entry, guint index)
{
	return entry->is_family ? entry->family->members->pdata[index] : entry->lock;
}

/* The ranked waiting or, in the other modes, the time. */
static inline uint64_t report_total_ns(const struct report *report)
{
	return mode_shows_locks(report->profile->mode) ? report->wait_ns : report->time_ns;
}

static inline struct site *site_at(const GArray *sites, guint index)
{
	return &g_array_index(sites, struct site, index);
}
