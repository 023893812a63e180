/*
 * A field is looked up in the class that its object's header names, and the offset is kept with
 * that class. So each read checks the object's type too: a reference that the collector has just
 * left behind leads to no field.
 */
#include "runtimes/hotspot/hotspot_heap.h"

#include "base/patterns.h"
#include "runtimes/hotspot/hotspot_names.h"
#include "runtimes/hotspot/hotspot_vm.h"

#define MOST_CLASSES 8192
#define MOST_BIN_NODES 64
#define MOVED_BIN_HASH (-1)
#define TREE_BIN_HASH (-2)
#define ELEMENTS_PER_READ 512

#define CONCURRENT "java.util.concurrent."
#define INTERNAL "jdk.internal.vm."
#define REFERENCE 0

static const struct {
	const char *declarer;
	const char *name;
	uint8_t size_bytes;
} fields[JAVA_FIELD_COUNT] = {
	[JAVA_THREAD_ID] = { "java.lang.Thread", "tid", 8 },
	[JAVA_THREAD_BLOCKER] = { "java.lang.Thread", "parkBlocker", REFERENCE },
	[JAVA_THREAD_SCOPES] = { "java.lang.Thread", "headStackableScopes", REFERENCE },
	[JAVA_VIRTUAL_STATE] = { "java.lang.VirtualThread", "state", 4 },
	[JAVA_VIRTUAL_CONTINUATION] = { "java.lang.VirtualThread", "cont", REFERENCE },
	[JAVA_VIRTUAL_TERMINATION] = { "java.lang.VirtualThread", "termination", REFERENCE },
	[JAVA_VIRTUAL_WAITER] = { "java.lang.VirtualThread", "objectWaiter", 8 },
	[JAVA_CONTINUATION_CHUNK] = { INTERNAL "Continuation", "tail", REFERENCE },
	[JAVA_CHUNK_PARENT] = { INTERNAL "StackChunk", "parent", REFERENCE },
	[JAVA_CHUNK_SP] = { INTERNAL "StackChunk", "sp", 4 },
	[JAVA_CHUNK_BOTTOM] = { INTERNAL "StackChunk", "bottom", 4 },
	[JAVA_CHUNK_FLAGS] = { INTERNAL "StackChunk", "flags", 1 },
	[JAVA_CHUNK_LOCKS] = { INTERNAL "StackChunk", "lockStackSize", 1 },
	[JAVA_SYNCHRONIZER_OWNER] = { CONCURRENT "locks.AbstractOwnableSynchronizer",
				      "exclusiveOwnerThread", REFERENCE },
	[JAVA_LATCH_SYNCHRONIZER] = { CONCURRENT "CountDownLatch", "sync", REFERENCE },
	[JAVA_FUTURE_RUNNER] = { CONCURRENT "FutureTask", "runner", REFERENCE },
	[JAVA_POOL_PARALLELISM] = { CONCURRENT "ForkJoinPool", "parallelism", 4 },
	[JAVA_REFERENT] = { "java.lang.ref.Reference", "referent", REFERENCE },
	[JAVA_SET_MAP] = { CONCURRENT "ConcurrentHashMap$CollectionView", "map", REFERENCE },
	[JAVA_MAP_TABLE] = { CONCURRENT "ConcurrentHashMap", "table", REFERENCE },
	[JAVA_NODE_HASH] = { CONCURRENT "ConcurrentHashMap$Node", "hash", 4 },
	[JAVA_NODE_KEY] = { CONCURRENT "ConcurrentHashMap$Node", "key", REFERENCE },
	[JAVA_NODE_VALUE] = { CONCURRENT "ConcurrentHashMap$Node", "val", REFERENCE },
	[JAVA_NODE_NEXT] = { CONCURRENT "ConcurrentHashMap$Node", "next", REFERENCE },
	[JAVA_TREE_FIRST] = { CONCURRENT "ConcurrentHashMap$TreeBin", "first", REFERENCE },
	[JAVA_EXECUTOR_THREADS] = { CONCURRENT "ThreadPerTaskExecutor", "threads", REFERENCE },
	[JAVA_CONTAINER_THREADS] = { INTERNAL "SharedThreadContainer", "virtualThreads",
				     REFERENCE },
	[JAVA_SCOPE_PREVIOUS] = { INTERNAL "StackableScope", "previous", REFERENCE },
	[JAVA_SCOPE_FLOCK] = { "jdk.internal.misc.ThreadFlock$ThreadContainerImpl", "flock",
			       REFERENCE },
	[JAVA_FLOCK_THREADS] = { "jdk.internal.misc.ThreadFlock", "threads", REFERENCE },
	[JAVA_POLLERS_READ] = { "sun.nio.ch.Poller$Pollers", "readPollers", REFERENCE },
	[JAVA_POLLERS_WRITE] = { "sun.nio.ch.Poller$Pollers", "writePollers", REFERENCE },
	[JAVA_POLLER_MAP] = { "sun.nio.ch.Poller", "map", REFERENCE },
};

struct java_class {
	uint64_t address;
	const char *name;
	const char *noun;
	/* The JDK's classes are never unloaded. Another's address may be used again. */
	bool is_permanent;
	uint64_t symbol;
	uint32_t checked_round;
	bool has_looked[JAVA_FIELD_COUNT];
	uint32_t offsets[JAVA_FIELD_COUNT];
};

struct java_heap java_heap_create(struct hotspot *jvm)
{
	return (struct java_heap){ .jvm = jvm,
				   .classes = g_hash_table_new_full(NULL, NULL, NULL, g_free) };
}

void java_heap_clear(struct java_heap *heap)
{
	g_hash_table_unref(heap->classes);
}

void java_heap_begin(struct java_heap *heap, struct remote *memory)
{
	heap->lasting_memory = heap->jvm->vm.memory;
	heap->jvm->vm.memory = memory;
	heap->round++;
}

void java_heap_end(struct java_heap *heap)
{
	heap->jvm->vm.memory = heap->lasting_memory;
}

struct hotspot java_heap_lasting(const struct java_heap *heap)
{
	struct hotspot jvm = *heap->jvm;

	jvm.vm.memory = heap->lasting_memory;
	return jvm;
}

static const char *keep_text(struct java_heap *heap, const char *text)
{
	return text ? vm_keep_frame(&heap->jvm->vm, (struct frame){ .function = text })->function
		    : NULL;
}

static struct java_class *read_class(struct java_heap *heap, uint64_t address)
{
	struct hotspot jvm = java_heap_lasting(heap);
	g_autofree char *name = hotspot_class_name(&jvm, address);
	struct java_class *class = name ? g_new0(struct java_class, 1) : NULL;

	if (!class)
		return NULL;
	class->address = address;
	class->name = keep_text(heap, name);
	class->is_permanent = patterns_match("java.* jdk.internal.* sun.nio.*", name);
	class->symbol = hotspot_get(&jvm, address, CLASS_NAME);
	if (g_hash_table_size(heap->classes) >= MOST_CLASSES)
		g_hash_table_remove_all(heap->classes);
	g_hash_table_insert(heap->classes, GSIZE_TO_POINTER(address), class);
	return class;
}

static struct java_class *class_of(struct java_heap *heap, uint64_t object)
{
	uint64_t address = object ? hotspot_class_of(heap->jvm, object) : 0;
	struct java_class *class = g_hash_table_lookup(heap->classes, GSIZE_TO_POINTER(address));

	if (!address)
		return NULL;
	if (!class || (!class->is_permanent && class->checked_round != heap->round &&
		       class->symbol != hotspot_get(heap->jvm, address, CLASS_NAME)))
		class = read_class(heap, address);
	if (class)
		class->checked_round = heap->round;
	return class;
}

uint64_t java_field_address(struct java_heap *heap, uint64_t object, enum java_field field)
{
	struct java_class *class = class_of(heap, object);

	if (class && !class->has_looked[field]) {
		struct hotspot jvm = java_heap_lasting(heap);

		class->offsets[field] = hotspot_field_offset(
			&jvm, class->address, fields[field].declarer, fields[field].name);
		class->has_looked[field] = !remote_is_spent(heap->lasting_memory);
	}
	return class && class->offsets[field] ? object + class->offsets[field] : 0;
}

uint64_t java_number(struct java_heap *heap, uint64_t object, enum java_field field)
{
	return remote_number(heap->jvm->vm.memory, java_field_address(heap, object, field),
			     fields[field].size_bytes);
}

uint64_t java_reference_at(const struct java_heap *heap, uint64_t address)
{
	const struct vm *vm = &heap->jvm->vm;

	return address ? hotspot_reference(&vm->layout.hotspot, address, remote_word, vm->memory)
		       : 0;
}

uint64_t java_follow(struct java_heap *heap, uint64_t object, enum java_field field)
{
	return java_reference_at(heap, java_field_address(heap, object, field));
}

const char *java_class_name(struct java_heap *heap, uint64_t object)
{
	const struct java_class *class = class_of(heap, object);

	return class ? class->name : NULL;
}

const char *java_lock_noun(struct java_heap *heap, uint64_t object)
{
	struct java_class *class = class_of(heap, object);

	/* A Class is named after the class that it stands for. */
	if (class && (!class->noun || !strcmp(class->name, "java.lang.Class"))) {
		struct hotspot jvm = java_heap_lasting(heap);
		g_autofree char *noun = hotspot_name_lock(&jvm, object, class->address);

		class->noun = keep_text(heap, noun);
	}
	return class ? class->noun : NULL;
}

/* A rule_reader for memory that is already here. */
static __u64 copied_word(void *memory, __u64 offset)
{
	__u64 word;

	memcpy(&word, (char *)memory + offset, sizeof(word));
	return word;
}

void java_list_array(struct java_heap *heap, uint64_t array, uint32_t most, GArray *elements)
{
	const struct hotspot *jvm = heap->jvm;
	const struct hotspot_layout *layout = &jvm->vm.layout.hotspot;
	uint64_t width = layout->has_narrow_references ? sizeof(uint32_t) : sizeof(uint64_t);
	uint64_t data = array + jvm->array_length_offset + sizeof(uint32_t);
	uint64_t length, copy[ELEMENTS_PER_READ + 1] = { 0 };

	if (!patterns_match("[L*", java_class_name(heap, array)))
		return;
	length = remote_number(jvm->vm.memory, array + jvm->array_length_offset, sizeof(uint32_t));
	length = MIN(length, most);
	data += data % (jvm->version < FIRST_WITH_PACKED_ARRAYS ? sizeof(uint64_t) : width);
	for (uint64_t done = 0; done < length; done += ELEMENTS_PER_READ) {
		uint64_t size_bytes = MIN(length - done, ELEMENTS_PER_READ) * width;

		if (!remote_read(jvm->vm.memory, data + done * width, copy, size_bytes))
			return;
		for (uint64_t at = 0; at < size_bytes; at += width) {
			uint64_t element = hotspot_reference(layout, at, copied_word, copy);

			if (element)
				g_array_append_val(elements, element);
		}
	}
}

void java_list_bins(struct java_heap *heap, uint64_t map, uint32_t most, GArray *bins)
{
	java_list_array(heap, java_follow(heap, map, JAVA_MAP_TABLE), most, bins);
}

bool java_list_nodes(struct java_heap *heap, uint64_t bin, GArray *nodes)
{
	int32_t hash = (int32_t)java_number(heap, bin, JAVA_NODE_HASH);
	uint64_t node = hash == TREE_BIN_HASH ? java_follow(heap, bin, JAVA_TREE_FIRST) : bin;

	if (hash == MOVED_BIN_HASH)
		return false;
	for (int i = 0; node && i < MOST_BIN_NODES; i++) {
		g_array_append_val(nodes, node);
		node = java_follow(heap, node, JAVA_NODE_NEXT);
	}
	return true;
}
