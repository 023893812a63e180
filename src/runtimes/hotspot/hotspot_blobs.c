/*
 * The JVM's code cache is a few heaps, each cut into segments. The blob at an address is found as
 * the JVM finds it: by the heap that has the address, and that heap's map of segments.
 */
#include "runtimes/hotspot/hotspot_blobs.h"

#define MOST_HEAPS 8
#define MOST_HOPS 65536
#define MOST_NAME_BYTES 64
#define FREE_SEGMENT 0xff

/* A heap's map has a byte for each segment: how far to go back towards the start of its block. */
static uint64_t find_in_heap(const struct hotspot *jvm, uint64_t heap, uint64_t start,
			     uint64_t address)
{
	uint64_t map = hotspot_get(jvm, heap + hotspot_at(jvm, HEAP_SEGMENT_MAP), SPACE_START);
	uint64_t shift = hotspot_get(jvm, heap, HEAP_SEGMENT_SHIFT) % 64;
	uint64_t segment = (address - start) >> shift, hop = 1, block;

	for (int i = 0; i < MOST_HOPS && hop; i++) {
		hop = remote_number(jvm->vm.memory, map + segment, 1);
		if (hop == FREE_SEGMENT || hop > segment)
			return 0;
		segment -= hop;
	}
	block = start + (segment << shift);
	return !hop && hotspot_get(jvm, block, BLOCK_IS_USED) ? block + hotspot_at(jvm, BLOCK_BYTES)
							      : 0;
}

bool hotspot_find_blob(const struct hotspot *jvm, uint64_t address, uint64_t *blob)
{
	uint64_t heaps = hotspot_get(jvm, 0, CODE_HEAPS);
	uint64_t count = MIN(hotspot_get(jvm, heaps, LIST_LENGTH), MOST_HEAPS);

	for (uint64_t i = 0; i < count; i++) {
		uint64_t heap = remote_word(jvm->vm.memory,
					    hotspot_get(jvm, heaps, LIST_DATA) + i * sizeof(heap));
		uint64_t space = heap + hotspot_at(jvm, HEAP_MEMORY);
		uint64_t start = hotspot_get(jvm, space, SPACE_START);

		if (address >= start && address < hotspot_get(jvm, space, SPACE_END)) {
			*blob = find_in_heap(jvm, heap, start, address);
			return true;
		}
	}
	return false;
}

char *hotspot_blob_name(const struct hotspot *jvm, uint64_t blob)
{
	return remote_string(jvm->vm.memory, hotspot_get(jvm, blob, BLOB_NAME), MOST_NAME_BYTES);
}

uint64_t hotspot_code_start(const struct hotspot *jvm, uint64_t blob)
{
	return hotspot_get_address(jvm, blob, BLOB_CODE, blob);
}

bool hotspot_decode(const struct hotspot *jvm, uint64_t address, struct instruction *instruction)
{
	uint8_t code[ARCH_MAX_INSTRUCTION_BYTES];

	return remote_read(jvm->vm.memory, address, code, sizeof(code)) &&
	       arch_decode(code, sizeof(code), address, instruction);
}
