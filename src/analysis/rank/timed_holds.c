/*
 * Each lock's timed holds are summed by stack, and the locks are ranked by how long any thread had
 * them. If the view merges families, locks with one keys_for_holds() then share a row.
 */
#include "analysis/rank/timed_holds.h"

#include <inttypes.h>

#include "analysis/group/keys.h"
#include "analysis/rank/summary.h"
#include "analysis/sums.h"
#include "base/each.h"
#include "profile/names.h"

/*
 * The thresholds for warning that the probes slowed the program. All are judgements: lower ones
 * would warn on most runs with --holds, and higher ones would let distorted shares pass.
 */

/* The probes' share of the threads' time is an estimate, too rough to tell larger factors apart. */
#define MOST_SLOWDOWN 10
/* The warning needs the program's work to take this many times as long. */
#define NOTABLE_SLOWDOWN 1.5
/*
 * It also needs the probes to take one part in so many of the trace's length, since a program that
 * hardly works is not held up, however much slower that work is.
 */
#define NOTABLE_PARTS 20

static void sum_destroy(void *data)
{
	struct hold_sum *sum = data;

	hold_stats_clear(&sum->stats);
	g_array_unref(sum->sites);
	g_free(sum->name);
	g_free(sum);
}

static void add_site(void *into, const void *row)
{
	struct hold_site *sum = into;
	const struct hold_site *site = row;

	sum->total_ns += site->total_ns;
	sum->count += site->count;
}

static int compare_places(const void *left, const void *right)
{
	const struct hold_site *a = left, *b = right;
	int order = stack_compare(a->stack, b->stack);

	return order ? order
		     : ascending(a->is_read + 2 * a->is_release, b->is_read + 2 * b->is_release);
}

static int longest_site_first(const void *left, const void *right)
{
	return descending(((const struct hold_site *)left)->total_ns,
			  ((const struct hold_site *)right)->total_ns);
}

static void finish_sum(struct hold_sum *sum)
{
	const struct hold_stats *stats = &sum->stats;
	struct summary summary =
		summary_find(&stats->histogram, stats->total_ns, stats->count, stats->max_ns);

	sums_merge_rows(sum->sites, compare_places, add_site);
	g_array_sort(sum->sites, longest_site_first);
	sum->avg_ns = summary.avg_ns;
	sum->p50_ns = summary.p50_ns;
	sum->p99_ns = summary.p99_ns;
}

static struct hold_sum *sum_lock(struct report *report, const struct lock *lock)
{
	struct hold_sum *sum = g_new(struct hold_sum, 1);

	*sum = (struct hold_sum){ .lock = lock,
				  .name = name_of_lock(lock),
				  .lock_count = 1,
				  .sites = g_array_new(false, false, sizeof(struct hold_site)) };
	FOR_EACH_POINTER (const struct timed_hold_row, row, lock->timed_holds) {
		struct hold_site site = { row->stack, row->is_read, row->end == END_FROM_BEFORE,
					  row->stats.total_ns, row->stats.count };

		hold_stats_add(&sum->stats, &row->stats);
		g_array_append_val(sum->sites, site);
		if (row->end == END_OPEN || row->end == END_ORPHANED)
			g_array_append_vals(report->open_holds, &(struct open_hold){ lock, row },
					    1);
	}
	sum->held_ns =
		MIN(MIN(sum->stats.covered_ns, sum->stats.total_ns), report->profile->duration_ns);
	finish_sum(sum);
	return sum;
}

/* Takes `sums`, which is sorted. The first with each key is the most held, and absorbs the rest. */
static GPtrArray *merge_alike(GPtrArray *sums)
{
	g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GPtrArray *merged = g_ptr_array_new_with_free_func(sum_destroy);

	FOR_EACH_POINTER (struct hold_sum, sum, sums) {
		g_autofree char *key = keys_for_holds(sum->lock);
		struct hold_sum *first = g_hash_table_lookup(firsts, key);

		if (!first) {
			g_hash_table_insert(firsts, g_steal_pointer(&key), sum);
			g_ptr_array_add(merged, sum);
			continue;
		}
		if (strcmp(first->name, sum->name) != 0) {
			g_free(first->name);
			first->name = keys_name_for_holds(sum->lock);
		}
		first->lock_count++;
		hold_stats_add(&first->stats, &sum->stats);
		g_array_append_vals(first->sites, sum->sites->data, sum->sites->len);
		sum_destroy(sum);
	}
	for (guint i = 0; i < merged->len; i++)
		finish_sum(merged->pdata[i]);
	g_ptr_array_set_free_func(sums, NULL);
	g_ptr_array_unref(sums);
	return merged;
}

static int most_held_first(const void *left, const void *right)
{
	const struct hold_sum *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->held_ns, b->held_ns);

	return order ? order : strcmp(a->lock->info.key, b->lock->info.key);
}

static int longest_open_first(const void *left, const void *right)
{
	const struct timed_hold_row *a = ((const struct open_hold *)left)->row;
	const struct timed_hold_row *b = ((const struct open_hold *)right)->row;

	return a->end != b->end ? descending(a->end, b->end)
				: descending(a->stats.max_ns, b->stats.max_ns);
}

static double find_slowdown(const struct report *report)
{
	const struct profile *profile = report->profile;
	uint64_t probes_ns =
		scale(profile->probes_ns, profile->duration_ns, profile_span_ns(profile));
	uint64_t running_ns = 0;

	FOR_EACH_POINTER (const struct usage_row, row, profile->usages)
		running_ns += row->spent_ns[USE_RUNNING];
	if (!probes_ns || !running_ns)
		return 0;
	if (probes_ns >= running_ns - running_ns / MOST_SLOWDOWN)
		return MOST_SLOWDOWN;
	return (double)running_ns / (double)(running_ns - probes_ns);
}

void timed_holds_find(struct report *report)
{
	const GPtrArray *locks = report->profile->locks;

	report->inversions = report->profile->inversions;
	report->slowdown = find_slowdown(report);
	report->holds = g_ptr_array_new_with_free_func(sum_destroy);
	report->open_holds = g_array_new(false, false, sizeof(struct open_hold));
	FOR_EACH_POINTER (const struct lock, lock, locks)
		if (lock->timed_holds->len && !report_is_context(report, lock))
			g_ptr_array_add(report->holds, sum_lock(report, lock));
	g_ptr_array_sort(report->holds, most_held_first);
	g_array_sort(report->open_holds, longest_open_first);
	if (view_merges_families(&report->view))
		report->holds = merge_alike(report->holds);
}

void timed_holds_clear(struct report *report)
{
	g_ptr_array_unref(report->holds);
	g_array_unref(report->open_holds);
}

char *timed_holds_warn_of_slowdown(const struct report *report)
{
	if (report->slowdown < NOTABLE_SLOWDOWN ||
	    report->profile->probes_ns < profile_span_ns(report->profile) / NOTABLE_PARTS)
		return NULL;
	return g_strdup_printf(
		"The probes made the program's work take %s %.*f times as long, so its "
		"waits, and the shares of time held, are not those of a normal run.",
		report->slowdown < MOST_SLOWDOWN ? "about" : "over",
		report->slowdown < MOST_SLOWDOWN, report->slowdown);
}

char *inversion_name_lock(const GArray *inversion, guint index)
{
	const struct lock *lock = inversion_edge(inversion, index)->held;
	g_autofree char *name = name_of_lock(lock);

	for (guint i = 0; lock->info.address && i < inversion->len; i++) {
		const struct lock *other = inversion_edge(inversion, i)->held;

		if (other != lock && !strcmp(other->info.name, lock->info.name))
			return g_strdup_printf("%s @%06" PRIx64, name,
					       lock->info.address & FILTER_ADDRESS_TAIL);
	}
	return g_steal_pointer(&name);
}
