/*
 * Each lock has an array of its holds, in the order of their arrival. A query walks it backwards
 * from the end of the wait. Holds are numbered across all locks, so the oldest can be dropped
 * together.
 */
#include "resolve/rows/holds.h"

#include "base/arithmetic.h"

/* Past this, the older half is forgotten. One lock's holds of LONG_HOLD_NS take 6 s to fill it. */
#define MOST_HOLDS 32768

struct hold {
	struct tally_key key;
	uint64_t begin_ns;
	uint64_t end_ns;
	uint64_t number; /* in the order of arrival */
};

struct holds {
	GHashTable *by_blame_id; /* arrays of struct hold, the oldest first */
	uint64_t next_number;
	uint64_t oldest_number;
};

struct holds *holds_create(void)
{
	struct holds *holds = g_new0(struct holds, 1);

	holds->by_blame_id = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	return holds;
}

void holds_destroy(struct holds *holds)
{
	g_hash_table_unref(holds->by_blame_id);
	g_free(holds);
}

static gboolean forget_old(G_GNUC_UNUSED void *blame_id, void *value, void *oldest_number)
{
	GArray *of_lock = value;
	guint count = 0;

	while (count < of_lock->len &&
	       g_array_index(of_lock, struct hold, count).number < *(uint64_t *)oldest_number)
		count++;
	g_array_remove_range(of_lock, 0, count);
	return !of_lock->len;
}

void holds_add(struct holds *holds, const struct long_hold_record *record)
{
	void *blame_id = GSIZE_TO_POINTER(record->key.lock);
	GArray *of_lock = g_hash_table_lookup(holds->by_blame_id, blame_id);
	struct hold hold = { record->key, record->begin_ns, record->header.time_ns,
			     holds->next_number++ };

	if (!of_lock) {
		of_lock = g_array_new(false, false, sizeof(hold));
		g_hash_table_insert(holds->by_blame_id, blame_id, of_lock);
	}
	g_array_append_val(of_lock, hold);
	if (holds->next_number - holds->oldest_number < MOST_HOLDS)
		return;
	holds->oldest_number += MOST_HOLDS / 2;
	g_hash_table_foreach_remove(holds->by_blame_id, forget_old, &holds->oldest_number);
}

static void add_part(GArray *parts, const struct tally_key *key, uint64_t ns)
{
	for (guint i = parts->len; i--;) {
		struct held *part = &g_array_index(parts, struct held, i);

		if (part->key.thread == key->thread && part->key.lock == key->lock &&
		    part->key.stacks.user == key->stacks.user &&
		    part->key.stacks.kernel == key->stacks.kernel &&
		    part->key.hold.evidence == key->hold.evidence) {
			part->ns += ns;
			return;
		}
	}
	g_array_append_vals(parts, &(struct held){ *key, ns }, 1);
}

static int longest_first(const void *a, const void *b)
{
	return descending(((const struct held *)a)->ns, ((const struct held *)b)->ns);
}

/* It goes back in time, and gives each moment to the first hold that covers it. */
GArray *holds_between(const struct holds *holds, uint64_t blame_id, uint64_t from_ns,
		      uint64_t to_ns)
{
	const GArray *of_lock = g_hash_table_lookup(holds->by_blame_id, GSIZE_TO_POINTER(blame_id));
	GArray *parts = g_array_new(false, false, sizeof(struct held));

	for (guint i = of_lock ? of_lock->len : 0; i--;) {
		const struct hold *hold = &g_array_index(of_lock, struct hold, i);
		uint64_t begin_ns = MAX(hold->begin_ns, from_ns), end_ns = MIN(hold->end_ns, to_ns);

		if (hold->end_ns <= from_ns)
			break;
		if (begin_ns >= end_ns)
			continue;
		add_part(parts, &hold->key, end_ns - begin_ns);
		to_ns = begin_ns;
	}
	g_array_sort(parts, longest_first);
	return parts;
}
