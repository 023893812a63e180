/*
 * A lock's rows are summed into sites, one for each stack. Waits, blame and activities are recorded
 * separately and may disagree, so holders are scaled to fit the wait, and activities to fit the
 * holders. Wait that no holder explains is left as unattributed.
 */
#include "analysis/explain/blame.h"

#include "analysis/callers.h"
#include "analysis/sums.h"
#include "base/each.h"

static uint32_t blocked_on_id(const struct site *site)
{
	return site->blocked_on ? site->blocked_on->id : 0;
}

static int compare_keys(const void *left, const void *right)
{
	const struct site *a = left, *b = right;
	int order = stack_compare(a->stack, b->stack);

	if (!order)
		order = ascending(a->evidence, b->evidence);
	if (!order)
		order = ascending(a->own_pid, b->own_pid);
	if (!order)
		order = ascending(a->state, b->state);
	return order ? order : ascending(blocked_on_id(a), blocked_on_id(b));
}

static int compare_times(const void *left, const void *right)
{
	return descending(((const struct site *)left)->time_ns,
			  ((const struct site *)right)->time_ns);
}

static GArray *sites_create(guint size)
{
	return g_array_sized_new(false, false, sizeof(struct site), size);
}

static void add_site(void *into, const void *row)
{
	struct site *sum = into;
	const struct site *site = row;

	sum->time_ns += site->time_ns;
	sum->count += site->count;
	sum->held_ns += site->held_ns;
	if (!sum->thread || !site->thread)
		return;
	sum->has_other_threads |=
		sum->thread->tid != site->thread->tid || sum->thread->pid != site->thread->pid;
	if (site->thread_ns > sum->thread_ns ||
	    (site->thread_ns == sum->thread_ns && site->thread->tid < sum->thread->tid)) {
		sum->thread = site->thread;
		sum->thread_ns = site->thread_ns;
	}
}

/* Leaves one site for each key, and returns their total. */
static uint64_t sites_merge(GArray *sites)
{
	uint64_t total_ns = 0;

	sums_merge_rows(sites, compare_keys, add_site);
	FOR_EACH (const struct site, site, sites)
		total_ns += site->time_ns;
	return total_ns;
}

/* Rounding the running sum, not each site, makes the new total exact. Empty sites are dropped. */
static void sites_rescale(GArray *sites, uint64_t from_ns, uint64_t to_ns)
{
	uint64_t before_ns = 0, after_ns = 0;
	guint kept = 0;

	for (guint i = 0; i < sites->len; i++) {
		struct site site = *site_at(sites, i);

		before_ns += site.time_ns;
		site.time_ns = scale(before_ns, to_ns, from_ns) - after_ns;
		after_ns += site.time_ns;
		if (site.time_ns)
			*site_at(sites, kept++) = site;
	}
	g_array_set_size(sites, kept);
}

static void find_waiters(struct report_lock *entry)
{
	const GPtrArray *rows = entry->lock->waits;

	entry->waiters = sites_create(rows->len);
	FOR_EACH_POINTER (const struct wait_row, row, rows) {
		struct site site = { .stack = row->stack,
				     .time_ns = row->stats.wait_ns,
				     .count = row->stats.contended };

		if (site.time_ns || site.count)
			g_array_append_val(entry->waiters, site);
	}
	sites_merge(entry->waiters);
}

/*
 * Blame and waits are booked apart: a release takes the blame for waits that are still open, and
 * that a slice's edge, a filter or a loss may then leave out. What does not fit is counted.
 */
static void find_holders(struct report_lock *entry)
{
	const GPtrArray *rows = entry->lock->holds;
	uint64_t wait_ns = entry->stats.wait_ns;

	entry->holders = sites_create(rows->len);
	FOR_EACH_POINTER (const struct hold_row, row, rows) {
		struct site site = { .stack = row->stack,
				     .evidence = row->evidence,
				     .time_ns = row->blame_ns,
				     .count = row->count,
				     .held_ns = row->held_ns,
				     .thread = row->thread,
				     .thread_ns = row->blame_ns };

		if (entry->lock->info.layer == LAYER_USER && !row->stack->depth)
			site.own_pid = row->thread->pid;
		g_array_append_val(entry->holders, site);
	}
	entry->blame_ns = entry->booked_blame_ns = sites_merge(entry->holders);
	entry->wakeup_ns = entry->stats.wakeup_ns;
	if (entry->blame_ns + entry->wakeup_ns > wait_ns) {
		entry->excess_blame_ns = entry->blame_ns + entry->wakeup_ns - wait_ns;
		entry->blame_ns =
			scale(entry->blame_ns, wait_ns, entry->blame_ns + entry->wakeup_ns);
		entry->wakeup_ns = wait_ns - entry->blame_ns;
	}
	entry->unattributed_ns = wait_ns - entry->blame_ns - entry->wakeup_ns;
	sites_rescale(entry->holders, entry->booked_blame_ns, entry->blame_ns);
}

/* All threads that are not known share the key NULL. */
static void *thread_key(const struct thread *thread)
{
	return GSIZE_TO_POINTER(thread->tid ? (uint64_t)thread->pid << 32 | thread->tid : 0);
}

/* A running row is not its thread's own: samples stand for all holders at the same place. */
static bool is_threads_own(const struct activity_row *row)
{
	return row->state != HOLDER_RUNNING && row->thread->tid;
}

/*
 * A thread's activities are scaled down to its own blame, which lost events can leave smaller, so
 * that they do not explain another holder's. Blame whose thread was dropped to save rows may be
 * any thread's, and is allowed to each.
 */
static void add_activities(const struct report *report, struct report_lock *entry)
{
	const struct lock *lock = entry->lock;
	g_autoptr(GHashTable) blamed = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) explained = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
		sums_add(blamed, thread_key(row->thread), row->blame_ns);
	FOR_EACH_POINTER (const struct activity_row, row, lock->activities)
		sums_add(explained, thread_key(row->thread),
			 is_threads_own(row) ? row->blame_ns : 0);
	FOR_EACH_POINTER (const struct activity_row, row, lock->activities) {
		uint64_t explained_ns = sums_get(explained, thread_key(row->thread));
		uint64_t most_ns =
			sums_get(blamed, thread_key(row->thread)) + sums_get(blamed, NULL);
		struct site site = { .stack = row->stack,
				     .state = row->state,
				     .blocked_on = report_find(report, row->blocked_on),
				     .time_ns = row->blame_ns };

		if (is_threads_own(row) && explained_ns > most_ns)
			site.time_ns = scale(row->blame_ns, most_ns, explained_ns);
		g_array_append_val(entry->activities, site);
	}
}

static void find_activities(const struct report *report, struct report_lock *entry)
{
	static const struct stack no_stack = { .depth = 0 };

	entry->activities = sites_create(entry->lock->activities->len);
	add_activities(report, entry);

	uint64_t known_ns = sites_merge(entry->activities);

	if (known_ns < entry->booked_blame_ns) {
		struct site rest = { .stack = &no_stack,
				     .state = HOLDER_UNKNOWN,
				     .time_ns = entry->booked_blame_ns - known_ns };

		g_array_append_val(entry->activities, rest);
		known_ns = sites_merge(entry->activities);
	}
	sites_rescale(entry->activities, known_ns, entry->blame_ns);
}

void blame_reconcile(const struct report *report, struct report_lock *entry)
{
	find_waiters(entry);
	find_holders(entry);
	find_activities(report, entry);
	g_array_sort(entry->waiters, compare_times);
	g_array_sort(entry->holders, compare_times);
	g_array_sort(entry->activities, compare_times);
}

uint64_t blame_in_state(const struct report_lock *entry, enum holder_state state)
{
	uint64_t blame_ns = 0;

	FOR_EACH (const struct site, site, entry->activities)
		if (site->state == state)
			blame_ns += site->time_ns;
	return blame_ns;
}

const struct activity_row *blame_most_preempted(const struct lock *lock)
{
	const struct activity_row *holder = NULL;

	FOR_EACH_POINTER (const struct activity_row, row, lock->activities)
		if (row->state == HOLDER_PREEMPTED && (!holder || row->blame_ns > holder->blame_ns))
			holder = row;
	return holder;
}

/* A woken thread keeps the stack that it slept in, which tells what it is resuming from. */
uint64_t blame_resuming(const struct report_lock *entry, enum holder_state state)
{
	g_autoptr(GHashTable) slept_in = g_hash_table_new(NULL, NULL);
	uint64_t blame_ns = 0;

	FOR_EACH (const struct site, site, entry->activities) {
		bool asleep = site->state == HOLDER_SLEEP || site->state == HOLDER_IO;

		if ((state == HOLDER_LOCK ? site->state == HOLDER_LOCK : asleep) &&
		    site->stack->depth)
			g_hash_table_add(slept_in, (void *)site->stack);
	}
	FOR_EACH (const struct site, site, entry->activities)
		if (site->state == HOLDER_PREEMPTED && g_hash_table_contains(slept_in, site->stack))
			blame_ns += site->time_ns;
	return blame_ns;
}

struct place blame_top_place(const struct report_lock *entry, enum holder_state state)
{
	g_autoptr(GHashTable) places =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct place top = { 0 }, unknown = { 0 };

	FOR_EACH (const struct site, site, entry->activities) {
		if (site->state != state)
			continue;

		struct callers callers = callers_of_activity(site->stack, entry->lock->info.layer);
		g_autofree char *key = callers_join(&callers, 2);
		struct place *place = callers.count ? g_hash_table_lookup(places, key) : &unknown;

		if (!place) {
			place = g_new0(struct place, 1);
			g_hash_table_insert(places, g_steal_pointer(&key), place);
		}
		if (!place->site)
			place->site = site;
		place->blame_ns += site->time_ns;
		if (callers.count && place->blame_ns > top.blame_ns)
			top = *place;
	}
	return top.site ? top : unknown;
}

/* The lock that this one's holders waited for most, if waiting for locks is what they did most. */
static const struct report_lock *next_in_chain(const struct report_lock *entry)
{
	uint64_t lock_ns = blame_in_state(entry, HOLDER_LOCK), most_ns = 0;
	const struct report_lock *next = NULL;

	if (!lock_ns || lock_ns < blame_in_state(entry, HOLDER_RUNNING) ||
	    lock_ns < blame_in_state(entry, HOLDER_PREEMPTED) ||
	    lock_ns < blame_in_state(entry, HOLDER_SLEEP) + blame_in_state(entry, HOLDER_IO))
		return NULL;

	g_autoptr(GHashTable) sums = g_hash_table_new(NULL, NULL);

	FOR_EACH (const struct site, site, entry->activities) {
		if (site->state != HOLDER_LOCK)
			continue;

		uint64_t sum_ns = sums_add(sums, site->blocked_on, site->time_ns);

		if (sum_ns > most_ns) {
			most_ns = sum_ns;
			next = site->blocked_on;
		}
	}
	/* A wait for work has no holder to follow. */
	return next && !next->lock->info.idle ? next : NULL;
}

struct chain chain_follow(const struct report_lock *first)
{
	struct chain chain = { .beyond = first };

	while (chain.beyond && chain.length < CHAIN_LIMIT) {
		for (uint32_t i = 0; i < chain.length; i++)
			if (chain.locks[i] == chain.beyond)
				return chain;
		chain.locks[chain.length++] = chain.beyond;
		chain.beyond = next_in_chain(chain.beyond);
	}
	return chain;
}
