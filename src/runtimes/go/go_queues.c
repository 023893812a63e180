/*
 * A queue's samples are held back for as long as its first waiter stays, since they may turn out to
 * be the beginning of long waits. A queue is remembered for a while after it has emptied, as a
 * Mutex may then still have a waiter that has been woken.
 */
#include "runtimes/go/go_queues.h"

#include "base/each.h"

#define MOST_FOLLOWED 256
#define REMEMBERED_NS 1000000000
/* The stack that stands for a queue's samples is read anew this often. */
#define STACK_LIFE_NS 250000000

struct line {
	uint64_t semaphore;
	struct sighted_task *example; /* NULL if it is no mutex's */
	uint64_t example_ns;
	uint64_t listed_ns; /* when it last had a waiter */

	struct go_queue queue; /* as it was last read; all zeros if it was empty */
	uint64_t mark;	       /* of its first waiter, once that has been seen twice; else 0 */
	uint64_t since_ns;     /* when that one came first */
	uint32_t first_waiters;
	uint64_t held_back_ns;
	uint32_t held_back_waiters;
	GHashTable *followed; /* the mark of each, by task */
};

struct go_queues {
	struct go_sync *sync;
	GHashTable *lines; /* by semaphore */
	uint64_t sampled_ns;
	uint32_t count;
};

/* One reading. */
struct round {
	struct go_queues *queues;
	struct remote *memory;
	GArray *sightings;
	uint64_t time_ns;
	uint64_t gap_ns;
	struct go_census census;
};

static void destroy_line(void *data)
{
	struct line *line = data;

	g_clear_pointer(&line->example, g_atomic_rc_box_release);
	g_hash_table_unref(line->followed);
	g_free(line);
}

struct go_queues *go_queues_create(struct go_sync *sync, uint64_t start_ns)
{
	struct go_queues *queues = g_new(struct go_queues, 1);

	*queues = (struct go_queues){ sync, g_hash_table_new_full(NULL, NULL, NULL, destroy_line),
				      start_ns, 0 };
	return queues;
}

void go_queues_destroy(struct go_queues *queues)
{
	g_hash_table_unref(queues->lines);
	go_sync_destroy(queues->sync);
	g_free(queues);
}

/* Returns NULL unless the task waits for the lock that has this semaphore. */
static struct sighted_task *read_task(const struct round *round, uint64_t task, uint64_t semaphore)
{
	struct sighted_task *sighted = g_atomic_rc_box_new0(struct sighted_task);

	sighted->parked.task = task;
	if (!go_sync_read_parked(round->queues->sync, round->memory, &sighted->parked) ||
	    semaphore - sighted->parked.lock > GO_READERS)
		g_clear_pointer(&sighted, g_atomic_rc_box_release);
	return sighted;
}

static void give_held_back(struct round *round, struct line *line)
{
	struct task_sighting sample = { TASK_SAMPLE,
					round->time_ns,
					line->held_back_ns,
					line->held_back_waiters,
					round->queues->count % BRIEF_LANES,
					0,
					NULL };

	if (line->held_back_ns && line->example) {
		sample.parked = g_atomic_rc_box_acquire(line->example);
		g_array_append_val(round->sightings, sample);
	}
	line->held_back_ns = line->held_back_waiters = 0;
}

/* Returns the mark of each of the queue's first waiters, by task. `order` gets the tasks. */
static GHashTable *read_marks(const struct round *round, const struct line *line, GArray *order)
{
	struct go_semaphores semaphores = go_sync_semaphores(round->queues->sync);
	GHashTable *marks = g_hash_table_new(NULL, NULL);

	for (struct go_waiter at = line->queue.head; at.task && order->len < MOST_FOLLOWED;
	     at = go_semaphores_next(semaphores, round->memory, at)) {
		g_hash_table_insert(marks, GSIZE_TO_POINTER(at.task),
				    GSIZE_TO_POINTER(go_sync_mark_of_wait(round->memory, at.task)));
		g_array_append_val(order, at.task);
	}
	return marks;
}

static void end_those_gone(struct round *round, struct line *line, GHashTable *marks)
{
	GHashTableIter iterator;
	void *task, *mark;

	g_hash_table_iter_init(&iterator, line->followed);
	while (g_hash_table_iter_next(&iterator, &task, &mark)) {
		struct task_sighting end = { TASK_END, round->time_ns - round->gap_ns / 2,
					     .task = GPOINTER_TO_SIZE(task) };

		if (g_hash_table_lookup(marks, task) == mark)
			continue;
		g_array_append_val(round->sightings, end);
		g_hash_table_iter_remove(&iterator);
	}
}

/* Those that were there when the first one came have waited since then, in the time held back. */
static void follow_newcomers(struct round *round, struct line *line, GHashTable *marks,
			     const GArray *order)
{
	uint64_t now_ns = round->time_ns - round->gap_ns / 2;

	for (guint i = 0; i < order->len; i++) {
		void *task = GSIZE_TO_POINTER(g_array_index(order, uint64_t, i));
		struct task_sighting begin = { TASK_BEGIN, .time_ns = now_ns };

		if (g_hash_table_contains(line->followed, task))
			continue;
		begin.parked = read_task(round, GPOINTER_TO_SIZE(task), line->semaphore);
		if (!begin.parked)
			continue;
		if (i < line->first_waiters) {
			begin.time_ns = line->since_ns;
			line->held_back_ns -= MIN(now_ns - line->since_ns, line->held_back_ns);
		}
		g_array_append_val(round->sightings, begin);
		g_hash_table_insert(line->followed, task, g_hash_table_lookup(marks, task));
	}
	line->first_waiters = 0;
}

static void update_followed(struct round *round, struct line *line, bool takes_newcomers)
{
	g_autoptr(GArray) order = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GHashTable) marks = read_marks(round, line, order);

	end_those_gone(round, line, marks);
	if (takes_newcomers)
		follow_newcomers(round, line, marks, order);
}

/* Whether the queue has the same first waiter as before, in the same wait. */
static bool has_had_no_release(const struct round *round, struct line *line,
			       const struct go_queue *queue)
{
	uint64_t former_mark = line->mark;

	line->mark = 0;
	if (!queue->head.task || queue->head.task != line->queue.head.task ||
	    queue->head.entry != line->queue.head.entry || queue->ticket != line->queue.ticket)
		return false;
	line->mark = go_sync_mark_of_wait(round->memory, queue->head.task);
	return !former_mark || line->mark == former_mark;
}

static void refresh_example(const struct round *round, struct line *line, uint64_t task)
{
	struct sighted_task *fresh;

	if (!task || round->time_ns < line->example_ns + STACK_LIFE_NS)
		return;
	fresh = read_task(round, task, line->semaphore);
	/* A first waiter that has just gone says nothing, but one that stays is no mutex's. */
	if (fresh || task == line->queue.head.task)
		line->example_ns = round->time_ns;
	if (fresh) {
		g_clear_pointer(&line->example, g_atomic_rc_box_release);
		line->example = fresh;
	}
}

static void sample_line(struct round *round, struct line *line, const struct go_queue *queue)
{
	uint32_t waiters = queue->length, followed;
	bool is_unreleased, is_long;

	refresh_example(round, line, queue->head.task);
	is_unreleased = line->example && has_had_no_release(round, line, queue);
	line->queue = *queue;
	if (!line->example)
		return;
	if (line->semaphore - line->example->parked.lock == GO_MUTEX)
		waiters = go_sync_count_waiters(round->memory, line->example->parked.lock);
	if (!is_unreleased) {
		give_held_back(round, line);
		line->since_ns = round->time_ns - round->gap_ns / 2;
		line->first_waiters = queue->length;
	}
	is_long = is_unreleased && round->time_ns - line->since_ns >= LONG_SLEEP_NS;
	followed = g_hash_table_size(line->followed);
	if (is_long ? followed < MIN(queue->length, MOST_FOLLOWED) : followed && !is_unreleased)
		update_followed(round, line, is_long);
	followed = g_hash_table_size(line->followed);
	line->held_back_ns += (waiters - MIN(followed, waiters)) * round->gap_ns;
	line->held_back_waiters += waiters - MIN(followed, waiters);
	if (is_long || !queue->length)
		give_held_back(round, line);
	round->census.waiters += waiters;
	round->census.followed += followed;
}

static gboolean sample_if_empty(G_GNUC_UNUSED void *semaphore, void *value, void *context)
{
	struct round *round = context;
	struct line *line = value;

	if (line->listed_ns != round->time_ns)
		sample_line(round, line, &(struct go_queue){ 0 });
	return round->time_ns > line->listed_ns + REMEMBERED_NS;
}

struct go_census go_queues_sample(struct go_queues *queues, struct remote *memory, uint64_t time_ns,
				  GArray *sightings)
{
	struct round round = { queues, memory, sightings, time_ns, time_ns - queues->sampled_ns,
			       { 0 } };
	g_autoptr(GArray) listed = go_semaphores_list(go_sync_semaphores(queues->sync), memory);

	queues->count++;
	queues->sampled_ns = time_ns;
	FOR_EACH (const struct go_queue, queue, listed) {
		struct line *line =
			g_hash_table_lookup(queues->lines, GSIZE_TO_POINTER(queue->semaphore));

		if (!line) {
			line = g_new0(struct line, 1);
			line->semaphore = queue->semaphore;
			line->followed = g_hash_table_new(NULL, NULL);
			g_hash_table_insert(queues->lines, GSIZE_TO_POINTER(queue->semaphore),
					    line);
		}
		if (line->listed_ns != time_ns)
			sample_line(&round, line, queue);
		line->listed_ns = time_ns;
	}
	g_hash_table_foreach_remove(queues->lines, sample_if_empty, &round);
	round.census.wait_ns = round.census.waiters * round.gap_ns;
	return round.census;
}
