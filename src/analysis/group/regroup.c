/*
 * A lock of a profile keeps the name that it is made with. So the assigned locks are made first,
 * under their new keys and names, and the rows of all locks are added afterwards.
 */
#include "analysis/group/regroup.h"

#include "base/each.h"

struct regrouping regroup_start(const struct profile *from)
{
	struct profile *into = profile_create(from->mode);

	return (struct regrouping){ from, into, copier_create(into), g_hash_table_new(NULL, NULL) };
}

struct lock *regroup_assign(struct regrouping *regrouping, const struct lock *lock,
			    const struct lock_info *info)
{
	struct lock *target = profile_lock(regrouping->into, info);

	/* A lock that keeps its key is copied as any other is, with its mappings. */
	if (g_strcmp0(info->key, lock->info.key) != 0) {
		g_hash_table_insert(regrouping->targets, (void *)lock, target);
		copier_redirect(regrouping->copier, lock, target);
	}
	return target;
}

struct profile *regroup_finish(struct regrouping *regrouping)
{
	const struct profile *from = regrouping->from;
	struct copier *copier = regrouping->copier;

	FOR_EACH_POINTER (const struct lock, lock, from->locks) {
		struct lock *target = g_hash_table_lookup(regrouping->targets, lock);

		copier_add_rows(copier, target ? target : copier_lock(copier, lock), lock);
	}
	for (guint i = 0; i < from->times->len; i++)
		copier_add_time(copier, from->times->pdata[i]);
	copier_add_long_waits(copier, from);
	copier_add_summary(copier, from);
	copier_destroy(copier);
	g_hash_table_unref(regrouping->targets);
	return regrouping->into;
}
