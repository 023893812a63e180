/*
 * The users are the threads that wait for a set of locks, directly or behind another lock's holder,
 * and those that hold them in the same functions. Their thread time is summed, and divided by the
 * length of their lives to give average numbers of threads.
 */
#include "analysis/explain/users.h"

#include "analysis/callers.h"
#include "analysis/sums.h"
#include "base/each.h"
#include "profile/traits.h"

/*
 * The thresholds that decide who a lock's users are. All are judgements, checked only through the
 * gains that they lead to (see gain.c). A name that ends in _PARTS stands for one part in so many.
 */

/*
 * A thread is no user if it waits for less than this part of the share that the worst-off thread
 * does. Counting a busy thread that rarely takes the lock would dilute the gain.
 */
#define RARE_USER_PARTS 10
/* If more than this part of the wait is by unknown threads, the users are not known. */
#define UNKNOWN_THREAD_PARTS 10
/* Threads that live for less than this part of the trace may have come one after another. */
#define SHORT_LIFE_PARTS 2
/* The holds that were seen stand for the whole wait if they explain over this part of it. */
#define SEEN_HOLDS_PARTS 4

struct search {
	const struct report *report;
	const struct lock_set *set;
	GHashTable *in_set;
	GHashTable *waited;  /* by struct thread_sum: its wait in ns */
	GHashTable *places;  /* where threads wait: see place_key() */
	GHashTable *members; /* a set of struct thread_sum */
	uint64_t wait_ns;
	uint64_t unowned_ns; /* the part of that whose thread is not known */
	uint64_t sleeps;
};

/* A place is a whole function, since locking and unlocking are on different lines of it. */
static const void *place_key(const struct frame *frame)
{
	return frame && frame->function ? (const void *)frame->function : frame;
}

static bool is_at_waiters_place(const struct search *search, const struct stack *stack)
{
	struct callers callers = callers_of_lock(stack, LAYER_USER);

	return callers.count &&
	       (g_hash_table_contains(search->places, place_key(callers.frames[0])) ||
		(callers.count > 2 &&
		 g_hash_table_contains(search->places, place_key(callers.frames[1]))));
}

/* `share` is the part of its wait that the set is the cause of. */
static void add_waiters(struct search *search, const struct lock *lock, double share)
{
	for (guint i = 0; share > 0 && i < lock->waits->len; i++) {
		const struct wait_row *row = lock->waits->pdata[i];
		const struct thread_sum *sum = thread_time_of(search->report, row->thread);
		struct callers callers = callers_of_lock(row->stack, LAYER_USER);
		uint64_t wait_ns = (uint64_t)(share * (double)row->stats.wait_ns);

		search->wait_ns += wait_ns;
		search->sleeps +=
			(uint64_t)(share * (double)(row->stats.sleeps + row->stats.retries));
		if (sum)
			sums_add(search->waited, sum, wait_ns);
		else
			search->unowned_ns += wait_ns;
		for (uint32_t c = 0; c < MIN(callers.count, 2); c++)
			g_hash_table_add(search->places, (void *)place_key(callers.frames[c]));
	}
}

/* How much of another lock's wait is for a holder that waits for a lock of the set. */
static double share_behind(const struct search *search, const struct report_lock *other)
{
	uint64_t behind_ns = 0;

	if (g_hash_table_contains(search->in_set, other->lock))
		return 0;
	FOR_EACH_POINTER (const struct activity_row, row, other->lock->activities)
		if (g_hash_table_contains(search->in_set, row->blocked_on))
			behind_ns += row->blame_ns;
	return MIN(1, (double)behind_ns / (double)other->stats.wait_ns);
}

static double share_waited(const struct thread_sum *sum, void *wait_ns)
{
	return sum->total_ns ? (double)GPOINTER_TO_SIZE(wait_ns) / (double)sum->total_ns : 0;
}

/* An unfair lock may stay with one thread, which then does the same work but never waits. */
static void choose_members(struct search *search)
{
	GHashTableIter iterator;
	void *sum, *wait_ns;
	double most = 0;

	g_hash_table_iter_init(&iterator, search->waited);
	while (g_hash_table_iter_next(&iterator, &sum, &wait_ns))
		most = MAX(most, share_waited(sum, wait_ns));
	g_hash_table_iter_init(&iterator, search->waited);
	while (g_hash_table_iter_next(&iterator, &sum, &wait_ns))
		if (share_waited(sum, wait_ns) * RARE_USER_PARTS >= most)
			g_hash_table_add(search->members, sum);
	FOR_EACH_POINTER (const struct lock, lock, search->set->locks) {
		const GPtrArray *holds = lock->holds;

		FOR_EACH_POINTER (const struct hold_row, row, holds) {
			const struct thread_sum *holder =
				thread_time_of(search->report, row->thread);

			if (holder && (lock_traits(&lock->info)->has_slots ||
				       is_at_waiters_place(search, row->stack)))
				g_hash_table_add(search->members, (void *)holder);
		}
	}
}

static bool is_member(const struct search *search, const struct thread *thread)
{
	return g_hash_table_contains(search->members, thread_time_of(search->report, thread));
}

/* The figures stay in nanoseconds until make_rates() divides them by the span. */
static void add_member(struct users *users, const struct thread_sum *sum, uint64_t wait_ns)
{
	users->count++;
	users->span_ns = MAX(users->span_ns, sum->total_ns);
	users->alive += (double)sum->total_ns;
	users->waiting += (double)wait_ns;
	users->running += (double)sum->parts_ns[PART_RUNNING];
	users->runqueue += (double)sum->parts_ns[PART_RUNQUEUE];
	users->io += (double)sum->parts_ns[PART_IO];
	users->pool += (double)sum->pool_ns;
	users->for_work += (double)(sum->parts_ns[PART_IDLE] - sum->pause_ns);
}

/* Threads that are pinned apart add up their CPUs. Quotas are taken to be one that all share. */
static void add_threads(const struct search *search, struct users *users)
{
	g_autoptr(GHashTable) quotas = g_hash_table_new(NULL, NULL); /* by cpu_set */
	uint32_t cpus = 0, millicpus = 0, online = search->report->profile->cpu_count;

	FOR_EACH_VALUE (const struct thread_sum, sum, search->report->thread_sums) {
		if (!g_hash_table_contains(search->members, sum))
			continue;
		add_member(users, sum, sums_get(search->waited, sum));
		if (g_hash_table_insert(quotas, GUINT_TO_POINTER(sum->usage->cpu_set),
					GSIZE_TO_POINTER(sum->usage->quota_millicpus + 1UL)))
			cpus += sum->usage->cpus;
		millicpus = MAX(millicpus, sum->usage->quota_millicpus ? sum->usage->quota_millicpus
								       : UINT32_MAX);
	}
	cpus = MIN(cpus, online);
	users->has_quota = millicpus / 1000 < cpus;
	users->cpus = users->has_quota ? millicpus / 1000.0 : cpus;
	FOR_EACH_VALUE (const struct thread_sum, sum, search->report->thread_sums) {
		if (!sum->usage || g_hash_table_contains(search->members, sum) ||
		    sums_get(quotas, GUINT_TO_POINTER(sum->usage->cpu_set)) !=
			    sum->usage->quota_millicpus + 1UL)
			continue;
		users->others_running += (double)sum->parts_ns[PART_RUNNING];
		users->others_runqueue += (double)sum->parts_ns[PART_RUNQUEUE];
	}
}

/* A holder that waits for a reply, or for its client's next statement, is at work. */
static double asleep_while_holding(const struct search *search, const struct lock *lock)
{
	uint64_t blame_ns = 0, asleep_ns = 0, held_ns = 0;

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds) {
		blame_ns += row->blame_ns;
		held_ns += row->held_ns;
	}
	FOR_EACH_POINTER (const struct activity_row, row, lock->activities)
		if ((row->state == HOLDER_SLEEP || row->state == HOLDER_IO) &&
		    is_member(search, row->thread))
			asleep_ns += row->blame_ns;
	return (double)scale(held_ns, MIN(asleep_ns, blame_ns), blame_ns);
}

static void add_holders(const struct search *search, struct users *users)
{
	g_autoptr(GHashTable) blames = g_hash_table_new(NULL, NULL);
	uint64_t blame_ns = 0, held_ns = 0, most_ns = 0, wait_ns = 0;

	FOR_EACH_POINTER (const struct lock, lock, search->set->locks) {
		wait_ns += report_find(search->report, lock)->stats.wait_ns;
		users->for_work -= MIN(users->for_work, asleep_while_holding(search, lock));
		FOR_EACH_POINTER (const struct hold_row, row, lock->holds) {
			const struct frame *holder = origin_of_wait(row->stack, lock->info.layer);
			uint64_t holder_ns = sums_add(blames, place_key(holder), row->blame_ns);

			blame_ns += row->blame_ns;
			held_ns += row->held_ns;
			users->holding += is_member(search, row->thread) ? (double)row->held_ns : 0;
			if (holder && holder_ns > most_ns) {
				most_ns = holder_ns;
				users->main_holder = holder;
			}
		}
	}
	/* Where most of the wait has no holder, the few that are known say little of it. */
	if (blame_ns <= wait_ns / SEEN_HOLDS_PARTS)
		users->main_holder = NULL;
	users->main_holder_share = blame_ns ? (double)most_ns / (double)blame_ns : 0;
	users->saturation =
		search->set->hottest_share * (double)(blame_ns > wait_ns / SEEN_HOLDS_PARTS
							      ? scale(held_ns, wait_ns, blame_ns)
							      : wait_ns);
}

/*
 * Holds that are timed only while someone waits give the least that a lock is busy. None counts for
 * more than the waiting it caused, as it may have begun before the part of the trace in the report.
 */
static double held_while_waited_for(const struct search *search, const struct lock *lock)
{
	double busy = 0;

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
		if (row->access != ACCESS_READ && is_member(search, row->thread))
			busy += (double)MIN(row->held_ns, row->blame_ns);
	return busy;
}

/* A lock that only one thread takes keeps nobody else out. */
static double held_in_all(const struct search *search, const struct lock *lock)
{
	const struct thread *first = NULL;
	bool is_shared = false;
	double busy = 0;

	FOR_EACH_POINTER (const struct timed_hold_row, row, lock->timed_holds) {
		if (row->is_read || !is_member(search, row->thread))
			continue;
		first = first ? first : row->thread;
		is_shared |= row->thread->tid != first->tid;
		busy += (double)row->stats.total_ns;
	}
	return is_shared ? busy : 0;
}

static void consider_next_lock(const struct search *search, struct users *users,
			       const struct report_lock *other)
{
	/* A lock with no address may be many locks that were merged by their call site. */
	if (g_hash_table_contains(search->in_set, other->lock) || !other->lock->info.address)
		return;

	double busy =
		MAX(held_while_waited_for(search, other->lock), held_in_all(search, other->lock));

	if (other->stats.wait_ns)
		busy *= 1 - share_behind(search, other);
	if (busy > users->next_lock_busy) {
		users->next_lock = other->lock;
		users->next_lock_busy = busy;
	}
}

static void find_next_lock(const struct search *search, struct users *users)
{
	const struct profile *profile = search->report->profile;

	for (guint i = 0; i < search->set->others->len; i++)
		consider_next_lock(search, users, search->set->others->pdata[i]);
	for (guint i = 0; profile->has_holds && i < profile->locks->len; i++)
		if (((const struct lock *)profile->locks->pdata[i])->timed_holds->len)
			consider_next_lock(search, users,
					   report_find(search->report, profile->locks->pdata[i]));
}

static void make_rates(struct users *users)
{
	double *const figures[] = {
		&users->alive,
		&users->waiting,
		&users->running,
		&users->runqueue,
		&users->io,
		&users->pool,
		&users->for_work,
		&users->holding,
		&users->saturation,
		&users->others_running,
		&users->others_runqueue,
		&users->next_lock_busy,
		&users->sleeps,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
		*figures[i] /= (double)users->span_ns;
}

struct users users_find(const struct report *report, const struct lock_set *set)
{
	g_autoptr(GHashTable) in_set = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) waited = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) members = g_hash_table_new(NULL, NULL);
	struct search search = { report, set, in_set, waited, places, .members = members };
	struct users users = { 0 };

	for (guint i = 0; i < set->locks->len; i++) {
		g_hash_table_add(in_set, set->locks->pdata[i]);
		add_waiters(&search, set->locks->pdata[i], 1);
	}
	FOR_EACH_POINTER (const struct report_lock, other, set->others)
		add_waiters(&search, other->lock, share_behind(&search, other));
	choose_members(&search);
	add_threads(&search, &users);
	if (!users.span_ns || search.unowned_ns > search.wait_ns / UNKNOWN_THREAD_PARTS)
		return (struct users){ 0 };
	if (users.span_ns < report->profile->duration_ns / SHORT_LIFE_PARTS)
		users.span_ns = report->profile->duration_ns;
	users.sleeps = (double)search.sleeps * NS_PER_S;
	add_holders(&search, &users);
	find_next_lock(&search, &users);
	make_rates(&users);
	return users;
}
