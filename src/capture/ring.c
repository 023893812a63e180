/*
 * Reads records until one's size is still 0. Each is zeroed before the cursor passes it, since
 * writers rely on zeroed room, and any of its words may later be the place of a size.
 */
#include "capture/ring.h"

#include <stdint.h>
#include <string.h>

static uint64_t *slot_at(const struct ring *ring, uint64_t position)
{
	size_t offset = position % ring->size_bytes;

	return (void *)(ring->segments + offset +
			offset / RING_SEGMENT_BYTES * RING_OVERHANG_BYTES);
}

void ring_consume(const struct ring *ring, ring_handler handle, void *context)
{
	uint64_t position = ring->cursors->read_bytes;

	for (int stop = 0; !stop;) {
		uint64_t *slot = slot_at(ring, position);
		uint64_t size_bytes = __atomic_load_n(slot, __ATOMIC_ACQUIRE);

		if (!size_bytes)
			return;
		stop = handle(context, slot + 1, size_bytes);
		memset(slot, 0, ring_slot_bytes(size_bytes));
		position += ring_slot_bytes(size_bytes);
		__atomic_store_n(&ring->cursors->read_bytes, position, __ATOMIC_RELEASE);
	}
}
