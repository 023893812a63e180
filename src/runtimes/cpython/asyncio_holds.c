/*
 * asyncio's locks record no owner. But a task in an `async with` keeps the lock's __aexit__ on the
 * stack of values of that frame, from just before it begins to acquire the lock until it leaves.
 */
#include "base/each.h"
#include "runtimes/cpython/asyncio_waits.h"

/* Of context managers that are written as generators, and use others. */
#define MOST_NESTING 3
#define MOST_MANAGERS 64
#define MOST_GUESSED_LOCKS 8

struct search {
	struct heap *heap;
	GHashTable *awaited; /* the locks and semaphores */
	GArray *holds;

	struct chain *chain;
	uint32_t frame;
	uint32_t managers;
	bool has_passed_entry; /* the `async with` that is still acquiring */
};

static bool is_locked(struct heap *heap, uint64_t lock)
{
	return object_integer(heap, object_attribute(heap, lock, "_locked"));
}

static bool is_entering(struct search *search, uint64_t lock)
{
	const struct python_frame *frames = (struct python_frame *)search->chain->frames->data;

	if (lock != search->chain->entering || search->has_passed_entry || !search->frame ||
	    !frame_is_named(search->heap, &frames[search->frame - 1], "__aenter__"))
		return false;
	return search->has_passed_entry = true;
}

static void add_hold(struct search *search, uint64_t lock)
{
	const struct task *task = &search->chain->task;
	bool runs = task->wait == TASK_RUNS;
	struct task_hold hold = { lock, task->id, .frame = search->frame, .is_sure = !runs };

	if (!g_hash_table_contains(search->awaited, GSIZE_TO_POINTER(lock)) ||
	    lock == search->chain->given_up || is_entering(search, lock))
		return;
	hold.is_shared = object_is_a(search->heap, lock, "Semaphore");
	/* What a running frame has may be left over, which only a lock's own state can tell. */
	if (hold.is_shared ? !runs : is_locked(search->heap, lock))
		g_array_append_val(search->holds, hold);
}

static bool is_in_chain(const struct chain *chain, uint64_t address)
{
	FOR_EACH (const struct python_frame, frame, chain->frames)
		if (frame->address == address)
			return true;
	return false;
}

/* It goes from the top, so that an `async with` that is still acquiring is met first. */
static void search_frame(struct search *search, const struct python_frame *frame, int nesting)
{
	struct heap *heap = search->heap;
	struct python_frame inner;

	for (uint32_t i = frame->value_count; i-- && search->managers < MOST_MANAGERS;) {
		uint64_t manager = frame_manager_at(heap, frame, i);

		if (!manager)
			continue;
		search->managers++;
		if (object_is(heap, manager, "Timeout"))
			search->chain->task.has_timeout |=
				object_attribute(heap, manager, "_timeout_handler") != 0;
		else if (object_is_a(heap, manager, "Condition"))
			add_hold(search, object_attribute(heap, manager, "_lock"));
		else if (!object_is(heap, manager, "_AsyncGeneratorContextManager"))
			add_hold(search, manager);
		else if (nesting < MOST_NESTING &&
			 frames_of_coroutine(heap, object_attribute(heap, manager, "gen"),
					     &inner) &&
			 !is_in_chain(search->chain, inner.address))
			search_frame(search, &inner, nesting + 1);
	}
}

/* Returns whether the chain has a frame that may have taken the lock with acquire(). */
static bool may_hold(struct heap *heap, const struct chain *chain, uint64_t lock, uint32_t *index)
{
	for (*index = 0; chain->entering != lock && *index < chain->frames->len; ++*index) {
		const struct python_frame *frame =
			&g_array_index(chain->frames, struct python_frame, *index);

		if (chain->given_up != lock && frame_is_past_await_of(heap, frame, "acquire") &&
		    frame_refers_to(heap, frame, lock))
			return true;
	}
	return false;
}

static void guess_holder(struct search *search, GArray *chains, uint64_t lock)
{
	struct task_hold hold = { .resource = lock };
	uint32_t index;

	FOR_EACH (const struct chain, chain, chains) {
		if (!may_hold(search->heap, chain, lock, &index))
			continue;
		if (hold.task)
			return;
		hold.task = chain->task.id;
		hold.frame = index;
	}
	if (hold.task)
		g_array_append_val(search->holds, hold);
}

static void add_count(GHashTable *counts, uint64_t resource)
{
	void *key = GSIZE_TO_POINTER(resource);

	g_hash_table_insert(counts, key, (char *)g_hash_table_lookup(counts, key) + 1);
}

static size_t count_of(GHashTable *counts, uint64_t resource)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(counts, GSIZE_TO_POINTER(resource)));
}

/*
 * Two tasks seem to hold one lock if it changed hands as they were read, or if one of them has
 * released it inside its `async with`. Neither is then sure.
 */
static void settle_rivals(GArray *holds)
{
	g_autoptr(GHashTable) sure = g_hash_table_new(NULL, NULL);
	guint kept = 0;

	FOR_EACH (const struct task_hold, hold, holds)
		if (hold->is_sure)
			add_count(sure, hold->resource);
	for (guint i = 0; i < holds->len; i++) {
		struct task_hold hold = g_array_index(holds, struct task_hold, i);
		size_t count = count_of(sure, hold.resource);

		if (count && !hold.is_sure)
			continue;
		hold.is_sure &= hold.is_shared || count == 1;
		g_array_index(holds, struct task_hold, kept++) = hold;
	}
	g_array_set_size(holds, kept);
}

/* Makes locks of the semaphores that have holders, and guesses at the locks that have none. */
static void finish(struct search *search, GArray *chains, uint32_t guesses)
{
	g_autoptr(GHashTable) held = g_hash_table_new(NULL, NULL);

	FOR_EACH (const struct task_hold, hold, search->holds)
		add_count(held, hold->resource);
	FOR_EACH (struct chain, chain, chains) {
		struct task *task = &chain->task;

		if (task->wait == TASK_PERMIT && count_of(held, task->resource)) {
			task->wait = TASK_LOCK;
			task->kind = &asyncio_semaphore_kind;
		} else if (guesses && task->kind == &asyncio_lock_kind &&
			   !count_of(held, task->resource) &&
			   is_locked(search->heap, task->resource)) {
			guess_holder(search, chains, task->resource);
			add_count(held, task->resource);
			guesses--;
		}
	}
}

void asyncio_find_holds(struct asyncio *asyncio, GArray *chains, bool has_all_tasks, GArray *holds)
{
	g_autoptr(GHashTable) awaited = g_hash_table_new(NULL, NULL);
	struct search start = { &asyncio->heap, awaited, .holds = holds };

	FOR_EACH (const struct chain, chain, chains)
		if (chain->entering)
			g_hash_table_add(awaited, GSIZE_TO_POINTER(chain->entering));
	FOR_EACH (struct chain, chain, chains) {
		struct search search = start;

		for (search.chain = chain; search.frame < chain->frames->len; search.frame++)
			search_frame(
				&search,
				&g_array_index(chain->frames, struct python_frame, search.frame),
				0);
	}
	settle_rivals(holds);
	/* Among a sample, it cannot be known that there is just one likely holder. */
	finish(&start, chains, has_all_tasks ? MOST_GUESSED_LOCKS : 0);
}
