/*
 * Sends each order once, under an id that is a hash of its locks. A lock's address may later be
 * another lock's, so the id must change when its memory is freed.
 *
 * Memory is cut into granules. One that has a lock that is part of some order has a generation,
 * which rises when anything in it is freed. Only then is user space told of the freeing, and the
 * generations are part of an order's id, so each order that is still in use is then sent again.
 */
#include "bpf/holds/order.h"

#include "bpf/waits/futex.h"

#define GRANULE_BYTES 256
/* A larger block is taken to have had locks in it. */
#define MOST_GRANULES 64

ARRAY_MAP(generations, __u64, ORDER_GRANULES);

/* This is part of every order's id, and rises when a block is too large to go through. */
__u64 common_generation = 0;

static __always_inline __u64 *generation_at(__u64 image, __u64 address)
{
	__u32 index = (hash_mix(image, address / GRANULE_BYTES) >> 24) % ORDER_GRANULES;

	return bpf_map_lookup_elem(&generations, &index);
}

/* Returns the lock's part of the order's id. */
GLOBAL __u64 order_add_lock(struct ordered_lock *lock, const struct held *held, __u64 image)
{
	__u64 *generation = held ? generation_at(image, held->address) : NULL;

	if (!lock || !held || !generation)
		return 0;
	*lock = (struct ordered_lock){ held->lock, held->address, held->stacks.user, held->type,
				       held->is_read };
	if (!*generation)
		*generation = 1;
	return hash_mix(hash_mix(held->lock, held->is_read), *generation);
}

GLOBAL __u64 order_add_held(struct holdings *all, __u32 index)
{
	const struct held *held = all ? held_at(all, index) : NULL;
	__u64 count;

	if (!all || !held || !held->booked_ns || held->type == HELD_KERNEL_MUTEX ||
	    held_disowned_ns(held))
		return 0;
	count = all->order.held_count++;
	barrier_var(count);
	return order_add_lock(&all->order.held[count % HELD_MOST], held, all->order.image);
}

/* User space may have forgotten a lock that has been held for long. */
GLOBAL int order_announce(struct ordered_lock *lock)
{
	struct futex_call word = { .address = lock ? lock->address : 0 };

	return lock ? futex_announce(bpf_get_current_task(), lock->id, 0, &word) : 0;
}

GLOBAL int order_note_call(struct work *work, struct holdings *all)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 id = common_generation, size_bytes;
	struct order_record *record;

	if (!work || !all || !all->used || holdings_find(all, all->call.held.address) < HELD_MOST)
		return 0;
	record = &all->order;
	record->image = image_of(task);
	record->held_count = 0;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < HELD_MOST && is_below(i, all->used); i++)
		id += order_add_held(all, i);
	if (!record->held_count)
		return 0;
	id = hash_mix(hash_mix(0, id),
		      order_add_lock(&record->taken, &all->call.held, record->image)) |
	     1;
	if (is_seen(id))
		return 0;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < HELD_MOST && is_below(i, record->held_count); i++)
		order_announce(&record->held[i]);
	record->header = (struct record_header){ RECORD_ORDER, task_pid(address_of(task)),
						 thread_id(task), work->now_ns };
	size_bytes = __builtin_offsetof(struct order_record, held) +
		     record->held_count * sizeof(*record->held);
	barrier_var(size_bytes);
	if (size_bytes > sizeof(*record) || !announce_copy(id, record, size_bytes))
		work->head.lost.events++;
	return 0;
}

GLOBAL int order_renew_granule(__u64 image, __u64 address)
{
	__u64 *generation = generation_at(image, address);

	if (!generation || !*generation)
		return false;
	__sync_fetch_and_add(generation, 1);
	return true;
}

GLOBAL int order_renew(struct work *work, __u64 address, __u64 size_bytes)
{
	__u64 image = image_of(bpf_get_current_task_btf());
	__u64 granules = (address % GRANULE_BYTES + size_bytes - 1) / GRANULE_BYTES + 1;
	struct renewal_record record = { { RECORD_RENEWAL, 0, image, 0 }, address, size_bytes };
	int had_locks = granules > MOST_GRANULES;

	if (!work || !address || !size_bytes)
		return 0;
	if (had_locks) {
		__sync_fetch_and_add(&common_generation, 1);
		granules = 0;
	}
#pragma clang loop unroll(disable)
	for (__u64 i = 0; i < MOST_GRANULES && is_below(i, granules); i++)
		had_locks |= order_renew_granule(image, address + i * GRANULE_BYTES);
	record.header.time_ns = work->now_ns;
	if (had_locks && !ring_send(&record, sizeof(record)))
		work->head.lost.events++;
	return 0;
}
