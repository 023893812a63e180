/*
 * asyncio's own loop is the `self` of a thread's _run_once(), and is busy while that has called a
 * handle's _run(). It keeps the handles that are ready in a deque, and its timers in a heap.
 */
#include "runtimes/cpython/asyncio_loops.h"

#include "base/arithmetic.h"
#include "base/each.h"
#include "base/kernel_clock.h"

#define MOST_THREADS 4096
#define MOST_HANDLES 1024
/* Between callbacks, no timer is this late by the loop's own clock. */
#define IMPLAUSIBLE_AGE_S 1.0
#define OLDEST_TIMER_S 1e9

static void clear_thread(void *thread)
{
	g_array_unref(((struct loop_thread *)thread)->frames);
}

struct loops loops_create(void)
{
	struct loops loops = { .threads = g_array_new(false, false, sizeof(struct loop_thread)) };

	g_array_set_clear_func(loops.threads, clear_thread);
	return loops;
}

static double age_s(struct heap *heap, const struct loops *loops, uint64_t timer)
{
	double when_s = object_float(heap, object_attribute(heap, timer, "_when"));

	return when_s > 0 ? loops->now_s - when_s : 0;
}

static void find_loop(struct heap *heap, struct loops *loops, struct loop_thread *thread)
{
	struct python_frame *frames = (struct python_frame *)thread->frames->data;

	for (guint i = 0; i < thread->frames->len; i++) {
		uint64_t timers;

		if (!frame_is_named(heap, &frames[i], "_run_once"))
			continue;
		frame_complete(heap, &frames[i]);
		thread->loop = frame_variable(heap, &frames[i], "self");
		thread->is_in_callback = i && frame_is_named(heap, &frames[i - 1], "_run");
		timers = object_attribute(heap, thread->loop, "_scheduled");
		if (!thread->is_in_callback && object_length(heap, timers))
			loops->has_own_clock = age_s(heap, loops, object_item(heap, timers, 0)) >
					       IMPLAUSIBLE_AGE_S;
		return;
	}
}

static void read_thread(struct heap *heap, struct loops *loops, uint64_t state)
{
	struct loop_thread thread = {
		state, heap_word(heap, state + heap->python->offsets.state_thread),
		.frames = g_array_new(false, false, sizeof(struct python_frame))
	};

	frames_of_thread(heap, state, thread.frames);
	find_loop(heap, loops, &thread);
	g_array_append_val(loops->threads, thread);
}

void loops_read(struct asyncio *asyncio, struct loops *loops, bool reads_all)
{
	struct heap *heap = &asyncio->heap;
	const struct cpython_offsets *offsets = &heap->python->offsets;
	g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	uint64_t state = heap_word(heap, asyncio->interpreter + offsets->interpreter_threads);

	FOR_EACH (const struct loop_thread, thread, loops->threads)
		if (thread->loop || thread->has_tasks)
			g_hash_table_add(wanted, GSIZE_TO_POINTER(thread->state));
	g_array_set_size(loops->threads, 0);
	loops->now_s = (double)kernel_clock_now_ns() / NS_PER_S;
	while (state && g_hash_table_size(seen) < MOST_THREADS &&
	       g_hash_table_add(seen, GSIZE_TO_POINTER(state))) {
		if (reads_all || g_hash_table_contains(wanted, GSIZE_TO_POINTER(state)))
			read_thread(heap, loops, state);
		state = heap_word(heap, state + offsets->state_next);
	}
}

uint64_t loops_busy_thread(const struct loops *loops, uint64_t loop)
{
	FOR_EACH (const struct loop_thread, thread, loops->threads)
		if (thread->loop == loop && thread->is_in_callback)
			return thread->thread;
	return 0;
}

uint64_t loops_read_running(struct asyncio *asyncio, struct loops *loops, uint64_t task,
			    uint64_t root_frame, GArray *frames)
{
	FOR_EACH (struct loop_thread, thread, loops->threads) {
		struct python_frame *own = (struct python_frame *)thread->frames->data;

		for (guint i = 0; i < MIN(thread->frames->len, MOST_PYTHON_FRAMES); i++) {
			if (own[i].address != root_frame)
				continue;
			g_array_append_vals(frames, own, i + 1);
			FOR_EACH (struct python_frame, frame, frames)
				frame_complete(&asyncio->heap, frame);
			thread->loop = future_loop(asyncio, task);
			thread->is_in_callback = true;
			return thread->thread;
		}
	}
	return 0;
}

uint64_t loops_timer_age_ns(struct asyncio *asyncio, const struct loops *loops, uint64_t timer)
{
	double late_s = loops->has_own_clock ? 0 : age_s(&asyncio->heap, loops, timer);

	return late_s > 0 && late_s < OLDEST_TIMER_S ? (uint64_t)(late_s * NS_PER_S) : 0;
}

/* A task that such a callback wakes is found to be ready by its own state. */
static bool wakes_task(struct asyncio *asyncio, uint64_t callback)
{
	struct heap *heap = &asyncio->heap;
	uint64_t function = object_field(heap, callback, 0);

	if (object_is(heap, callback, "builtin_function_or_method"))
		return future_is_task(asyncio, object_field(heap, callback, 1));
	if (object_is(heap, callback, "method"))
		return function_is_named(heap, function, "__step") ||
		       function_is_named(heap, function, "__wakeup");
	return strstr(object_type_name(heap, callback), "MethWrapper") ||
	       function_is_named(heap, callback, "_set_result_unless_cancelled");
}

static void add_handle(struct asyncio *asyncio, struct late_callback late, GArray *callbacks)
{
	struct heap *heap = &asyncio->heap;

	/* To cancel a handle is to take its callback away. */
	late.callback = object_attribute(heap, late.handle, "_callback");
	if (late.callback && !wakes_task(asyncio, late.callback))
		g_array_append_val(callbacks, late);
}

/* No timer in a heap is due before its parent. */
static void find_overdue(struct asyncio *asyncio, const struct loops *loops, uint64_t timers,
			 GArray *handles)
{
	uint64_t indexes[2 * MOST_HANDLES + 1];
	uint32_t count = 1;

	indexes[0] = 0;
	for (uint32_t i = 0; i < count && count < G_N_ELEMENTS(indexes); i++) {
		uint64_t timer = object_item(&asyncio->heap, timers, indexes[i]);

		if (!loops_timer_age_ns(asyncio, loops, timer))
			continue;
		g_array_append_val(handles, timer);
		indexes[count++] = 2 * indexes[i] + 1;
		indexes[count++] = 2 * indexes[i] + 2;
	}
}

void loops_find_late(struct asyncio *asyncio, const struct loops *loops, GArray *callbacks)
{
	struct heap *heap = &asyncio->heap;

	FOR_EACH (const struct loop_thread, thread, loops->threads) {
		g_autoptr(GArray) handles = g_array_new(false, false, sizeof(uint64_t));

		if (!thread->is_in_callback || callbacks->len >= MOST_HANDLES)
			continue;
		object_items(heap, object_attribute(heap, thread->loop, "_ready"), MOST_HANDLES,
			     handles);
		find_overdue(asyncio, loops, object_attribute(heap, thread->loop, "_scheduled"),
			     handles);
		FOR_EACH (const uint64_t, handle, handles)
			add_handle(asyncio,
				   (struct late_callback){
					   *handle, 0, thread->thread,
					   loops_timer_age_ns(asyncio, loops, *handle) },
				   callbacks);
	}
}
