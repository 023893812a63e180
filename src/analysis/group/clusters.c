/*
 * Locks are first sorted into buckets by keys_for_cluster(). Within a bucket, a union-find joins
 * those that share a declaration or a path of calls, and each resulting set is a cluster.
 */
#include "analysis/group/clusters.h"

#include <string.h>

#include "analysis/callers.h"
#include "analysis/group/keys.h"
#include "analysis/sums.h"
#include "base/arithmetic.h"
#include "base/each.h"

/* A lock, as a node of a union-find forest. */
struct member {
	const struct lock *lock;
	const struct stack *busiest;
	uint64_t wait_ns;
	struct member *parent;	 /* NULL at a root */
	struct cluster *cluster; /* of a root */
};

/* Returns the calls that led to a wait, or NULL if the few that are known may be a wrapper's. */
static GBytes *path_of(const struct stack *stack)
{
	g_autofree const struct frame **calls = g_new(const struct frame *, stack->depth + 1);
	uint32_t count = 0, least = 1;

	for (uint32_t i = 0; i < stack->depth; i++) {
		if (!g_strcmp0(stack->frames[i]->function, FRAME_TRUNCATED))
			least = CALLERS_LIMIT;
		else if (!stack->frames[i]->plumbing)
			calls[count++] = stack->frames[i];
	}
	return count >= least ? g_bytes_new(calls, count * sizeof(*calls)) : NULL;
}

static struct member *root_of(struct member *member)
{
	for (; member->parent; member = member->parent)
		if (member->parent->parent)
			member->parent = member->parent->parent;
	return member;
}

static void join(struct member *member, struct member *other)
{
	if (other && root_of(member) != root_of(other))
		root_of(member)->parent = root_of(other);
}

/*
 * Joins locks that are waited for along one path of calls. Only a path that is some lock's busiest
 * counts, since a rare function that visits every lock does not make them alike.
 */
static void join_by_paths(const GPtrArray *alike)
{
	g_autoptr(GHashTable) owners = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
							     (GDestroyNotify)g_bytes_unref, NULL);

	for (guint i = 0; i < alike->len; i++) {
		GBytes *path = path_of(((struct member *)alike->pdata[i])->busiest);

		if (path)
			g_hash_table_insert(owners, path, alike->pdata[i]);
	}
	FOR_EACH_POINTER (struct member, member, alike) {
		FOR_EACH_POINTER (const struct wait_row, row, member->lock->waits) {
			g_autoptr(GBytes) path = path_of(row->stack);

			if (path)
				join(member, g_hash_table_lookup(owners, path));
		}
	}
}

static void join_by_declarations(const GPtrArray *alike)
{
	g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	FOR_EACH_POINTER (struct member, member, alike) {
		const struct lock_info *info = &member->lock->info;

		/* Offsets may be those of a structure's different members. */
		if (!info->file || strstr(info->name, BEFORE_OFFSET))
			continue;

		char *place = g_strdup_printf("%u %s", info->line, info->file);

		join(member, g_hash_table_lookup(owners, place));
		g_hash_table_insert(owners, place, member);
	}
}

/* Finds the lock's total wait and its busiest stack. A stack has a row for each thread. */
static void weigh(struct member *member)
{
	g_autoptr(GHashTable) sums = g_hash_table_new(NULL, NULL);
	uint64_t most_ns = 0;

	FOR_EACH_POINTER (const struct wait_row, row, member->lock->waits) {
		uint64_t sum_ns = sums_add(sums, row->stack, row->stats.wait_ns);

		member->wait_ns += row->stats.wait_ns;
		if (sum_ns >= most_ns) {
			most_ns = sum_ns;
			member->busiest = row->stack;
		}
	}
}

static int hottest_first(const void *left, const void *right)
{
	const struct member *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->wait_ns, b->wait_ns);

	return order ? order : strcmp(a->lock->info.key, b->lock->info.key);
}

static void add_clusters(GPtrArray *all, GPtrArray *alike)
{
	for (guint i = 0; i < alike->len; i++)
		weigh(alike->pdata[i]);
	g_ptr_array_sort(alike, hottest_first);
	join_by_paths(alike);
	join_by_declarations(alike);
	for (guint i = 0; i < alike->len; i++) {
		struct member *member = alike->pdata[i], *root = root_of(member);

		if (!root->cluster) {
			root->cluster = g_new(struct cluster, 1);
			*root->cluster = (struct cluster){ .locks = g_ptr_array_new(),
							   .busiest = member->busiest,
							   .hottest_ns = member->wait_ns };
			g_ptr_array_add(all, root->cluster);
		}
		g_ptr_array_add(root->cluster->locks, (void *)member->lock);
		root->cluster->wait_ns += member->wait_ns;
	}
}

static void cluster_destroy(void *data)
{
	struct cluster *cluster = data;

	g_ptr_array_unref(cluster->locks);
	g_free(cluster);
}

GPtrArray *clusters_find(const GPtrArray *locks)
{
	g_autofree struct member *members = g_new0(struct member, locks->len);
	g_autoptr(GHashTable) by_likeness = g_hash_table_new_full(
		g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
	GPtrArray *all = g_ptr_array_new_with_free_func(cluster_destroy);

	for (guint i = 0; i < locks->len; i++) {
		members[i].lock = locks->pdata[i];
		if (!members[i].lock->waits->len)
			continue;

		g_autofree char *key = keys_for_cluster(members[i].lock);
		GPtrArray *alike = g_hash_table_lookup(by_likeness, key);

		if (!alike) {
			alike = g_ptr_array_new();
			g_hash_table_insert(by_likeness, g_steal_pointer(&key), alike);
		}
		g_ptr_array_add(alike, &members[i]);
	}
	FOR_EACH_VALUE (GPtrArray, alike, by_likeness)
		if (alike->len > 1)
			add_clusters(all, alike);
	return all;
}
