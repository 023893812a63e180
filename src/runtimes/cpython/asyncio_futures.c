/*
 * The module _asyncio exports nothing but its entry, so all is reached through sys.modules. Fields
 * have been added to the middle of its Future within a minor version. So those that come later are
 * counted from the size that the type itself gives, and the size of Task confirms the layout.
 */
#include "runtimes/cpython/asyncio_futures.h"

#define WORD sizeof(uint64_t)
#define MOST_LINKED_TASKS (1 << 21)
/* How far into a structure a field is looked for. */
#define INTERPRETER_SEARCH_BYTES 2048
#define STATE_SEARCH_BYTES 512
/* From the future that a task awaits: its coroutine, its name, its context and its links. */
#define TASK_COROUTINE (1 * WORD)
#define TASK_LINKS (4 * WORD)

enum {
	FUTURE_LOOP,
	FUTURE_CALLBACK
};
enum {
	STATE_PENDING,
	STATE_CANCELLED,
	STATE_FINISHED
};

static bool is_modules(struct heap *heap, uint64_t dict)
{
	return object_is(heap, object_dict_get(heap, dict, "sys"), "module");
}

static uint64_t find_modules(struct asyncio *asyncio)
{
	struct heap *heap = &asyncio->heap;
	uint32_t known = heap->python->offsets.interpreter_modules;

	for (uint32_t at = known; at <= (known ?: INTERPRETER_SEARCH_BYTES); at += WORD) {
		uint64_t dict = heap_word(heap, asyncio->interpreter + at);

		if (is_modules(heap, dict))
			return dict;
	}
	return 0;
}

static bool find_offsets(struct asyncio *asyncio, uint64_t future_type, uint64_t task_type)
{
	uint32_t version = asyncio->heap.python->version;
	uint64_t future_bytes = object_instance_bytes(&asyncio->heap, future_type);
	uint64_t own_words =
		(object_instance_bytes(&asyncio->heap, task_type) - future_bytes) / WORD;

	asyncio->future_state = future_bytes - (version <= 10 ? 8 : version <= 12 ? 5 : 1) * WORD;
	asyncio->task_waiter = future_bytes + (version <= 12 ? 0 : WORD);
	/* Without the GIL, a task has its thread's id too. */
	if (version >= 14)
		return own_words == 7 || own_words == 8;
	return own_words == (version == 11 || version == 12 ? 6 : 5);
}

static void read_modules(struct asyncio *asyncio, uint64_t tasks_module)
{
	struct heap *heap = &asyncio->heap;
	uint32_t version = heap->python->version;
	uint64_t module = object_dict_get(heap, asyncio->modules, "_asyncio");
	uint64_t future_type = object_attribute(heap, module, "Future");
	uint64_t task_type = object_attribute(heap, module, "Task");
	uint64_t weak_set = object_attribute(heap, tasks_module,
					     version < 12 ? "_all_tasks" : "_scheduled_tasks");

	asyncio->weak_tasks = object_attribute(heap, weak_set, "data");
	asyncio->future_state = asyncio->task_waiter = asyncio->state_tasks = 0;
	if (future_type && task_type && !find_offsets(asyncio, future_type, task_type)) {
		asyncio->is_unreadable = true;
		space_warn_of_gap(heap->python->vm.space, GAP_UNSEEN,
				  "asyncio's tasks, as lockprof cannot read them in this build of "
				  "Python 3.%u.",
				  version);
	}
}

/* A search of thousands of modules is dear, so it is made again only after an import. */
bool asyncio_find(struct asyncio *asyncio)
{
	struct heap *heap = &asyncio->heap;
	struct cpython *python = heap->python;
	uint64_t count, module;

	if (asyncio->weak_tasks || asyncio->is_unreadable)
		return !asyncio->is_unreadable;
	if (!asyncio->modules) {
		asyncio->interpreter =
			heap_word(heap, python->runtime + python->offsets.runtime_interpreters);
		asyncio->modules = find_modules(asyncio);
	}
	count = object_length(heap, asyncio->modules);
	if (count == asyncio->module_count)
		return false;
	module = object_dict_get(heap, asyncio->modules, "asyncio.tasks");
	if (!module)
		asyncio->module_count = count;
	/* As it is imported, it makes a set of its own, which it then replaces with that of C. */
	if (object_attribute(heap, module, "_py_register_task") &&
	    object_dict_get(heap, asyncio->modules, "asyncio.unix_events"))
		read_modules(asyncio, module);
	return asyncio->weak_tasks && !asyncio->is_unreadable;
}

static bool is_of_c(struct asyncio *asyncio, uint64_t future)
{
	return asyncio->future_state && object_is_a(&asyncio->heap, future, "_asyncio.Future");
}

/* The first list after the public part of the state is that of its tasks. */
static uint32_t find_list(struct asyncio *asyncio, uint64_t state)
{
	struct heap *heap = &asyncio->heap;
	uint32_t from = heap->python->offsets.state_size;

	for (uint32_t at = from; at < from + STATE_SEARCH_BYTES; at += WORD) {
		uint64_t next = heap_word(heap, state + at);

		if (next == state + at ||
		    (next && is_of_c(asyncio, next - TASK_LINKS - asyncio->task_waiter)))
			return at;
	}
	return 0;
}

/*
 * A task that ends meanwhile loses its links. Each node must lead back, which rules out a circle.
 */
bool asyncio_tasks_of_thread(struct asyncio *asyncio, uint64_t state, GArray *tasks)
{
	struct heap *heap = &asyncio->heap;
	uint64_t head, previous, node;

	if (heap->python->version < 14 || !asyncio->task_waiter)
		return true;
	if (!asyncio->state_tasks)
		asyncio->state_tasks = find_list(asyncio, state);
	if (!asyncio->state_tasks)
		return false;
	head = previous = state + asyncio->state_tasks;
	while ((node = heap_word(heap, previous)) != head) {
		uint64_t task = node - TASK_LINKS - asyncio->task_waiter;

		if (heap_word(heap, node + WORD) != previous || tasks->len >= MOST_LINKED_TASKS)
			return false;
		g_array_append_val(tasks, task);
		previous = node;
	}
	return true;
}

bool future_is_task(struct asyncio *asyncio, uint64_t object)
{
	if (is_of_c(asyncio, object))
		return object_is_a(&asyncio->heap, object, "_asyncio.Task");
	return object_is_a(&asyncio->heap, object, "Task") &&
	       object_attribute(&asyncio->heap, object, "_coro");
}

static int state_of(struct asyncio *asyncio, uint64_t future)
{
	struct heap *heap = &asyncio->heap;
	uint64_t text;

	if (is_of_c(asyncio, future))
		return (int)heap_word(heap, future + asyncio->future_state);
	if (!object_is_a(heap, future, "Future"))
		return -1;
	/* Until it is done, it has its class's state. */
	text = object_attribute(heap, future, "_state");
	return !text || object_is_text(heap, text, "PENDING") ? STATE_PENDING : STATE_FINISHED;
}

bool future_is_pending(struct asyncio *asyncio, uint64_t future)
{
	return state_of(asyncio, future) == STATE_PENDING;
}

bool future_is_done(struct asyncio *asyncio, uint64_t future)
{
	int state = state_of(asyncio, future);

	return state == STATE_CANCELLED || state == STATE_FINISHED;
}

uint64_t future_loop(struct asyncio *asyncio, uint64_t future)
{
	return is_of_c(asyncio, future) ? object_field(&asyncio->heap, future, FUTURE_LOOP)
					: object_attribute(&asyncio->heap, future, "_loop");
}

uint64_t future_callback(struct asyncio *asyncio, uint64_t future)
{
	return is_of_c(asyncio, future) ? object_field(&asyncio->heap, future, FUTURE_CALLBACK) : 0;
}

uint64_t future_coroutine_of_task(struct asyncio *asyncio, uint64_t task)
{
	return is_of_c(asyncio, task)
		       ? heap_word(&asyncio->heap, task + asyncio->task_waiter + TASK_COROUTINE)
		       : object_attribute(&asyncio->heap, task, "_coro");
}

uint64_t future_awaited_by_task(struct asyncio *asyncio, uint64_t task)
{
	return is_of_c(asyncio, task) ? heap_word(&asyncio->heap, task + asyncio->task_waiter)
				      : object_attribute(&asyncio->heap, task, "_fut_waiter");
}
