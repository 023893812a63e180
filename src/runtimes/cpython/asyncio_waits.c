/*
 * Each of asyncio's waits is for a future, so it is told by the library's function that awaits it.
 * Where the program awaits one itself, the future's type tells.
 */
#include "runtimes/cpython/asyncio_waits.h"

#include "base/each.h"
#include "base/patterns.h"
#include "runtimes/cpython/cpython_files.h"

#define MOST_CHILDREN 64
#define MOST_MARKED_VARIABLES 16

const struct lock_kind asyncio_lock_kind = { "asyncio_lock", "lock", .serves_in_order = true };
const struct lock_kind asyncio_semaphore_kind = { "pool", "semaphore", .serves_in_order = true };

struct reading {
	struct asyncio *asyncio;
	struct heap *heap;
	struct chain *chain;
	struct task *task;
	const struct python_frame *frame; /* the one that a rule has matched */
};

static uint64_t variable(const struct reading *at, const char *name)
{
	return frame_variable(at->heap, at->frame, name);
}

static uint64_t own(const struct reading *at, const char *attribute)
{
	return object_attribute(at->heap, variable(at, "self"), attribute);
}

static const struct python_frame *caller_of(const struct reading *at)
{
	const GArray *frames = at->chain->frames;

	return at->frame < &g_array_index(frames, struct python_frame, frames->len - 1)
		       ? at->frame + 1
		       : NULL;
}

static void read_acquire(const struct reading *at)
{
	uint64_t self = variable(at, "self");
	const struct python_frame *caller = caller_of(at);

	at->task->resource = at->chain->entering = self;
	if (!object_is_a(at->heap, self, "Semaphore")) {
		at->task->kind = &asyncio_lock_kind;
		if (caller && frame_is_named(at->heap, caller, "wait"))
			at->chain->given_up = self;
		return;
	}
	at->task->capacity = object_integer(at->heap, own(at, "_bound_value"));
	if (caller && frame_is_named(at->heap, caller, "__aenter__"))
		at->task->kind = &asyncio_semaphore_kind;
	else
		at->task->wait = TASK_PERMIT;
}

static void read_condition_or_event(const struct reading *at)
{
	at->task->resource = variable(at, "self");
	if (object_is_a(at->heap, at->task->resource, "Condition")) {
		at->task->wait = TASK_CONDITION;
		at->chain->given_up = own(at, "_lock");
	}
}

static void read_queue(const struct reading *at)
{
	const struct python_frame *caller = caller_of(at);

	/* This is how as_completed() waits. */
	if (caller && frame_is_named(at->heap, caller, "_wait_for_one")) {
		at->task->wait = TASK_JOIN;
		return;
	}
	at->task->resource = variable(at, "self");
	at->task->capacity = object_integer(at->heap, own(at, "_maxsize"));
}

static void read_sleep(const struct reading *at)
{
	at->chain->timer = variable(at, "h");
}

static void await_futures(const struct reading *at, const uint64_t *futures, size_t count)
{
	uint32_t pending = 0, tasks = 0;
	uint64_t last = 0;

	for (size_t i = 0; i < count; i++) {
		if (future_is_pending(at->asyncio, futures[i])) {
			pending++;
			tasks += future_is_task(at->asyncio, last = futures[i]);
		}
	}
	at->task->wait = pending && !tasks ? TASK_FUTURE : TASK_JOIN;
	at->task->awaited = pending == 1 && tasks ? last : 0;
}

static void await_all_in(const struct reading *at, uint64_t collection)
{
	g_autoptr(GArray) futures = g_array_new(false, false, sizeof(uint64_t));

	if (object_length(at->heap, collection) <= MOST_CHILDREN)
		object_items(at->heap, collection, MOST_CHILDREN, futures);
	await_futures(at, (uint64_t *)futures->data, futures->len);
}

static void read_future(const struct reading *at)
{
	uint64_t future = at->chain->future;

	if (object_is(at->heap, future, "_GatheringFuture"))
		await_all_in(at, object_attribute(at->heap, future, "_children"));
	else if (future_is_task(at->asyncio, future))
		await_futures(at, &future, 1);
	else
		at->task->wait = future ? TASK_FUTURE : TASK_OTHER;
	at->task->resource = at->task->wait == TASK_FUTURE ? future : 0;
}

/* Before 3.12, it awaits a future of its own, which the inner task or a timer ends. */
static void read_wait_for(const struct reading *at)
{
	uint64_t future = variable(at, "fut");

	at->task->has_timeout = variable(at, "timeout") != 0;
	await_futures(at, &future, 1);
}

static void read_wait(const struct reading *at)
{
	at->task->has_timeout = variable(at, "timeout") != 0;
	await_all_in(at, variable(at, "fs"));
}

static void read_group(const struct reading *at)
{
	await_all_in(at, own(at, "_tasks"));
}

static void read_transport(const struct reading *at, uint64_t transport)
{
	struct heap *heap = at->heap;
	uint64_t tls = object_attribute(heap, transport, "_ssl_protocol");
	uint64_t plain = tls ? object_attribute(heap, tls, "_transport") : transport;
	uint64_t fd = object_attribute(heap, plain, "_sock_fd")
			      ?: object_attribute(heap, plain, "_fileno");

	at->task->fd_plus_one = fd ? object_integer(heap, fd) + 1 : 0;
}

static void read_stream(const struct reading *at)
{
	read_transport(at, own(at, "_transport"));
}

static void read_drain(const struct reading *at)
{
	struct reading writer = *at;

	writer.frame = caller_of(at);
	if (writer.frame)
		read_stream(&writer);
}

static void read_socket(const struct reading *at)
{
	uint64_t socket = variable(at, "sock");

	if (object_is_a(at->heap, socket, "_socket.socket"))
		at->task->fd_plus_one = (uint32_t)object_field(at->heap, socket, 0) + 1;
}

/* Functions are matched without their classes, which they lack before 3.11. */
static const struct wait_rule {
	const char *files;
	const char *functions;
	enum task_wait wait;
	void (*read)(const struct reading *at); /* or NULL */
} rules[] = {
	{ "*/asyncio/locks.py", "acquire", TASK_LOCK, read_acquire },
	{ "*/asyncio/locks.py", "wait", TASK_EVENT, read_condition_or_event },
	{ "*/asyncio/queues.py", "get", TASK_TAKE, read_queue },
	{ "*/asyncio/queues.py", "put", TASK_PUT, read_queue },
	{ "*/asyncio/tasks.py", "sleep __sleep0", TASK_SLEEP, read_sleep },
	{ "*/asyncio/tasks.py", "wait_for _cancel_and_wait", TASK_JOIN, read_wait_for },
	{ "*/asyncio/tasks.py", "_wait", TASK_JOIN, read_wait },
	{ "*/asyncio/taskgroups.py", "__aexit__ _aexit", TASK_JOIN, read_group },
	{ "*/asyncio/streams.py", "_wait_for_data", TASK_READ, read_stream },
	{ "*/asyncio/streams.py", "_drain_helper", TASK_WRITE, read_drain },
	{ "*/asyncio/selector_events.py", "sock_recv* sock_accept", TASK_READ, read_socket },
	{ "*/asyncio/selector_events.py", "sock_send* sock_connect", TASK_WRITE, read_socket },
	{ "*/asyncio/base_events.py", "serve_forever", TASK_EVENT, NULL },
	{ "*", "*", TASK_FUTURE, read_future },
};

/* What follows from a stack alone. */
struct notes {
	const struct wait_rule *rule;
	uint32_t frame;	    /* that it has matched */
	uint32_t own_frame; /* the program's innermost, or else the outermost */
};

static const struct notes *notes_of(struct task_stack *stack)
{
	const struct frame *frames = (const struct frame *)stack->frames->data;
	struct notes notes = { rules, 0, 0 };
	const char *function;

	if (stack->notes)
		return stack->notes;
	/* A future that is written in Python has a frame of its own. */
	notes.frame = stack->frames->len > 1 &&
		      cpython_file_matches("*/asyncio/futures.py", frames->file);
	while (notes.own_frame + 1 < stack->frames->len && frames[notes.own_frame].plumbing)
		notes.own_frame++;
	function = frames[notes.frame].function;
	function = strrchr(function, '.') ? strrchr(function, '.') + 1 : function;
	while (notes.rule < &rules[G_N_ELEMENTS(rules) - 1] &&
	       !(cpython_file_matches(notes.rule->files, frames[notes.frame].file) &&
		 patterns_match(notes.rule->functions, function)))
		notes.rule++;
	return stack->notes = g_memdup2(&notes, sizeof(notes));
}

/*
 * The next wait's future and frames tend to get the addresses of the last one's. So the mark also
 * has the program's variables, which cannot change meanwhile, and the values of the numbers there.
 */
static uint64_t mark_of(struct heap *heap, const struct chain *chain, uint32_t own_frame)
{
	const struct python_frame *own =
		&g_array_index(chain->frames, struct python_frame, own_frame);
	uint64_t mark = hash_mix(1, chain->future);

	FOR_EACH (const struct python_frame, frame, chain->frames)
		mark = hash_mix(hash_mix(mark, frame->address), frame->script.position);
	if (chain->timer)
		return hash_mix(
			mark, object_field(heap, object_attribute(heap, chain->timer, "_when"), 0));
	for (uint32_t i = 0; i < MIN(frame_count_variables(own), MOST_MARKED_VARIABLES); i++) {
		uint64_t value = frame_slot(heap, own->variables, i);

		mark = hash_mix(hash_mix(mark, value), object_is(heap, value, "float")
							       ? object_field(heap, value, 0)
							       : object_integer(heap, value));
	}
	return mark;
}

/* Before 3.12, wait_for() runs a coroutine as a task of its own, whose first callback tells it. */
static bool is_under_wait_for(struct asyncio *asyncio, uint64_t task)
{
	struct heap *heap = &asyncio->heap;
	uint64_t callback = future_callback(asyncio, task);

	return object_is(heap, callback, "functools.partial") &&
	       function_is_named(heap, object_field(heap, callback, 0), "_release_waiter");
}

void asyncio_read_wait(struct asyncio *asyncio, struct chain *chain)
{
	struct task *task = &chain->task;
	struct reading at = { asyncio, &asyncio->heap, chain, task, NULL };
	const struct notes *notes = task->stack ? notes_of(task->stack) : NULL;

	/* A task that Cython has compiled has no frames, and a cut stack lacks its leaf. */
	if (!notes || !task->stack->is_whole) {
		read_future(&at);
		task->mark = chain->future;
		return;
	}
	at.frame = &g_array_index(chain->frames, struct python_frame, notes->frame);
	task->wait = notes->rule->wait;
	if (notes->rule->read)
		notes->rule->read(&at);
	task->has_timeout |= is_under_wait_for(asyncio, task->id);
	task->mark = mark_of(at.heap, chain, notes->own_frame);
}
