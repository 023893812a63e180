/*
 * A list is made in steps. The platform threads show which virtual threads are mounted, and the
 * JDK's containers have the rest. Each one's state, stack and parkBlocker give its wait. Then the
 * holders of what they wait for are added.
 *
 * A virtual thread that cannot unmount pins its carrier while it waits: before 24, any that is in a
 * synchronized block. Once as many are pinned as the scheduler may run, the carriers are a lock
 * that those hold, and that every runnable virtual thread waits for.
 */
#include "runtimes/hotspot/hotspot_tasks.h"

#include "base/patterns.h"
#include "profile/traits.h"
#include "runtimes/hotspot/hotspot_chunks.h"
#include "runtimes/hotspot/hotspot_containers.h"
#include "runtimes/hotspot/hotspot_identity.h"
#include "runtimes/hotspot/hotspot_vm.h"
#include "runtimes/hotspot/hotspot_waits.h"

#define MOST_TASKS (4 * TASKS_MOST_LISTED)
#define MOST_FAILURES 3
/* The JVM does not list the members of ObjectWaiter. These are the same in 24 and 25. */
#define WAITER_THREAD 24
#define WAITER_MONITOR 32

static const struct lock_kind carriers_kind = { "executor", "carrier threads",
						.identity = IDENTITY_ANNOUNCED };

/* What lasts from one list to the next. */
struct reader {
	struct java_heap heap;
	struct java_statics statics;
	struct chunk_walker walker;
	struct identities identities;
	uint32_t failures; /* in a row */
};

/* What is known of a task besides its struct task, which has the same index. */
struct virtual_thread {
	uint64_t object;
	uint64_t monitor; /* that it waits to enter, or 0 */
	bool keeps_carrier;
};

/* One list in the making. Until it is done, each `resource` is the address of an object. */
struct reading {
	struct reader *reader;
	struct java_heap *heap;
	struct hotspot *jvm;
	struct task_list *list;
	GArray *threads;	  /* of struct virtual_thread */
	GArray *platform;	  /* each JavaThread */
	GHashTable *by_object;	  /* the JavaThread of each platform or mounted Thread */
	GHashTable *listed;	  /* the id of each task */
	GHashTable *by_latch;	  /* the id of the thread whose end opens a latch */
	GHashTable *by_fast_lock; /* the id of the unmounted thread that has locked an object */
	GHashTable *descriptors;  /* NULL until one is needed */
};

static uint64_t look_up(GHashTable *table, uint64_t key)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(table, GSIZE_TO_POINTER(key)));
}

static void note(GHashTable *table, uint64_t key, uint64_t value)
{
	if (key)
		g_hash_table_insert(table, GSIZE_TO_POINTER(key), GSIZE_TO_POINTER(value));
}

static uint64_t id_of_platform(const struct hotspot *jvm, uint64_t thread)
{
	return hotspot_get(jvm, hotspot_get(jvm, thread, THREAD_OS_THREAD), OS_THREAD_ID);
}

static uint64_t follow_handle(const struct hotspot *jvm, uint64_t handle)
{
	return hotspot_root(&jvm->vm.layout.hotspot, handle, true, remote_word, jvm->vm.memory);
}

/* Returns the virtual thread that a JavaThread runs, or else its own Thread. */
static uint64_t current_of(const struct hotspot *jvm, uint64_t thread)
{
	return follow_handle(jvm, thread + hotspot_at(jvm, THREAD_MOUNTED));
}

static bool is_virtual(struct java_heap *heap, uint64_t thread)
{
	return java_field_address(heap, thread, JAVA_VIRTUAL_STATE);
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
		task->fd_plus_one = look_up(reading->descriptors, thread);
	}
}

/* Returns false if the thread's parts do not fit together. */
static bool describe(struct reading *reading, struct virtual_thread *thread, struct task *task)
{
	const struct hotspot *jvm = reading->jvm;
	enum virtual_state state =
		java_virtual_state(&reading->reader->statics, reading->heap, thread->object);
	bool is_mounted = state == VIRTUAL_MOUNTED || state == VIRTUAL_PINNED;
	uint64_t carrier = is_mounted ? look_up(reading->by_object, thread->object) : 0;
	uint64_t awaits_notice = 0;

	if (carrier) {
		task->thread = id_of_platform(jvm, carrier);
		thread->monitor = hotspot_get(jvm, carrier, THREAD_MONITOR);
		awaits_notice = hotspot_get(jvm, carrier, THREAD_WAITING_MONITOR);
		/* For Object.wait, the scheduler starts a spare carrier. */
		thread->keeps_carrier = state == VIRTUAL_PINNED || thread->monitor;
	} else if (state == VIRTUAL_BLOCKED) {
		thread->monitor = monitor_of_unmounted(reading, thread->object);
	} else if (state == VIRTUAL_WAITING) {
		awaits_notice = monitor_of_unmounted(reading, thread->object);
	}
	task->wait = is_mounted ? TASK_RUNS : TASK_READY;
	if (state == VIRTUAL_ABSENT || (is_mounted && !thread->keeps_carrier && !awaits_notice))
		return state != VIRTUAL_ABSENT;
	chunk_walker_read_stack(&reading->reader->walker, reading->list, thread->object, carrier,
				task);
	if (!task->stack)
		return state == VIRTUAL_READY;
	if (thread->monitor || state == VIRTUAL_BLOCKED) {
		task->resource = object_of_monitor(jvm, thread->monitor);
		set_lock(reading, task, &hotspot_monitor_kind);
		/* Its frames may be just the same in its next wait, but then the owner is not. */
		task->mark = hash_mix(task->mark, hotspot_get(jvm, thread->monitor, MONITOR_OWNER));
	} else if (state != VIRTUAL_READY) {
		describe_park(reading, thread->object, task);
	}
	if (awaits_notice && !thread->monitor)
		task->resource = object_of_monitor(jvm, awaits_notice);
	return !java_wait_of(task->stack)->is_jdks_own && (task->wait != TASK_LOCK || task->noun);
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
		note(reading->by_fast_lock, java_item(locks, i), task->id);
}

/* Returns the id of a virtual thread that is now in the list, or else 0. */
static uint64_t add_thread(struct reading *reading, uint64_t object, bool is_extra)
{
	struct task task = { .id = java_number(reading->heap, object, JAVA_THREAD_ID) };
	struct virtual_thread thread = { .object = object };

	if (look_up(reading->listed, task.id))
		return task.id;
	if (!task.id || reading->threads->len >= MOST_TASKS || !describe(reading, &thread, &task) ||
	    remote_is_spent(reading->list->memory))
		return 0;
	/* A pinned carrier's own wait for the lock is already counted, and more exactly. */
	is_extra |= task.wait == TASK_LOCK && task.thread;
	(is_extra ? task_list_add_extra : task_list_add)(reading->list, &task);
	g_array_append_val(reading->threads, thread);
	note(reading->listed, task.id, task.id);
	note_what_others_await(reading, object, &task);
	return task.id;
}

/* Adds the threads of one bin, and those that they have forked. Returns how many those are. */
static uint64_t add_bin(struct reading *reading, uint64_t bin, bool *is_settled)
{
	g_autoptr(GArray) bins = java_new_list();
	g_autoptr(GArray) nodes = java_new_list();
	guint next = 0;

	g_array_append_val(bins, bin);
	for (guint i = 0; i < bins->len && bins->len <= MOST_TASKS && next < MOST_TASKS; i++) {
		*is_settled &= java_list_nodes(reading->heap, java_item(bins, i), nodes);
		for (; next < nodes->len; next++) {
			uint64_t thread =
				java_follow(reading->heap, java_item(nodes, next), JAVA_NODE_KEY);

			if (add_thread(reading, thread, false))
				containers_list_scope_bins(reading->heap, thread, bins);
		}
	}
	if (bins->len > MOST_TASKS || reading->threads->len >= MOST_TASKS)
		space_warn_of_gap(
			reading->list->space, GAP_UNSEEN,
			"some of the thousands of virtual threads that others have forked "
			"in a StructuredTaskScope. " SEE_DUMP);
	return nodes->len;
}

/* Returns false if a container is growing, so that some of its threads are elsewhere. */
static bool add_contained(struct reading *reading, GArray *bins)
{
	struct task_list *list = reading->list;
	uint64_t count = 0;
	bool is_settled = true;

	containers_list_bins(&reading->reader->statics, reading->heap, bins);
	for (guint i = 0; i < bins->len; i++)
		if (task_list_includes(list, i, bins->len))
			count += add_bin(reading, java_item(bins, i), &is_settled);
	/* So far, these have counted bins. */
	if (list->looked_at && count) {
		list->count = list->count * count / list->looked_at;
		list->looked_at = count;
	}
	return is_settled;
}

static bool add_threads(struct reading *reading)
{
	g_autoptr(GArray) bins = java_new_list();
	g_autoptr(GArray) mounted = java_new_list();
	bool is_settled;

	for (guint i = 0; i < reading->platform->len; i++) {
		uint64_t thread = java_item(reading->platform, i);
		uint64_t current = current_of(reading->jvm, thread);

		note(reading->by_object, current, thread);
		if (is_virtual(reading->heap, current))
			g_array_append_val(mounted, current);
		else
			containers_list_scope_bins(reading->heap, current, bins);
	}
	is_settled = add_contained(reading, bins);
	for (guint i = 0; i < mounted->len; i++)
		add_thread(reading, java_item(mounted, i),
			   reading->list->looked_at < reading->list->count);
	return is_settled;
}

/* `owner` is a Thread of either sort. */
static struct task_hold hold_of(struct reading *reading, uint64_t owner)
{
	uint64_t platform = look_up(reading->by_object, owner);

	if (is_virtual(reading->heap, owner))
		return (struct task_hold){ .task = add_thread(reading, owner, true) };
	return (struct task_hold){ .thread =
					   platform ? id_of_platform(reading->jvm, platform) : 0 };
}

static struct task_hold hold_of_monitor(struct reading *reading, uint64_t monitor, uint64_t object)
{
	const struct hotspot *jvm = reading->jvm;
	uint64_t owner = hotspot_get(jvm, monitor, MONITOR_OWNER);
	uint64_t task = owner == ANONYMOUS_OWNER	    ? look_up(reading->by_fast_lock, object)
			: hotspot_has(jvm, THREAD_OWNER_ID) ? look_up(reading->listed, owner)
							    : 0;

	for (guint i = 0; owner && !task && i < reading->platform->len; i++)
		if (hotspot_owns_monitor(jvm, java_item(reading->platform, i), monitor, object))
			return hold_of(reading, current_of(jvm, java_item(reading->platform, i)));
	return (struct task_hold){ .task = task };
}

static struct task *task_at(const struct reading *reading, guint index)
{
	return &g_array_index(reading->list->tasks, struct task, index);
}

static void add_holder(struct reading *reading, guint index)
{
	struct task waiter = *task_at(reading, index);
	uint64_t monitor = g_array_index(reading->threads, struct virtual_thread, index).monitor;
	struct task_hold hold =
		monitor ? hold_of_monitor(reading, monitor, waiter.resource)
			: hold_of(reading, java_follow(reading->heap, waiter.resource,
						       JAVA_SYNCHRONIZER_OWNER));

	hold.resource = waiter.resource;
	hold.is_sure = true;
	/* By now the waiter may have got the lock itself. */
	if (hold.thread || (hold.task && hold.task != waiter.id))
		task_list_add_hold(reading->list, &hold);
}

static void add_awaited(struct reading *reading, guint index)
{
	uint64_t blocker = task_at(reading, index)->resource;
	uint64_t runner = java_follow(reading->heap, blocker, JAVA_FUTURE_RUNNER);
	uint64_t id =
		runner ? add_thread(reading, runner, true) : look_up(reading->by_latch, blocker);

	if (id) {
		task_at(reading, index)->wait = TASK_JOIN;
		task_at(reading, index)->awaited = id;
	}
}

/* The list grows meanwhile, so a holder's own holder is added too. */
static void add_holders(struct reading *reading)
{
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < reading->threads->len; i++) {
		const struct task *task = task_at(reading, i);

		if (task->wait == TASK_JOIN || task->wait == TASK_FUTURE)
			add_awaited(reading, i);
		else if (task->wait == TASK_LOCK &&
			 g_hash_table_add(done, GSIZE_TO_POINTER(task->resource)))
			add_holder(reading, i);
	}
}

static void add_wait_for_carriers(struct reading *reading)
{
	uint64_t scheduler =
		java_static(&reading->reader->statics, reading->heap, STATIC_SCHEDULER);
	uint64_t parallelism = java_number(reading->heap, scheduler, JAVA_POOL_PARALLELISM);
	const struct virtual_thread *threads = (void *)reading->threads->data;
	uint64_t pinned = 0, starved = 0;

	for (guint i = 0; i < reading->threads->len; i++)
		pinned += threads[i].keeps_carrier;
	for (guint i = 0; parallelism && pinned >= parallelism && i < reading->threads->len; i++) {
		struct task *task = task_at(reading, i);

		if (task->wait != TASK_READY)
			continue;
		task->wait = TASK_LOCK;
		task->kind = &carriers_kind;
		task->noun = carriers_kind.noun;
		task->resource = scheduler;
		task->capacity = parallelism;
		starved++;
	}
	for (guint i = 0; starved && i < reading->threads->len; i++)
		if (threads[i].keeps_carrier)
			task_list_add_hold(reading->list,
					   &(struct task_hold){ .resource = scheduler,
								.task = task_at(reading, i)->id,
								.is_sure = true,
								.is_shared = true });
}

static bool read_list(struct reader *reader, struct task_list *list)
{
	g_autoptr(GArray) threads = g_array_new(false, false, sizeof(struct virtual_thread));
	g_autoptr(GArray) platform = hotspot_list_threads(reader->heap.jvm);
	g_autoptr(GHashTable) by_object = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) by_latch = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) by_fast_lock = g_hash_table_new(NULL, NULL);
	struct reading reading = { reader,	 &reader->heap, reader->heap.jvm,
				   list,	 threads,	platform,
				   by_object,	 listed,	by_latch,
				   by_fast_lock, NULL };
	bool is_settled = add_threads(&reading);

	add_holders(&reading);
	add_wait_for_carriers(&reading);
	identities_apply(&reader->identities, &reader->heap, list);
	g_clear_pointer(&reading.descriptors, g_hash_table_unref);
	return is_settled;
}

static bool is_readable(struct reader *reader, struct space *space)
{
	if (!java_statics_are_in_use(&reader->statics, &reader->heap))
		return false;
	if (!java_statics_update(&reader->statics, &reader->heap)) {
		if (++reader->failures == MOST_FAILURES)
			space_warn_of_gap(space, GAP_UNSEEN,
					  "what this JDK's virtual threads wait for. " SEE_DUMP);
		return false;
	}
	reader->failures = 0;
	if (!containers_have_all(&reader->statics, &reader->heap))
		space_warn_of_gap(space, GAP_UNSEEN,
				  "what virtual threads outside an executor wait for. Run java "
				  "without -Djdk.trackAllThreads=false.");
	return true;
}

static bool list_tasks(void *state, struct task_list *list)
{
	struct reader *reader = state;
	bool is_listed;

	if (hotspot_of(list->space) != reader->heap.jvm)
		return false;
	java_heap_begin(&reader->heap, list->memory);
	is_listed = is_readable(reader, list->space) && read_list(reader, list);
	java_heap_end(&reader->heap);
	return is_listed;
}

static void *open_reader(struct space *space)
{
	struct hotspot *jvm = hotspot_of(space);
	struct reader *reader;

	if (!jvm || jvm->version < FIRST_WITH_VIRTUAL_THREADS)
		return NULL;
	reader = g_new0(struct reader, 1);
	reader->heap = java_heap_create(jvm);
	reader->walker = chunk_walker_create(&reader->heap);
	reader->identities = identities_create();
	return reader;
}

static void close_reader(void *state)
{
	struct reader *reader = state;

	identities_clear(&reader->identities);
	chunk_walker_clear(&reader->walker);
	java_heap_clear(&reader->heap);
	g_free(reader);
}

const struct task_reader hotspot_task_reader = { TASKS_VIRTUAL, open_reader, close_reader,
						 list_tasks };
