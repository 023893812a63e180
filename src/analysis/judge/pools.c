/*
 * The evidence is in the rows of waits and of wakes, which the hooks give for every futex. The
 * thresholds are judgements.
 */
#include "analysis/judge/pools.h"

#include "analysis/judge/task_rules.h"
#include "analysis/sums.h"
#include "base/each.h"
#include "base/patterns.h"

/* Fewer wakes than this may be chance, as when threads start. */
#define LEAST_WAKES 4
/* Of a pipeline whose stages all run one function, only the first is woken by an outsider. */
#define BY_MEMBERS_PERCENT 85
/* A worker that is idle for more than this part of its time has room for more. */
#define SPARE_PARTS 10
/* These say only that a thread waits or wakes, so it is their caller that tells what for. */
#define BARE_PRIMITIVES "*wait *wait_for *wait_until *await* *notify* *signal* *park*"

/*
 * Returns the name of what a stack does: the library function that the program called, or else the
 * program's own. Names are interned.
 */
static const void *operation_of(const struct stack *stack)
{
	const struct frame *library = NULL;

	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (!frame->plumbing && library)
			break;
		if (!frame->plumbing)
			return frame->function ? (const void *)frame->function : frame;
		if (frame_is_managed(frame))
			library = patterns_match(BARE_PRIMITIVES, frame->function) ? NULL : frame;
	}
	return library ? library->function : NULL;
}

/* What the waits of some locks have in common. */
struct waiters {
	GHashTable *tids;
	GHashTable *operations;
	GHashTable *release_stacks; /* of those threads */
};

static bool is_member(const struct waiters *waiters, const struct hold_row *row)
{
	/* An unfair pool may never make some of its users wait. They run the same code. */
	return g_hash_table_contains(waiters->tids, GUINT_TO_POINTER(row->thread->tid)) ||
	       g_hash_table_contains(waiters->release_stacks, row->stack);
}

static bool is_given_back(const GPtrArray *locks)
{
	g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) operations = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) release_stacks = g_hash_table_new(NULL, NULL);
	struct waiters waiters = { tids, operations, release_stacks };
	uint64_t all_ns = 0, given_ns = 0, wakes = 0;

	FOR_EACH_POINTER (const struct lock, lock, locks) {
		FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
			g_hash_table_add(tids, GUINT_TO_POINTER(row->thread->tid));
			g_hash_table_add(operations, (void *)operation_of(row->stack));
		}
	}
	FOR_EACH_POINTER (const struct lock, lock, locks)
		FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
			if (row->stack->depth && is_member(&waiters, row))
				g_hash_table_add(release_stacks, (void *)row->stack);
	FOR_EACH_POINTER (const struct lock, lock, locks) {
		/* One function may both take and give back a semaphore. */
		bool is_semaphore = !strcmp(lock->info.type, "posix_sem") && lock->info.address;

		FOR_EACH_POINTER (const struct hold_row, row, lock->holds) {
			all_ns += row->stack->depth ? row->blame_ns : 0;
			if (!row->stack->depth || !is_member(&waiters, row) ||
			    (!is_semaphore &&
			     g_hash_table_contains(operations, operation_of(row->stack))))
				continue;
			given_ns += row->blame_ns;
			wakes += row->count;
		}
	}
	return g_hash_table_size(tids) > 1 && wakes >= LEAST_WAKES &&
	       given_ns >= scale(all_ns, BY_MEMBERS_PERCENT, 100);
}

static bool may_borrow(enum act act)
{
	return act != ACT_FUTURE && act != ACT_SIGNAL && act != ACT_BARRIER && act != ACT_PUT &&
	       act != ACT_SLEEP;
}

static bool may_be_pool(const struct sleep_place *place)
{
	return place && place->seen == SEEN_FUTEX && !place->is_slight && place->wakes &&
	       place->clues.caller && place->clues.setting != SETTING_DISPATCH &&
	       may_borrow(place->clues.act);
}

static const struct sleep_place *largest_place(const struct sleeps *sleeps, const GPtrArray *locks)
{
	const struct sleep_place *largest = NULL;

	FOR_EACH_POINTER (const struct lock, lock, locks) {
		FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
			const struct sleep_place *place = g_hash_table_lookup(sleeps->by_row, row);

			if (!largest || place->wait_ns > largest->wait_ns)
				largest = place;
		}
	}
	return largest;
}

/* An idle worker may seem to borrow where its stack lacks frames, so the largest place decides. */
static void mark_if_pool(struct sleeps *sleeps, const GPtrArray *locks)
{
	const struct sleep_place *largest = largest_place(sleeps, locks);

	if (largest->clues.setting == SETTING_DISPATCH || !is_given_back(locks))
		return;
	FOR_EACH_POINTER (const struct lock, lock, locks) {
		FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
			struct sleep_place *place = g_hash_table_lookup(sleeps->by_row, row);

			/* One lock may stand for all of a function's waits, its holders' too. */
			if (may_borrow(place->clues.act))
				place->pool = place->pool ?: largest->pool ?: largest;
		}
	}
}

/*
 * Where each waiter has a word of its own, one pool may be several of the profile's locks. So all
 * those that are waited for by one operation are tried together, and then each lock by itself.
 */
void pools_find(struct sleeps *sleeps)
{
	g_autoptr(GHashTable) by_operation =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	g_autoptr(GPtrArray) candidates = g_ptr_array_new();

	FOR_EACH_POINTER (struct lock, lock, sleeps->profile->locks) {
		const struct sleep_place *place = NULL;
		const void *operation;

		for (guint i = 0; i < lock->waits->len && !may_be_pool(place); i++)
			place = g_hash_table_lookup(sleeps->by_row, lock->waits->pdata[i]);
		if (!may_be_pool(place) || !lock->holds->len)
			continue;
		g_ptr_array_add(candidates, lock);
		operation = operation_of(place->stack);
		if (!place->clues.caller || !frame_is_managed(place->clues.caller))
			continue;
		if (!g_hash_table_contains(by_operation, operation))
			g_hash_table_insert(by_operation, (void *)operation, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(by_operation, operation), lock);
	}
	FOR_EACH_VALUE (const GPtrArray, locks, by_operation)
		mark_if_pool(sleeps, locks);
	for (guint i = 0; i < candidates->len; i++)
		mark_if_pool(sleeps, &(GPtrArray){ &candidates->pdata[i], 1 });
}

/* Returns the function that the one at this index has called, passing over an interpreter's own. */
static const void *callee_at(const struct stack *stack, uint32_t index)
{
	bool is_managed = frame_is_managed(stack->frames[index]);

	while (index--)
		if (!is_managed || frame_is_managed(stack->frames[index]))
			return stack->frames[index]->function;
	return NULL;
}

static void *call_key(const struct stack *stack, uint32_t index)
{
	return GSIZE_TO_POINTER(GPOINTER_TO_SIZE(stack->frames[index]->function) * 31 +
				GPOINTER_TO_SIZE(callee_at(stack, index)));
}

/*
 * Returns the set of the functions that hold a slot. Each is on the stacks of both the taking and
 * the giving back, and makes different calls for the two.
 */
static GHashTable *find_holding_functions(const GPtrArray *places)
{
	g_autoptr(GHashTable) takers = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) calls = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) locks = g_hash_table_new(NULL, NULL);
	GHashTable *holders = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct sleep_place, place, places) {
		for (uint32_t i = 0; i < place->stack->depth; i++) {
			g_hash_table_add(takers, (void *)place->stack->frames[i]->function);
			g_hash_table_add(calls, call_key(place->stack, i));
		}
		FOR_EACH_POINTER (const struct wait_row, row, place->waits)
			g_hash_table_add(locks, row->lock);
	}
	FOR_EACH_VALUE (const struct lock, lock, locks)
		FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
			for (uint32_t i = 0; i < row->stack->depth; i++) {
				const struct frame *frame = row->stack->frames[i];

				if (!frame->plumbing && frame->function &&
				    g_hash_table_contains(takers, frame->function) &&
				    !g_hash_table_contains(calls, call_key(row->stack, i)))
					g_hash_table_add(holders, (void *)frame->function);
			}
	if (g_hash_table_size(holders))
		return holders;
	/* With no release to go by, any of the takers may hold it, but for a thread's own loop. */
	FOR_EACH_POINTER (const struct sleep_place, place, places) {
		const struct frame *inner = NULL;

		for (uint32_t i = 0; i < place->stack->depth; i++) {
			const struct frame *frame = place->stack->frames[i];

			if (frame_is_standard(frame) || !frame->function)
				continue;
			g_hash_table_add(holders, (void *)(inner ? inner : frame)->function);
			inner = frame;
		}
	}
	return holders;
}

static void list_threads(const GPtrArray *places, GHashTable *waiting, GHashTable *waking)
{
	g_autoptr(GHashTable) locks = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct sleep_place, place, places) {
		FOR_EACH_VALUE (void, tid, place->tids)
			g_hash_table_add(waiting, tid);
		FOR_EACH_POINTER (const struct wait_row, row, place->waits)
			g_hash_table_add(locks, row->lock);
	}
	FOR_EACH_VALUE (const struct lock, lock, locks)
		FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
			g_hash_table_add(waking, GUINT_TO_POINTER(row->thread->tid));
}

/* Those kin hold a slot that are furthest on in the functions of some place that waits for it. */
static GArray *find_slots_of_tasks(const struct sleeps *sleeps, const GPtrArray *places)
{
	GArray *slots = g_array_new(false, false, sizeof(struct slot));
	g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct sleep_place, place, places) {
		uint32_t deepest = 1;

		FOR_EACH_POINTER (const struct sleep_place, other, sleeps->places)
			if (!g_ptr_array_find((GPtrArray *)places, other, NULL))
				deepest = MAX(deepest, task_rules_shared_depth(place, other));
		FOR_EACH_POINTER (struct sleep_place, other, sleeps->places) {
			if (task_rules_shared_depth(place, other) != deepest ||
			    g_ptr_array_find((GPtrArray *)places, other, NULL) ||
			    !g_hash_table_add(met, other))
				continue;
			FOR_EACH_POINTER (const struct census_row, row, other->sightings)
				g_array_append_vals(
					slots,
					&(struct slot){ row,
							row->stack->depth -
								MIN(deepest, row->stack->depth) },
					1);
		}
	}
	return slots;
}

static GArray *find_slots_of_threads(const struct sleeps *sleeps, const GPtrArray *places)
{
	g_autoptr(GHashTable) holders = find_holding_functions(places);
	g_autoptr(GHashTable) waiting = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) waking = g_hash_table_new(NULL, NULL);
	GArray *slots = g_array_new(false, false, sizeof(struct slot));
	bool is_executor = ((const struct sleep_place *)places->pdata[0])->clues.act == ACT_FUTURE;

	list_threads(places, waiting, waking);
	FOR_EACH_POINTER (const struct census_row, row, sleeps->profile->census) {
		const struct sleep_place *place = g_hash_table_lookup(sleeps->by_row, row);
		void *tid = GUINT_TO_POINTER(row->thread->tid);
		struct slot slot = { row, 0 };

		if (seen_is_socket(row->seen) || place->task_noun || place->judgement.takes_work ||
		    g_ptr_array_find((GPtrArray *)places, place, NULL) ||
		    !(g_hash_table_contains(waking, tid) ||
		      (!is_executor && g_hash_table_contains(waiting, tid))))
			continue;
		/* Where the stacks do not show who holds, all that these threads do must serve. */
		while (!is_executor && g_hash_table_size(holders) &&
		       slot.holder < row->stack->depth &&
		       !g_hash_table_contains(holders, row->stack->frames[slot.holder]->function))
			slot.holder++;
		if (slot.holder < row->stack->depth)
			g_array_append_val(slots, slot);
	}
	return slots;
}

GArray *pools_find_slots(const struct sleeps *sleeps, const GPtrArray *places)
{
	return ((const struct sleep_place *)places->pdata[0])->task_noun
		       ? find_slots_of_tasks(sleeps, places)
		       : find_slots_of_threads(sleeps, places);
}

uint32_t pools_count_busy_workers(const struct sleeps *sleeps, const GPtrArray *places)
{
	g_autoptr(GHashTable) waiting = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) waking = g_hash_table_new(NULL, NULL);
	uint64_t all_ns = 0, idle_ns = 0;

	list_threads(places, waiting, waking);
	FOR_EACH_VALUE (void, tid, waiting)
		g_hash_table_remove(waking, tid);
	FOR_EACH_POINTER (const struct census_row, row, sleeps->profile->census) {
		const struct sleep_place *place = g_hash_table_lookup(sleeps->by_row, row);

		if (seen_is_socket(row->seen) ||
		    !g_hash_table_contains(waking, GUINT_TO_POINTER(row->thread->tid)))
			continue;
		all_ns += row->time_ns;
		idle_ns +=
			place->judgement.takes_work ||
					(place->judgement.standing == STANDING_UNKNOWN &&
					 place->seen != SEEN_TIMER && place->clues.act != ACT_SLEEP)
				? row->time_ns
				: 0;
	}
	return all_ns && idle_ns <= all_ns / SPARE_PARTS ? g_hash_table_size(waking) : 0;
}
