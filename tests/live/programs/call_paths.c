/*
 * Threads that reach a few locks by thousands of call paths, so that nearly every wait is a new
 * row. One more thread waits for `gate` from start to end. It says for how long it has lived.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "workloads/harness/workload.h"

#define LOCKS 8
#define DEPTH 14
#define HOLD_US 20

static pthread_mutex_t locks[LOCKS];
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t gate_waiter;
static struct meter waiting;

FRAME void hold(pthread_mutex_t *lock)
{
	if (pthread_mutex_trylock(lock))
		METERED(&waiting, pthread_mutex_lock(lock));
	sleep_us(HOLD_US);
	pthread_mutex_unlock(lock);
	NO_TAIL_CALL();
}

FRAME void go_right(unsigned int path, int depth);

FRAME void go_left(unsigned int path, int depth)
{
	if (depth)
		(path & 1 ? go_left : go_right)(path >> 1, depth - 1);
	else
		hold(&locks[path % LOCKS]);
	NO_TAIL_CALL();
}

FRAME void go_right(unsigned int path, int depth)
{
	if (depth)
		(path & 1 ? go_left : go_right)(path >> 1, depth - 1);
	else
		hold(&locks[path % LOCKS]);
	NO_TAIL_CALL();
}

static void *wander(void *index)
{
	unsigned int seed = *(int *)index;

	while (workload_running())
		go_left(rand_r(&seed), DEPTH);
	return NULL;
}

static void *wait_at_gate(void *index)
{
	(void)index;
	gate_waiter = gettid();
	pthread_mutex_lock(&gate);
	pthread_mutex_unlock(&gate);
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "waits by very many call paths",
		.threads_are = "threads that take the locks",
		.threads = 32,
	};
	uint64_t born_ns = now_ns();
	struct options options = workload_start(argc, argv, &workload);

	for (int i = 0; i < LOCKS; i++)
		pthread_mutex_init(&locks[i], NULL);
	pthread_mutex_lock(&gate);
	workload_spawn(wait_at_gate, 1);
	workload_await_sleep(&gate_waiter);
	workload_spawn(wander, options.threads);
	puts("ready");
	fflush(stdout);
	workload_sleep_to_end();
	pthread_mutex_unlock(&gate);
	workload_join();
	truth_print(&waiting, "lifetime_ns=%llu", (unsigned long long)(now_ns() - born_ns));
	return 0;
}
