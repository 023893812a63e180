/*
 * Tells user space what an id stands for, once.
 *
 * Sums are keyed by ids, which are hashes. Whoever makes an id announces it, unless the table of
 * announced ids shows that to have been done. An id that loses its place there is only announced
 * again, and user space empties the table when it wants to hear of all that is still in use.
 */
#pragma once

#include "bpf/core/ring.h"

ARRAY_MAP(seen, __u64, SEEN_SLOTS);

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

/*
 * Returns a zeroed record with its header set, but for the pid. The caller fills in the rest, and
 * then calls announce_end(). NULL means that it has been announced, or that the ring is full, in
 * which case the next use of the id tries again.
 *
 * `mention` is what must be announced only once. Most often that is the id itself.
 */
static __always_inline void *announce_begin(__u64 mention, enum record_kind kind, __u64 id,
					    __u64 size_bytes)
{
	struct record_header *header = is_seen(mention) ? NULL : ring_reserve(size_bytes);

	if (header)
		*header = (struct record_header){ kind, 0, id, bpf_ktime_get_ns() };
	return header;
}

static __always_inline void announce_end(__u64 mention, void *record, __u64 size_bytes)
{
	ring_commit(record, size_bytes);
	mark_seen(mention);
}

/* These two announce a lock whose id is its own mention, and work as the two above do. */
static __always_inline struct lock_record *announce_begin_lock(__u64 id, enum lock_hint hint,
							       __u64 address)
{
	struct lock_record *record = announce_begin(id, RECORD_LOCK, id, sizeof(*record));

	if (record) {
		record->hint = hint;
		record->address = address;
	}
	return record;
}

static __always_inline void announce_end_lock(struct lock_record *record)
{
	announce_end(record->header.id, record, sizeof(*record));
}

/* Announces a record of any length that has been built elsewhere. False means a full ring. */
static __always_inline bool announce_copy(__u64 mention, const void *record, __u64 size_bytes)
{
	if (!ring_send(record, size_bytes))
		return false;
	mark_seen(mention);
	return true;
}
