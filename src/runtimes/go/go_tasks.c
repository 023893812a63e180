/*
 * Each goroutine in runtime.allgs is read with its stack. If any waits for a lock, the stacks are
 * then searched for its holder.
 *
 * A sample seldom has both a lock's waiter and its holder. So each lock's first waiters are added
 * to it, and contended locks are remembered with the goroutine that was last found to hold each.
 */
#include "runtimes/go/go_tasks.h"

#include "base/each.h"
#include "base/patterns.h"
#include "profile/traits.h"
#include "runtimes/go/go_holds.h"
#include "runtimes/go/go_waits.h"

#define WORD sizeof(uint64_t)
#define MAIN_ID 1
#define MOST_GOROUTINES (1 << 25)
#define MOST_REMEMBERED_LOCKS 256
#define MOST_FIRST_WAITERS 128
#define FIRST_WAITERS_OF_LOCK 16
/* New code is looked into for this long in each list, and the rest of it in later ones. */
#define SEARCH_US 20000

struct reader {
	struct go_program program;
	struct go_locks *locks;
	uint64_t all;	       /* the slice; 0 until the runtime has started */
	GHashTable *contended; /* the address of its last known holder, or 0, by lock */
	struct go_stack stack; /* of the goroutine in hand */
};

/* A goroutine in the list that has a stack. */
struct listed {
	struct goroutine goroutine;
	uint64_t key;
};

static void *open_reader(struct space *space)
{
	/* go.c has the warning for a version that is not known. */
	struct go_sync *sync = go_sync_find(space);
	struct reader *reader;

	if (!sync)
		return NULL;
	reader = g_new0(struct reader, 1);
	reader->program = (struct go_program){ space, go_layout_of(go_code_version(space)),
					       go_places_create(space), sync };
	reader->locks = go_locks_create(space);
	reader->contended = g_hash_table_new(NULL, NULL);
	return reader;
}

static void close_reader(void *state)
{
	struct reader *reader = state;

	g_hash_table_unref(reader->contended);
	go_locks_destroy(reader->locks);
	go_places_destroy(reader->program.places);
	go_sync_destroy(reader->program.sync);
	g_free(reader);
}

static const char *start_of(const struct reader *reader, const struct goroutine *goroutine)
{
	const struct go_place *place = go_places_find(reader->program.places, goroutine->start);

	return place ? place->function : "";
}

/* The first goroutine is always main's, which shows whether the layout is right. */
static bool find_all(struct reader *reader, struct remote *memory)
{
	uint64_t all = go_goroutines_find(reader->program.space, memory);
	struct goroutine first = go_goroutines_read(reader->program.layout, memory,
						    remote_word(memory, remote_word(memory, all)));

	if (first.id == MAIN_ID && !strcmp(start_of(reader, &first), "runtime.main"))
		reader->all = all;
	else if (first.status)
		space_warn_of_gap(reader->program.space, GAP_UNSEEN,
				  "cannot read the goroutines of this build of Go");
	return reader->all;
}

static void append_names(struct space *space, uint64_t address, bool is_exact, GArray *frames)
{
	struct code_address place = space_locate(space, address | (is_exact ? FRAME_EXACT : 0));

	space_symbolize(space, &place, 1, frames);
}

/* The compiler wraps a `go` statement's call, and the runtime calls main. Neither says anything. */
static void trim_to_start(GArray *frames)
{
	struct frame *last = &g_array_index(frames, struct frame, frames->len - 1);

	if (frames->len > 1 && (last->plumbing || !g_strcmp0(last->function, "runtime.main"))) {
		last[-1].inlined = false;
		g_array_set_size(frames, frames->len - 1);
	}
}

static struct task_stack *name_stack(struct task_list *list, const struct go_stack *stack)
{
	struct task_stack *named = task_list_find_stack(list, stack->key);
	struct go_parking parking;
	GArray *frames;

	if (named)
		return named;
	frames = g_array_new(false, false, sizeof(struct frame));
	for (uint32_t i = 0; i < stack->depth; i++)
		append_names(list->space, stack->frames[i].address, stack->frames[i].is_exact,
			     frames);
	parking = go_waits_classify(stack, frames);
	if (stack->is_whole)
		trim_to_start(frames);
	named = task_list_add_stack(list, stack->key, frames, stack->is_whole);
	named->notes = g_memdup2(&parking, sizeof(parking));
	return named;
}

static bool has_programs_frame(const struct go_stack *stack)
{
	for (uint32_t i = 0; i < stack->depth; i++)
		if (!g_str_has_prefix(stack->frames[i].place->function, "runtime."))
			return true;
	return false;
}

/* Leaves its stack in the reader. Returns false for one that is not to be listed. */
static bool read_task(struct reader *reader, struct task_list *list,
		      const struct goroutine *goroutine, struct task *task)
{
	const struct go_program *program = &reader->program;
	const char *start = start_of(reader, goroutine);
	/* These are the runtime's own, except while they call the program. */
	bool is_finalizer =
		patterns_match("runtime.runfinq runtime.runFinalizers runtime.runCleanups", start);
	bool has_stack;

	if (!goroutine->status || !goroutine->id ||
	    (g_str_has_prefix(start, "runtime.") && !is_finalizer &&
	     !patterns_match("runtime.main runtime.corostart", start)))
		return false;
	has_stack = goroutine->status != GO_RUNNING &&
		    go_goroutines_unwind(program->places, list->memory, goroutine, &reader->stack);
	if (is_finalizer && !(has_stack && has_programs_frame(&reader->stack)))
		return false;
	*task = (struct task){ .id = goroutine->id,
			       .wait = goroutine->status == GO_RUNNABLE ? TASK_READY : TASK_RUNS,
			       .stack = has_stack ? name_stack(list, &reader->stack) : NULL };
	if (goroutine->status == GO_WAITING &&
	    !(has_stack && go_waits_read(program, list->memory, goroutine, &reader->stack,
					 *(struct go_parking *)task->stack->notes, task)))
		return false;
	if (task->wait == TASK_RUNS)
		task->thread = (uint32_t)remote_word(
			list->memory, goroutine->thread + program->layout->thread_id);
	/* The count of parks has only eight bits, so more goes into the mark. */
	task->mark = hash_mix(hash_mix(has_stack ? reader->stack.key : 1, goroutine->parks),
			      task->resource);
	return has_stack || task->wait == TASK_RUNS;
}

static void add_goroutine(struct reader *reader, struct task_list *list, uint64_t address,
			  bool is_extra, GArray *listed)
{
	struct listed entry = { .goroutine = go_goroutines_read(reader->program.layout,
								list->memory, address) };
	void *lock;
	struct task task;

	if (!read_task(reader, list, &entry.goroutine, &task))
		return;
	(is_extra ? task_list_add_extra : task_list_add)(list, &task);
	entry.key = reader->stack.key;
	if (task.stack)
		g_array_append_val(listed, entry);
	lock = GSIZE_TO_POINTER(task.resource);
	if (task.wait == TASK_LOCK && !g_hash_table_contains(reader->contended, lock))
		g_hash_table_insert(reader->contended, lock, NULL);
}

/* Every member of a deadlock is in one of the semaphores' queues, and as a rule near its head. */
static void add_first_waiters(struct reader *reader, struct task_list *list, GHashTable *seen,
			      GArray *listed)
{
	struct go_semaphores semaphores = go_sync_semaphores(reader->program.sync);
	g_autoptr(GArray) queues = go_semaphores_list(semaphores, list->memory);
	uint32_t left = MOST_FIRST_WAITERS;

	FOR_EACH (const struct go_queue, queue, queues) {
		struct go_waiter at = queue->head;

		for (int i = 0; at.task && left && i < FIRST_WAITERS_OF_LOCK; i++, left--) {
			if (g_hash_table_add(seen, GSIZE_TO_POINTER(at.task)))
				add_goroutine(reader, list, at.task, true, listed);
			at = go_semaphores_next(semaphores, list->memory, at);
		}
	}
}

static void add_former_holders(struct reader *reader, struct task_list *list, GHashTable *seen,
			       GArray *listed)
{
	g_autoptr(GList) holders = g_hash_table_get_values(reader->contended);

	for (GList *link = holders; link; link = link->next)
		if (link->data && g_hash_table_add(seen, link->data))
			add_goroutine(reader, list, GPOINTER_TO_SIZE(link->data), true, listed);
}

/*
 * Returns the index among the named frames of the function that took a lock. Of those inlined into
 * the frame, it is the innermost that both the Lock and the present place are in.
 */
static uint32_t find_taker(struct space *space, const struct go_stack *stack,
			   const struct go_holding *holding)
{
	g_autoptr(GArray) now = g_array_new(false, false, sizeof(struct frame));
	g_autoptr(GArray) then = g_array_new(false, false, sizeof(struct frame));
	guint first = 0, index;

	for (uint32_t i = 0; i <= holding->frame; i++) {
		first = now->len;
		append_names(space, stack->frames[i].address, stack->frames[i].is_exact, now);
	}
	append_names(space, holding->call, false, then);
	index = now->len - 1;
	for (guint i = then->len - 1; i && index > first; i--, index--) {
		const struct frame *outer = &g_array_index(now, struct frame, index);
		const struct frame *taking = &g_array_index(then, struct frame, i);

		if (outer->line != taking->line ||
		    g_strcmp0(outer[-1].function, taking[-1].function) ||
		    patterns_match("sync.(?*Mutex).*", outer[-1].function))
			break;
	}
	return index;
}

static void add_holds_of(struct reader *reader, struct task_list *list,
			 const struct go_search *search, const struct listed *entry)
{
	g_autoptr(GArray) holdings = g_array_new(false, false, sizeof(struct go_holding));
	const struct task_stack *named = task_list_find_stack(list, entry->key);

	if (!go_goroutines_unwind(reader->program.places, list->memory, &entry->goroutine,
				  &reader->stack) ||
	    reader->stack.key != entry->key)
		return;
	go_holds_find(search, &reader->stack, holdings);
	FOR_EACH (const struct go_holding, holding, holdings) {
		uint32_t frame = find_taker(list->space, &reader->stack, holding);

		task_list_add_hold(list,
				   &(struct task_hold){ .resource = holding->lock,
							.task = entry->goroutine.id,
							.frame = MIN(frame, named->frames->len - 1),
							.is_sure = holding->is_sure,
							.is_shared = holding->is_shared });
		g_hash_table_insert(reader->contended, GSIZE_TO_POINTER(holding->lock),
				    GSIZE_TO_POINTER(entry->goroutine.address));
	}
}

/* Two may seem to hold one lock if it changed hands while they were read. */
static void doubt_rivals(GArray *holds)
{
	FOR_EACH (struct task_hold, hold, holds)
		for (guint i = 0; hold->is_sure && i < holds->len; i++) {
			const struct task_hold *other = &g_array_index(holds, struct task_hold, i);

			hold->is_sure =
				other->resource != hold->resource || other->task == hold->task;
		}
}

static void add_holds(struct reader *reader, struct task_list *list, const GArray *listed)
{
	struct go_search search = { reader->locks, list->memory, reader->contended };

	go_locks_allow(reader->locks, SEARCH_US);
	FOR_EACH (const struct listed, entry, listed)
		add_holds_of(reader, list, &search, entry);
	doubt_rivals(list->holds);
}

static bool list_goroutines(void *state, struct task_list *list)
{
	struct reader *reader = state;
	g_autoptr(GArray) listed = g_array_new(false, false, sizeof(struct listed));
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	uint64_t array, count;

	if (!reader->all && !find_all(reader, list->memory))
		return false;
	array = remote_word(list->memory, reader->all);
	count = remote_word(list->memory, reader->all + WORD);
	if (!count || count > MOST_GOROUTINES)
		return false;
	if (count < TASKS_MOST_LISTED ||
	    g_hash_table_size(reader->contended) > MOST_REMEMBERED_LOCKS)
		g_hash_table_remove_all(reader->contended);
	for (uint64_t i = 0; i < count; i++) {
		uint64_t address = task_list_includes(list, i, count)
					   ? remote_word(list->memory, array + i * WORD)
					   : 0;

		if (address && g_hash_table_add(seen, GSIZE_TO_POINTER(address)))
			add_goroutine(reader, list, address, false, listed);
	}
	add_former_holders(reader, list, seen, listed);
	if (list->looked_at < count)
		add_first_waiters(reader, list, seen, listed);
	if (g_hash_table_size(reader->contended))
		add_holds(reader, list, listed);
	return true;
}

const struct task_reader go_task_reader = { TASKS_GOROUTINE, open_reader, close_reader,
					    list_goroutines };
