/*
 * A tally is stripped of its user stack, and merged into a set. If that set is full, a wait is
 * stripped of its thread too, and gets more room. The first wait for each lock keeps its stack.
 */
#include "trace/overflow.h"

#include "base/each.h"
#include "resolve/rows/tally_keys.h"

struct overflow {
	GHashTable *sums;  /* a set of struct tally */
	GHashTable *locks; /* a set of ids: those with a wait here that has its stack */
	uint64_t lost_stacks;
};

struct overflow *overflow_create(void)
{
	struct overflow *overflow = g_new0(struct overflow, 1);

	overflow->sums = tally_set_create();
	overflow->locks = g_hash_table_new(NULL, NULL);
	return overflow;
}

void overflow_destroy(struct overflow *overflow)
{
	g_hash_table_unref(overflow->sums);
	g_hash_table_unref(overflow->locks);
	g_free(overflow);
}

/* Leaves only the lock and the time, which is marked as having no count. */
static void strip(struct tally_key *key)
{
	key->thread = 0;
	key->wait =
		(struct wait_key){ .flags = key->wait.flags | WAIT_SCALED, .is_continued = true };
}

bool overflow_add(struct overflow *overflow, const struct tally *tally)
{
	void *lock = GSIZE_TO_POINTER(tally->key.lock);
	struct tally merged = *tally, *sum;
	guint most = OVERFLOW_MOST_SUMS;

	/* Only its stack tells whether a sample is spinning, or time off the CPU is idle. */
	if (!lock || tally->key.kind == TALLY_SPIN || tally->key.kind == TALLY_OFFCPU)
		return false;
	/* One wait keeps its stack, which shows the lock's type: it may be a wait for work. */
	if (tally->key.kind != TALLY_WAIT || g_hash_table_contains(overflow->locks, lock))
		merged.key.stacks.user = 0;
	if (tally->key.kind == TALLY_HOLDER_RUNNING)
		merged.key.holder_running.release_stack = 0;
	sum = g_hash_table_lookup(overflow->sums, &merged.key);
	if (!sum && tally->key.kind == TALLY_WAIT && g_hash_table_size(overflow->sums) >= most) {
		strip(&merged.key);
		most += OVERFLOW_MOST_TOTALS;
		sum = g_hash_table_lookup(overflow->sums, &merged.key);
	}
	if (sum)
		tally_merge(sum, &merged);
	else if (g_hash_table_size(overflow->sums) < most)
		g_hash_table_add(overflow->sums, g_memdup2(&merged, sizeof(merged)));
	else
		return false;
	if (merged.key.stacks.user)
		g_hash_table_add(overflow->locks, lock);
	else if (tally->key.stacks.user)
		overflow->lost_stacks += tally->count;
	return true;
}

void overflow_drain(struct overflow *overflow, tally_handler handle, void *context)
{
	FOR_EACH_VALUE (const struct tally, sum, overflow->sums)
		handle(context, sum);
	g_hash_table_remove_all(overflow->sums);
	g_hash_table_remove_all(overflow->locks);
}

uint64_t overflow_count_stacks(const struct overflow *overflow)
{
	return overflow->lost_stacks;
}
