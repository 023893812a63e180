/*
 * Locks that no library knows, beside an idle pool that sleeps in the same way. One slow holder
 * keeps quick ones queueing, and those take the lock in two places.
 */
#include "harness/parker.h"
#include "harness/workload.h"

#include <sched.h>
#include <semaphore.h>

#define IDLE_THREADS 4

enum mode {
	SEMAPHORE,
	CONDVAR,
	PARKING,
	YIELD
};

struct waiter {
	struct parker parker;
	struct waiter *next;
};

static enum mode mode;
static struct meter waits;
static sem_t semaphore;
static atomic_flag flag = ATOMIC_FLAG_INIT;
static struct {
	pthread_mutex_t guard;
	pthread_cond_t is_free;
	bool is_held;
	struct waiter *first, **last;
} seat = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .last = &seat.first };
static struct parker idlers[IDLE_THREADS];

/* The seat goes straight to the first in the queue, who sleeps on a word of its own. */
FRAME void seat_queue(void)
{
	struct waiter self = { 0 };
	bool must_wait;

	pthread_mutex_lock(&seat.guard);
	must_wait = seat.is_held;
	seat.is_held = true;
	if (must_wait) {
		*seat.last = &self;
		seat.last = &self.next;
	}
	pthread_mutex_unlock(&seat.guard);
	if (must_wait)
		parker_sleep(&self.parker);
	/* Until this, the thread that woke it may still be using its word. */
	pthread_mutex_lock(&seat.guard);
	pthread_mutex_unlock(&seat.guard);
}

FRAME void seat_take(void)
{
	if (mode == SEMAPHORE) {
		sem_wait(&semaphore);
	} else if (mode == PARKING) {
		seat_queue();
	} else if (mode == YIELD) {
		while (atomic_flag_test_and_set(&flag))
			sched_yield();
	} else {
		pthread_mutex_lock(&seat.guard);
		while (seat.is_held)
			pthread_cond_wait(&seat.is_free, &seat.guard);
		seat.is_held = true;
		pthread_mutex_unlock(&seat.guard);
	}
	NO_TAIL_CALL();
}

FRAME void seat_leave(void)
{
	if (mode == SEMAPHORE) {
		sem_post(&semaphore);
	} else if (mode == YIELD) {
		atomic_flag_clear(&flag);
	} else {
		pthread_mutex_lock(&seat.guard);
		struct waiter *next = seat.first;

		seat.is_held = next;
		seat.first = next ? next->next : NULL;
		seat.last = seat.first ? seat.last : &seat.first;
		if (next)
			parker_wake(&next->parker);
		pthread_mutex_unlock(&seat.guard);
		pthread_cond_signal(&seat.is_free);
	}
	NO_TAIL_CALL();
}

FRAME void rebuild_index(void)
{
	METERED(&waits, seat_take());
	sleep_us(10000);
	seat_leave();
	NO_TAIL_CALL();
}

FRAME void look_up(void)
{
	METERED(&waits, seat_take());
	seat_leave();
	NO_TAIL_CALL();
}

FRAME void insert(void)
{
	METERED(&waits, seat_take());
	seat_leave();
	NO_TAIL_CALL();
}

static void *index_worker(void *index)
{
	for (; workload_running(); sleep_us(2000))
		rebuild_index();
	return index;
}

/* The pauses differ, so that the order of the queue does. */
static void *request_worker(void *index)
{
	for (unsigned int round = *(int *)index; workload_running(); round += 7) {
		if (round % 3)
			look_up();
		else
			insert();
		sleep_us(2000 + round % 5 * 200);
	}
	return NULL;
}

static void *idle_worker(void *index)
{
	parker_sleep(&idlers[*(int *)index]);
	return NULL;
}

int main(int argc, char **argv)
{
	static const char *const modes[] = { [SEMAPHORE] = "semaphore",
					     [CONDVAR] = "condvar",
					     [PARKING] = "parking",
					     [YIELD] = "yield",
					     NULL };
	static const char *const facts[] = {
		[SEMAPHORE] = "type=posix_sem inferred=true",
		[CONDVAR] = "type=condvar inferred=true",
		[PARKING] = "type=futex inferred=true",
		[YIELD] = "type=yield_spin inferred=false",
	};
	static const struct workload workload = {
		.shows = "a home-made lock, with one slow holder among quick ones",
		.threads_are = "quick threads",
		.threads = 4,
		.min_threads = 3,
		.modes = modes,
	};
	struct options options = workload_start(argc, argv, &workload);

	mode = (enum mode)options.mode;
	sem_init(&semaphore, 0, 1);
	workload_spawn(idle_worker, IDLE_THREADS);
	workload_spawn(request_worker, options.threads);
	workload_spawn(index_worker, 1);
	workload_sleep_to_end();
	for (int i = 0; i < IDLE_THREADS; i++)
		parker_wake(&idlers[i]);
	workload_join();
	truth_print(&waits,
		    "lock=* layer=user %s slow_holder=rebuild_index waiter_in=look_up timing=exact",
		    facts[mode]);
	return 0;
}
