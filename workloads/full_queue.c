/* Producers fill a bounded queue faster than its one consumer writes it out. */
#include "harness/workload.h"

#define CAPACITY 16
#define WRITE_US 2000

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_full = PTHREAD_COND_INITIALIZER, not_empty = PTHREAD_COND_INITIALIZER;
static int length, producers;
static struct meter waits;

FRAME void log_event(void)
{
	pthread_mutex_lock(&guard);
	while (length == CAPACITY)
		METERED(&waits, pthread_cond_wait(&not_full, &guard));
	length++;
	pthread_cond_signal(&not_empty);
	pthread_mutex_unlock(&guard);
}

/* Returns false once the producers have ended, and all is written. */
FRAME bool take_event(void)
{
	bool has_event;

	pthread_mutex_lock(&guard);
	while (!length && producers)
		pthread_cond_wait(&not_empty, &guard);
	has_event = length;
	length -= has_event;
	pthread_cond_signal(&not_full);
	pthread_mutex_unlock(&guard);
	return has_event;
}

static void *write_log(void *index)
{
	(void)index;
	while (take_event())
		sleep_us(WRITE_US);
	return NULL;
}

static void *serve(void *index)
{
	(void)index;
	while (workload_running())
		log_event();
	pthread_mutex_lock(&guard);
	producers--;
	pthread_cond_signal(&not_empty);
	pthread_mutex_unlock(&guard);
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "threads that wait for room in a full queue",
		.threads_are = "producers",
		.threads = 6,
	};
	struct options options = workload_start(argc, argv, &workload);

	producers = options.threads;
	workload_spawn(write_log, 1);
	workload_spawn(serve, options.threads);
	workload_join();
	truth_print(&waits, "verdict=blocked type=queue waiter=log_event holder=take_event");
	return 0;
}
