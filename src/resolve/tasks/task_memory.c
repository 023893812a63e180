/*
 * A wait is the same for as long as its mark is. Marks may repeat by chance, and a list is not of
 * one moment, so nothing counts as hung before SURE_LOOKS lists have shown it.
 */
#include "resolve/tasks/task_memory.h"

#include "base/each.h"
#include "bpf/abi.h"
#include "resolve/rows/by_id.h"

#define SURE_LOOKS 3
/* Where the lists are samples, a task's absence says nothing, so memory needs a bound. */
#define MOST_KNOWN 65536

struct known_lock {
	uint64_t id;
	uint64_t since_ns;
	uint64_t holders; /* a hash of its sure holders and their waits, or 0 */
	uint32_t looks;
	uint32_t round;
	bool has_lost_waiter;
};

struct task_memory {
	GHashTable *tasks;  /* of struct known_task */
	GHashTable *locks;  /* of struct known_lock */
	GHashTable *listed; /* by id: a task of the latest list */
	GHashTable *holds;  /* by resource: a GPtrArray of its holds there */
	uint32_t round;
};

struct task_memory *task_memory_create(void)
{
	struct task_memory *memory = g_new(struct task_memory, 1);

	*memory = (struct task_memory){
		by_id_create(), by_id_create(), g_hash_table_new(NULL, NULL),
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref), 0
	};
	return memory;
}

void task_memory_destroy(struct task_memory *memory)
{
	g_hash_table_unref(memory->tasks);
	g_hash_table_unref(memory->locks);
	g_hash_table_unref(memory->listed);
	g_hash_table_unref(memory->holds);
	g_free(memory);
}

struct known_task *task_memory_recall(const struct task_memory *memory, uint64_t id)
{
	return g_hash_table_lookup(memory->tasks, &id);
}

const struct task *task_memory_find(const struct task_memory *memory, uint64_t id)
{
	return g_hash_table_lookup(memory->listed, GSIZE_TO_POINTER(id));
}

const GPtrArray *task_memory_holds(const struct task_memory *memory, uint64_t resource)
{
	return g_hash_table_lookup(memory->holds, GSIZE_TO_POINTER(resource));
}

static void index_list(struct task_memory *memory, const struct task_list *list)
{
	g_hash_table_remove_all(memory->listed);
	g_hash_table_remove_all(memory->holds);
	FOR_EACH (struct task, task, list->tasks)
		g_hash_table_insert(memory->listed, GSIZE_TO_POINTER(task->id), task);
	FOR_EACH (struct task_hold, hold, list->holds) {
		void *resource = GSIZE_TO_POINTER(hold->resource);

		if (!g_hash_table_contains(memory->holds, resource))
			g_hash_table_insert(memory->holds, resource, g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(memory->holds, resource), hold);
	}
}

static void leave(struct task_memory *memory, const struct known_task *known, bool has_finished,
		  struct leave_handler on_leave)
{
	struct known_lock *lock = g_hash_table_lookup(memory->locks, &known->resource);

	if (lock)
		lock->has_lost_waiter = true;
	on_leave.handle(on_leave.context, known, has_finished);
}

static void update_tasks(struct task_memory *memory, const struct task_list *list,
			 uint64_t since_ns, struct leave_handler on_leave)
{
	bool is_whole = list->looked_at >= list->count;
	GHashTableIter iterator;
	struct known_task *known;

	if (g_hash_table_size(memory->tasks) > MOST_KNOWN)
		g_hash_table_remove_all(memory->tasks);
	FOR_EACH (const struct task, task, list->tasks) {
		uint64_t mark = hash_mix(hash_mix(task->mark, task->wait), task->resource);

		known = by_id_get(memory->tasks, task->id, sizeof(*known));
		if (known->looks && known->mark != mark)
			leave(memory, known, false, on_leave);
		if (!known->looks || known->mark != mark)
			*known = (struct known_task){ task->id, mark, since_ns,
						      .resource = task->resource };
		known->looks += known->round != memory->round;
		known->round = memory->round;
	}
	g_hash_table_iter_init(&iterator, memory->tasks);
	while (is_whole && g_hash_table_iter_next(&iterator, (void **)&known, NULL)) {
		if (known->round == memory->round)
			continue;
		leave(memory, known, true, on_leave);
		g_hash_table_iter_remove(&iterator);
	}
}

static uint64_t hash_holders(const struct task_memory *memory, uint64_t resource)
{
	const GPtrArray *holds = task_memory_holds(memory, resource);
	uint64_t hash = 0;

	for (guint i = 0; holds && i < holds->len; i++) {
		const struct task_hold *hold = holds->pdata[i];
		const struct task *task = task_memory_find(memory, hold->task);

		if (hold->is_sure && task && task->wait > TASK_READY)
			hash += hash_mix(task->id, task->mark);
		else if (hold->is_sure)
			hash += hash_mix(hold->task ?: hold->thread, memory->round);
	}
	return hash;
}

static gboolean is_unwaited(void *lock, G_GNUC_UNUSED void *same, void *memory)
{
	return ((struct known_lock *)lock)->round != ((struct task_memory *)memory)->round;
}

/* Waiters that give up are no sign of a release, if the holders have not moved. */
static void update_locks(struct task_memory *memory, const struct task_list *list,
			 uint64_t since_ns)
{
	bool is_whole = list->looked_at >= list->count;

	FOR_EACH (const struct task, task, list->tasks) {
		struct known_lock *lock;
		uint64_t holders;
		bool is_held_on;

		if (task->wait != TASK_LOCK)
			continue;
		lock = by_id_get(memory->locks, task->resource, sizeof(*lock));
		if (lock->round == memory->round)
			continue;
		holders = hash_holders(memory, task->resource);
		is_held_on = holders && holders == lock->holders;
		if (!lock->looks || (!is_held_on && lock->has_lost_waiter)) {
			lock->since_ns = since_ns;
			lock->looks = 0;
		}
		/* Of a sample, only a waiter that has been seen before shows that nothing moves. */
		lock->looks += is_whole || is_held_on || !lock->looks ||
			       task_memory_recall(memory, task->id)->looks > 1;
		lock->holders = holders;
		lock->round = memory->round;
		lock->has_lost_waiter = false;
	}
	if (is_whole || g_hash_table_size(memory->locks) > MOST_KNOWN)
		g_hash_table_foreach_remove(memory->locks, is_unwaited, memory);
}

void task_memory_update(struct task_memory *memory, const struct task_list *list,
			uint64_t before_ns, uint64_t now_ns, struct leave_handler on_leave)
{
	uint64_t since_ns = memory->round++ ? (before_ns + now_ns) / 2 : before_ns;

	index_list(memory, list);
	update_tasks(memory, list, since_ns, on_leave);
	update_locks(memory, list, since_ns);
}

void task_memory_forget_rows(struct task_memory *memory)
{
	FOR_EACH_VALUE (struct known_task, known, memory->tasks)
		known->row = (struct census_row){ 0 };
}

uint64_t task_memory_unreleased_since_ns(const struct task_memory *memory, uint64_t resource)
{
	const struct known_lock *lock = g_hash_table_lookup(memory->locks, &resource);

	return lock && lock->looks >= SURE_LOOKS ? lock->since_ns : 0;
}

/* Returns the one task that can end this one's wait, or NULL. */
static const struct task *next_of(const struct task_memory *memory, const struct task *task)
{
	const GPtrArray *holds =
		task->wait == TASK_LOCK ? task_memory_holds(memory, task->resource) : NULL;
	const struct task_hold *hold = holds && holds->len == 1 ? holds->pdata[0] : NULL;

	if (task->has_timeout || task_memory_recall(memory, task->id)->looks < SURE_LOOKS)
		return NULL;
	if (task->wait == TASK_JOIN)
		return task_memory_find(memory, task->awaited);
	return hold && hold->is_sure && !hold->is_shared ? task_memory_find(memory, hold->task)
							 : NULL;
}

void task_memory_find_cycles(const struct task_memory *memory, const struct task_list *list,
			     void (*handle)(void *context, const GPtrArray *cycle), void *context)
{
	g_autoptr(GHashTable) passed = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) path = g_ptr_array_new();

	FOR_EACH (const struct task, first, list->tasks) {
		const struct task *at = first;
		guint start;

		g_ptr_array_set_size(path, 0);
		for (; at && g_hash_table_add(passed, (void *)at); at = next_of(memory, at))
			g_ptr_array_add(path, (void *)at);
		if (at && g_ptr_array_find(path, at, &start)) {
			g_ptr_array_remove_range(path, 0, start);
			handle(context, path);
		}
	}
}
