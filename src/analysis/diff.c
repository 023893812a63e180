/*
 * Makes a full report of each profile, and sums the locks of both under keys that survive a rebuild
 * (see group/keys.h). The sums are then divided by each trace's length, and ranked by how much they
 * changed.
 */
#include "analysis/diff.h"

#include <string.h>

#include "analysis/callers.h"
#include "analysis/group/keys.h"
#include "analysis/quantity.h"
#include "base/each.h"

/*
 * Call sites are matched by this many callers. It is a judgement: one would merge all users of a
 * wrapper, and more would split a site whenever the compiler inlines differently further out.
 */
#define SITE_DEPTH 2
/*
 * A change is called better or worse from a twentieth of the larger total, and from 1 ms per
 * second. Both are judgements of how much two runs of one program differ.
 */
#define NOTABLE_ONE_IN 20
#define LEAST_NOTABLE_NS_PER_S 1000000

const char *const diff_outcome_titles[OUTCOME_COUNT] = { "About the same", "Better", "Worse" };

static void change_destroy(void *data)
{
	struct change *change = data;

	g_free(change->name);
	g_ptr_array_unref(change->waiters);
	g_ptr_array_unref(change->holders);
	g_free(change);
}

static char *site_name(struct callers callers)
{
	GString *text = g_string_new(callers.count ? "" : "[unknown]");

	for (uint32_t i = 0; i < MIN(callers.count, SITE_DEPTH); i++) {
		g_autofree char *name = keys_stable_frame_name(callers.frames[i]);

		g_string_append_printf(text, "%s%s", i ? " < " : "", name);
	}
	return g_string_free(text, false);
}

/* One index serves all lists of changes, so a key in it begins with its list's address. */
static char *key_in(const GPtrArray *list, const char *key)
{
	return g_strdup_printf("%p %s", (const void *)list, key);
}

static struct change *look_up(const struct diff *diff, GHashTable *index, const char *key)
{
	g_autofree char *list_key = key_in(diff->changes, key);

	return g_hash_table_lookup(index, list_key);
}

/* Finds the change of `list` that has this key, or starts one. A change that is new gets `name`. */
static struct change *find_change(GHashTable *index, GPtrArray *list, const char *key,
				  const char *name)
{
	g_autofree char *list_key = key_in(list, key);
	struct change *change = g_hash_table_lookup(index, list_key);

	if (change)
		return change;
	change = g_new0(struct change, 1);
	change->name = g_strdup(name);
	change->waiters = g_ptr_array_new_with_free_func(change_destroy);
	change->holders = g_ptr_array_new_with_free_func(change_destroy);
	g_hash_table_insert(index, g_steal_pointer(&list_key), change);
	g_ptr_array_add(list, change);
	return change;
}

static void add_site(GHashTable *index, GPtrArray *list, enum side side, struct callers callers,
		     uint64_t time_ns)
{
	g_autofree char *name = site_name(callers);

	find_change(index, list, name, name)->ns_per_s[side] += time_ns;
}

static void add_sites(GHashTable *index, GPtrArray *list, enum side side, const GArray *sites,
		      enum layer layer)
{
	FOR_EACH (const struct site, site, sites)
		add_site(index, list, side, callers_of_lock(site->stack, layer), site->time_ns);
}

static void add_lock(GHashTable *index, struct change *change, enum side side,
		     const struct report_lock *entry)
{
	g_autofree char *name = keys_stable_lock_name(entry->lock);

	if (strcmp(name, change->name) != 0 && !strstr(name, BEFORE_SITE)) {
		g_free(change->name);
		change->name = keys_pattern(name);
	}
	change->lock_count[side] += report_count_parts(entry);
	change->lock = &entry->lock->info;
	change->estimated |= entry->estimated;
	change->inferred |= entry->lock->info.inferred;
	change->ns_per_s[side] += entry->stats.wait_ns;
	add_sites(index, change->waiters, side, entry->waiters, change->lock->layer);
	add_sites(index, change->holders, side, entry->holders, change->lock->layer);
}

/* For a lock that is named after a caller, returns a key for one of its waiters. Otherwise NULL. */
static char *alias_key(const struct report_lock *entry, guint waiter)
{
	const struct lock_info *info = &entry->lock->info;

	if (!strstr(info->name, BEFORE_SITE) || waiter >= entry->waiters->len)
		return NULL;

	const struct stack *stack = site_at(entry->waiters, waiter)->stack;
	struct callers callers = callers_of_lock(stack, info->layer);
	g_autofree char *caller = callers.count ? keys_stable_frame_name(callers.frames[0]) : NULL;

	return g_strdup_printf("%d %s %s", info->layer, info->type, caller ? caller : "");
}

/*
 * A lock's busiest caller may be another in each run, and with it the lock's name. So the locks
 * whose names are gone afterwards can also be found by any of their callers.
 */
static GHashTable *find_aliases(const struct diff *diff, GHashTable *index)
{
	GHashTable *aliases = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) staying =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const GPtrArray *before = diff->reports[BEFORE]->locks,
			*after = diff->reports[AFTER]->locks;

	for (guint i = 0; i < after->len; i++)
		g_hash_table_add(staying,
				 keys_across_runs(((struct report_lock *)after->pdata[i])->lock));
	/* The largest comes last, and so wins. */
	for (guint i = before->len; i--;) {
		const struct report_lock *entry = before->pdata[i];
		g_autofree char *key = keys_across_runs(entry->lock);
		char *alias;

		if (g_hash_table_contains(staying, key))
			continue;
		for (guint w = 0; (alias = alias_key(entry, w)); w++)
			g_hash_table_insert(aliases, alias, look_up(diff, index, key));
	}
	return aliases;
}

static struct change *find_by_alias(GHashTable *aliases, const struct report_lock *entry)
{
	for (guint w = 0;; w++) {
		g_autofree char *alias = alias_key(entry, w);
		struct change *change = alias ? g_hash_table_lookup(aliases, alias) : NULL;

		if (change || !alias)
			return change;
	}
}

static void add_locks(struct diff *diff, GHashTable *index, enum side side)
{
	g_autoptr(GHashTable) aliases = side == AFTER ? find_aliases(diff, index) : NULL;
	const GPtrArray *entries = diff->reports[side]->locks;

	FOR_EACH_POINTER (const struct report_lock, entry, entries) {
		g_autofree char *key = keys_across_runs(entry->lock),
				*name = keys_stable_lock_name(entry->lock);
		struct change *change = look_up(diff, index, key);

		if (!change && aliases)
			change = find_by_alias(aliases, entry);
		if (!change)
			change = find_change(index, diff->changes, key, name);
		add_lock(index, change, side, entry);
		g_hash_table_insert(diff->by_lock, (void *)entry->lock, change);
	}
}

const char *diff_lock_name(const struct diff *diff, const struct lock *lock)
{
	const struct change *change = g_hash_table_lookup(diff->by_lock, lock);

	return change->name;
}

static void add_times(struct diff *diff, GHashTable *index, enum side side)
{
	const GArray *rows = diff->reports[side]->times;

	FOR_EACH (const struct time_row, row, rows) {
		struct change *change = find_change(index, diff->changes, row->reason, row->reason);

		change->ns_per_s[side] += row->time_ns;
		add_site(index, change->waiters, side, callers_of_activity(row->stack, LAYER_USER),
			 row->time_ns);
	}
}

static void add_holds(struct diff *diff, GHashTable *index, enum side side)
{
	const GPtrArray *holds = diff->reports[side]->holds;

	FOR_EACH_POINTER (const struct hold_sum, held, holds) {
		g_autofree char *key = keys_across_runs(held->lock);
		g_autofree char *name = held->lock_count > 1 ? g_strdup(held->name)
							     : keys_stable_lock_name(held->lock);
		struct change *change = find_change(index, diff->holds, key, name);

		change->lock = &held->lock->info;
		change->lock_count[side] += held->lock_count;
		change->ns_per_s[side] += held->stats.total_ns;
		FOR_EACH (const struct hold_site, site, held->sites)
			add_site(index, change->holders, side,
				 callers_of_lock(site->stack, held->lock->info.layer),
				 site->total_ns);
	}
}

uint64_t diff_rate(const struct diff *diff, enum side side, uint64_t time_ns)
{
	return scale(time_ns, NS_PER_S, diff->reports[side]->profile->duration_ns);
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(change_size(a), change_size(b));

	return order ? order : strcmp(a->name, b->name);
}

/* Turns the sums into rates, and sorts the changes and their call sites. */
static void rank(const struct diff *diff, GPtrArray *changes)
{
	FOR_EACH_POINTER (struct change, change, changes) {
		for (int side = 0; side < SIDE_COUNT; side++)
			change->ns_per_s[side] = diff_rate(diff, side, change->ns_per_s[side]);
		rank(diff, change->waiters);
		rank(diff, change->holders);
	}
	g_ptr_array_sort(changes, compare_changes);
}

/* Warns of whatever makes the comparison unfair. */
static void add_warnings(struct diff *diff)
{
	static const char *const titles[SIDE_COUNT] = { "Before", "After" };
	const struct profile *before = diff->reports[BEFORE]->profile;
	const struct profile *after = diff->reports[AFTER]->profile;

	for (int side = 0; side < SIDE_COUNT; side++) {
		const struct profile *profile = diff->reports[side]->profile;

		for (guint i = 0; i < profile->warnings->len; i++)
			g_ptr_array_add(diff->warnings,
					g_strconcat(titles[side], ": ",
						    warning_at(profile->warnings, i)->text, NULL));
		if (profile->untraced_children)
			g_ptr_array_add(diff->warnings,
					g_strdup_printf("%s: Child processes were not traced; "
							"record with --children.",
							titles[side]));
		if (profile->deadlocks->len)
			g_ptr_array_add(diff->warnings,
					g_strdup_printf("%s: There is a deadlock; lockprof report "
							"shows it.",
							titles[side]));
	}
	if (before->has_holds != after->has_holds)
		g_ptr_array_add(
			diff->warnings,
			g_strdup(
				"Only one was traced with --holds, whose probes slow a program; record both alike."));
	for (int layer = 0; mode_shows_locks(before->mode) && layer < LAYER_COUNT; layer++)
		if (before->coverage[layer] != after->coverage[layer])
			g_ptr_array_add(diff->warnings,
					g_strdup_printf("The coverage of layer %s went from %s to "
							"%s, so its locks may only seem to change; "
							"record both on one kernel.",
							layer_names[layer],
							coverage_names[before->coverage[layer]],
							coverage_names[after->coverage[layer]]));
}

struct diff *diff_create(const struct profile *before, const struct profile *after,
			 const struct view_options *view)
{
	g_autoptr(GHashTable) index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct diff *diff = g_new0(struct diff, 1);
	struct view_options whole = *view;

	whole.top = 0;
	whole.sort = SORT_TOTAL;
	whole.by = BY_NOTHING;
	whole.merges_families = true;
	diff->reports[BEFORE] = report_create(before, &whole);
	diff->reports[AFTER] = report_create(after, &whole);
	diff->changes = g_ptr_array_new_with_free_func(change_destroy);
	diff->holds = g_ptr_array_new_with_free_func(change_destroy);
	diff->warnings = g_ptr_array_new_with_free_func(g_free);
	diff->by_lock = g_hash_table_new(NULL, NULL);
	diff->top = view->top;
	for (int side = 0; side < SIDE_COUNT; side++) {
		diff->ns_per_s[side] = diff_rate(diff, side, report_total_ns(diff->reports[side]));
		if (mode_shows_locks(before->mode))
			add_locks(diff, index, side);
		else
			add_times(diff, index, side);
		if (before->has_holds && after->has_holds)
			add_holds(diff, index, side);
	}
	rank(diff, diff->changes);
	rank(diff, diff->holds);
	add_warnings(diff);
	return diff;
}

void diff_destroy(struct diff *diff)
{
	g_ptr_array_unref(diff->changes);
	g_ptr_array_unref(diff->holds);
	g_ptr_array_unref(diff->warnings);
	g_hash_table_unref(diff->by_lock);
	for (int side = 0; side < SIDE_COUNT; side++)
		report_destroy(diff->reports[side]);
	g_free(diff);
}

const struct change *diff_worst(const struct diff *diff)
{
	for (guint i = 0; i < diff->changes->len; i++)
		if (change_is_worse(diff->changes->pdata[i]))
			return diff->changes->pdata[i];
	return NULL;
}

static bool is_idle_time(const struct change *change)
{
	return !change->lock && !strcmp(change->name, "idle");
}

/* The totals without their idle time. */
static struct change find_overall(const struct diff *diff)
{
	struct change all = { .ns_per_s = { diff->ns_per_s[BEFORE], diff->ns_per_s[AFTER] } };

	FOR_EACH_POINTER (const struct change, change, diff->changes)
		for (int side = 0; is_idle_time(change) && side < SIDE_COUNT; side++)
			all.ns_per_s[side] -= MIN(change->ns_per_s[side], all.ns_per_s[side]);
	return all;
}

static bool is_notable(const struct change *change, const struct change *all)
{
	uint64_t larger = MAX(all->ns_per_s[BEFORE], all->ns_per_s[AFTER]);

	return change_size(change) >= MAX(larger / NOTABLE_ONE_IN, LEAST_NOTABLE_NS_PER_S);
}

static bool has_deadlock(const struct diff *diff, enum side side)
{
	return diff->reports[side]->profile->deadlocks->len;
}

enum diff_outcome diff_judge(const struct diff *diff)
{
	struct change all = find_overall(diff);

	if (has_deadlock(diff, BEFORE) != has_deadlock(diff, AFTER))
		return has_deadlock(diff, AFTER) ? OUTCOME_WORSE : OUTCOME_BETTER;
	if (!is_notable(&all, &all))
		return OUTCOME_SAME;
	return change_is_worse(&all) ? OUTCOME_WORSE : OUTCOME_BETTER;
}

char *diff_describe(const struct diff *diff)
{
	enum diff_outcome outcome = diff_judge(diff);
	GString *text = g_string_new(diff_outcome_titles[outcome]);
	bool of_locks = mode_shows_locks(diff->reports[BEFORE]->profile->mode);
	struct change all = find_overall(diff);

	if (has_deadlock(diff, BEFORE) != has_deadlock(diff, AFTER))
		g_string_append(text, outcome == OUTCOME_WORSE ? ": there is a deadlock now"
							       : ": the deadlock is gone");
	else if (outcome != OUTCOME_SAME)
		g_string_append_printf(text, ": %s %s %s per second",
				       quantity_time(change_size(&all)).text,
				       outcome == OUTCOME_WORSE ? "more" : "less",
				       of_locks ? "waiting" : "time that is not idle,");
	FOR_EACH_POINTER (const struct change, change, diff->changes) {
		if (outcome != OUTCOME_WORSE && change_is_worse(change) && !is_idle_time(change) &&
		    is_notable(change, &all)) {
			g_string_append_printf(text, ", but %s got worse", change->name);
			break;
		}
	}
	return g_string_free(g_string_append_c(text, '.'), false);
}
