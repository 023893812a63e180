/*
 * A virtual thread's state says whether it waits, its stack for what sort of thing, and its
 * parkBlocker or monitor for which. These lie apart, and are read at different moments. If they
 * disagree, the thread has run meanwhile, and is read again.
 */
#include "runtimes/hotspot/hotspot_reading.h"

#include "base/patterns.h"
#include "runtimes/hotspot/hotspot_containers.h"
#include "runtimes/hotspot/hotspot_vm.h"
#include "runtimes/hotspot/hotspot_waits.h"

#define MOST_REFRESHES 64
#define READS_PER_REFRESH 200000
/* The JVM does not list the members of ObjectWaiter. These are the same in 24 and 25. */
#define WAITER_THREAD 24
#define WAITER_MONITOR 32

static void note(GHashTable *table, uint64_t key, uint64_t value)
{
	if (key)
		g_hash_table_insert(table, GSIZE_TO_POINTER(key), GSIZE_TO_POINTER(value));
}

static uint64_t follow_handle(const struct hotspot *jvm, uint64_t handle)
{
	return hotspot_root(&jvm->vm.layout.hotspot, handle, true, remote_word, jvm->vm.memory);
}

uint64_t reading_current_thread(const struct reading *reading, uint64_t thread)
{
	return follow_handle(reading->jvm, thread + hotspot_at(reading->jvm, THREAD_MOUNTED));
}

uint64_t reading_tid_of(const struct reading *reading, uint64_t thread)
{
	return hotspot_get(reading->jvm, hotspot_get(reading->jvm, thread, THREAD_OS_THREAD),
			   OS_THREAD_ID);
}

struct reading reading_create(struct virtual_reader *reader, struct task_list *list)
{
	struct reading reading = {
		.reader = reader,
		.heap = &reader->heap,
		.jvm = reader->heap.jvm,
		.list = list,
		.threads = g_array_new(false, false, sizeof(struct virtual_thread)),
		.platform = hotspot_list_threads(reader->heap.jvm),
		.by_object = g_hash_table_new(NULL, NULL),
		.listed = g_hash_table_new(NULL, NULL),
		.by_latch = g_hash_table_new(NULL, NULL),
		.by_fast_lock = g_hash_table_new(NULL, NULL),
		.refreshes_left = MOST_REFRESHES,
	};

	/* These come first, as a long list may spend the memory. */
	reading.scheduler = java_static(&reader->statics, reading.heap, STATIC_SCHEDULER);
	reading.parallelism = java_number(reading.heap, reading.scheduler, JAVA_POOL_PARALLELISM);
	for (guint i = 0; i < reading.platform->len; i++) {
		uint64_t thread = java_item(reading.platform, i);

		note(reading.by_object, reading_current_thread(&reading, thread), thread);
	}
	return reading;
}

void reading_clear(struct reading *reading)
{
	g_array_unref(reading->threads);
	g_array_unref(reading->platform);
	g_hash_table_unref(reading->by_object);
	g_hash_table_unref(reading->listed);
	g_hash_table_unref(reading->by_latch);
	g_hash_table_unref(reading->by_fast_lock);
	g_clear_pointer(&reading->descriptors, g_hash_table_unref);
}

void reading_end_refresh(struct reading *reading)
{
	if (reading->jvm->vm.memory != reading->list->memory)
		remote_destroy(reading->jvm->vm.memory);
	reading->jvm->vm.memory = reading->list->memory;
}

bool reading_refresh(struct reading *reading)
{
	if (!reading->refreshes_left)
		return false;
	reading->refreshes_left--;
	reading_end_refresh(reading);
	reading->jvm->vm.memory = space_open_memory(reading->list->space);
	remote_allow(reading->jvm->vm.memory, READS_PER_REFRESH);
	return true;
}

/* From 24, an unmounted thread's place in a monitor's queue names both. */
static uint64_t monitor_of_unmounted(struct reading *reading, uint64_t thread)
{
	uint64_t waiter = java_number(reading->heap, thread, JAVA_VIRTUAL_WAITER);

	return waiter && follow_handle(reading->jvm, waiter + WAITER_THREAD) == thread
		       ? remote_word(reading->jvm->vm.memory, waiter + WAITER_MONITOR)
		       : 0;
}

static uint64_t object_of_monitor(const struct hotspot *jvm, uint64_t monitor)
{
	return monitor ? follow_handle(jvm, monitor + hotspot_at(jvm, MONITOR_OBJECT)) : 0;
}

static void set_lock(struct reading *reading, struct task *task, const struct lock_kind *kind)
{
	task->wait = TASK_LOCK;
	task->kind = kind;
	task->noun = java_lock_noun(reading->heap, task->resource);
}

static void describe_park(struct reading *reading, uint64_t thread, struct task *task)
{
	const struct java_wait *wait = java_wait_of(task->stack);
	struct java_heap *heap = reading->heap;

	task->wait = wait->wait;
	task->has_timeout = wait->has_timeout;
	task->resource = java_follow(heap, thread, JAVA_THREAD_BLOCKER);
	/* A program may build a lock of its own on the queue, which then has an owner. */
	if (task->wait == TASK_LOCK ||
	    (task->wait == TASK_OTHER && wait->is_in_synchronizer &&
	     java_follow(heap, task->resource, JAVA_SYNCHRONIZER_OWNER))) {
		set_lock(reading, task, &hotspot_lock_kind);
		task->is_reader = wait->is_reader;
	} else if (task->wait == TASK_READ || task->wait == TASK_WRITE) {
		if (!reading->descriptors)
			reading->descriptors =
				containers_map_descriptors(&reading->reader->statics, heap);
		task->fd_plus_one = reading_look_up(reading->descriptors, thread);
	}
}

/* A thread that runs has taken its innermost frames out of the heap, and has left the rest. */
static bool fits_state(struct reading *reading, uint64_t thread, enum virtual_state state,
		       const struct task_stack *stack)
{
	if (chunk_walker_is_preempted(&reading->reader->walker, thread))
		return state != VIRTUAL_PARKED;
	return (state == VIRTUAL_PARKED || state == VIRTUAL_READY) &&
	       patterns_match("jdk.internal.vm.Continuation.*ield*",
			      g_array_index(stack->frames, struct frame, 0).function);
}

static uint64_t carrier_of(const struct reading *reading, uint64_t thread)
{
	uint64_t carrier = reading_look_up(reading->by_object, thread);

	return carrier && reading_current_thread(reading, carrier) == thread ? carrier : 0;
}

bool reading_describe(struct reading *reading, struct virtual_thread *thread, struct task *task)
{
	const struct hotspot *jvm = reading->jvm;
	uint64_t object = thread->object, awaits_notice = 0;
	enum virtual_state state =
		java_virtual_state(&reading->reader->statics, reading->heap, object);
	bool is_mounted = state == VIRTUAL_MOUNTED || state == VIRTUAL_PINNED;
	uint64_t carrier = is_mounted ? carrier_of(reading, object) : 0;

	*thread = (struct virtual_thread){ .object = object };
	*task = (struct task){ .id = java_number(reading->heap, object, JAVA_THREAD_ID),
			       .wait = is_mounted ? TASK_RUNS : TASK_READY };
	if (carrier) {
		task->thread = reading_tid_of(reading, carrier);
		thread->monitor = hotspot_get(jvm, carrier, THREAD_MONITOR);
		awaits_notice = hotspot_get(jvm, carrier, THREAD_WAITING_MONITOR);
		/* For Object.wait, the scheduler starts a spare carrier. */
		thread->keeps_carrier = state == VIRTUAL_PINNED || thread->monitor;
	} else if (state == VIRTUAL_BLOCKED) {
		thread->monitor = monitor_of_unmounted(reading, object);
	} else if (state == VIRTUAL_WAITING) {
		awaits_notice = monitor_of_unmounted(reading, object);
	}
	if (state == VIRTUAL_ABSENT || (is_mounted && !thread->keeps_carrier && !awaits_notice))
		return state != VIRTUAL_ABSENT;
	chunk_walker_read_stack(&reading->reader->walker, reading->list, object, carrier, task);
	if (task->stack && !carrier && !fits_state(reading, object, state, task->stack))
		task->stack = NULL;
	/* One that has never run has no stack. */
	if (!task->stack)
		return state == VIRTUAL_READY;
	if (thread->monitor || state == VIRTUAL_BLOCKED) {
		task->resource = object_of_monitor(jvm, thread->monitor);
		set_lock(reading, task, &hotspot_monitor_kind);
		/* Its frames may be just the same in its next wait, but then the owner is not. */
		task->mark = hash_mix(task->mark, hotspot_get(jvm, thread->monitor, MONITOR_OWNER));
	} else if (state != VIRTUAL_READY) {
		describe_park(reading, object, task);
	}
	if (awaits_notice && !thread->monitor)
		task->resource = object_of_monitor(jvm, awaits_notice);
	return (task->wait != TASK_LOCK || task->noun) && !remote_is_spent(jvm->vm.memory);
}

bool reading_append(struct reading *reading, const struct virtual_thread *thread,
		    const struct task *task, bool is_extra)
{
	if (reading->threads->len >= MOST_VIRTUAL_THREADS)
		return false;
	/* A pinned carrier's own wait for the lock is already counted, and more exactly. */
	if (is_extra || (task->wait == TASK_LOCK && task->thread))
		task_list_add_extra(reading->list, task);
	else
		task_list_add(reading->list, task);
	g_array_append_vals(reading->threads, thread, 1);
	note(reading->listed, task->id, reading->threads->len);
	return true;
}

static void note_what_others_await(struct reading *reading, uint64_t object,
				   const struct task *task)
{
	struct java_heap *heap = reading->heap;
	uint64_t latch = java_follow(heap, object, JAVA_VIRTUAL_TERMINATION);
	g_autoptr(GArray) locks = java_new_list();

	note(reading->by_latch, java_follow(heap, latch, JAVA_LATCH_SYNCHRONIZER), task->id);
	if (task->stack && !task->thread)
		chunk_walker_list_locks(&reading->reader->walker, object, locks);
	for (guint i = 0; i < locks->len; i++)
		note(reading->by_fast_lock, java_item(locks, i), object);
}

uint64_t reading_add_thread(struct reading *reading, uint64_t object, bool is_extra)
{
	struct task task = { .id = java_number(reading->heap, object, JAVA_THREAD_ID) };
	struct virtual_thread thread = { .object = object };
	bool is_added;

	if (!task.id || reading_look_up(reading->listed, task.id))
		return task.id;
	if (!reading_is_virtual(reading, object))
		return 0;
	is_added = (reading_describe(reading, &thread, &task) ||
		    (reading_refresh(reading) && reading_describe(reading, &thread, &task))) &&
		   task.id && !(task.stack && java_wait_of(task.stack)->is_jdks_own) &&
		   reading_append(reading, &thread, &task, is_extra);
	if (is_added)
		note_what_others_await(reading, object, &task);
	reading_end_refresh(reading);
	return is_added ? task.id : 0;
}
