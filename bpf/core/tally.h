/* Sums events, and announces what their ids stand for. */
#pragma once

#include "bpf/core/switches.h"

/* Ids that have been announced. One that loses its slot is only announced again. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, __u64);
	__uint(max_entries, SEEN_SLOTS);
} seen __weak SEC(".maps");

static __always_inline __u64 *seen_slot(__u64 id)
{
	__u32 index = (id >> 8) % SEEN_SLOTS;

	return bpf_map_lookup_elem(&seen, &index);
}

static __always_inline bool is_seen(__u64 id)
{
	const __u64 *slot = seen_slot(id);

	return slot && *slot == id;
}

static __always_inline void mark_seen(__u64 id)
{
	__u64 *slot = seen_slot(id);

	if (slot)
		*slot = id;
}

/* Starts the work area's tally, with a count of one. */
static __always_inline struct tally *tally_begin(struct work *work, enum tally_kind kind,
						 __u64 thread, __u64 lock, struct stacks stacks)
{
	work->tally = (struct tally){
		.key = { .kind = kind,
			 .thread = thread,
			 .lock = lock,
			 .stacks = stacks,
			 .words = { 0 } },
		.count = 1,
	};
	return &work->tally;
}

/* Adds the work area's tally. */
int tally_add(struct work *work);
