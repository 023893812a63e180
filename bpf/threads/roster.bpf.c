/*
 * A bitmap says which entries are in use. A new thread takes the lowest free one, so that the
 * sampler's round stays as short as the number of threads allows.
 */
#include "bpf/threads/roster.h"

#define WORD_BITS 64
#define ROSTER_WORDS (ROSTER_MOST_ENTRIES / WORD_BITS)
#define WORDS_IN_GROUP 32
/* Each try reads the clock, which makes these last for some microseconds. */
#define CLAIM_TRIES 16

struct sampler_board sampler_board = { 0 };
__u32 newcomers[NEWCOMERS] = { 0 }, newcomer_count = 0;
static __u64 used_entries[ROSTER_WORDS];

/* The word must have exactly one bit set. */
GLOBAL __u32 roster_index_of_bit(__u64 bit)
{
	return !!(bit & 0xffffffff00000000) << 5 | !!(bit & 0xffff0000ffff0000) << 4 |
	       !!(bit & 0xff00ff00ff00ff00) << 3 | !!(bit & 0xf0f0f0f0f0f0f0f0) << 2 |
	       !!(bit & 0xcccccccccccccccc) << 1 | !!(bit & 0xaaaaaaaaaaaaaaaa);
}

/* A word whose bit another CPU takes first is passed over. */
GLOBAL __u32 roster_take_in_group(__u32 first_word)
{
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < WORDS_IN_GROUP; i++) {
		__u64 *word = &used_entries[(first_word + i) % ROSTER_WORDS];
		__u64 used = *(volatile __u64 *)word, bit = ~used & (used + 1);

		if (bit && __sync_val_compare_and_swap(word, used, used | bit) == used)
			return (first_word + i) * WORD_BITS + roster_index_of_bit(bit) + 1;
	}
	return 0;
}

GLOBAL __u32 roster_add(__u64 task)
{
	struct roster_entry *entry;
	__u32 place = 0;

#pragma clang loop unroll(disable)
	for (__u32 word = 0; word < ROSTER_WORDS && !place; word += WORDS_IN_GROUP)
		place = roster_take_in_group(word);
	entry = roster_at(place);
	if (!entry) {
		sampler_board.has_overflowed = true;
		return 0;
	}
	entry->image = entry->is_sampled = entry->page = entry->sleep.wait.booked_ns = 0;
	__builtin_memset(entry->spent_ns, 0, sizeof(entry->spent_ns));
	entry->head.task = task;
	return place;
}

GLOBAL int roster_remove(__u32 place)
{
	struct roster_entry *entry = roster_at(place);

	if (!entry || !__sync_lock_test_and_set(&entry->head.task, 0))
		return 0;
	entry->is_sampled = false;
	__sync_fetch_and_add(&used_entries[(place - 1) / WORD_BITS % ROSTER_WORDS],
			     -(1ULL << (place - 1) % WORD_BITS));
	return 0;
}

GLOBAL int roster_try_for_a_while(struct roster_entry *entry)
{
#pragma clang loop unroll(disable)
	for (__u32 i = 0; entry && i < CLAIM_TRIES; i++) {
		if (roster_try_claim(entry))
			return true;
		bpf_ktime_get_ns();
	}
	return false;
}

GLOBAL int roster_claim(struct roster_entry *entry)
{
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < CLAIM_TRIES; i++)
		if (roster_try_for_a_while(entry))
			return true;
	return false;
}
