/*
 * Every cluster of two or more ranked locks becomes a family, which is named after its members and
 * numbered by its total wait. Merging gives all members of a family one key.
 */
#include "analysis/group/families.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/group/clusters.h"
#include "analysis/group/keys.h"
#include "analysis/group/regroup.h"
#include "analysis/quantity.h"
#include "analysis/sums.h"
#include "base/each.h"
#include "profile/names.h"

static const struct lock *member_at(const struct family *family, guint index)
{
	return family->members->pdata[index];
}

static void family_destroy(void *data)
{
	struct family *family = data;

	g_ptr_array_unref(family->members);
	gain_clear(&family->gain);
	g_free(family->name);
	g_free(family);
}

/* Which of many even shards is the hottest is chance, so all of them vote with their waiting. */
static const char *commonest_name(const struct cluster *cluster)
{
	g_autoptr(GHashTable) sums = g_hash_table_new(g_str_hash, g_str_equal);
	const char *best = NULL;
	uint64_t most_ns = 0;

	FOR_EACH_POINTER (const struct lock, lock, cluster->locks) {
		uint64_t sum_ns = 0;

		FOR_EACH_POINTER (struct wait_row, row, lock->waits)
			sum_ns = sums_add(sums, lock->info.name, row->stats.wait_ns);
		if (!best || sum_ns > most_ns) {
			best = lock->info.name;
			most_ns = sum_ns;
		}
	}
	return best;
}

static struct family *family_create(const struct cluster *cluster)
{
	struct family *family = g_new(struct family, 1);
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	const struct lock *hottest = cluster->locks->pdata[0];
	bool has_one_name = true;

	FOR_EACH_POINTER (const struct lock, lock, cluster->locks) {
		const struct lock_info *info = &lock->info;

		has_one_name &= !strcmp(info->name, hottest->info.name);
		if (info->pid)
			g_hash_table_add(pids, GUINT_TO_POINTER(info->pid));
	}
	*family = (struct family){
		.name = has_one_name || keys_caller_in_name(hottest)
				? g_strdup(commonest_name(cluster))
				: keys_pattern(hottest->info.name),
		.members = g_ptr_array_ref(cluster->locks),
		.process_count = g_hash_table_size(pids),
		.wait_ns = cluster->wait_ns,
		.hottest_ns = cluster->hottest_ns,
	};
	return family;
}

/* Lists the ranked locks, less those in a hang: a hang is shown lock by lock. */
static GPtrArray *find_candidates(const struct report *report)
{
	const struct profile *profile = report->profile;
	g_autoptr(GHashTable) stuck = g_hash_table_new(NULL, NULL);
	GPtrArray *locks = g_ptr_array_new();

	FOR_EACH_POINTER (struct deadlock, deadlock, profile->deadlocks) {
		const GArray *threads = deadlock->threads;

		for (guint t = 0; t < threads->len; t++)
			g_hash_table_add(
				stuck,
				(void *)g_array_index(threads, struct stuck_thread, t).waits_for);
	}
	FOR_EACH (const struct stall, stall, profile->stalls)
		if (stall_fills(stall->unreleased_ns, profile->duration_ns))
			g_hash_table_add(stuck, (void *)stall->waiter.waits_for);
	FOR_EACH_POINTER (struct lock, lock, profile->locks)
		if (report_ranks(report, lock) && !report_is_context(report, lock) &&
		    !g_hash_table_contains(stuck, lock))
			g_ptr_array_add(locks, lock);
	return locks;
}

static int largest_first(const void *left, const void *right)
{
	const struct family *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->wait_ns, b->wait_ns);

	return order ? order : strcmp(member_at(a, 0)->info.key, member_at(b, 0)->info.key);
}

/*
 * The key of the merged lock is made of what lasts while members come and go, so that `top` can
 * follow it. `stems` counts the families so far that have each name.
 */
static void merge_family(struct report *report, struct regrouping *regrouping,
			 struct family *family, GHashTable *stems)
{
	struct lock_info info = member_at(family, 0)->info;
	char *stem = g_strdup_printf("%d:%s:%s", info.layer, info.type, family->name);
	guint namesakes = (guint)sums_add(stems, stem, 1) - 1;
	g_autofree char *key = g_strdup_printf("family:%u:%d:%s:%s", namesakes, info.layer,
					       info.type, family->name);

	info.key = key;
	info.name = family->name;
	info.address = 0;
	info.pid = family->process_count > 1 ? 0 : info.pid;
	for (guint i = 0; i < family->members->len; i++)
		g_hash_table_insert(report->family_by_lock,
				    regroup_assign(regrouping, member_at(family, i), &info),
				    family);
}

struct profile *families_merge(struct report *report)
{
	struct regrouping regrouping = regroup_start(report->profile);
	g_autoptr(GHashTable) stems = sums_by_text();

	for (guint i = 0; i < report->families->len; i++)
		merge_family(report, &regrouping, report->families->pdata[i], stems);
	return regroup_finish(&regrouping);
}

void families_find(struct report *report)
{
	g_autoptr(GPtrArray) candidates = find_candidates(report);
	g_autoptr(GPtrArray) all = clusters_find(candidates);

	report->families = g_ptr_array_new_with_free_func(family_destroy);
	report->family_by_lock = g_hash_table_new(NULL, NULL);
	for (guint i = 0; i < all->len; i++)
		if (((const struct cluster *)all->pdata[i])->locks->len > 1)
			g_ptr_array_add(report->families, family_create(all->pdata[i]));
	g_ptr_array_sort(report->families, largest_first);
	for (guint i = 0; i < report->families->len; i++) {
		struct family *family = report->families->pdata[i];

		family->id = i + 1;
		for (guint m = 0; m < family->members->len; m++)
			g_hash_table_insert(report->family_by_lock, family->members->pdata[m],
					    family);
	}
}

char *families_label(const struct report_lock *entry)
{
	const struct family *family = entry->family;
	g_autofree char *name = name_of_lock(entry->lock);

	if (!entry->is_family)
		return g_steal_pointer(&name);
	return g_strdup_printf("%s (%s locks, hottest %s)", name,
			       quantity_count(family->members->len).text,
			       quantity_share(family->hottest_ns, family->wait_ns).text);
}

char *families_describe(const struct report_lock *entry)
{
	if (!entry->is_family)
		return NULL;

	const struct family *family = entry->family;
	const struct lock *hottest = member_at(family, 0);
	g_autofree char *name = name_of_lock(hottest);
	GString *text = g_string_new(NULL);

	g_string_printf(text, "A family of %s contended locks",
			quantity_count(family->members->len).text);
	if (family->process_count > 1)
		g_string_append_printf(text, " in %s processes",
				       quantity_count(family->process_count).text);
	g_string_append_printf(text, "; the hottest has %s of the wait: %s",
			       quantity_share(family->hottest_ns, family->wait_ns).text, name);
	if (hottest->info.address)
		g_string_append_printf(text, " at 0x%" PRIx64, hottest->info.address);
	if (family->process_count > 1 && hottest->info.pid)
		g_string_append_printf(text, ", pid %u", hottest->info.pid);
	return g_string_free(g_string_append(text, ". --by lock lists each."), false);
}
