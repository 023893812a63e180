/*
 * A row points to the threads, stacks and locks of its own profile. To copy it, each of those is
 * interned in the other profile, and the row is added with the new pointers. The copier remembers
 * each such counterpart, so that a stack is interned once however many rows share it.
 */
#include "profile/copy.h"

#include "base/arithmetic.h"
#include "base/each.h"

struct copier {
	struct profile *into;
	GHashTable *counterparts; /* of frames, stacks and threads, and of redirected locks */
};

struct copier *copier_create(struct profile *into)
{
	struct copier *copier = g_new(struct copier, 1);

	*copier = (struct copier){ into, g_hash_table_new(NULL, NULL) };
	return copier;
}

void copier_destroy(struct copier *copier)
{
	g_hash_table_unref(copier->counterparts);
	g_free(copier);
}

static const struct stack *copy_stack(struct copier *copier, const struct stack *stack)
{
	const struct stack *copy = g_hash_table_lookup(copier->counterparts, stack);

	if (copy || !stack)
		return copy;

	g_autofree const struct frame **frames = g_new(const struct frame *, stack->depth);

	for (uint32_t i = 0; i < stack->depth; i++) {
		frames[i] = g_hash_table_lookup(copier->counterparts, stack->frames[i]);
		if (frames[i])
			continue;
		frames[i] = profile_frame(copier->into, stack->frames[i]);
		g_hash_table_insert(copier->counterparts, (void *)stack->frames[i],
				    (void *)frames[i]);
	}
	copy = profile_stack_of(copier->into, frames, stack->depth);
	g_hash_table_insert(copier->counterparts, (void *)stack, (void *)copy);
	return copy;
}

static const struct thread *copy_thread(struct copier *copier, const struct thread *thread)
{
	const struct thread *copy = g_hash_table_lookup(copier->counterparts, thread);

	if (copy || !thread)
		return copy;
	copy = profile_thread(copier->into, thread);
	g_hash_table_insert(copier->counterparts, (void *)thread, (void *)copy);
	return copy;
}

struct lock *copier_lock(struct copier *copier, const struct lock *lock)
{
	if (!lock)
		return NULL;

	struct lock *copy = profile_lock(copier->into, &lock->info);

	for (guint i = 0; lock->mappings && i < lock->mappings->len; i++) {
		const struct lock_mapping *mapping =
			&g_array_index(lock->mappings, struct lock_mapping, i);

		profile_add_mapping(copy, mapping->pid, mapping->address);
	}
	return copy;
}

void copier_redirect(struct copier *copier, const struct lock *lock, struct lock *counterpart)
{
	g_hash_table_insert(copier->counterparts, (void *)lock, counterpart);
}

static const struct lock *copy_reference(struct copier *copier, const struct lock *lock)
{
	const struct lock *redirected = g_hash_table_lookup(copier->counterparts, lock);

	return redirected ? redirected : copier_lock(copier, lock);
}

void copier_add_row(struct copier *copier, const struct row_kind *kind, struct lock *lock,
		    const void *row)
{
	union any_row copy = row_borrow(kind, row, NULL);

	for (const struct column *column = kind->columns; column->name; column++) {
		const void **reference =
			column_is_reference(column) ? column_in(column, &copy) : NULL;

		if (!reference || !*reference)
			continue;
		if (column->kind == COLUMN_THREAD)
			*reference = copy_thread(copier, *reference);
		else if (column->kind == COLUMN_STACK)
			*reference = copy_stack(copier, *reference);
		else
			*reference = copy_reference(copier, *reference);
	}
	profile_add_row(copier->into, kind, lock, &copy);
}

void copier_add_wait(struct copier *copier, struct lock *lock, const struct wait_row *row)
{
	copier_add_row(copier, &wait_rows, lock, row);
}

void copier_add_timed_hold(struct copier *copier, struct lock *lock,
			   const struct timed_hold_row *row)
{
	copier_add_row(copier, &timed_hold_rows, lock, row);
}

void copier_add_time(struct copier *copier, const struct time_row *row)
{
	copier_add_row(copier, &time_rows, NULL, row);
}

/* Where visited rows are copied to. */
struct row_target {
	struct copier *copier;
	struct lock *lock; /* NULL for the profile's own rows */
};

static void copy_visited(void *context, const struct row_kind *kind, void *row)
{
	const struct row_target *to = context;

	copier_add_row(to->copier, kind, to->lock, row);
}

void copier_add_rows(struct copier *copier, struct lock *lock, const struct lock *from)
{
	rows_visit(ROWS_OF_LOCK, from, copy_visited, &(struct row_target){ copier, lock });
}

void copier_add_rest(struct copier *copier, const struct profile *from)
{
	rows_visit(ROWS_OF_PROFILE, from, copy_visited, &(struct row_target){ copier, NULL });
	copier_add_long_waits(copier, from);
	copier_add_summary(copier, from);
}

struct division division_of(const struct lock *from)
{
	struct division division = { .from = from };

	FOR_EACH_POINTER (const struct wait_row, row, from->waits) {
		division.whole_ns += row->stats.wait_ns;
		division.wakeup_ns += row->stats.wakeup_ns;
	}
	return division;
}

struct wait_row division_share(const struct division *division, const struct wait_row *row)
{
	struct wait_row shared = *row;

	shared.stats.wakeup_ns = scale(division->wakeup_ns, row->stats.wait_ns, division->whole_ns);
	return shared;
}

void copier_add_blame(struct copier *copier, struct lock *lock, const struct division *division,
		      uint64_t part_ns)
{
	const struct lock *from = division->from;
	uint64_t whole_ns = division->whole_ns;

	for (guint i = 0; i < from->holds->len; i++) {
		struct hold_row row = *(struct hold_row *)from->holds->pdata[i];

		row.blame_ns = scale(row.blame_ns, part_ns, whole_ns);
		copier_add_row(copier, &hold_rows, lock, &row);
	}
	for (guint i = 0; i < from->activities->len; i++) {
		struct activity_row row = *(struct activity_row *)from->activities->pdata[i];

		row.blame_ns = scale(row.blame_ns, part_ns, whole_ns);
		copier_add_row(copier, &activity_rows, lock, &row);
	}
}

void copier_add_lock(struct copier *copier, const struct lock *lock)
{
	copier_add_rows(copier, copier_lock(copier, lock), lock);
}

void copier_add_long_wait(struct copier *copier, const struct long_wait *wait)
{
	struct long_wait copy = *wait;

	copy.thread = copy_thread(copier, wait->thread);
	copy.stack = copy_stack(copier, wait->stack);
	copy.lock = copy_reference(copier, wait->lock);
	for (int i = 0; i < WAIT_HOLDERS; i++) {
		copy.holders[i].thread = copy_thread(copier, wait->holders[i].thread);
		copy.holders[i].stack = copy_stack(copier, wait->holders[i].stack);
	}
	profile_add_long_wait(copier->into, &copy);
}

void copier_add_long_waits(struct copier *copier, const struct profile *from)
{
	for (guint i = 0; i < from->long_waits->len; i++)
		copier_add_long_wait(copier, &g_array_index(from->long_waits, struct long_wait, i));
}

static struct stuck_thread copy_stuck(struct copier *copier, struct stuck_thread stuck)
{
	stuck.thread = copy_thread(copier, stuck.thread);
	stuck.stack = copy_stack(copier, stuck.stack);
	stuck.waits_for = copy_reference(copier, stuck.waits_for);
	return stuck;
}

static void add_deadlock(struct copier *copier, const struct deadlock *deadlock)
{
	g_autofree struct stuck_thread *threads =
		g_new(struct stuck_thread, deadlock->threads->len);

	for (guint i = 0; i < deadlock->threads->len; i++)
		threads[i] = copy_stuck(copier,
					g_array_index(deadlock->threads, struct stuck_thread, i));
	profile_add_deadlock(copier->into, deadlock->kind, threads, deadlock->threads->len);
}

static void add_inversion(struct copier *copier, const GArray *inversion)
{
	g_autofree struct order_edge *edges = g_new(struct order_edge, inversion->len);

	for (guint i = 0; i < inversion->len; i++) {
		edges[i] = *inversion_edge(inversion, i);
		edges[i].thread = copy_thread(copier, edges[i].thread);
		edges[i].held = copy_reference(copier, edges[i].held);
		edges[i].held_stack = copy_stack(copier, edges[i].held_stack);
		edges[i].stack = copy_stack(copier, edges[i].stack);
	}
	profile_add_inversion(copier->into, edges, inversion->len);
}

void copier_add_hangs(struct copier *copier, const struct profile *from)
{
	for (guint i = 0; i < from->deadlocks->len; i++)
		add_deadlock(copier, from->deadlocks->pdata[i]);
	for (guint i = 0; i < from->stalls->len; i++) {
		struct stall stall = g_array_index(from->stalls, struct stall, i);

		stall.waiter = copy_stuck(copier, stall.waiter);
		g_array_append_val(copier->into->stalls, stall);
	}
}

void copier_add_header(struct copier *copier, const struct profile *from)
{
	struct profile *into = copier->into;
	bool first = !profile_span_ns(into);

	if (!into->target)
		into->target = profile_string(into, from->target);
	if (first || g_strcmp0(into->host, from->host) != 0)
		into->host = first ? profile_string(into, from->host) : NULL;
	if (first) {
		into->epoch_ns = from->epoch_ns;
		into->start_ns = from->start_ns;
	}
	into->duration_ns += from->duration_ns;
	into->rested_ns += from->rested_ns;
	into->cost_ns += from->cost_ns;
	into->switched_off_ns += from->switched_off_ns;
	into->probes_ns += from->probes_ns;
	into->hold_cost_ns = MAX(into->hold_cost_ns, from->hold_cost_ns);
	into->has_holds |= from->has_holds;
	into->has_order |= from->has_order;
	into->thread_count = MAX(into->thread_count, from->thread_count);
	into->untraced_children = MAX(into->untraced_children, from->untraced_children);
	into->cpu_count = MAX(into->cpu_count, from->cpu_count);
	into->omits_waits |= from->omits_waits;
	into->lost.events += from->lost.events;
	into->lost.stacks += from->lost.stacks;
	into->lost.wait_ns += from->lost.wait_ns;
	into->lost.recursion_misses += from->lost.recursion_misses;
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		into->lost.layer_ns[layer] += from->lost.layer_ns[layer];
		if (first)
			into->coverage[layer] = from->coverage[layer];
		else if (into->coverage[layer] != from->coverage[layer])
			into->coverage[layer] = COVERAGE_PARTIAL;
	}
	for (guint i = 0; i < from->warnings->len; i++)
		profile_add_warning(into, warning_at(from->warnings, i));
	for (guint i = 0; i < from->inversions->len; i++)
		add_inversion(copier, from->inversions->pdata[i]);
	g_array_set_size(into->stalls, 0);
	copier_add_hangs(copier, from);
}

void copier_add_summary(struct copier *copier, const struct profile *from)
{
	copier_add_header(copier, from);
	rows_visit(ROWS_OF_SUMMARY, from, copy_visited, &(struct row_target){ copier, NULL });
}

static bool has_rows(const struct lock *lock)
{
	for (const struct row_kind *const *kind = row_kinds; *kind; kind++)
		if ((*kind)->owner == ROWS_OF_LOCK && (*row_list(*kind, lock))->len)
			return true;
	return false;
}

void profile_merge(struct profile *into, const struct profile *from)
{
	g_autoptr(copier_t) copier = copier_create(into);

	/* Limits count rows, so they would never stop locks without any from piling up. */
	for (guint i = 0; i < from->locks->len; i++)
		if (has_rows(from->locks->pdata[i]))
			copier_add_lock(copier, from->locks->pdata[i]);
	copier_add_rest(copier, from);
}
