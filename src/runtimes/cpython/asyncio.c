/*
 * asyncio keeps its tasks in a set of weak references, and from 3.14 those of C in a list for each
 * thread. A task's stack is its chain of awaits. One that could go on while its loop is busy with
 * another callback is listed as ready, and not as waiting for what it last awaited.
 */
#include "runtimes/cpython/asyncio.h"

#include "base/each.h"
#include "base/patterns.h"
#include "profile/traits.h"
#include "runtimes/cpython/asyncio_loops.h"
#include "runtimes/cpython/asyncio_waits.h"

/* What is known of types is read anew after this many lists. */
#define LISTS_PER_MEMORY 64
/* Among many threads, only one list in so many looks for new loops. */
#define FEW_THREADS 16
#define LISTS_PER_SEARCH 8
#define MOST_TASKS (1 << 24)
/* A task's objects lie on several pages, so in a large heap a list may have to be shorter. */
#define MANY_TASKS 8192
#define THINNING_OF_MANY 4
#define MOST_THINNING 32

struct reader {
	struct asyncio asyncio;
	struct loops loops;
	uint32_t lists;
	uint32_t thinning; /* lists are shorter by this factor, as one has run out of reads; or 0 */
	bool has_many_threads;
};

/* The stack has a frame for each of `frames`, even for a stub, as holds count them. */
static struct task_stack *stack_of(struct reader *reader, struct task_list *list, GArray *frames,
				   bool is_whole)
{
	struct vm *vm = &reader->asyncio.heap.python->vm;
	uint64_t key = hash_mix(1, is_whole);
	struct task_stack *stack;
	GArray *named;

	FOR_EACH (const struct python_frame, frame, frames)
		key = hash_mix(hash_mix(hash_mix(key, frame->script.code), frame->script.check),
			       frame->script.position);
	stack = task_list_find_stack(list, key);
	if (stack || !frames->len)
		return stack;
	named = g_array_new(false, false, sizeof(struct frame));
	FOR_EACH (const struct python_frame, frame, frames)
		g_array_append_vals(named,
				    cpython_name_frame(vm, &frame->script)
					    ?: &(struct frame){ .function = "__init__",
								.module = "[python]",
								.kind = FRAME_PYTHON,
								.plumbing = true },
				    1);
	if (!remote_is_spent(vm->memory))
		return task_list_add_stack(list, key, named, is_whole);
	g_array_unref(named);
	return NULL;
}

static void read_task(struct reader *reader, struct task_list *list, uint64_t task, GArray *chains)
{
	struct asyncio *asyncio = &reader->asyncio;
	struct chain chain = { .task.id = task };
	const struct python_frame *leaf;
	bool is_whole;

	if (!future_is_task(asyncio, task) || !future_is_pending(asyncio, task))
		return;
	chain.future = future_awaited_by_task(asyncio, task);
	chain.frames = g_array_new(false, false, sizeof(struct python_frame));
	is_whole = frames_of_awaits(&asyncio->heap, future_coroutine_of_task(asyncio, task),
				    chain.frames);
	leaf = (struct python_frame *)chain.frames->data;
	if (chain.frames->len && leaf->is_running) {
		uint64_t root = leaf[chain.frames->len - 1].address;

		g_array_set_size(chain.frames, 0);
		chain.task.wait = TASK_RUNS;
		chain.task.thread =
			loops_read_running(asyncio, &reader->loops, task, root, chain.frames);
	}
	chain.task.stack = stack_of(reader, list, chain.frames, is_whole);
	if (chain.task.wait != TASK_RUNS)
		asyncio_read_wait(asyncio, &chain);
	g_array_append_val(chains, chain);
}

/* Once its future is done, a task awaits nothing but its turn. */
static void note_if_ready(struct reader *reader, struct chain *chain)
{
	struct asyncio *asyncio = &reader->asyncio;
	struct task *task = &chain->task;
	uint64_t thread = loops_busy_thread(&reader->loops, future_loop(asyncio, task->id));
	uint64_t age_ns = thread ? loops_timer_age_ns(asyncio, &reader->loops, chain->timer) : 0;

	if (thread && task->wait != TASK_RUNS &&
	    (age_ns || !chain->future || future_is_done(asyncio, chain->future)))
		*task = (struct task){ task->id,    ~task->mark,      TASK_READY,
				       task->stack, .thread = thread, .age_ns = age_ns };
}

static void add_callback(struct reader *reader, struct task_list *list,
			 const struct late_callback *late)
{
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct python_frame));
	struct python_frame frame = { .script = frame_at_start(&reader->asyncio.heap,
							       late->callback) };
	struct task_stack *stack;

	if (frame.script.code)
		g_array_append_val(frames, frame);
	stack = stack_of(reader, list, frames, true);
	/* The request that such a callback is to read is counted by its socket. */
	if (stack && stack->frames->len &&
	    patterns_match("*_read_ready *_accept_connection",
			   g_array_index(stack->frames, struct frame, 0).function))
		return;
	task_list_add(list, &(struct task){ late->handle, late->callback, TASK_READY, stack,
					    .thread = late->thread, .age_ns = late->age_ns });
}

static int compare_addresses(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* A set is divided into as many parts as it has items, so that a sample reads little of it. */
static void choose(struct reader *reader, struct task_list *list, const GArray *linked,
		   GArray *tasks)
{
	struct heap *heap = &reader->asyncio.heap;
	uint64_t weak_count = object_length(heap, reader->asyncio.weak_tasks);
	uint64_t parts = MIN(weak_count, MOST_TASKS), count = parts + linked->len;
	uint64_t thinning = MAX(reader->thinning, count > MANY_TASKS ? THINNING_OF_MANY : 0);
	uint64_t as_if = thinning ? MAX(count, TASKS_MOST_LISTED) * thinning : count;

	for (uint64_t i = 0; i < parts; i++)
		if (task_list_includes(list, i, as_if))
			object_set_part(heap, reader->asyncio.weak_tasks, i, parts, tasks);
	g_array_set_size(tasks, MIN(tasks->len, 8 * TASKS_MOST_LISTED));
	FOR_EACH (uint64_t, task, tasks)
		*task = object_field(heap, *task, 0);
	for (guint i = 0; i < linked->len; i++)
		if (task_list_includes(list, parts + i, as_if))
			g_array_append_val(tasks, g_array_index(linked, uint64_t, i));
	list->count = count;
	/* Tasks that were made together have their other objects together too. */
	g_array_sort(tasks, compare_addresses);
}

static bool find_tasks(struct reader *reader, struct task_list *list, GArray *tasks)
{
	g_autoptr(GArray) linked = g_array_new(false, false, sizeof(uint64_t));
	bool reads_all = !reader->has_many_threads || reader->lists % LISTS_PER_SEARCH == 0;

	loops_read(&reader->asyncio, &reader->loops, reads_all);
	if (reads_all)
		reader->has_many_threads = reader->loops.threads->len > FEW_THREADS;
	FOR_EACH (struct loop_thread, thread, reader->loops.threads) {
		guint before = linked->len;

		if (!asyncio_tasks_of_thread(&reader->asyncio, thread->state, linked))
			return false;
		thread->has_tasks = linked->len > before;
	}
	choose(reader, list, linked, tasks);
	return true;
}

static void clear_chain(void *chain)
{
	g_array_unref(((struct chain *)chain)->frames);
}

static bool has_loop(const struct loops *loops)
{
	FOR_EACH (const struct loop_thread, thread, loops->threads)
		if (thread->loop)
			return true;
	return false;
}

static bool read_list(struct reader *reader, struct task_list *list)
{
	g_autoptr(GArray) tasks = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GArray) chains = g_array_new(false, false, sizeof(struct chain));
	g_autoptr(GArray) callbacks = g_array_new(false, false, sizeof(struct late_callback));

	g_array_set_clear_func(chains, clear_chain);
	if (!asyncio_find(&reader->asyncio) || !find_tasks(reader, list, tasks))
		return false;
	loops_find_late(&reader->asyncio, &reader->loops, callbacks);
	FOR_EACH (const uint64_t, task, tasks)
		read_task(reader, list, *task, chains);
	asyncio_find_holds(&reader->asyncio, chains, list->looked_at == list->count, list->holds);
	FOR_EACH (struct chain, chain, chains) {
		note_if_ready(reader, chain);
		task_list_add(list, &chain->task);
	}
	/* Each stands for as many as each of the tasks does, so as few of them are chosen. */
	for (guint i = 0; i < callbacks->len; i++)
		if (list->looked_at >= list->count ||
		    (uint64_t)g_random_int() % list->count < list->looked_at)
			add_callback(reader, list,
				     &g_array_index(callbacks, struct late_callback, i));
	return (chains->len || list->looked_at < list->count || has_loop(&reader->loops)) &&
	       !remote_is_spent(list->memory);
}

static bool list_tasks(void *state, struct task_list *list)
{
	struct reader *reader = state;
	struct vm *vm = &reader->asyncio.heap.python->vm;
	struct remote *own_memory = vm->memory;
	bool is_read;

	/* The machine names frames from its own memory, which may be older than this list's. */
	vm->memory = list->memory;
	is_read = read_list(reader, list);
	vm->memory = own_memory;
	if (++reader->lists % LISTS_PER_MEMORY == 0 || remote_is_spent(list->memory)) {
		heap_forget(&reader->asyncio.heap);
		reader->asyncio.weak_tasks = 0;
		reader->thinning = remote_is_spent(list->memory)
					   ? CLAMP(2 * reader->thinning, 2, MOST_THINNING)
					   : reader->thinning / 2;
	}
	return is_read;
}

static void *open_reader(struct space *space)
{
	struct vm *vm = vm_of(space, VM_NOW);
	struct reader *reader;

	if (!vm || vm->reader != &cpython_reader || !vm_layout(vm))
		return NULL;
	reader = g_new0(struct reader, 1);
	reader->asyncio.heap = heap_create((struct cpython *)vm);
	reader->loops = loops_create();
	return reader;
}

static void close_reader(void *state)
{
	struct reader *reader = state;

	heap_clear(&reader->asyncio.heap);
	g_array_unref(reader->loops.threads);
	g_free(reader);
}

const struct task_reader asyncio_reader = { TASKS_COROUTINE, open_reader, close_reader,
					    list_tasks };
