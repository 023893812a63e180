/*
 * The kernel side's core, under seeded random histories of threads and locks. The model keeps its
 * own truth by adding up, step by step, who waits and who holds. It shares no code with the core.
 */
#include "tests/unit/core.h"

#define SEEDS 60
#define STEPS 1500
#define THREADS 9
#define LOCKS 3
#define NOBODY 0

/* The waiters of each lock are of another kind. */
static const enum wait_kind kinds[LOCKS + 1] = { 0, WAIT_KIND_FUTEX, WAIT_KIND_FILE_LOCK,
						 WAIT_KIND_GOROUTINE };

struct actor {
	uint32_t lock; /* It waits for this lock or holds it, unless this is 0. */
	bool is_waiting;
	bool is_seen; /* The core has been told of this wait's beginning. */
	uint64_t begin_ns;
	struct wait wait;
};

struct model {
	GRand *random;
	struct work *work;
	double skipped_share;
	uint64_t now_ns;
	struct actor actors[THREADS + 1];
	uint32_t holder[LOCKS + 1];
	uint32_t woken[LOCKS + 1]; /* This thread has been given the lock, and is not yet back. */
	struct books truth;
	uint64_t seen_whole_ns; /* This is the time of the waits of which both ends were seen. */
	uint64_t unended;	/* This many waits were seen to begin, and not to end. */
	uint64_t open_ns;	/* The core has had waits open for this long in all. */
};

static bool sees_event(struct model *model)
{
	return g_rand_double(model->random) >= model->skipped_share;
}

static struct task_wait *task_of(uint32_t thread)
{
	return task_wait_at(task_wait_find(lock_id(thread)));
}

/* A task's wait is in the core's table, and a thread's is its own. */
static struct wait *wait_of(struct model *model, uint32_t thread, uint32_t lock)
{
	return kinds[lock] == WAIT_KIND_GOROUTINE && task_of(thread) ? &task_of(thread)->wait
								     : &model->actors[thread].wait;
}

static void pass_time(struct model *model)
{
	uint64_t step_ns = g_rand_int_range(model->random, 1, 100000);

	for (uint32_t thread = 1; thread <= THREADS; thread++) {
		const struct actor *actor = &model->actors[thread];
		uint32_t holder = model->holder[actor->lock];

		model->open_ns += actor->wait.booked_ns ? step_ns : 0;
		model->open_ns += task_of(thread) && task_of(thread)->wait.booked_ns ? step_ns : 0;
		if (!actor->is_waiting)
			continue;
		model->truth.wait_ns[actor->lock][thread] += step_ns;
		if (holder)
			model->truth.blame_ns[actor->lock][holder] += step_ns;
		else
			model->truth.wakeup_ns[actor->lock] += step_ns;
	}
	model->now_ns += step_ns;
}

static void ask(struct model *model, uint32_t thread, uint32_t lock)
{
	struct actor *actor = &model->actors[thread];

	actor->lock = lock;
	if (!model->holder[lock] && !model->woken[lock]) {
		model->holder[lock] = thread;
		return;
	}
	actor->is_waiting = true;
	actor->begin_ns = model->now_ns;
	actor->is_seen = sees_event(model);
	model->truth.waits++;
	/* As the real sources do, this drops a wait whose end it has missed. */
	wait_abandon(model->work, &actor->wait);
	if (kinds[lock] == WAIT_KIND_GOROUTINE && actor->is_seen)
		task_wait_claim(model->work, lock_id(thread));
	if (actor->is_seen)
		open_wait(wait_of(model, thread, lock), lock, WAIT_OF(kinds[lock]), model->now_ns);
}

static void let_go(struct model *model, uint32_t thread)
{
	uint32_t lock = model->actors[thread].lock, next = NOBODY;

	for (uint32_t other = 1; other <= THREADS; other++)
		if (model->actors[other].is_waiting && model->actors[other].lock == lock &&
		    (!next || g_rand_boolean(model->random)))
			next = other;
	model->actors[thread].lock = 0;
	model->holder[lock] = NOBODY;
	model->woken[lock] = next;
	if (next && sees_event(model))
		release(model->work, lock, thread, wait_of(model, next, lock), model->now_ns);
}

static void come_back(struct model *model, uint32_t thread)
{
	struct actor *actor = &model->actors[thread];
	bool sees_end = actor->is_seen && sees_event(model);

	actor->is_waiting = false;
	model->holder[actor->lock] = thread;
	model->woken[actor->lock] = NOBODY;
	model->truth.longest_ns = MAX(model->truth.longest_ns, model->now_ns - actor->begin_ns);
	model->seen_whole_ns += sees_end ? model->now_ns - actor->begin_ns : 0;
	model->unended += actor->is_seen && !sees_end;
	if (!sees_end)
		return;
	if (kinds[actor->lock] != WAIT_KIND_GOROUTINE)
		close_wait(model->work, &actor->wait, thread, model->now_ns);
	else if (task_wait_close(model->work, task_of(thread), true, model->now_ns))
		book(model->work, &model->work->cut, thread, OUTCOME_SLEPT);
}

/* One thread takes its next step, if it can. Returns false if none has anything left to do. */
static bool step(struct model *model, bool may_ask)
{
	uint32_t thread = g_rand_int_range(model->random, 1, THREADS + 1);
	uint32_t lock = model->actors[thread].lock;

	pass_time(model);
	if (!lock && may_ask)
		ask(model, thread, g_rand_int_range(model->random, 1, LOCKS + 1));
	else if (lock && model->holder[lock] == thread)
		let_go(model, thread);
	else if (lock && model->woken[lock] == thread)
		come_back(model, thread);
	for (thread = 1; thread <= THREADS; thread++)
		if (model->actors[thread].lock)
			return true;
	return may_ask;
}

static struct model *model_start(uint32_t seed, double skipped_share)
{
	static struct model model;

	g_clear_pointer(&model.random, g_rand_free);
	model = (struct model){ .random = g_rand_new_with_seed(seed),
				.work = core_start(),
				.skipped_share = skipped_share,
				.now_ns = START_NS };
	return &model;
}

/* Runs until no thread waits for a lock or holds one. */
static struct model *run(uint32_t seed, double skipped_share)
{
	struct model *model = model_start(seed, skipped_share);

	for (int i = 0; step(model, i < STEPS); i++)
		continue;
	return model;
}

static void assert_no_queue_has_a_waiter(void)
{
	for (uint32_t lock = 1; lock <= LOCKS; lock++)
		g_assert_cmpuint(queue_at(queue_find(lock_id(lock)))->accrual & WAITER_MASK, ==, 0);
}

static void test_every_wait_is_booked_once_and_none_is_left_open(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		const struct model *model = run(seed, 0);
		struct books books = core_drain();

		g_assert_cmpuint(model->truth.waits, >, 50);
		g_assert_cmpuint(books.waits, ==, model->truth.waits);
		g_assert_cmpuint(books.longest_ns, ==, model->truth.longest_ns);
		g_assert_cmpmem(books.wait_ns, sizeof(books.wait_ns), model->truth.wait_ns,
				sizeof(books.wait_ns));
		g_assert_cmpuint(model->work->head.lost.events, ==, 0);
		assert_no_queue_has_a_waiter();
	}
}

static void test_each_holder_gets_its_own_blame_and_the_rest_is_wake_up_delay(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		const struct model *model = run(seed, 0);
		struct books books = core_drain();

		g_assert_cmpmem(books.blame_ns, sizeof(books.blame_ns), model->truth.blame_ns,
				sizeof(books.blame_ns));
		for (uint32_t lock = 1; lock <= LOCKS; lock++) {
			g_assert_cmpuint(books.wakeup_ns[lock], >, 0);
			g_assert_cmpuint(sum_of(books.blame_ns[lock]) + books.wakeup_ns[lock], ==,
					 sum_of(books.wait_ns[lock]));
		}
	}
}

static void test_each_slice_has_the_waiting_of_its_own_time(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		struct model *model = model_start(seed, 0);
		uint64_t waits = 0;

		for (int slice = 0; slice < STEPS / 50; slice++) {
			struct books books;

			for (int i = g_rand_int_range(model->random, 0, 100); i; i--)
				step(model, true);
			pass_time(model);
			for (uint32_t thread = 1; thread <= THREADS; thread++)
				cut_wait(model->work,
					 wait_of(model, thread, model->actors[thread].lock), thread,
					 model->now_ns);
			books = core_drain();
			g_assert_cmpmem(books.wait_ns, sizeof(books.wait_ns), model->truth.wait_ns,
					sizeof(books.wait_ns));
			memset(model->truth.wait_ns, 0, sizeof(model->truth.wait_ns));
			waits += books.waits;
		}
		g_assert_cmpuint(waits, ==, model->truth.waits);
	}
}

static void test_any_event_may_be_skipped(void)
{
	for (uint32_t seed = 0; seed < SEEDS; seed++) {
		struct model *model = run(seed, 0.05 * (1 + seed % 8));
		uint64_t wait_ns = 0, charged_ns = 0;
		struct books books;

		for (uint32_t thread = 1; thread <= THREADS; thread++) {
			wait_abandon(model->work, &model->actors[thread].wait);
			task_wait_claim(model->work, lock_id(thread));
		}
		books = core_drain();
		for (uint32_t lock = 1; lock <= LOCKS; lock++) {
			wait_ns += sum_of(books.wait_ns[lock]);
			charged_ns += sum_of(books.blame_ns[lock]) + books.wakeup_ns[lock];
		}
		g_assert_cmpuint(wait_ns, ==, model->seen_whole_ns);
		g_assert_cmpuint(model->unended, >, 0);
		g_assert_cmpuint(model->work->head.lost.events, ==, model->unended);
		g_assert_cmpuint(charged_ns, >, 0);
		g_assert_cmpuint(charged_ns, <=, model->open_ns);
		assert_no_queue_has_a_waiter();
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(every_wait_is_booked_once_and_none_is_left_open);
	ADD_TEST(each_holder_gets_its_own_blame_and_the_rest_is_wake_up_delay);
	ADD_TEST(each_slice_has_the_waiting_of_its_own_time);
	ADD_TEST(any_event_may_be_skipped);
	return g_test_run();
}
