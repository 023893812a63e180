/*
 * Adds tallies to their CPU's table, which has two ways in each set. A new key takes the way with
 * the lower count, whose sum goes through the ring. A CPU has two such tables, so that user space
 * can drain one while the programs use the other.
 */
#include "bpf/core/tally.h"

/* User space multiplies this size by the number of CPUs. */
ARRAY_MAP(tallies, struct tally_set, 2 * TALLY_SETS);

#define KEY_WORDS (sizeof(struct tally_key) / sizeof(__u64))

static __always_inline __u64 key_word(const struct tally_key *key, __u32 index)
{
	typedef __u64 __attribute__((may_alias)) any_word;

	return ((const any_word *)key)[index];
}

static __always_inline bool has_key(const struct tally *tally, const struct tally_key *key)
{
	__u64 difference = 0;

	for (__u32 i = 0; i < KEY_WORDS; i++)
		difference |= key_word(&tally->key, i) ^ key_word(key, i);
	return !difference;
}

static __always_inline void spill(struct work *work, const struct tally *tally)
{
	struct tally_record *record = ring_reserve(sizeof(*record));

	if (!record) {
		losses_add(&work->head.lost, tally);
		return;
	}
	record->header.time_ns = work->now_ns;
	record->tally = *tally;
	ring_commit(record, sizeof(*record));
}

static __always_inline struct tally_set *set_of(const struct work *work)
{
	__u64 hash = 0;
	__u32 index;

	for (__u32 i = 0; i < KEY_WORDS; i++)
		hash = hash * 31 + key_word(&work->tally.key, i);
	index = (work->cpu * 2 + (control.epoch & 1)) * TALLY_SETS +
		(hash_mix(0, hash) >> 40) % TALLY_SETS;
	return bpf_map_lookup_elem(&tallies, &index);
}

/* The last event that is allowed ends the trace. Waits that are open then are still booked. */
static __always_inline bool is_one_too_many(const struct work *work)
{
	__u64 number;

	if (!config.max_events || work->is_late || !tally_is_event(&work->tally.key))
		return false;
	number = __sync_fetch_and_add(&control.events, 1) + 1;
	if (number == config.max_events)
		control.end_ns = work->now_ns;
	return number > config.max_events;
}

static __always_inline void add_to_table(struct work *work)
{
	struct tally *more = &work->tally, *sum;
	struct tally_set *set = set_of(work);

	if (!set)
		return;
	if (has_key(&set->ways[0], &more->key)) {
		tally_merge(&set->ways[0], more);
	} else if (has_key(&set->ways[1], &more->key)) {
		tally_merge(&set->ways[1], more);
	} else {
		sum = set->ways[0].count <= set->ways[1].count ? &set->ways[0] : &set->ways[1];
		if (sum->count)
			spill(work, sum);
		*sum = *more;
	}
}

/*
 * A CPU's table belongs to whoever has its first work area. But a preempted probe can keep that for
 * long, and the others' sums would flood the ring. So where there are probes, the table has a flag
 * of its own, which is held only while a sum is added.
 */
GLOBAL int tally_add(struct work *work, __u64 end_ns)
{
	struct work *first;

	if (!work || !work->tally.count ||
	    (config.has_switches && !switches_cut_tally(work, end_ns)) || is_one_too_many(work))
		return 0;
	first = config.spare_works ? work_at(work->cpu, 0) : NULL;
	if (first ? __sync_val_compare_and_swap(&first->head.is_table_busy, 0, 1) : work->level) {
		spill(work, &work->tally);
		return 0;
	}
	add_to_table(work);
	if (first)
		arch_store_release(&first->head.is_table_busy, 0);
	return 0;
}
