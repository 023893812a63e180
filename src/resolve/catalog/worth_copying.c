/*
 * A stack is copied for a waiter, for a thread that may own its lock, and for a sleep that has
 * lasted so long that it should not rest on an example. Each of the three has a limit, and what is
 * passed over has its turn at a later scan.
 */
#include "resolve/catalog/worth_copying.h"

#include <linux/futex.h>

#include "base/each.h"
#include "target/peek.h"

#define MOST_WAITERS 64
#define MOST_OWNERS 32
#define MOST_OLD 8
#define OLD_NS 1000000000

/* Only the reader knows where each kind of lock has its owner, so any of its words may be one. */
static void add_names(GHashTable *named, const struct thread_snapshot *waiter)
{
	uint32_t words[2 * LOCK_REACH_BYTES / sizeof(uint32_t)];

	g_hash_table_add(named, GUINT_TO_POINTER(waiter->owner_tid));
	if (wait_has(waiter->wait_flags, TRAIT_KERNEL) ||
	    !peek_memory(waiter->tid, waiter->address - LOCK_REACH_BYTES, words, sizeof(words)))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		g_hash_table_add(named, GUINT_TO_POINTER(words[i] & FUTEX_TID_MASK));
}

struct copy_choice worth_copying_begin(const GArray *snapshots, GHashTable *copied, bool is_last)
{
	struct copy_choice choice = { is_last, MOST_WAITERS, 0, MOST_OLD, NULL };
	g_autoptr(GHashTable) locks = g_hash_table_new(NULL, NULL);
	uint32_t spares = 0;

	FOR_EACH (struct thread_snapshot, snapshot, snapshots) {
		spares += snapshot->is_stack_spare && snapshot->user_stack == snapshot->sleep_id &&
			  !g_hash_table_contains(copied, GSIZE_TO_POINTER(snapshot->sleep_id));
		if (snapshot_is_sampled_waiter(snapshot) && g_hash_table_size(locks) < MOST_OWNERS)
			g_hash_table_insert(locks, GSIZE_TO_POINTER(snapshot->blame_id), snapshot);
	}
	choice.owners_left = g_hash_table_size(locks) ? MOST_OWNERS : 0;
	if (!choice.owners_left || spares <= MOST_OWNERS || is_last)
		return choice;
	choice.named = g_hash_table_new(NULL, NULL);
	FOR_EACH_VALUE (const struct thread_snapshot, waiter, locks)
		add_names(choice.named, waiter);
	return choice;
}

static bool take_one(uint32_t *left)
{
	return *left && (*left)--;
}

static bool may_own(const struct copy_choice *choice, const struct thread_snapshot *snapshot)
{
	return !choice->named ||
	       g_hash_table_contains(choice->named, GUINT_TO_POINTER(snapshot->inner_tid)) ||
	       g_hash_table_contains(choice->named, GUINT_TO_POINTER(snapshot->tid));
}

bool worth_copying(struct copy_choice *choice, const struct thread_snapshot *snapshot)
{
	if (choice->takes_all || (!snapshot->sleep_key && !snapshot->is_stack_spare))
		return true;
	if (!snapshot->is_stack_spare)
		return take_one(&choice->waiters_left);
	return (may_own(choice, snapshot) && take_one(&choice->owners_left)) ||
	       (snapshot->sleep_key && snapshot->taken_ns > snapshot->since_ns + OLD_NS &&
		take_one(&choice->old_left));
}

void worth_copying_end(struct copy_choice *choice)
{
	g_clear_pointer(&choice->named, g_hash_table_unref);
}
