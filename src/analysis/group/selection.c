/*
 * Copies the rows that pass the filter. A lock that keeps only a part of its wait keeps the same
 * part of its blame. Locks that failed the filter are copied afterwards, as context, if a kept
 * holder or deadlock waits for them.
 */
#include "analysis/group/selection.h"

#include "analysis/callers.h"
#include "base/arithmetic.h"
#include "base/each.h"
#include "profile/copy.h"

struct selector {
	const struct filter *filter;
	struct selection *selection;
	struct copier *copier;
	GHashTable *matched; /* of struct filter_item */
	GHashTable *taken;   /* the locks of the source that have been copied */
	GPtrArray *wanted;   /* locks of the source that something copied refers to */
};

/* Every key is tried, so that each item gets its chance to be seen matching. */
static bool passes_keys(const struct selector *selector, enum filter_key first,
			enum filter_key last, const struct filter_subject *subject)
{
	bool passes = true;

	for (enum filter_key key = first; key <= last; key++)
		passes &= filter_passes(selector->filter, key, subject, selector->matched);
	return passes;
}

static bool passes_lock(const struct selector *selector, const struct lock *lock)
{
	return passes_keys(selector, FILTER_LAYER, FILTER_LOCK,
			   &(struct filter_subject){ .lock = lock });
}

static bool passes_waiter(const struct selector *selector, const struct lock *lock,
			  const struct thread *thread, const struct stack *stack)
{
	return passes_keys(selector, FILTER_SYMBOL, FILTER_DSO,
			   &(struct filter_subject){ .lock = lock, .stack = stack }) &&
	       filter_passes_thread(selector->filter, thread);
}

static void want(struct selector *selector, const struct lock *lock)
{
	if (lock)
		g_ptr_array_add(selector->wanted, (void *)lock);
}

static void want_blockers(struct selector *selector, const struct lock *lock)
{
	FOR_EACH_POINTER (struct activity_row, row, lock->activities)
		want(selector, row->blocked_on);
}

static void take_lock(struct selector *selector, const struct lock *lock)
{
	g_autoptr(GPtrArray) kept = g_ptr_array_new();
	struct division division = division_of(lock);
	uint64_t whole_ns = division.whole_ns, kept_ns = 0;
	bool passes = passes_lock(selector, lock);

	FOR_EACH_POINTER (struct wait_row, row, lock->waits) {
		if (passes_waiter(selector, lock, row->thread, row->stack) && passes &&
		    (row->failed || !selector->filter->failed)) {
			g_ptr_array_add(kept, row);
			kept_ns += row->stats.wait_ns;
		}
	}
	if (lock->info.idle)
		selector->selection->dropped_idle_ns += whole_ns - kept_ns;
	else
		selector->selection->dropped_ns += whole_ns - kept_ns;
	if (!kept->len)
		return;

	struct lock *copy = copier_lock(selector->copier, lock);

	FOR_EACH_POINTER (const struct wait_row, row, kept) {
		struct wait_row shared = kept_ns < whole_ns ? division_share(&division, row) : *row;

		copier_add_wait(selector->copier, copy, &shared);
	}
	copier_add_blame(selector->copier, copy, &division, kept_ns);
	want_blockers(selector, lock);
	g_hash_table_add(selector->taken, (void *)lock);
}

static void take_timed_holds(struct selector *selector, const struct lock *lock)
{
	bool passes =
		lock->timed_holds->len && passes_lock(selector, lock) && !selector->filter->failed;

	for (guint i = 0; passes && i < lock->timed_holds->len; i++) {
		const struct timed_hold_row *row = lock->timed_holds->pdata[i];

		if (!passes_waiter(selector, lock, row->thread, row->stack))
			continue;
		copier_add_timed_hold(selector->copier, copier_lock(selector->copier, lock), row);
		g_hash_table_add(selector->taken, (void *)lock);
	}
}

static bool passes_inversion(const struct selector *selector, const GArray *inversion)
{
	bool passes = false;

	for (guint i = 0; i < inversion->len; i++) {
		const struct order_edge *edge = inversion_edge(inversion, i);

		passes |= passes_lock(selector, edge->held) &&
			  passes_waiter(selector, edge->held, edge->thread, edge->stack);
	}
	return passes;
}

static void take_time(struct selector *selector, const struct time_row *row)
{
	struct filter_subject subject = { .stack = row->stack,
					  .state = row->state,
					  .on_cpu = time_is_sampled(row->reason) };

	if (passes_keys(selector, FILTER_SYMBOL, FILTER_STATE, &subject) &&
	    filter_passes_thread(selector->filter, row->thread))
		copier_add_time(selector->copier, row);
	else
		selector->selection->dropped_ns += row->time_ns;
}

/* A long wait does not say how it ended: it counts as failed if its thread failed at that place. */
static bool may_have_failed(const struct long_wait *wait)
{
	FOR_EACH_POINTER (const struct wait_row, row, wait->lock->waits)
		if (row->failed && row->thread == wait->thread && row->stack == wait->stack)
			return true;
	return false;
}

static void take_long_wait(struct selector *selector, const struct long_wait *wait)
{
	if (wait->lock && passes_lock(selector, wait->lock) &&
	    passes_waiter(selector, wait->lock, wait->thread, wait->stack) &&
	    (!selector->filter->failed || may_have_failed(wait)))
		copier_add_long_wait(selector->copier, wait);
}

/* Only the choice of threads can hide a deadlock, as it would in a live trace. */
static bool take_deadlock(struct selector *selector, const struct deadlock *deadlock)
{
	const struct stuck_thread *threads = (const struct stuck_thread *)deadlock->threads->data;
	bool passes = false;

	for (guint i = 0; i < deadlock->threads->len; i++)
		passes |= filter_passes_thread(selector->filter, threads[i].thread);
	for (guint i = 0; passes && i < deadlock->threads->len; i++)
		want(selector, threads[i].waits_for);
	return passes;
}

/* Of lost time only the layer is known, so any filter but --layer takes it out of the totals. */
static void filter_losses(const struct filter *filter, struct lost *lost)
{
	struct filter others = *filter;

	others.items[FILTER_LAYER] = NULL;
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		struct lock lock = { .info.layer = layer };

		if (filter_is_set(&others) ||
		    !filter_passes(filter, FILTER_LAYER, &(struct filter_subject){ .lock = &lock },
				   NULL))
			lost->layer_ns[layer] = 0;
	}
}

static void take_summary(struct selector *selector, const struct profile *profile)
{
	g_autoptr(GPtrArray) deadlocks = g_ptr_array_new();
	g_autoptr(GArray) stalls = g_array_new(false, false, sizeof(struct stall));
	g_autoptr(GPtrArray) inversions = g_ptr_array_new();
	struct profile summary = *profile;

	for (guint i = 0; i < profile->inversions->len; i++)
		if (passes_inversion(selector, profile->inversions->pdata[i]))
			g_ptr_array_add(inversions, profile->inversions->pdata[i]);
	for (guint i = 0; i < profile->deadlocks->len; i++)
		if (take_deadlock(selector, profile->deadlocks->pdata[i]))
			g_ptr_array_add(deadlocks, profile->deadlocks->pdata[i]);
	FOR_EACH (const struct stall, stall, profile->stalls) {
		const struct stuck_thread *waiter = &stall->waiter;

		if (passes_lock(selector, waiter->waits_for) &&
		    passes_waiter(selector, waiter->waits_for, waiter->thread, waiter->stack))
			g_array_append_vals(stalls, stall, 1);
	}
	summary.deadlocks = deadlocks;
	summary.stalls = stalls;
	summary.inversions = inversions;
	if (filter_has_threads(selector->filter))
		summary.thread_count = 0;
	filter_losses(selector->filter, &summary.lost);
	copier_add_summary(selector->copier, &summary);
}

static void take_context(struct selector *selector)
{
	for (guint i = 0; i < selector->wanted->len; i++) {
		const struct lock *lock = selector->wanted->pdata[i];

		if (!g_hash_table_add(selector->taken, (void *)lock))
			continue;
		copier_add_lock(selector->copier, lock);
		g_hash_table_add(selector->selection->context,
				 (void *)copier_lock(selector->copier, lock)->info.key);
		want_blockers(selector, lock);
	}
}

/* Only these keys can be misspelt: the items of the others are checked against a list. */
static void warn_of_unmatched(const struct selector *selector)
{
	for (enum filter_key key = FILTER_LOCK; key <= FILTER_DSO; key++) {
		const GArray *items = selector->filter->items[key];

		for (guint i = 0; items && i < items->len; i++) {
			const struct filter_item *item =
				&g_array_index(items, struct filter_item, i);

			if (!item->excludes && !g_hash_table_contains(selector->matched, item))
				profile_warn(selector->selection->profile,
					     "--%s %s matched nothing; %s shows the names.",
					     filter_key_names[key], item->text,
					     key == FILTER_DSO ? "--by dso" : "-v -n 0");
		}
	}
}

struct selection selection_make(const struct profile *profile, const struct filter *filter)
{
	struct selection selection = { .profile = profile_create(profile->mode),
				       .context = g_hash_table_new(g_str_hash, g_str_equal) };
	g_autoptr(copier_t) copier = copier_create(selection.profile);
	g_autoptr(GHashTable) matched = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) wanted = g_ptr_array_new();
	struct selector selector = { filter, &selection, copier, matched, taken, wanted };

	for (guint i = 0; i < profile->locks->len; i++) {
		take_lock(&selector, profile->locks->pdata[i]);
		take_timed_holds(&selector, profile->locks->pdata[i]);
	}
	for (guint i = 0; i < profile->times->len; i++)
		take_time(&selector, profile->times->pdata[i]);
	FOR_EACH (const struct long_wait, wait, profile->long_waits)
		take_long_wait(&selector, wait);
	take_summary(&selector, profile);
	take_context(&selector);
	warn_of_unmatched(&selector);
	return selection;
}
