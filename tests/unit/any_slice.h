/*
 * Slices in which every field is random, and a text of all of a slice's fields to compare them by.
 */
#pragma once

#include <inttypes.h>

#include "profile/row_kinds.h"
#include "tests/unit/builder.h"

static inline uint32_t below(GRand *rand, uint32_t limit)
{
	return g_rand_int_range(rand, 0, (int32_t)limit);
}

static inline uint64_t any_amount(GRand *rand)
{
	return (uint64_t)g_rand_int(rand) << below(rand, 12);
}

static inline uint64_t any_address(GRand *rand)
{
	return (uint64_t)g_rand_int(rand) << 32 | g_rand_int(rand);
}

static inline const char *any_text(GRand *rand)
{
	static const char *const texts[] = { "",   "get",	"it's; \"x\"", "\xff\xfe\x1b[2J",
					     "42", "NULL",	"a\nb",	       "größe",
					     "%s", "f<a, b>(c)" };

	return texts[below(rand, G_N_ELEMENTS(texts))];
}

static inline const char *any_text_or_null(GRand *rand)
{
	return below(rand, 4) ? any_text(rand) : NULL;
}

/* Threads, stacks and locks come from few seeds, so that they return in later slices. */
static inline const struct thread *any_thread(struct profile *profile, GRand *outer)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(below(outer, 12));
	struct thread thread = { .pid = g_rand_int(rand), .tid = g_rand_int(rand) };

	thread.comm = any_text_or_null(rand);
	thread.process = any_text_or_null(rand);
	thread.cgroup = any_text_or_null(rand);
	thread.uid = g_rand_int(rand);
	thread.priority = (int32_t)below(rand, 141) - 1;
	return profile_thread(profile, &thread);
}

static inline const struct stack *any_stack(struct profile *profile, GRand *outer)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(below(outer, 40));
	struct frame frames[8];
	size_t depth = below(rand, G_N_ELEMENTS(frames));

	for (size_t i = 0; i < depth; i++)
		frames[i] = (struct frame){ any_text_or_null(rand), any_text_or_null(rand),
					    any_text_or_null(rand), any_address(rand),
					    g_rand_int(rand),	    below(rand, 2),
					    below(rand, 2),	    .plumbing = below(rand, 2) };
	return profile_stack(profile, frames, depth);
}

static inline struct lock *any_lock(struct profile *profile, GRand *outer)
{
	uint32_t seed = below(outer, 10);
	g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
	g_autofree char *key = g_strdup_printf("key %u", seed);
	struct lock *lock = profile_lock(
		profile,
		&(struct lock_info){ key, any_text(rand), any_text(rand), any_text_or_null(rand),
				     g_rand_int(rand), below(rand, LAYER_COUNT), below(rand, 2),
				     g_rand_int(rand), any_address(rand), .inferred = false });

	for (uint32_t i = below(rand, 3); i; i--)
		profile_add_mapping(lock, g_rand_int(rand), any_address(rand));
	return lock;
}

static inline void add_any_wait(struct profile *p, GRand *r)
{
	struct wait_row row = { any_thread(p, r),
				any_stack(p, r),
				below(r, ACCESS_COUNT),
				below(r, 2),
				below(r, 2),
				{ any_amount(r),
				  any_amount(r),
				  any_amount(r),
				  any_amount(r),
				  any_amount(r),
				  any_amount(r),
				  any_amount(r),
				  any_amount(r),
				  any_amount(r),
				  any_amount(r),
				  { 0 } },
				NULL };

	for (uint32_t i = below(r, 5); i; i--)
		histogram_add(&row.stats.histogram, below(r, 200), (int)below(r, 1000) - 100);
	profile_add_wait(p, any_lock(p, r), &row);
	wait_stats_clear(&row.stats);
}

static inline void add_any_timed_hold(struct profile *p, GRand *r)
{
	struct timed_hold_row row = { any_thread(p, r),
				      any_stack(p, r),
				      below(r, 2),
				      below(r, HOLD_END_COUNT),
				      { any_amount(r),
					any_amount(r),
					any_amount(r),
					any_amount(r),
					any_amount(r),
					{ 0 } },
				      NULL };

	histogram_add(&row.stats.histogram, below(r, 200), below(r, 1000));
	profile_add_timed_hold(p, any_lock(p, r), &row);
	hold_stats_clear(&row.stats);
}

static inline void add_any_inversion(struct profile *p, GRand *r)
{
	struct order_edge edges[3];

	for (size_t i = 0; i < G_N_ELEMENTS(edges); i++)
		edges[i] = (struct order_edge){ any_thread(p, r), any_lock(p, r), any_stack(p, r),
						any_stack(p, r),  below(r, 2),	  below(r, 2) };
	profile_add_inversion(p, edges, 2 + below(r, 2));
}

static inline void add_any_rows(struct profile *p, GRand *r)
{
	bool known = below(r, 2);
	struct long_wait wait = { any_thread(p, r), any_stack(p, r), any_lock(p, r), any_amount(r),
				  .wait_ns = any_amount(r) };
	struct usage_row usage = { any_thread(p, r), any_stack(p, r), g_rand_int(r), g_rand_int(r),
				   .quota_millicpus = g_rand_int(r) };

	for (uint32_t i = below(r, WAIT_HOLDERS + 1); i--;)
		wait.holders[i] =
			(struct wait_holder){ any_thread(p, r), any_stack(p, r), any_amount(r) };
	for (int use = 0; use < USE_COUNT; use++)
		usage.spent_ns[use] = any_amount(r);
	usage.quota_periods = any_amount(r);
	usage.throttled_periods = any_amount(r);
	add_any_wait(p, r);
	add_any_timed_hold(p, r);
	profile_add_row(
		p, &census_rows, NULL,
		&(struct census_row){ any_thread(p, r), any_stack(p, r), below(r, SEEN_COUNT),
				      profile_string(p, below(r, 2) ? "[::1]:80" : NULL),
				      any_amount(r), any_amount(r), below(r, TASK_WAIT_COUNT),
				      below(r, 3), any_amount(r), any_amount(r) });
	profile_add_hold(p, any_lock(p, r),
			 &(struct hold_row){ any_thread(p, r), any_stack(p, r),
					     below(r, EVIDENCE_COUNT), below(r, ACCESS_COUNT),
					     any_amount(r), any_amount(r), any_amount(r), NULL });
	profile_add_activity(p, any_lock(p, r),
			     &(struct activity_row){ any_thread(p, r), any_stack(p, r),
						     known ? any_lock(p, r) : NULL,
						     below(r, HOLDER_STATE_COUNT), any_amount(r),
						     NULL });
	profile_add_time(p,
			 &(struct time_row){ any_thread(p, r), any_stack(p, r), any_text(r),
					     "SDRT"[below(r, 4)], known ? any_thread(p, r) : NULL,
					     known ? any_stack(p, r) : NULL, any_amount(r),
					     any_amount(r), any_amount(r), NULL });
	profile_add_long_wait(p, &wait);
	profile_add_usage(p, &usage);
}

static inline struct profile *any_slice(uint32_t seed, uint32_t index, uint32_t most_rows)
{
	g_autoptr(GRand) r = g_rand_new_with_seed(seed * 1000 + index);
	struct profile *p = profile_create(seed % MODE_COUNT);
	struct stuck_thread stuck[3];

	p->target = seed % 3 ? "shop \xff (pid 1)" : NULL;
	p->epoch_ns = 1700000000 * SECOND + seed;
	p->start_ns = (seed + index) * SECOND;
	p->duration_ns = SECOND - below(r, 1000);
	p->rested_ns = below(r, 2) ? 0 : below(r, p->duration_ns);
	p->cost_ns = any_amount(r);
	p->switched_off_ns = SECOND - p->duration_ns;
	p->probes_ns = any_amount(r);
	p->hold_cost_ns = any_amount(r);
	p->has_holds = below(r, 2);
	p->has_order = below(r, 2);
	p->thread_count = g_rand_int(r);
	p->cpu_count = g_rand_int(r);
	p->omits_waits = below(r, 2);
	p->lost =
		(struct lost){ any_amount(r), any_amount(r), any_amount(r), any_amount(r), { 0 } };
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		p->coverage[layer] = below(r, COVERAGE_COUNT);
		p->lost.layer_ns[layer] = any_amount(r);
	}
	for (uint32_t i = below(r, most_rows); i; i--)
		add_any_rows(p, r);
	for (uint32_t i = below(r, 3); i; i--) {
		for (size_t t = 0; t < G_N_ELEMENTS(stuck); t++)
			stuck[t] = (struct stuck_thread){ any_thread(p, r), any_stack(p, r),
							  any_lock(p, r), g_rand_int(r) };
		profile_add_deadlock(p, below(r, DEADLOCK_KIND_COUNT), stuck, 1 + below(r, 3));
		g_array_append_vals(p->stalls, &(struct stall){ stuck[0], any_amount(r) }, 1);
		add_any_inversion(p, r);
		profile_warn(p, "%s", any_text(r));
	}
	return p;
}

static inline void put_numbers(GString *out, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		g_string_append_printf(out, " %" PRIu64, numbers[i]);
}

#define PUT(out, ...)                                                                              \
	put_numbers(out, (uint64_t[]){ __VA_ARGS__ }, G_N_ELEMENTS(((uint64_t[]){ __VA_ARGS__ })))

static inline void put_text(GString *out, const char *text)
{
	g_string_append_printf(out, text ? " <%s>" : " null", text);
}

static inline void put_place(GString *out, const struct thread *thread, const struct stack *stack)
{
	if (thread) {
		PUT(out, thread->pid, thread->tid, thread->uid, thread->priority);
		put_text(out, thread->comm);
		put_text(out, thread->process);
		put_text(out, thread->cgroup);
	}
	PUT(out, !thread, !stack);
	for (uint32_t i = 0; stack && i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		put_text(out, frame->function);
		put_text(out, frame->module);
		put_text(out, frame->file);
		PUT(out, frame->offset, frame->line, frame->kind, frame->inlined, frame->plumbing);
	}
}

static inline void put_lock(GString *out, const struct lock *lock)
{
	if (!lock)
		return;
	put_text(out, lock->info.key);
	put_text(out, lock->info.name);
	put_text(out, lock->info.type);
	put_text(out, lock->info.file);
	PUT(out, lock->info.line, lock->info.layer, lock->info.idle, lock->info.pid,
	    lock->info.address, !lock->mappings);
	for (guint i = 0; lock->mappings && i < lock->mappings->len; i++)
		PUT(out, g_array_index(lock->mappings, struct lock_mapping, i).pid,
		    g_array_index(lock->mappings, struct lock_mapping, i).address);
}

static inline void put_rows_of(GString *out, const struct lock *lock)
{
	put_lock(out, lock);
	for (guint i = 0; i < lock->waits->len; i++) {
		const struct wait_row *row = lock->waits->pdata[i];
		const struct wait_stats *s = &row->stats;

		put_place(out, row->thread, row->stack);
		PUT(out, row->access, row->retaken, row->failed, s->wait_ns, s->max_ns,
		    s->contended, s->sleeps, s->retries, s->failed, s->in_progress, s->estimated_ns,
		    s->wakeup_ns);
		for (uint32_t b = 0; b < s->histogram.length; b++)
			if (s->histogram.bins[b].count)
				PUT(out, s->histogram.bins[b].bucket, s->histogram.bins[b].count);
	}
	for (guint i = 0; i < lock->holds->len; i++) {
		const struct hold_row *row = lock->holds->pdata[i];

		put_place(out, row->thread, row->stack);
		PUT(out, row->evidence, row->access, row->blame_ns, row->held_ns, row->count);
	}
	for (guint i = 0; i < lock->activities->len; i++) {
		const struct activity_row *row = lock->activities->pdata[i];

		put_place(out, row->thread, row->stack);
		put_lock(out, row->blocked_on);
		PUT(out, row->state, row->blame_ns);
	}
	for (guint i = 0; i < lock->timed_holds->len; i++) {
		const struct timed_hold_row *row = lock->timed_holds->pdata[i];
		const struct hold_stats *s = &row->stats;

		put_place(out, row->thread, row->stack);
		PUT(out, row->is_read, row->end, s->total_ns, s->covered_ns, s->max_ns, s->count,
		    s->waited);
		for (uint32_t b = 0; b < s->histogram.length; b++)
			PUT(out, s->histogram.bins[b].bucket, s->histogram.bins[b].count);
	}
}

static inline void put_probed(GString *out, const struct profile *p)
{
	PUT(out, p->switched_off_ns, p->probes_ns, p->hold_cost_ns, p->has_holds, p->has_order);
	for (guint i = 0; i < p->inversions->len; i++) {
		const GArray *inversion = p->inversions->pdata[i];

		for (guint e = 0; e < inversion->len; e++) {
			const struct order_edge *edge = inversion_edge(inversion, e);

			put_place(out, edge->thread, edge->stack);
			put_place(out, NULL, edge->held_stack);
			put_lock(out, edge->held);
			PUT(out, e, edge->holds_to_read, edge->takes_to_read);
		}
	}
}

static inline void put_lists(GString *out, const struct profile *p)
{
	put_probed(out, p);
	for (guint i = 0; i < p->times->len; i++) {
		const struct time_row *row = p->times->pdata[i];

		put_place(out, row->thread, row->stack);
		put_place(out, row->waker, row->waker_stack);
		put_text(out, row->reason);
		PUT(out, row->state, row->time_ns, row->runqueue_ns, row->count);
	}
	for (guint i = 0; i < p->long_waits->len; i++) {
		const struct long_wait *wait = &g_array_index(p->long_waits, struct long_wait, i);

		put_place(out, wait->thread, wait->stack);
		for (int h = 0; h < WAIT_HOLDERS; h++) {
			put_place(out, wait->holders[h].thread, wait->holders[h].stack);
			PUT(out, wait->holders[h].held_ns);
		}
		put_lock(out, wait->lock);
		PUT(out, wait->begin_ns, wait->wait_ns);
	}
	for (guint i = 0; i < p->usages->len; i++) {
		const struct usage_row *row = p->usages->pdata[i];

		put_place(out, row->thread, row->io_stack);
		PUT(out, row->cpus, row->cpu_set, row->quota_millicpus);
		PUT(out, row->quota_periods, row->throttled_periods);
		put_numbers(out, row->spent_ns, USE_COUNT);
	}
	for (guint i = 0; i < p->census->len; i++) {
		const struct census_row *row = p->census->pdata[i];

		put_place(out, row->thread, row->stack);
		put_text(out, row->address);
		PUT(out, row->seen, row->time_ns, row->longest_ns, row->task, row->capacity,
		    row->left, row->finished);
	}
	for (guint i = 0; i < p->stalls->len; i++) {
		const struct stall *stall = &g_array_index(p->stalls, struct stall, i);

		put_place(out, stall->waiter.thread, stall->waiter.stack);
		put_lock(out, stall->waiter.waits_for);
		PUT(out, stall->waiter.held_by, stall->unreleased_ns);
	}
	for (guint i = 0; i < p->deadlocks->len; i++) {
		const struct deadlock *deadlock = p->deadlocks->pdata[i];

		PUT(out, deadlock->kind, deadlock->threads->len);
		for (guint t = 0; t < deadlock->threads->len; t++) {
			struct stuck_thread stuck =
				g_array_index(deadlock->threads, struct stuck_thread, t);

			put_place(out, stuck.thread, stuck.stack);
			put_lock(out, stuck.waits_for);
			PUT(out, stuck.held_by);
		}
	}
}

static inline int compare_locks(const void *left, const void *right)
{
	return strcmp((*(struct lock *const *)left)->info.key,
		      (*(struct lock *const *)right)->info.key);
}

/* Every field, but for the warning that a recording is incomplete. */
static inline char *spell_out(struct profile *p, bool *incomplete)
{
	GString *out = g_string_new(NULL);

	put_text(out, p->target);
	PUT(out, p->mode, p->epoch_ns, p->start_ns, p->duration_ns, p->thread_count, p->cpu_count,
	    p->rested_ns, p->cost_ns, p->omits_waits, p->lost.events, p->lost.stacks,
	    p->lost.wait_ns, p->lost.recursion_misses);
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		PUT(out, p->coverage[layer], p->lost.layer_ns[layer]);
	g_ptr_array_sort(p->locks, compare_locks);
	for (guint i = 0; i < p->locks->len; i++) {
		const struct lock *lock = p->locks->pdata[i];

		if (lock->waits->len || lock->holds->len || lock->activities->len ||
		    lock->timed_holds->len)
			put_rows_of(out, lock);
	}
	put_lists(out, p);
	for (guint i = 0; i < p->warnings->len; i++)
		if (strstr(warning_at(p->warnings, i)->text, "is incomplete"))
			*incomplete = true;
		else
			put_text(out, warning_at(p->warnings, i)->text);
	return g_string_free(out, false);
}
