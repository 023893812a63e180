/* Two phases in turn, each with a contended lock of its own. It measures the second. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

pthread_mutex_t loading_lock = PTHREAD_MUTEX_INITIALIZER, serving_lock = PTHREAD_MUTEX_INITIALIZER,
		lasting_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static uint64_t window_ns, wait_ns;
static long rounds, phase_us;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

FRAME void begin_serving(void);
FRAME void end_serving(void);

FRAME void begin_serving(void)
{
	window_ns -= now_ns();
}

FRAME void end_serving(void)
{
	window_ns += now_ns();
}

static void keep_waiting(pthread_mutex_t *lock)
{
	pthread_mutex_lock(lock);
	pthread_barrier_wait(&barrier);
	usleep(phase_us);
	pthread_mutex_unlock(lock);
	pthread_barrier_wait(&barrier);
}

static uint64_t wait_for(pthread_mutex_t *lock)
{
	uint64_t waited_ns;

	pthread_barrier_wait(&barrier);
	waited_ns = -now_ns();
	pthread_mutex_lock(lock);
	waited_ns += now_ns();
	pthread_mutex_unlock(lock);
	pthread_barrier_wait(&barrier);
	return waited_ns;
}

static void *wait_in_turn(void *unused)
{
	for (long i = 0; i < rounds; i++) {
		wait_for(&loading_lock);
		wait_ns += wait_for(&serving_lock);
	}
	return unused;
}

static void *wait_throughout(void *unused)
{
	pthread_mutex_lock(&lasting_lock);
	pthread_mutex_unlock(&lasting_lock);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t in_turn, throughout;

	if (argc != 3)
		return 2;
	rounds = strtol(argv[1], NULL, 10);
	phase_us = strtol(argv[2], NULL, 10);
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_mutex_lock(&lasting_lock);
	pthread_create(&throughout, NULL, wait_throughout, NULL);
	pthread_create(&in_turn, NULL, wait_in_turn, NULL);
	for (long i = 0; i < rounds; i++) {
		keep_waiting(&loading_lock);
		begin_serving();
		keep_waiting(&serving_lock);
		end_serving();
	}
	pthread_mutex_unlock(&lasting_lock);
	pthread_join(in_turn, NULL);
	pthread_join(throughout, NULL);
	printf("truth: window_ns=%" PRIu64 " wait_ns=%" PRIu64 "\n", window_ns, wait_ns);
	return 0;
}
