/*
 * Clusters the locks that are named after a caller, and looks for different clusters with the same
 * name. Each of those is renamed after the nearest caller that only it has, or else the nearest
 * such line of a caller.
 */
#include "analysis/group/wrappers.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/group/clusters.h"
#include "analysis/group/keys.h"
#include "analysis/group/regroup.h"
#include "base/each.h"
#include "profile/names.h"

/*
 * The keys of `owners` are lock names, and pairs of a name and a function. The value is the one
 * cluster that uses the key, or NULL if several do. This takes the key.
 */
static void note_use(GHashTable *owners, char *key, const struct cluster *cluster)
{
	void *user;
	bool is_shared = g_hash_table_lookup_extended(owners, key, NULL, &user) && user != cluster;

	g_hash_table_insert(owners, key, is_shared ? NULL : (void *)cluster);
}

static const struct lock *hottest_of(const struct cluster *cluster)
{
	return cluster->locks->pdata[0];
}

static bool is_call(const struct frame *frame)
{
	return !frame->plumbing && frame->kind != FRAME_KERNEL &&
	       g_strcmp0(frame->function, FRAME_TRUNCATED);
}

/* Returns the function, and with `has_line` also the line of the call, or else its address. */
static char *name_call(const struct frame *frame, bool has_line)
{
	const char *slash = frame->file ? strrchr(frame->file, '/') : NULL;

	if (has_line && frame->function && frame->file && frame->line)
		return g_strdup_printf("%s" BEFORE_LINE "%s:%u", frame->function,
				       slash ? slash + 1 : frame->file, frame->line);
	if (has_line && frame->function && frame->module && !frame_is_generated(frame))
		return g_strdup_printf("%s" BEFORE_LINE "%s+0x%" PRIx64, frame->function,
				       frame->module, frame->offset);
	return name_of_frame(frame, false);
}

static char *call_key(const struct cluster *cluster, const struct frame *frame, bool has_line)
{
	g_autofree char *function = name_call(frame, has_line);

	return g_strconcat(hottest_of(cluster)->info.name, "\n", function, NULL);
}

static void note_calls(GHashTable *owners, const struct cluster *cluster)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct lock, lock, cluster->locks) {
		const GPtrArray *waits = lock->waits;

		FOR_EACH_POINTER (const struct wait_row, row, waits) {
			const struct stack *stack = row->stack;

			for (uint32_t i = 0; i < stack->depth; i++) {
				const struct frame *frame = stack->frames[i];

				if (!is_call(frame) || !g_hash_table_add(seen, (void *)frame))
					continue;
				note_use(owners, call_key(cluster, frame, false), cluster);
				note_use(owners, call_key(cluster, frame, true), cluster);
			}
		}
	}
}

/* Finds the first call on the cluster's busiest path that no namesake's waits pass through. */
static char *own_caller(GHashTable *owners, const struct cluster *cluster, bool has_line)
{
	for (uint32_t i = 0; i < cluster->busiest->depth; i++) {
		const struct frame *frame = cluster->busiest->frames[i];
		g_autofree char *key = call_key(cluster, frame, has_line);

		if (is_call(frame) && g_hash_table_lookup(owners, key) == cluster)
			return name_call(frame, has_line);
	}
	return NULL;
}

static void rename_cluster(struct regrouping *regrouping, const struct cluster *cluster,
			   const char *caller)
{
	const char *former = hottest_of(cluster)->info.name;
	g_autofree char *name = g_strdup_printf(
		"%.*s%s", (int)(keys_caller_in_name(hottest_of(cluster)) - former), former, caller);

	FOR_EACH_POINTER (const struct lock, lock, cluster->locks) {
		struct lock_info info = lock->info;

		if (strcmp(info.name, former) != 0)
			continue;
		info.name = name;
		regroup_assign(regrouping, lock, &info);
	}
}

static GPtrArray *find_candidates(const struct profile *profile)
{
	g_autoptr(GPtrArray) locks = g_ptr_array_new();

	FOR_EACH_POINTER (struct lock, lock, profile->locks)
		if (lock->info.layer == LAYER_USER && !lock->info.idle && keys_caller_in_name(lock))
			g_ptr_array_add(locks, lock);
	return clusters_find(locks);
}

struct profile *wrappers_rename(const struct profile *profile)
{
	g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) all = find_candidates(profile);
	g_autoptr(GPtrArray) namesakes = g_ptr_array_new();
	struct regrouping regrouping = { 0 };

	for (guint i = 0; i < all->len; i++)
		note_use(owners, g_strdup(hottest_of(all->pdata[i])->info.name), all->pdata[i]);
	for (guint i = 0; i < all->len; i++) {
		if (g_hash_table_lookup(owners, hottest_of(all->pdata[i])->info.name))
			continue;
		g_ptr_array_add(namesakes, all->pdata[i]);
		note_calls(owners, all->pdata[i]);
	}
	for (guint i = 0; i < namesakes->len; i++) {
		g_autofree char *caller = own_caller(owners, namesakes->pdata[i], false)
						  ?: own_caller(owners, namesakes->pdata[i], true);

		if (!caller)
			continue;
		if (!regrouping.into)
			regrouping = regroup_start(profile);
		rename_cluster(&regrouping, namesakes->pdata[i], caller);
	}
	return regrouping.into ? regroup_finish(&regrouping) : NULL;
}
