/*
 * A static field lies in its class's mirror, the java.lang.Class. VirtualThread is found among the
 * subclasses of Thread. The other classes are found in the boot loader's list, which has the newest
 * first, and is long, so it is searched only once virtual threads are in use.
 */
#include "runtimes/hotspot/hotspot_statics.h"

#include "runtimes/hotspot/hotspot_names.h"
#include "runtimes/hotspot/hotspot_vm.h"

#define MOST_CLASSES 65536
#define MOST_RELATIVES 4096
#define MOST_THREADS_TRIED 8
#define SUSPENDED_FLAG 0x100

#define VIRTUAL_THREAD "java.lang.VirtualThread"
#define CONTAINERS "jdk.internal.vm.ThreadContainers"
#define POLLER "sun.nio.ch.Poller"

static const struct {
	const char *class;
	const char *name;
} wanted[STATIC_COUNT] = {
	[STATIC_SCHEDULER] = { VIRTUAL_THREAD, "DEFAULT_SCHEDULER" },
	[STATIC_ROOT_CONTAINER] = { CONTAINERS, "ROOT_CONTAINER" },
	[STATIC_CONTAINERS] = { CONTAINERS, "CONTAINER_REGISTRY" },
	[STATIC_ROOT_THREADS] = { CONTAINERS "$RootContainer$TrackingRootContainer", "VTHREADS" },
	[STATIC_POLLERS] = { POLLER, "POLLERS" },
	[STATIC_READ_POLLERS] = { POLLER, "READ_POLLERS" },
	[STATIC_WRITE_POLLERS] = { POLLER, "WRITE_POLLERS" },
};

/* Their numbers have changed even within 21, so they are read from VirtualThread's constants. */
static const struct {
	const char *name;
	enum virtual_state state;
} state_names[] = {
	{ "STARTED", VIRTUAL_READY },	   { "RUNNABLE", VIRTUAL_READY },
	{ "UNPARKED", VIRTUAL_READY },	   { "YIELDED", VIRTUAL_READY },
	{ "UNBLOCKED", VIRTUAL_READY },	   { "RUNNING", VIRTUAL_MOUNTED },
	{ "PARKING", VIRTUAL_MOUNTED },	   { "TIMED_PARKING", VIRTUAL_MOUNTED },
	{ "YIELDING", VIRTUAL_MOUNTED },   { "BLOCKING", VIRTUAL_MOUNTED },
	{ "WAITING", VIRTUAL_MOUNTED },	   { "TIMED_WAITING", VIRTUAL_MOUNTED },
	{ "PARKED", VIRTUAL_PARKED },	   { "TIMED_PARKED", VIRTUAL_PARKED },
	{ "PINNED", VIRTUAL_PINNED },	   { "TIMED_PINNED", VIRTUAL_PINNED },
	{ "BLOCKED", VIRTUAL_BLOCKED },	   { "WAIT", VIRTUAL_WAITING },
	{ "TIMED_WAIT", VIRTUAL_WAITING },
};

/* Follows `link` from `class` to the class of that name, and returns it or 0. */
static uint64_t find_relative(const struct hotspot *jvm, uint64_t class, enum hotspot_field link,
			      const char *wanted_name)
{
	for (int i = 0; class && i < MOST_RELATIVES; i++, class = hotspot_get(jvm, class, link)) {
		g_autofree char *name = hotspot_class_name(jvm, class);

		if (!g_strcmp0(name, wanted_name))
			return class;
	}
	return 0;
}

static uint64_t find_subclass(const struct hotspot *jvm, uint64_t class, const char *name)
{
	return find_relative(jvm, hotspot_get(jvm, class, CLASS_FIRST_SUBCLASS), CLASS_NEXT_SIBLING,
			     name);
}

static uint64_t find_virtual_class(const struct hotspot *jvm)
{
	g_autoptr(GArray) threads = hotspot_list_threads(jvm);
	uint64_t class = 0;

	for (guint i = 0; i < MIN(threads->len, MOST_THREADS_TRIED) && !class; i++)
		class = find_relative(
			jvm,
			hotspot_class_of(jvm, hotspot_thread_object(jvm, java_item(threads, i))),
			CLASS_SUPER, "java.lang.Thread");
	return find_subclass(jvm, find_subclass(jvm, class, "java.lang.BaseVirtualThread"),
			     VIRTUAL_THREAD);
}

static uint64_t mirror_of(const struct hotspot *jvm, uint64_t class)
{
	return hotspot_root(&jvm->vm.layout.hotspot, class + hotspot_at(jvm, CLASS_MIRROR), true,
			    remote_word, jvm->vm.memory);
}

static void note_class(struct java_statics *statics, const struct hotspot *jvm, uint64_t class)
{
	g_autofree char *name = hotspot_class_name(jvm, class);

	for (int i = 0; i < STATIC_COUNT; i++) {
		if (g_strcmp0(name, wanted[i].class))
			continue;
		statics->places[i].class = class;
		statics->places[i].offset = hotspot_field_offset(jvm, class, name, wanted[i].name);
	}
}

bool java_statics_are_in_use(struct java_statics *statics, struct java_heap *heap)
{
	if (!statics->places[STATIC_SCHEDULER].offset) {
		struct hotspot jvm = java_heap_lasting(heap);

		statics->virtual_class = find_virtual_class(&jvm);
		note_class(statics, &jvm, statics->virtual_class);
	}
	return java_static(statics, heap, STATIC_SCHEDULER);
}

/* Returns whether the JDK has the state that most virtual threads are in. */
static bool read_states(struct java_statics *statics, const struct hotspot *jvm)
{
	uint64_t mirror = mirror_of(jvm, statics->virtual_class);
	bool can_park = false;

	memset(statics->states, 0, sizeof(statics->states));
	for (size_t i = 0; i < G_N_ELEMENTS(state_names); i++) {
		uint32_t offset = hotspot_field_offset(jvm, statics->virtual_class, VIRTUAL_THREAD,
						       state_names[i].name);
		uint32_t number = remote_number(jvm->vm.memory, mirror + offset, sizeof(number));

		if (!offset)
			continue;
		if (!number || number >= MOST_VIRTUAL_STATES || statics->states[number])
			return false;
		statics->states[number] = state_names[i].state;
		can_park |= state_names[i].state == VIRTUAL_PARKED;
	}
	return can_park;
}

bool java_statics_update(struct java_statics *statics, struct java_heap *heap)
{
	struct hotspot jvm = java_heap_lasting(heap);
	uint64_t loader = hotspot_get(heap->jvm, statics->virtual_class, CLASS_LOADER);
	uint64_t newest = hotspot_get(heap->jvm, loader, LOADER_CLASSES), class = newest;

	for (int i = 0; class && class != statics->newest_class && i < MOST_CLASSES; i++) {
		note_class(statics, &jvm, class);
		class = hotspot_get(&jvm, class, CLASS_NEXT_LOADED);
	}
	if (newest && !remote_is_spent(jvm.vm.memory))
		statics->newest_class = newest;
	if (!statics->has_states)
		statics->has_states = read_states(statics, &jvm);
	return statics->has_states && statics->places[STATIC_CONTAINERS].offset;
}

uint64_t java_static(const struct java_statics *statics, struct java_heap *heap,
		     enum java_static field)
{
	uint32_t offset = statics->places[field].offset;
	uint64_t mirror = offset ? mirror_of(heap->jvm, statics->places[field].class) : 0;

	return mirror ? java_reference_at(heap, mirror + offset) : 0;
}

enum virtual_state java_virtual_state(const struct java_statics *statics, struct java_heap *heap,
				      uint64_t thread)
{
	uint64_t number = java_number(heap, thread, JAVA_VIRTUAL_STATE) & ~SUSPENDED_FLAG;

	return number < MOST_VIRTUAL_STATES ? statics->states[number] : VIRTUAL_ABSENT;
}
