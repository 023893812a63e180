#include "analysis/diff.h"

#include <string.h>

#include "analysis/callers.h"
#include "analysis/group/keys.h"

/* More would split a site whenever the compiler inlines differently further out. */
#define SITE_DEPTH 2

/* A change while it is added up: its times are not yet per second. */
struct sum {
	struct change *change;
	GHashTable *waiters; /* of struct change, by name */
	GHashTable *holders;
};

static void change_destroy(void *data)
{
	struct change *change = data;

	g_free(change->name);
	g_clear_pointer(&change->waiters, g_ptr_array_unref);
	g_clear_pointer(&change->holders, g_ptr_array_unref);
	g_free(change);
}

static void sum_destroy(void *data)
{
	struct sum *sum = data;

	g_hash_table_unref(sum->waiters);
	g_hash_table_unref(sum->holders);
	g_free(sum);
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

static struct change *find_site(GHashTable *by_name, GPtrArray *list, const char *name)
{
	struct change *site = g_hash_table_lookup(by_name, name);

	if (!site) {
		site = g_new0(struct change, 1);
		site->name = g_strdup(name);
		g_hash_table_insert(by_name, site->name, site);
		g_ptr_array_add(list, site);
	}
	return site;
}

static struct sum *find_sum(GPtrArray *changes, GHashTable *sums, const char *key, const char *name)
{
	struct sum *sum = g_hash_table_lookup(sums, key);

	if (sum)
		return sum;
	sum = g_new(struct sum, 1);
	*sum = (struct sum){ g_new0(struct change, 1), g_hash_table_new(g_str_hash, g_str_equal),
			     g_hash_table_new(g_str_hash, g_str_equal) };
	sum->change->name = g_strdup(name);
	sum->change->waiters = g_ptr_array_new_with_free_func(change_destroy);
	sum->change->holders = g_ptr_array_new_with_free_func(change_destroy);
	g_hash_table_insert(sums, g_strdup(key), sum);
	g_ptr_array_add(changes, sum->change);
	return sum;
}

static void add_sites(GHashTable *by_name, GPtrArray *list, enum side side, const GArray *sites,
		      enum layer layer)
{
	for (guint i = 0; i < sites->len; i++) {
		const struct site *site = site_at(sites, i);
		g_autofree char *name = site_name(callers_of_lock(site->stack, layer));

		find_site(by_name, list, name)->ns_per_s[side] += site->time_ns;
	}
}

static void add_lock(struct sum *sum, enum side side, const struct report_lock *entry)
{
	struct change *change = sum->change;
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
	add_sites(sum->waiters, change->waiters, side, entry->waiters, change->lock->layer);
	add_sites(sum->holders, change->holders, side, entry->holders, change->lock->layer);
}

/* A waiter of a lock that is named after a caller; NULL for any other lock. */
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
static GHashTable *find_aliases(const struct diff *diff, GHashTable *sums)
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
			g_hash_table_insert(aliases, alias, g_hash_table_lookup(sums, key));
	}
	return aliases;
}

static struct sum *find_by_alias(GHashTable *aliases, const struct report_lock *entry)
{
	for (guint w = 0;; w++) {
		g_autofree char *alias = alias_key(entry, w);
		struct sum *sum = alias ? g_hash_table_lookup(aliases, alias) : NULL;

		if (sum || !alias)
			return sum;
	}
}

static void add_locks(struct diff *diff, GHashTable *sums, enum side side)
{
	g_autoptr(GHashTable) aliases = side == AFTER ? find_aliases(diff, sums) : NULL;
	const GPtrArray *entries = diff->reports[side]->locks;

	for (guint i = 0; i < entries->len; i++) {
		const struct report_lock *entry = entries->pdata[i];
		g_autofree char *key = keys_across_runs(entry->lock),
				*name = keys_stable_lock_name(entry->lock);
		struct sum *sum = g_hash_table_lookup(sums, key);

		if (!sum && aliases)
			sum = find_by_alias(aliases, entry);
		if (!sum)
			sum = find_sum(diff->changes, sums, key, name);
		add_lock(sum, side, entry);
		g_hash_table_insert(diff->by_lock, (void *)entry->lock, sum->change);
	}
}

const char *diff_lock_name(const struct diff *diff, const struct lock *lock)
{
	const struct change *change = g_hash_table_lookup(diff->by_lock, lock);

	return change->name;
}

static void add_times(struct diff *diff, GHashTable *sums, enum side side)
{
	const GArray *rows = diff->reports[side]->times;

	for (guint i = 0; i < rows->len; i++) {
		const struct time_row *row = &g_array_index(rows, struct time_row, i);
		struct sum *sum = find_sum(diff->changes, sums, row->reason, row->reason);
		g_autofree char *name = site_name(callers_of_activity(row->stack, LAYER_USER));

		sum->change->ns_per_s[side] += row->time_ns;
		find_site(sum->waiters, sum->change->waiters, name)->ns_per_s[side] += row->time_ns;
	}
}

static void add_holds(struct diff *diff, GHashTable *sums, enum side side)
{
	const GPtrArray *holds = diff->reports[side]->holds;

	for (guint i = 0; i < holds->len; i++) {
		const struct hold_sum *held = holds->pdata[i];
		g_autofree char *lock = keys_across_runs(held->lock),
				*key = g_strconcat("held ", lock, NULL);
		g_autofree char *name = held->lock_count > 1 ? g_strdup(held->name)
							     : keys_stable_lock_name(held->lock);
		struct sum *sum = find_sum(diff->holds, sums, key, name);

		sum->change->lock = &held->lock->info;
		sum->change->lock_count[side] += held->lock_count;
		sum->change->ns_per_s[side] += held->stats.total_ns;
		for (guint s = 0; s < held->sites->len; s++) {
			const struct hold_site *site =
				&g_array_index(held->sites, struct hold_site, s);
			g_autofree char *place =
				site_name(callers_of_lock(site->stack, held->lock->info.layer));

			find_site(sum->holders, sum->change->holders, place)->ns_per_s[side] +=
				site->total_ns;
		}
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

static void rank(const struct diff *diff, GPtrArray *changes)
{
	for (guint i = 0; i < changes->len; i++) {
		struct change *change = changes->pdata[i];

		for (int side = 0; side < SIDE_COUNT; side++)
			change->ns_per_s[side] = diff_rate(diff, side, change->ns_per_s[side]);
	}
	g_ptr_array_sort(changes, compare_changes);
}

static void rank_with_sites(const struct diff *diff, GPtrArray *changes)
{
	rank(diff, changes);
	for (guint i = 0; i < changes->len; i++) {
		rank(diff, ((struct change *)changes->pdata[i])->waiters);
		rank(diff, ((struct change *)changes->pdata[i])->holders);
	}
}

/* What makes the comparison unfair. */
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
	g_autoptr(GHashTable) sums =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, sum_destroy);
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
			add_locks(diff, sums, side);
		else
			add_times(diff, sums, side);
		if (before->has_holds && after->has_holds)
			add_holds(diff, sums, side);
	}
	rank_with_sites(diff, diff->changes);
	rank_with_sites(diff, diff->holds);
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
