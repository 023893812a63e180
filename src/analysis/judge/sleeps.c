/*
 * A stack from the hooks and one from a census may differ in their lines and their plumbing. So a
 * place's key has only the functions of the program and of its language's library.
 */
#include "analysis/judge/sleeps.h"

#include "analysis/sums.h"
#include "base/each.h"
#include "base/hash.h"
#include "profile/traits.h"

/* A place with less than this part of one thread's time is not judged. */
#define SLIGHT_PARTS 500
/*
 * Requests are pending if there is half of one on average, and one was this old. A busy service
 * has many unanswered at any moment, but they are younger.
 */
#define PENDING_NS 50000000
#define PENDING_COUNT 0.5

static void place_destroy(void *data)
{
	struct sleep_place *place = data;

	g_ptr_array_unref(place->waits);
	g_ptr_array_unref(place->sightings);
	g_hash_table_unref(place->tids);
	g_free(place);
}

static uint64_t hash_stack(const struct stack *stack)
{
	uint64_t own = 0, all = 0;

	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];
		/* Strings are interned. The leaf's address depends on who has read it. */
		uint64_t id = frame->function ? GPOINTER_TO_SIZE(frame->function)
			      : i	      ? frame->offset
					      : 0;

		if (frame->kind == FRAME_KERNEL)
			continue;
		if (!frame->plumbing || frame_is_managed(frame))
			own = hash_mix(hash_mix(own, id), own || frame->plumbing ? 0 : frame->line);
		all = hash_mix(all, id);
	}
	return own ? own : all;
}

static uint64_t key_of_stack(const struct sleeps *sleeps, const struct stack *stack)
{
	uint64_t key = GPOINTER_TO_SIZE(g_hash_table_lookup(sleeps->stack_keys, stack));

	if (!key) {
		key = hash_stack(stack) | 1;
		g_hash_table_insert(sleeps->stack_keys, (void *)stack, GSIZE_TO_POINTER(key));
	}
	return key;
}

static struct program *program_of(struct sleeps *sleeps, const struct thread *thread)
{
	struct program *program = g_hash_table_lookup(sleeps->programs, thread->process);

	if (!program) {
		program = g_new0(struct program, 1);
		program->name = thread->process;
		g_hash_table_insert(sleeps->programs, (void *)thread->process, program);
	}
	return program;
}

static uint64_t key_of_place(const struct sleeps *sleeps, struct census_row like)
{
	uint64_t how = 2 * like.seen + !!thread_task_noun(like.thread);

	return hash_mix(hash_mix(key_of_stack(sleeps, like.stack), how),
			hash_mix(like.seen == SEEN_FUTEX ? 0 : GPOINTER_TO_SIZE(like.address),
				 GPOINTER_TO_SIZE(like.thread->process)));
}

static struct sleep_place *place_of(struct sleeps *sleeps, const void *row, struct census_row like)
{
	uint64_t key = key_of_place(sleeps, like);
	struct sleep_place *place = g_hash_table_lookup(sleeps->by_key, GSIZE_TO_POINTER(key));

	if (!place) {
		place = g_new(struct sleep_place, 1);
		*place = (struct sleep_place){ program_of(sleeps, like.thread),
					       like.stack,
					       like.seen,
					       like.address,
					       .task_noun = thread_task_noun(like.thread),
					       .waits = g_ptr_array_new(),
					       .sightings = g_ptr_array_new(),
					       .tids = g_hash_table_new(NULL, NULL),
					       .has_only_main_threads = true };
		g_hash_table_insert(sleeps->by_key, GSIZE_TO_POINTER(key), place);
		g_ptr_array_add(sleeps->places, place);
	}
	g_hash_table_insert(sleeps->by_row, (void *)row, place);
	g_hash_table_add(place->tids, GUINT_TO_POINTER(like.thread->tid));
	place->has_only_main_threads &= like.thread->tid == like.thread->pid;
	return place;
}

static void add_lock(struct sleeps *sleeps, const struct lock *lock, GHashTable *most_ns)
{
	g_autoptr(GHashTable) waited_ns = g_hash_table_new(NULL, NULL);
	enum seen seen = lock->info.idle || lock->info.inferred ? SEEN_FUTEX : SEEN_LOCK;
	uint64_t wakes = 0;

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
		wakes += row->evidence == EVIDENCE_OWNER ? 0 : row->count;
	FOR_EACH_POINTER (struct wait_row, row, lock->waits) {
		struct sleep_place *place = place_of(
			sleeps, row, (struct census_row){ row->thread, row->stack, .seen = seen });
		uint64_t own_ns;

		place->wakes += g_hash_table_contains(waited_ns, place) ? 0 : wakes;
		own_ns = sums_add(waited_ns, place, row->stats.wait_ns);
		g_ptr_array_add(place->waits, row);
		place->wait_ns += row->stats.wait_ns;
		place->timeout_ns += row->failed ? row->stats.wait_ns : 0;
		place->timeouts += row->stats.failed;
		if (!place->lock ||
		    (place->lock->info.idle == lock->info.idle ? own_ns >= sums_get(most_ns, place)
							       : place->lock->info.idle)) {
			g_hash_table_insert(most_ns, place, GSIZE_TO_POINTER(own_ns));
			place->lock = lock;
		}
	}
}

static void add_sighting(struct sleeps *sleeps, struct census_row *row)
{
	struct program *program = program_of(sleeps, row->thread);
	struct sleep_place *place = place_of(sleeps, row, *row);
	bool is_request = row->seen >= SEEN_UNANSWERED && row->seen <= SEEN_BACKLOG;
	double count = profile_count(sleeps->profile, row->time_ns);

	g_ptr_array_add(place->sightings, row);
	place->seen_ns += row->time_ns;
	place->still_ns += sleeps_is_throughout(sleeps, row->longest_ns) ? row->time_ns : 0;
	place->longest_ns = MAX(place->longest_ns, row->longest_ns);
	/* A futex's variable is unknown in a sighting that catches its thread as it moves on. */
	if (row->address && row->time_ns >= place->address_ns) {
		place->address = row->address;
		place->address_ns = row->time_ns;
	}
	if (place->task_noun) {
		program->being_read += is_request ? count : 0;
		place->wakes += row->left;
		place->finished += row->finished;
		/* Such a runtime lists only what is ready or queued, and none of its promises. */
		program->has_tasks |= strcmp(row->thread->comm, TASKS_CALLBACK) != 0;
		return;
	}
	program->seen_ns[row->seen] += row->time_ns;
	if (!is_request)
		return;
	program->unanswered += count;
	program->in_backlog += row->seen == SEEN_BACKLOG ? count : 0;
	program->oldest_request_ns = MAX(program->oldest_request_ns, row->longest_ns);
	program->has_queued_requests |=
		row->seen != SEEN_UNANSWERED && row->longest_ns >= PENDING_NS &&
		profile_count(sleeps->profile, place->seen_ns) >= PENDING_COUNT;
}

static int largest_first(const void *left, const void *right)
{
	const struct sleep_place *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(place_time_ns(a), place_time_ns(b));

	return order ? order : stack_compare(a->stack, b->stack);
}

/* One place may have several kinds of wait, as a `select` whose channels change. */
static void choose_task_wait(struct sleep_place *place)
{
	const struct census_row *most = NULL;

	FOR_EACH_POINTER (const struct census_row, row, place->sightings)
		if (!most || row->time_ns > most->time_ns)
			most = row;
	place->task = most ? most->task : TASK_OTHER;
	place->capacity = most ? most->capacity : 0;
}

static bool may_run_requests(const struct sleeps *sleeps, const struct sleep_place *place)
{
	double being_read = place->program->being_read;

	return place->clues.setting == SETTING_JOB ||
	       (being_read > 1 + PENDING_COUNT && place->clues.caller &&
		place->seen != SEEN_CLIENT && place_threads(sleeps, place) >= being_read / 2);
}

static void finish(struct sleeps *sleeps)
{
	g_ptr_array_sort(sleeps->places, largest_first);
	FOR_EACH_POINTER (struct sleep_place, place, sleeps->places) {
		void *key = GSIZE_TO_POINTER(key_of_stack(sleeps, place->stack));

		place->is_slight =
			place_time_ns(place) < sleeps->profile->duration_ns / SLIGHT_PARTS;
		if (!place->is_slight)
			place->clues = clues_read(sleeps->reader, place->stack,
						  place->lock ? place->lock->info.name
						  : place->seen == SEEN_FUTEX ? place->address
									      : NULL);
		if (place->task_noun)
			choose_task_wait(place);
		if (place->task_noun && may_run_requests(sleeps, place))
			((struct program *)place->program)->being_read = 0;
		if (place->seen > SEEN_DISK && place->stack->depth &&
		    !g_hash_table_contains(sleeps->by_stack_key, key))
			g_hash_table_insert(sleeps->by_stack_key, key, place);
	}
	FOR_EACH_VALUE (struct program, program, sleeps->programs) {
		program->unanswered -= MIN(program->being_read, program->unanswered);
		program->has_pending_requests = program->unanswered >= PENDING_COUNT &&
						program->oldest_request_ns >= PENDING_NS;
		program->is_calm = program->seen_ns[SEEN_SERVING] &&
				   !program->has_pending_requests &&
				   profile_count(sleeps->profile, program->seen_ns[SEEN_UNCLEAR]) <
					   PENDING_COUNT;
	}
}

struct sleeps sleeps_gather(const struct profile *profile)
{
	g_autoptr(GHashTable) most_ns = g_hash_table_new(NULL, NULL);
	struct sleeps sleeps = {
		.profile = profile,
		.places = g_ptr_array_new_with_free_func(place_destroy),
		.programs = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.by_row = g_hash_table_new(NULL, NULL),
		.reader = clue_reader_create(),
		.by_key = g_hash_table_new(NULL, NULL),
		.stack_keys = g_hash_table_new(NULL, NULL),
		.by_stack_key = g_hash_table_new(NULL, NULL),
	};

	FOR_EACH_POINTER (const struct lock, lock, profile->locks)
		if (lock->info.layer == LAYER_USER && !lock_task_noun(lock))
			add_lock(&sleeps, lock, most_ns);
	FOR_EACH_POINTER (const struct time_row, row, profile->times)
		if (!g_strcmp0(row->reason, "idle") && row->thread->pid)
			place_of(&sleeps, row,
				 (struct census_row){ row->thread, row->stack, .seen = SEEN_FUTEX })
				->wait_ns += row->time_ns;
	FOR_EACH_POINTER (struct census_row, row, profile->census)
		add_sighting(&sleeps, row);
	finish(&sleeps);
	return sleeps;
}

void sleeps_clear(struct sleeps *sleeps)
{
	g_ptr_array_unref(sleeps->places);
	g_hash_table_unref(sleeps->programs);
	g_hash_table_unref(sleeps->by_row);
	clue_reader_destroy(sleeps->reader);
	g_hash_table_unref(sleeps->by_key);
	g_hash_table_unref(sleeps->stack_keys);
	g_hash_table_unref(sleeps->by_stack_key);
}

const struct sleep_place *sleeps_find(const struct sleeps *sleeps, const struct stack *stack)
{
	return g_hash_table_lookup(sleeps->by_stack_key,
				   GSIZE_TO_POINTER(key_of_stack(sleeps, stack)));
}

const struct sleep_place *sleeps_find_like(const struct sleeps *sleeps, struct census_row like)
{
	return g_hash_table_lookup(sleeps->by_key, GSIZE_TO_POINTER(key_of_place(sleeps, like)));
}

bool places_share_threads(const struct sleep_place *a, const struct sleep_place *b)
{
	FOR_EACH_VALUE (void, tid, a->tids)
		if (g_hash_table_contains(b->tids, tid))
			return true;
	return false;
}
