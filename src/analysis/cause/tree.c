/*
 * A step that is known to be next is chosen, and else a suspect. Otherwise the choice is among the
 * threads at the other end that are not idle. Those that went to sleep as the request came are
 * preferred, and then those that are in a job. If the process has other work too, one is chosen
 * only if the rest are too few to be serving the request.
 */
#include "analysis/cause/tree.h"

#include "base/arithmetic.h"
#include "base/each.h"

/* A step needs this part of the time for which one request is waiting, or it is only passed
 * through. */
#define LEAST_PARTS 3

static void sum_destroy(void *data)
{
	g_ptr_array_unref(((struct step_sum *)data)->rows);
	g_free(data);
}

static int largest_first(const void *left, const void *right)
{
	const struct step_sum *a = *(void *const *)left, *b = *(void *const *)right;

	return descending(a->time_ns, b->time_ns) ?: ascending(a->id, b->id);
}

static struct step_sum *sum_of(struct step_tree *tree, const struct step_row *row)
{
	struct step_sum *sum = g_hash_table_lookup(tree->by_id, GUINT_TO_POINTER(row->step));
	void *before = GUINT_TO_POINTER(row->after);

	if (sum)
		return sum;
	sum = g_new(struct step_sum, 1);
	*sum = (struct step_sum){ row->step, row, .rows = g_ptr_array_new() };
	g_hash_table_insert(tree->by_id, GUINT_TO_POINTER(row->step), sum);
	if (!g_hash_table_contains(tree->by_before, before))
		g_hash_table_insert(tree->by_before, before, g_ptr_array_new());
	g_ptr_array_add(g_hash_table_lookup(tree->by_before, before), sum);
	return sum;
}

struct step_tree tree_create(const struct profile *profile)
{
	struct step_tree tree = { profile, g_hash_table_new_full(NULL, NULL, NULL, sum_destroy),
				  g_hash_table_new_full(NULL, NULL, NULL,
							(GDestroyNotify)g_ptr_array_unref) };
	struct clue_reader *reader = clue_reader_create();

	FOR_EACH_POINTER (struct step_row, row, profile->steps) {
		struct step_sum *sum = sum_of(&tree, row);

		g_ptr_array_add(sum->rows, row);
		sum->time_ns += row->time_ns;
		sum->timely_ns += row->is_timely ? row->time_ns : 0;
		sum->longest_ns = MAX(sum->longest_ns, row->longest_ns);
		if ((descending(row->time_ns, sum->row->time_ns)
			     ?: ascending(row->thread->tid, sum->row->thread->tid)) < 0)
			sum->row = row;
	}
	FOR_EACH_VALUE (struct step_sum, sum, tree.by_id)
		sum->clues = clues_read(reader, sum->row->stack, NULL);
	FOR_EACH_VALUE (GPtrArray, sums, tree.by_before)
		g_ptr_array_sort(sums, largest_first);
	clue_reader_destroy(reader);
	return tree;
}

void tree_clear(struct step_tree *tree)
{
	g_hash_table_unref(tree->by_before);
	g_hash_table_unref(tree->by_id);
}

const GPtrArray *tree_after(const struct step_tree *tree, uint32_t id)
{
	static const GPtrArray none;

	return g_hash_table_lookup(tree->by_before, GUINT_TO_POINTER(id)) ?: &none;
}

/* Whether it shows by itself that it is doing a job. */
static bool is_at_work(const struct step_sum *sum)
{
	enum seen seen = sum->row->seen;

	return seen <= SEEN_DISK || seen == SEEN_REPLY || seen == SEEN_AWAITED ||
	       seen == SEEN_FULL || seen == SEEN_STOPPED || sum->clues.setting >= SETTING_JOB ||
	       sum->clues.is_in_request;
}

static bool is_idle(const struct step_sum *sum, bool has_tasks)
{
	const struct clues *clues = &sum->clues;
	enum seen seen = sum->row->seen;

	if (seen == SEEN_ACCEPT || seen == SEEN_POLL || seen == SEEN_EVENT || seen == SEEN_CLIENT)
		return true;
	if (is_at_work(sum))
		return false;
	return has_tasks || clues->setting == SETTING_RUNTIME ||
	       clues->setting == SETTING_DISPATCH ||
	       (seen == SEEN_CHILD && !clues->setting && !sum->timely_ns) ||
	       (seen == SEEN_FUTEX &&
		(clues->act == ACT_JOIN || (clues->is_in_worker && clues->own_depth <= 2) ||
		 (clues->own_depth <= 1 && !clues->setting)));
}

/* Those who queue for an accept mutex are as idle as its holder. */
static bool waits_for_idle_holder(const struct step_tree *tree, const struct step_sum *sum)
{
	FOR_EACH_POINTER (const struct step_sum, next, tree_after(tree, sum->id))
		if (next->row->link == LINK_HOLDER)
			return !next->row->session &&
			       (next->row->seen == SEEN_ACCEPT || next->row->seen == SEEN_POLL ||
				next->clues.setting == SETTING_DISPATCH);
	return false;
}

static bool is_candidate(const struct step_tree *tree, const struct step_sum *sum, bool has_tasks)
{
	enum link link = sum->row->link;

	return (link == LINK_WORKER || link == LINK_AMONG || link == LINK_CYCLE) &&
	       !is_idle(sum, has_tasks) && !waits_for_idle_holder(tree, sum);
}

enum preference {
	PREFER_TIMELY,
	PREFER_AT_WORK,
	PREFER_ANY,
	PREFERENCE_COUNT
};

static uint64_t weigh(const struct step_sum *sum, enum preference preference)
{
	if (preference == PREFER_TIMELY)
		return sum->timely_ns;
	return preference == PREFER_ANY || is_at_work(sum) ? sum->time_ns : 0;
}

static void choose_candidate(const struct step_tree *tree, const GPtrArray *sums, uint64_t least_ns,
			     struct next_step *next)
{
	for (enum preference preference = 0; preference < PREFERENCE_COUNT; preference++) {
		const struct step_sum *best = NULL;
		uint64_t all_ns = 0;

		FOR_EACH_POINTER (const struct step_sum, sum, sums) {
			if (!is_candidate(tree, sum, next->has_tasks))
				continue;
			all_ns += weigh(sum, preference);
			if (!best || weigh(sum, preference) > weigh(best, preference))
				best = sum;
		}
		if (!best || weigh(best, preference) < least_ns)
			continue;
		next->is_ambiguous = best->row->link == LINK_AMONG &&
				     all_ns - weigh(best, preference) >= least_ns;
		next->step = next->is_ambiguous ? NULL : best;
		next->is_suspect = !next->is_ambiguous &&
				   (preference == PREFER_ANY || !next->process ||
				    (best->row->link == LINK_AMONG && preference != PREFER_TIMELY));
		return;
	}
}

static bool waits_within_process(const struct step_sum *sum)
{
	return sum->row->seen == SEEN_FUTEX || sum->row->seen == SEEN_LOCK;
}

/* Threads that wait for a pool, or for an unknown holder, most likely wait for their fellows at
 * work. */
static struct next_step choose_fellow(const struct step_tree *tree, const struct step_sum *from,
				      uint64_t least_ns)
{
	g_autoptr(GPtrArray) fellows = g_ptr_array_new();
	struct next_step next = { 0 };

	FOR_EACH_POINTER (struct step_sum, sum, tree_after(tree, from->row->after))
		if (!waits_within_process(sum) && is_at_work(sum) &&
		    sum->row->thread->process == from->row->thread->process)
			g_ptr_array_add(fellows, sum);
	choose_candidate(tree, fellows, least_ns, &next);
	return (struct next_step){ .step = next.step, .is_suspect = true };
}

struct next_step tree_choose_next(const struct step_tree *tree, const struct step_sum *from)
{
	const GPtrArray *sums = tree_after(tree, from->id);
	uint64_t least_ns = MIN(from->time_ns, tree->profile->duration_ns) / LEAST_PARTS + 1;
	const struct step_sum *known = NULL, *suspect = NULL, *end = NULL;
	struct next_step next = { 0 };
	uint64_t known_ns = 0, arrived_ns = 0;

	FOR_EACH_POINTER (const struct step_sum, sum, sums) {
		enum link link = sum->row->link;

		next.has_tasks |= sum->clues.runs_tasks;
		if (link == LINK_HOLDER || link == LINK_PEER ||
		    (link == LINK_CYCLE && sum->time_ns >= from->time_ns / 2)) {
			known = known ?: sum;
			known_ns += sum->time_ns;
		} else if (link == LINK_SUSPECT) {
			suspect = suspect ?: sum;
		} else if (link == LINK_PROCESS) {
			next.process = next.process ?: sum;
			next.backlog_ns += sum->row->seen == SEEN_BACKLOG ? sum->time_ns : 0;
			arrived_ns += sum->time_ns;
		} else if (link > LINK_PROCESS) {
			end = end ?: sum;
		}
	}
	if (end && end->time_ns > MAX(arrived_ns, known_ns))
		return (struct next_step){ .step = end };
	if (known && known_ns >= least_ns && known_ns >= (arrived_ns - next.backlog_ns) / 2)
		next.step = known;
	else if (suspect && suspect->time_ns >= least_ns)
		next = (struct next_step){ .step = suspect, .is_suspect = true };
	else
		choose_candidate(tree, sums, least_ns, &next);
	if (!next.step && !next.process && waits_within_process(from) && !from->row->remedy)
		return choose_fellow(tree, from, least_ns);
	return next;
}
