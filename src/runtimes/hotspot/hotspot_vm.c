/*
 * Finds a running JVM's layout from its flags and its list of threads, and reads Java objects by
 * it. The owner of a lock is found by asking of each thread whether it holds the monitor, or is the
 * synchronizer's exclusiveOwnerThread.
 */
#include "runtimes/hotspot/hotspot_vm.h"

#include "base/patterns.h"
#include "runtimes/hotspot/hotspot_code.h"
#include "runtimes/hotspot/hotspot_names.h"

#define MOST_THREADS 65536
#define MOST_NAME_LENGTH 256
#define MOST_FAST_LOCKS 64
#define FIRST_WITH_WEAK_MONITORS 16
#define COMPACT_CLASS_SHIFT 42

static uint64_t class_address(const struct hotspot *jvm, uint64_t header_bits)
{
	return header_bits ? jvm->class_base + (header_bits << jvm->class_shift) : 0;
}

uint64_t hotspot_class_of(const struct hotspot *jvm, uint64_t object)
{
	return class_address(
		jvm, hotspot_class(&jvm->vm.layout.hotspot, object, remote_word, jvm->vm.memory));
}

/* The address of an object's field, or 0. */
static uint64_t field_of(const struct hotspot *jvm, uint64_t object, const char *declarer,
			 const char *name)
{
	uint32_t offset = hotspot_field_offset(jvm, hotspot_class_of(jvm, object), declarer, name);

	return offset ? object + offset : 0;
}

static uint64_t follow(const struct hotspot *jvm, uint64_t object, const char *declarer,
		       const char *name)
{
	return hotspot_reference(&jvm->vm.layout.hotspot, field_of(jvm, object, declarer, name),
				 remote_word, jvm->vm.memory);
}

uint64_t hotspot_thread_object(const struct hotspot *jvm, uint64_t thread)
{
	const struct hotspot_layout *layout = &jvm->vm.layout.hotspot;

	return hotspot_root(layout, thread + layout->thread_object, layout->thread_has_handle,
			    remote_word, jvm->vm.memory);
}

GArray *hotspot_list_threads(const struct hotspot *jvm)
{
	GArray *threads = g_array_new(false, false, sizeof(uint64_t));
	uint64_t list = hotspot_get(jvm, 0, THREADS_LIST);

	if (list) {
		g_array_set_size(threads,
				 MIN(hotspot_get(jvm, list, THREADS_LENGTH), MOST_THREADS));
		remote_read(jvm->vm.memory, hotspot_get(jvm, list, THREADS_DATA), threads->data,
			    threads->len * sizeof(uint64_t));
		return threads;
	}
	for (uint64_t thread = hotspot_get(jvm, 0, THREADS_FIRST);
	     thread && threads->len < MOST_THREADS; thread = hotspot_get(jvm, thread, THREAD_NEXT))
		g_array_prepend_val(threads, thread);
	return threads;
}

static void describe_objects(struct hotspot *jvm, struct hotspot_layout *layout)
{
	bool is_compact = hotspot_flag(jvm, "UseCompactObjectHeaders", false);
	bool has_narrow_classes = hotspot_flag(jvm, "UseCompressedClassPointers", true);

	layout->has_narrow_references = hotspot_flag(jvm, "UseCompressedOops", true);
	layout->has_coloured_references = hotspot_has(jvm, ZGC_LOAD_SHIFT) &&
					  hotspot_flag(jvm, "UseZGC", false) &&
					  hotspot_flag(jvm, "ZGenerational", true);
	layout->reference_base = hotspot_get(jvm, 0, REFERENCE_BASE);
	layout->reference_shift = hotspot_get(jvm, 0, REFERENCE_SHIFT) % 64;
	layout->class_offset = is_compact ? 0 : sizeof(uint64_t);
	layout->class_shift = is_compact ? COMPACT_CLASS_SHIFT : 0;
	layout->class_bits = has_narrow_classes ? 32 : 64;
	jvm->class_base = has_narrow_classes ? hotspot_get(jvm, 0, CLASS_BASE) : 0;
	jvm->class_shift = has_narrow_classes ? hotspot_get(jvm, 0, CLASS_SHIFT) % 64 : 0;
	jvm->array_length_offset = sizeof(uint64_t) + (is_compact ? 0 : layout->class_bits / 8);
}

/*
 * The oldest thread is main or the reference handler. Both have the same C++ class as the program's
 * threads, so its vtable tells those from the JVM's own.
 */
static void find_layout(struct vm *vm)
{
	struct hotspot *jvm = (struct hotspot *)vm;
	struct hotspot_layout *layout = &vm->layout.hotspot;
	g_autoptr(GArray) threads = hotspot_is_known(jvm) ? hotspot_list_threads(jvm) : NULL;
	uint64_t thread = threads && threads->len ? g_array_index(threads, uint64_t, 0) : 0, object;

	if (!thread || !hotspot_get(jvm, thread, THREAD_OBJECT))
		return;
	*layout = (struct hotspot_layout){
		.thread_vtable = remote_word(vm->memory, thread),
		.thread_monitor = hotspot_at(jvm, THREAD_MONITOR),
		.thread_object = hotspot_at(jvm, THREAD_OBJECT),
		.monitor_object = hotspot_at(jvm, MONITOR_OBJECT),
		.thread_has_handle = jvm->members[THREAD_OBJECT].is_handle,
		.monitor_has_handle = jvm->version >= FIRST_WITH_WEAK_MONITORS,
	};
	describe_objects(jvm, layout);
	/* Under ZGC, the object of a thread that has long been idle may have been left behind. */
	for (guint i = 0; i < threads->len && !layout->object_blocker; i++) {
		object = hotspot_thread_object(jvm, g_array_index(threads, uint64_t, i));
		layout->object_blocker = hotspot_field_offset(jvm, hotspot_class_of(jvm, object),
							      "java.lang.Thread", "parkBlocker");
	}
	if (layout->object_blocker &&
	    vm_find_slot(
		    vm,
		    hotspot_get(jvm, hotspot_get(jvm, thread, THREAD_OS_THREAD), OS_THREAD_POINTER),
		    thread))
		vm->layout.kind = VM_HOTSPOT;
	else if (vm_fails_for_good(vm))
		hotspot_give_up(jvm);
}

/* Its bytes are Latin-1 or, with a coder of 1, UTF-16. */
static char *read_string(const struct hotspot *jvm, uint64_t string)
{
	struct remote *memory = jvm->vm.memory;
	uint64_t array = follow(jvm, string, "java.lang.String", "value");
	bool is_wide = remote_number(memory, field_of(jvm, string, "java.lang.String", "coder"), 1);
	uint64_t size_bytes =
		remote_number(memory, array + jvm->array_length_offset, sizeof(uint32_t));
	uint64_t data = array + jvm->array_length_offset + sizeof(uint32_t);
	g_autofree char *class = hotspot_class_name(jvm, hotspot_class_of(jvm, array));
	gunichar2 units[MOST_NAME_LENGTH];
	uint64_t length = MIN(size_bytes >> is_wide, G_N_ELEMENTS(units));

	if (g_strcmp0(class, "[B") || !length)
		return NULL;
	if (jvm->version < FIRST_WITH_PACKED_ARRAYS)
		data += data % sizeof(uint64_t);
	for (uint64_t i = 0; i < length; i++)
		units[i] = remote_number(memory, data + (i << is_wide), 1 + is_wide);
	return g_utf16_to_utf8(units, (glong)length, NULL, NULL, NULL);
}

static char *name_thread(struct vm *vm, uint64_t thread)
{
	struct hotspot *jvm = (struct hotspot *)vm;

	return read_string(
		jvm, follow(jvm, hotspot_thread_object(jvm, thread), "java.lang.Thread", "name"));
}

static void destroy(struct vm *vm)
{
	struct hotspot *jvm = (struct hotspot *)vm;

	g_clear_pointer(&jvm->codes, g_hash_table_unref);
	g_clear_pointer(&jvm->methods, g_hash_table_unref);
	g_free(jvm);
}

static struct vm *open_vm(struct space *space)
{
	uint64_t table = space_find_export_of(space, "libjvm.so", "gHotSpotVMStructs");
	struct hotspot *jvm = table ? g_new0(struct hotspot, 1) : NULL;

	if (!jvm)
		return NULL;
	jvm->table = table;
	return &jvm->vm;
}

const struct vm_reader hotspot_reader = {
	.kind = VM_HOTSPOT,
	.open = open_vm,
	.destroy = destroy,
	.find_layout = find_layout,
	.explain_code = hotspot_explain_code,
	.name_code = hotspot_name_code,
	.name_thread = name_thread,
};

struct hotspot *hotspot_of(struct space *space)
{
	struct vm *vm = vm_of(space, VM_NOW);

	return vm && vm->reader == &hotspot_reader && vm_layout(vm) ? (struct hotspot *)vm : NULL;
}

/* A static synchronized method locks the object that stands for its class. */
static char *name_of_mirrored(const struct hotspot *jvm, uint64_t object, uint64_t class)
{
	uint64_t field = object + hotspot_get(jvm, 0, MIRROR_CLASS_OFFSET);
	g_autofree char *name = hotspot_class_name(jvm, remote_word(jvm->vm.memory, field));
	const char *dot = name ? strrchr(name, '.') : NULL;

	if (!name || hotspot_class_of(jvm, object) != class)
		return g_strdup("Class");
	return g_strconcat(dot ? dot + 1 : name, ".class", NULL);
}

char *hotspot_name_lock(const struct hotspot *jvm, uint64_t object, uint64_t class)
{
	g_autofree char *name = hotspot_class_name(jvm, class);
	const char *dot = name ? strrchr(name, '.') : NULL;

	if (!name)
		return NULL;
	if (!strcmp(name, "java.lang.Class"))
		return name_of_mirrored(jvm, object, class);
	/* A lock's threads park on its inner synchronizer. */
	if (patterns_match("*$Sync *$FairSync *$NonfairSync", name))
		*strrchr(name, '$') = '\0';
	return g_strdup(dot ? dot + 1 : name);
}

char *hotspot_name_object(const struct announced_lock *lock)
{
	const struct hotspot *jvm = hotspot_of(lock->space);

	return jvm ? hotspot_name_lock(jvm, lock->address, class_address(jvm, lock->class)) : NULL;
}

static bool is_on_stack(const struct hotspot *jvm, uint64_t thread, uint64_t address)
{
	return hotspot_get(jvm, thread, THREAD_STACK_TOP) - address <=
	       hotspot_get(jvm, thread, THREAD_STACK_BYTES);
}

static bool has_fast_lock(const struct hotspot *jvm, uint64_t thread, uint64_t object)
{
	uint64_t stack = thread + hotspot_at(jvm, THREAD_LOCK_STACK);
	uint64_t end = thread + hotspot_get(jvm, stack, LOCK_STACK_END);
	uint64_t at = stack + hotspot_at(jvm, LOCK_STACK_START);

	for (int i = 0; i < MOST_FAST_LOCKS && at < end; i++, at += sizeof(object))
		if (remote_word(jvm->vm.memory, at) == object)
			return true;
	return false;
}

/* An owner is a thread, its id from 24, or where on its stack it took the lock. */
bool hotspot_owns_monitor(const struct hotspot *jvm, uint64_t thread, uint64_t monitor,
			  uint64_t object)
{
	uint64_t owner = hotspot_get(jvm, monitor, MONITOR_OWNER);

	if (owner == ANONYMOUS_OWNER)
		return has_fast_lock(jvm, thread, object) ||
		       is_on_stack(jvm, thread, hotspot_get(jvm, monitor, MONITOR_STACK_LOCKER));
	if (hotspot_has(jvm, THREAD_OWNER_ID))
		return owner && owner == hotspot_get(jvm, thread, THREAD_OWNER_ID);
	return owner == thread || is_on_stack(jvm, thread, owner);
}

struct owner hotspot_find_owner(const struct announced_lock *lock,
				const struct thread_snapshot *waiter)
{
	const struct hotspot *jvm = hotspot_of(lock->space);
	uint64_t self = jvm ? vm_thread_state(&jvm->vm.layout, waiter->thread_pointer, remote_word,
					      jvm->vm.memory)
			    : 0;
	g_autoptr(GArray) threads = NULL;
	struct awaited awaited;
	uint64_t monitor, holder;

	if (!self)
		return (struct owner){ 0 };
	hotspot_awaited(&jvm->vm.layout.hotspot, self, &awaited, remote_word, jvm->vm.memory);
	if (awaited.class != lock->class || awaited.hint != lock->hint)
		return (struct owner){ 0 };
	monitor = hotspot_get(jvm, self, THREAD_MONITOR);
	holder = follow(jvm, awaited.address,
			"java.util.concurrent.locks.AbstractOwnableSynchronizer",
			"exclusiveOwnerThread");
	threads = hotspot_list_threads(jvm);
	for (guint i = 0; i < threads->len; i++) {
		uint64_t thread = g_array_index(threads, uint64_t, i);

		/* By now the waiter may have got the lock itself. */
		if (thread != self &&
		    (monitor ? hotspot_owns_monitor(jvm, thread, monitor, awaited.address)
			     : holder && holder == hotspot_thread_object(jvm, thread)))
			return (struct owner){
				.tid = hotspot_get(jvm, hotspot_get(jvm, thread, THREAD_OS_THREAD),
						   OS_THREAD_ID)
			};
	}
	return (struct owner){ 0 };
}
