/*
 * A lock may change hands many times while a list is made, so its owner may be in the list at a
 * place where it held nothing. It is therefore read again, between two readings of the lock that
 * agree. If it has moved on since it was listed, the list gets a second task for it, as a holder.
 *
 * A virtual thread that cannot unmount pins its carrier while it waits: before 24, any that is in a
 * synchronized block. Once as many are pinned as the scheduler may run, the carriers are a lock
 * that those hold, and that every runnable virtual thread waits for.
 */
#include "runtimes/hotspot/hotspot_holders.h"

#include "runtimes/hotspot/hotspot_vm.h"

#define MOST_REFRESHES 128
#define MOST_TRIES 3
/* No Java thread id has this bit. */
#define SECOND_TASK (1ULL << 63)

static const struct lock_kind carriers_kind = { "carriers", "carrier threads",
						.identity = IDENTITY_PROCESS };

static struct task *task_at(const struct reading *reading, uint64_t index)
{
	return &g_array_index(reading->list->tasks, struct task, index);
}

static const struct virtual_thread *thread_at(const struct reading *reading, uint64_t index)
{
	return &g_array_index(reading->threads, struct virtual_thread, index);
}

static uint64_t owner_of_monitor(const struct reading *reading, uint64_t monitor, uint64_t object)
{
	const struct hotspot *jvm = reading->jvm;
	uint64_t owner = hotspot_get(jvm, monitor, MONITOR_OWNER);
	uint64_t listed =
		hotspot_has(jvm, THREAD_OWNER_ID) ? reading_look_up(reading->listed, owner) : 0;

	if (listed)
		return thread_at(reading, listed - 1)->object;
	/* The newest come first, as they include the carriers. */
	for (guint i = reading->platform->len; owner && i > 0; i--) {
		uint64_t thread = java_item(reading->platform, i - 1);

		if (hotspot_owns_monitor(jvm, thread, monitor, object))
			return reading_current_thread(reading, thread);
	}
	return owner == ANONYMOUS_OWNER ? reading_look_up(reading->by_fast_lock, object) : 0;
}

/* Returns the Thread, of either sort, that has the lock for which this task waits; or 0. */
static uint64_t owner_of(const struct reading *reading, guint waiter)
{
	uint64_t monitor = thread_at(reading, waiter)->monitor,
		 object = task_at(reading, waiter)->resource;

	return monitor ? owner_of_monitor(reading, monitor, object)
		       : java_follow(reading->heap, object, JAVA_SYNCHRONIZER_OWNER);
}

/* Returns the id of a task in the list that is as this one is, or 0. */
static uint64_t add_as_holder(struct reading *reading, struct virtual_thread thread,
			      struct task task)
{
	uint64_t listed = reading_look_up(reading->listed, task.id);
	const struct task *before = listed ? task_at(reading, listed - 1) : NULL;

	if (before && before->wait == task.wait && before->mark == task.mark &&
	    before->thread == task.thread)
		return task.id;
	if (before) {
		task.id |= SECOND_TASK;
		thread.keeps_carrier = false;
		/* The census saw its carrier at another moment, and so in other code. */
		task.thread = 0;
	}
	return reading_look_up(reading->listed, task.id) ||
			       reading_append(reading, &thread, &task, true)
		       ? task.id
		       : 0;
}

/* Returns false if the lock has changed hands meanwhile. */
static bool find_holder(struct reading *reading, guint waiter, struct task_hold *hold)
{
	struct virtual_thread thread = { .object = owner_of(reading, waiter) };
	uint64_t platform = reading_look_up(reading->by_object, thread.object);
	struct task task;

	if (!reading_is_virtual(reading, thread.object)) {
		hold->thread = platform ? reading_tid_of(reading, platform) : 0;
		return true;
	}
	if (!reading_describe(reading, &thread, &task) ||
	    (task.wait == TASK_LOCK && task.resource == hold->resource))
		return false;
	if (reading_refresh(reading) && owner_of(reading, waiter) != thread.object)
		return false;
	hold->task = add_as_holder(reading, thread, task);
	return true;
}

static void add_holder(struct reading *reading, guint waiter)
{
	struct task_hold hold = { .resource = task_at(reading, waiter)->resource, .is_sure = true };

	for (int i = 0; i < MOST_TRIES; i++) {
		bool is_fresh = reading_refresh(reading);

		if (find_holder(reading, waiter, &hold) || !is_fresh)
			break;
	}
	reading_end_refresh(reading);
	if (hold.task || hold.thread)
		task_list_add_hold(reading->list, &hold);
}

static void add_awaited(struct reading *reading, guint index)
{
	uint64_t blocker = task_at(reading, index)->resource;
	uint64_t runner = java_follow(reading->heap, blocker, JAVA_FUTURE_RUNNER);
	uint64_t id = reading_is_virtual(reading, runner)
			      ? reading_add_thread(reading, runner, true)
			      : reading_look_up(reading->by_latch, blocker);

	if (id) {
		task_at(reading, index)->wait = TASK_JOIN;
		task_at(reading, index)->awaited = id;
	}
}

/* Replaces the ids with those of the tasks that pin a carrier by now. */
static void list_pinning_again(struct reading *reading, GArray *ids)
{
	g_array_set_size(ids, 0);
	reading->refreshes_left = 1;
	reading_refresh(reading);
	for (guint i = reading->platform->len; i > 0 && ids->len < reading->parallelism; i--) {
		uint64_t carrier = java_item(reading->platform, i - 1), id;
		struct virtual_thread thread = { .object =
							 reading_current_thread(reading, carrier) };
		struct task task;

		g_hash_table_insert(reading->by_object, GSIZE_TO_POINTER(thread.object),
				    GSIZE_TO_POINTER(carrier));
		if (!reading_describe(reading, &thread, &task) || !thread.keeps_carrier)
			continue;
		id = add_as_holder(reading, thread, task);
		g_array_append_val(ids, id);
	}
	reading_end_refresh(reading);
}

static void add_wait_for_carriers(struct reading *reading)
{
	g_autoptr(GArray) ids = java_new_list();
	bool has_ready = false;

	for (guint i = 0; i < reading->threads->len; i++) {
		has_ready |= task_at(reading, i)->wait == TASK_READY;
		if (thread_at(reading, i)->keeps_carrier)
			g_array_append_val(ids, task_at(reading, i)->id);
	}
	/* A carrier runs for a moment between two pins, which does not end the others' wait. */
	if (has_ready && ids->len && ids->len < reading->parallelism)
		list_pinning_again(reading, ids);
	if (!has_ready || !reading->parallelism || ids->len < reading->parallelism)
		return;
	for (guint i = 0; i < reading->threads->len; i++) {
		struct task *task = task_at(reading, i);

		if (task->wait != TASK_READY)
			continue;
		task->wait = TASK_LOCK;
		task->kind = &carriers_kind;
		task->noun = carriers_kind.noun;
		task->resource = reading->scheduler;
		task->capacity = reading->parallelism;
	}
	for (guint i = 0; i < ids->len; i++) {
		struct task_hold hold = { reading->scheduler, java_item(ids, i), .is_sure = true,
					  .is_shared = true };

		task_list_add_hold(reading->list, &hold);
	}
}

/* The list grows meanwhile, so a holder's own holder is added too. */
void holders_add(struct reading *reading)
{
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

	reading->refreshes_left = MOST_REFRESHES;
	for (guint i = 0; i < reading->threads->len; i++) {
		const struct task *task = task_at(reading, i);

		if (task->wait == TASK_JOIN || task->wait == TASK_FUTURE)
			add_awaited(reading, i);
		else if (task->wait == TASK_LOCK &&
			 g_hash_table_add(done, GSIZE_TO_POINTER(task->resource)))
			add_holder(reading, i);
	}
	add_wait_for_carriers(reading);
}
