/*
 * Places that are one pool, or blocked in one way, make an *entry*, which becomes a lock of the new
 * profile. Their rows of waits move to it, with their part of the blame. A place that has none gets
 * rows from its census. A pool's holders come from the census too, as a wake tells who gave a slot
 * back but not how long it was kept.
 */
#include "analysis/judge/refile.h"

#include "analysis/judge/pools.h"
#include "analysis/judge/times.h"
#include "analysis/sums.h"
#include "base/each.h"
#include "profile/copy.h"
#include "profile/names.h"
#include "profile/traits.h"

/* With fewer sightings of holders than this, the wakes say more. */
#define LEAST_SLOT_NS 300000000
/* An inferred lock that has more holders than this, on average, is a pool. */
#define SEVERAL_HOLDERS 1.4
/* Futures queue for an executor if more than this many wait for each of its threads. */
#define QUEUED_FOR_EACH 1.5

struct entry {
	GPtrArray *places; /* the largest first */
	struct lock *lock; /* NULL if its waits stay where they are */
	uint64_t wait_ns;
	uint64_t ranked_ns; /* the part of that which is ranked */
	GArray *slots;	    /* of a pool whose holders the census shows; else NULL */
};

struct refiling {
	const struct sleeps *sleeps;
	struct profile *into;
	struct copier *copier;
	GPtrArray *entries;
	GHashTable *by_key;
	GHashTable *by_place;
	GHashTable *shown; /* by a stack: the same in the new profile, as show() has made it */
};

static void entry_destroy(void *data)
{
	struct entry *entry = data;

	g_ptr_array_unref(entry->places);
	g_clear_pointer(&entry->slots, g_array_unref);
	g_free(entry);
}

static char *name_of_place(const struct sleep_place *place, const char *kind)
{
	const struct lock_traits *traits = lock_traits(&(struct lock_info){ .type = kind });
	const struct frame *application = place->clues.application;
	bool is_named = application && (application->function || !frame_is_generated(application));
	GString *name = g_string_new(place->seen == SEEN_UNREAD ? "backlog of unread requests"
								: traits->noun ?: kind);
	g_autofree char *function = is_named && !traits->is_pause
					    ? name_of_frame(place->clues.application, true)
					    : NULL;

	if (place->address)
		g_string_append_printf(name,
				       place->seen == SEEN_REPLY || place->seen == SEEN_AWAITED
					       ? " from %s"
					       : " at %s",
				       place->address);
	if (function)
		g_string_append_printf(name, " in %s", function);
	return g_string_free(name, false);
}

static bool must_move(const struct sleep_place *place)
{
	enum standing standing = place->judgement.standing;

	return standing == STANDING_BLOCKED || standing == STANDING_POOL ||
	       (standing < STANDING_BLOCKED && place->lock && !place->lock->info.idle);
}

static char *key_of(const struct sleep_place *place)
{
	const char *kind = place->judgement.kind;
	g_autofree char *name = NULL;

	if (!kind)
		return g_strconcat("unranked:", place->lock->info.key, NULL);
	if (place->judgement.standing == STANDING_POOL && place->pool)
		name = g_strdup(place->pool->lock->info.key);
	else if (place->judgement.standing == STANDING_POOL && place->clues.caller)
		name = name_of_frame(place->clues.caller, false);
	else
		name = name_of_place(place, kind);
	return g_strdup_printf("judged:%s:%s%s:%s", kind, place->program->name ?: "",
			       place->task_noun ?: "", name);
}

static void add_place(struct refiling *refiling, struct sleep_place *place)
{
	char *key = key_of(place);
	struct entry *entry = g_hash_table_lookup(refiling->by_key, key);

	if (!entry) {
		entry = g_new0(struct entry, 1);
		entry->places = g_ptr_array_new();
		g_ptr_array_add(refiling->entries, entry);
	}
	g_hash_table_insert(refiling->by_key, key, entry);
	g_hash_table_insert(refiling->by_place, place, entry);
	g_ptr_array_add(entry->places, place);
	entry->ranked_ns = entry->wait_ns += place_time_ns(place);
}

/* Those whose job is being run wait for that, and only the others for the executor. */
static bool find_executor(const struct sleeps *sleeps, struct entry *entry)
{
	const struct sleep_place *first = entry->places->pdata[0];
	uint64_t served_ns = first->clues.act == ACT_FUTURE && !first->is_hung && !first->task_noun
				     ? pools_count_busy_workers(sleeps, entry->places) *
					       sleeps->profile->duration_ns
				     : 0;

	if (!served_ns || (double)entry->wait_ns < QUEUED_FOR_EACH * (double)served_ns)
		return false;
	entry->ranked_ns -= served_ns;
	return true;
}

static uint64_t sum_slots(const GArray *slots)
{
	uint64_t sum_ns = 0;

	FOR_EACH (const struct slot, slot, slots)
		sum_ns += slot->row->time_ns;
	return sum_ns;
}

/* A program that ends within the trace is in no census from the last that it lived to see. */
static double count_holders(const struct profile *profile, const GArray *slots, uint32_t pid)
{
	g_autoptr(GHashTable) by_thread = g_hash_table_new(NULL, NULL);
	uint64_t covered_ns = 1;

	FOR_EACH_POINTER (const struct census_row, row, profile->census) {
		uint64_t own_ns = row->thread->pid == pid && !seen_is_socket(row->seen)
					  ? sums_add(by_thread, GUINT_TO_POINTER(row->thread->tid),
						     row->time_ns)
					  : 0;

		covered_ns = MAX(covered_ns, own_ns);
	}
	return (double)sum_slots(slots) / (double)(g_hash_table_size(by_thread)
							   ? MIN(covered_ns, profile->duration_ns)
							   : profile->duration_ns);
}

static uint32_t pid_of(const struct sleep_place *place)
{
	if (place->lock)
		return place->lock->info.pid;
	return place->sightings->len
		       ? ((struct census_row *)place->sightings->pdata[0])->thread->pid
		       : 0;
}

static void make_lock(struct refiling *refiling, struct entry *entry)
{
	const struct sleeps *sleeps = refiling->sleeps;
	const struct sleep_place *first = entry->places->pdata[0];
	bool is_executor = find_executor(sleeps, entry);
	bool is_pool = is_executor || first->judgement.standing == STANDING_POOL;
	const char *kind = is_executor ? "executor" : first->judgement.kind;
	g_autofree char *key = key_of(first);
	g_autofree char *name = kind ? name_of_place(first, kind) : NULL;
	struct lock_info info = { key,
				  name,
				  kind,
				  .idle = !is_pool,
				  .pid = pid_of(first),
				  .inferred = is_pool,
				  .is_blocking = !is_pool,
				  .peer = first->address };

	/* A lock's one holder cannot be told from those about to wait, so its wakers are blamed. */
	if (is_pool && !lock_traits(&info)->is_home_made)
		entry->slots = pools_find_slots(sleeps, entry->places);
	if (first->pool && first->lock->info.inferred && entry->slots &&
	    count_holders(sleeps->profile, entry->slots, info.pid) < SEVERAL_HOLDERS)
		return;
	if (entry->slots &&
	    sum_slots(entry->slots) < MIN(LEAST_SLOT_NS, sleeps->profile->duration_ns / 4))
		g_clear_pointer(&entry->slots, g_array_unref);
	if (!kind) {
		info = first->lock->info;
		info.key = key;
		info.idle = true;
		info.inferred = false;
	} else if (first->pool && first->lock->info.file) {
		info.name = first->lock->info.name;
		info.file = first->lock->info.file;
		info.line = first->lock->info.line;
		info.address = first->lock->info.address;
	}
	info.reason =
		is_executor ? "more wait for its results than it has threads, which are never idle"
			    : first->judgement.reason;
	entry->lock = profile_lock(refiling->into, &info);
}

/*
 * Returns the stack from this frame outwards, in the new profile, with the application's in front.
 */
static const struct stack *show(struct refiling *refiling, const struct stack *stack, uint32_t from)
{
	const struct stack *whole = g_hash_table_lookup(refiling->shown, stack);

	if (!whole) {
		g_autofree struct frame *frames = NULL;
		g_autofree struct stack *shown = clues_show_application(stack, &frames);

		whole = profile_stack(refiling->into, frames, shown->depth);
		g_hash_table_insert(refiling->shown, (void *)stack, (void *)whole);
	}
	return profile_stack_of(refiling->into, whole->frames + from, whole->depth - from);
}

static void add_wait(struct refiling *refiling, const struct entry *entry, struct wait_row row)
{
	row.thread = profile_thread(refiling->into, row.thread);
	row.stack = show(refiling, row.stack, 0);
	if (entry->ranked_ns < entry->wait_ns)
		row.stats.estimated_ns = row.stats.wait_ns =
			scale(row.stats.wait_ns, entry->ranked_ns, entry->wait_ns);
	if (entry->slots)
		row.stats.wakeup_ns = 0;
	profile_add_wait(refiling->into, entry->lock, &row);
}

static struct entry *entry_of(const struct refiling *refiling, const void *row)
{
	struct entry *entry = g_hash_table_lookup(
		refiling->by_place, g_hash_table_lookup(refiling->sleeps->by_row, row));

	return entry && entry->lock ? entry : NULL;
}

/* A lock whose waits have all moved is no longer referred to. */
static void redirect(struct refiling *refiling, const struct lock *lock)
{
	const struct entry *largest = NULL;
	uint64_t most_ns = 0;

	FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
		if (row->stats.wait_ns >= most_ns) {
			most_ns = row->stats.wait_ns;
			largest = entry_of(refiling, row);
		}
	}
	if (largest)
		copier_redirect(refiling->copier, lock, largest->lock);
}

static void move_lock(struct refiling *refiling, const struct lock *lock)
{
	g_autoptr(GHashTable) moved_ns = g_hash_table_new(NULL, NULL);
	struct division division = division_of(lock);
	uint64_t kept_ns = 0;
	GHashTableIter iterator;
	struct entry *entry;
	void *part_ns;

	FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
		if ((entry = entry_of(refiling, row))) {
			add_wait(refiling, entry, division_share(&division, row));
			sums_add(moved_ns, entry, row->stats.wait_ns);
		}
	}
	if (!g_hash_table_size(moved_ns)) {
		copier_add_lock(refiling->copier, lock);
		return;
	}
	FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
		struct wait_row shared = division_share(&division, row);

		if (entry_of(refiling, row))
			continue;
		copier_add_wait(refiling->copier, copier_lock(refiling->copier, lock), &shared);
		kept_ns += row->stats.wait_ns;
	}
	if (kept_ns)
		copier_add_blame(refiling->copier, copier_lock(refiling->copier, lock), &division,
				 kept_ns);
	FOR_EACH_POINTER (const struct timed_hold_row, row, lock->timed_holds)
		copier_add_timed_hold(refiling->copier, copier_lock(refiling->copier, lock), row);
	g_hash_table_iter_init(&iterator, moved_ns);
	while (g_hash_table_iter_next(&iterator, (void **)&entry, &part_ns))
		if (!entry->slots)
			copier_add_blame(refiling->copier, entry->lock, &division,
					 GPOINTER_TO_SIZE(part_ns));
}

static void add_holders(struct refiling *refiling, const struct entry *entry)
{
	uint64_t all_ns = sum_slots(entry->slots);

	FOR_EACH (const struct slot, slot, entry->slots) {
		const struct census_row *row = slot->row;
		struct hold_row hold = { profile_thread(refiling->into, row->thread),
					 show(refiling, row->stack, slot->holder), EVIDENCE_CENSUS,
					 .blame_ns = scale(entry->ranked_ns, row->time_ns, all_ns),
					 .held_ns = row->time_ns };
		struct activity_row activity = { hold.thread, show(refiling, row->stack, 0),
						 .state = holder_state_of(row->seen),
						 .blame_ns = hold.blame_ns };

		profile_add_hold(refiling->into, entry->lock, &hold);
		profile_add_activity(refiling->into, entry->lock, &activity);
	}
}

/* Adds the waits that only the census has seen, and the threads that are hung. */
static void add_sightings(struct refiling *refiling, const struct entry *entry,
			  const struct sleep_place *place)
{
	FOR_EACH_POINTER (const struct census_row, row, place->sightings) {
		struct stall stall = { { profile_thread(refiling->into, row->thread),
					 show(refiling, row->stack, 0), entry->lock, 0 },
				       refiling->into->duration_ns };

		if (!place->wait_ns)
			add_wait(refiling, entry,
				 (struct wait_row){
					 row->thread, row->stack,
					 .stats = { row->time_ns, .estimated_ns = row->time_ns } });
		if (place->still_ns)
			stall.unreleased_ns = row->longest_ns;
		if (place->is_hung && sleeps_is_throughout(refiling->sleeps, stall.unreleased_ns))
			g_array_append_val(refiling->into->stalls, stall);
	}
}

static void add_times(struct refiling *refiling)
{
	FOR_EACH_POINTER (const struct time_row, row, refiling->sleeps->profile->times) {
		struct time_row judged = times_judge(refiling->sleeps, row);

		judged.reason = profile_string(refiling->into, judged.reason);
		copier_add_time(refiling->copier, &judged);
	}
}

struct profile *refile(const struct sleeps *sleeps)
{
	const struct profile *from = sleeps->profile;
	g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(entry_destroy);
	g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) by_place = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
	struct refiling refiling = { sleeps, .entries = entries, .by_key = by_key,
				     .by_place = by_place, .shown = shown };

	FOR_EACH_POINTER (struct sleep_place, place, sleeps->places)
		if (mode_shows_locks(from->mode) && must_move(place))
			add_place(&refiling, place);
	if (!entries->len && !from->times->len)
		return NULL;
	refiling.into = profile_create(from->mode);
	refiling.copier = copier_create(refiling.into);
	FOR_EACH_POINTER (struct entry, entry, entries)
		make_lock(&refiling, entry);
	FOR_EACH_POINTER (const struct lock, lock, from->locks)
		redirect(&refiling, lock);
	FOR_EACH_POINTER (const struct lock, lock, from->locks)
		move_lock(&refiling, lock);
	add_times(&refiling);
	copier_add_long_waits(refiling.copier, from);
	copier_add_summary(refiling.copier, from);
	FOR_EACH_POINTER (const struct entry, entry, entries) {
		for (guint i = 0; entry->lock && i < entry->places->len; i++)
			add_sightings(&refiling, entry, entry->places->pdata[i]);
		if (entry->lock && entry->slots)
			add_holders(&refiling, entry);
	}
	copier_destroy(refiling.copier);
	return refiling.into;
}
