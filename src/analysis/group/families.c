#include "analysis/group/families.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/explain/gain.h"
#include "analysis/group/kinship.h"
#include "analysis/quantity.h"
#include "profile/copy.h"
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
static const char *commonest_name(const struct kin *kin)
{
	g_autoptr(GHashTable) sums = g_hash_table_new(g_str_hash, g_str_equal);
	const char *best = NULL;
	uint64_t most_ns = 0;

	for (guint i = 0; i < kin->locks->len; i++) {
		const struct lock *lock = kin->locks->pdata[i];
		uint64_t sum_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(sums, lock->info.name));

		for (guint w = 0; w < lock->waits->len; w++)
			sum_ns += ((const struct wait_row *)lock->waits->pdata[w])->stats.wait_ns;
		g_hash_table_insert(sums, (void *)lock->info.name, GSIZE_TO_POINTER(sum_ns));
		if (!best || sum_ns > most_ns) {
			best = lock->info.name;
			most_ns = sum_ns;
		}
	}
	return best;
}

static struct family *family_create(const struct kin *kin)
{
	struct family *family = g_new(struct family, 1);
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	const struct lock *hottest = kin->locks->pdata[0];
	bool has_one_name = true;

	for (guint i = 0; i < kin->locks->len; i++) {
		const struct lock_info *info = &((const struct lock *)kin->locks->pdata[i])->info;

		has_one_name &= !strcmp(info->name, hottest->info.name);
		if (info->pid)
			g_hash_table_add(pids, GUINT_TO_POINTER(info->pid));
	}
	*family = (struct family){
		.name = has_one_name || kinship_site(hottest) ? g_strdup(commonest_name(kin))
							      : kinship_pattern(hottest->info.name),
		.members = g_ptr_array_ref(kin->locks),
		.process_count = g_hash_table_size(pids),
		.wait_ns = kin->wait_ns,
		.hottest_ns = kin->hottest_ns,
	};
	return family;
}

/* A hang is about single locks, and those in one must stay apart to show it. */
static GPtrArray *find_candidates(const struct report *report)
{
	const struct profile *profile = report->profile;
	g_autoptr(GHashTable) stuck = g_hash_table_new(NULL, NULL);
	GPtrArray *locks = g_ptr_array_new();

	for (guint i = 0; i < profile->deadlocks->len; i++) {
		const GArray *threads = ((struct deadlock *)profile->deadlocks->pdata[i])->threads;

		for (guint t = 0; t < threads->len; t++)
			g_hash_table_add(
				stuck,
				(void *)g_array_index(threads, struct stuck_thread, t).waits_for);
	}
	for (guint i = 0; i < profile->stalls->len; i++) {
		const struct stall *stall = &g_array_index(profile->stalls, struct stall, i);

		if (stall_fills(stall->unreleased_ns, profile->duration_ns))
			g_hash_table_add(stuck, (void *)stall->waiter.waits_for);
	}
	for (guint i = 0; i < profile->locks->len; i++) {
		struct lock *lock = profile->locks->pdata[i];

		if (report_ranks(report, lock) && !report_is_context(report, lock) &&
		    !g_hash_table_contains(stuck, lock))
			g_ptr_array_add(locks, lock);
	}
	return locks;
}

static int largest_first(const void *left, const void *right)
{
	const struct family *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->wait_ns, b->wait_ns);

	return order ? order : strcmp(member_at(a, 0)->info.key, member_at(b, 0)->info.key);
}

/* Its key is made of what lasts while members come and go, so that `top` can follow it. */
static struct lock *add_whole(struct profile *into, const struct family *family, GHashTable *keys)
{
	struct lock_info info = member_at(family, 0)->info;
	char *stem = g_strdup_printf("%d:%s:%s", info.layer, info.type, family->name);
	guint namesakes = GPOINTER_TO_UINT(g_hash_table_lookup(keys, stem));
	g_autofree char *key = g_strdup_printf("family:%u:%s", namesakes, stem);

	g_hash_table_insert(keys, stem, GUINT_TO_POINTER(namesakes + 1));
	info.key = key;
	info.name = family->name;
	info.address = 0;
	info.pid = family->process_count > 1 ? 0 : info.pid;
	return profile_lock(into, &info);
}

static void merge(struct report *report)
{
	const struct profile *from = report->profile;
	struct profile *into = profile_create(from->mode);
	g_autoptr(copier_t) copier = copier_create(into);
	g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree struct lock **wholes = g_new(struct lock *, report->families->len);

	for (guint i = 0; i < report->families->len; i++) {
		struct family *family = report->families->pdata[i];

		wholes[i] = add_whole(into, family, keys);
		g_hash_table_insert(report->family_by_lock, wholes[i], family);
		for (guint m = 0; m < family->members->len; m++)
			copier_redirect(copier, member_at(family, m), wholes[i]);
	}
	for (guint i = 0; i < from->locks->len; i++) {
		const struct lock *lock = from->locks->pdata[i];
		const struct family *family = g_hash_table_lookup(report->family_by_lock, lock);
		struct lock *copy = family ? wholes[family->id - 1] : copier_lock(copier, lock);

		copier_add_rows(copier, copy, lock);
		if (report_is_context(report, lock))
			g_hash_table_add(report->selection.context, copy);
	}
	for (guint i = 0; i < from->times->len; i++)
		copier_add_time(copier, from->times->pdata[i]);
	copier_add_long_waits(copier, from);
	copier_add_summary(copier, from);
	g_ptr_array_add(report->copies, into);
	report->profile = into;
}

void families_find(struct report *report)
{
	g_autoptr(GPtrArray) candidates = find_candidates(report);
	g_autoptr(GPtrArray) all = kinship_find(candidates);

	report->families = g_ptr_array_new_with_free_func(family_destroy);
	report->family_by_lock = g_hash_table_new(NULL, NULL);
	for (guint i = 0; i < all->len; i++)
		if (((const struct kin *)all->pdata[i])->locks->len > 1)
			g_ptr_array_add(report->families, family_create(all->pdata[i]));
	g_ptr_array_sort(report->families, largest_first);
	for (guint i = 0; i < report->families->len; i++) {
		struct family *family = report->families->pdata[i];

		family->id = i + 1;
		for (guint m = 0; m < family->members->len; m++)
			g_hash_table_insert(report->family_by_lock, family->members->pdata[m],
					    family);
	}
	if (report->families->len && report->view.merges_families && report->view.by != BY_LOCK)
		merge(report);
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
