/* Waits that need no second thread, so that their number does not depend on the scheduler. */
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "workloads/harness/workload.h"

static inline struct timespec in_us(clockid_t clock, long us)
{
	struct timespec time;

	clock_gettime(clock, &time);
	time.tv_nsec += us * 1000;
	time.tv_sec += time.tv_nsec / 1000000000;
	time.tv_nsec %= 1000000000;
	return time;
}

/* One wait that times out: the mutex is taken the first time, and never released. */
FRAME __attribute__((unused)) void stall(pthread_mutex_t *lock, long us)
{
	struct timespec deadline = in_us(CLOCK_REALTIME, us);

	(void)pthread_mutex_trylock(lock);
	pthread_mutex_timedlock(lock, &deadline);
	NO_TAIL_CALL();
}

static inline pthread_t spawn(void *(*start)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, start, argument))
		abort();
	return thread;
}

static inline void await_state(pid_t tid, char state)
{
	char path[64], found = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", tid);
	while (found != state) {
		FILE *file = fopen(path, "r");

		if (!file || fscanf(file, "%*s %*s %c", &found) != 1)
			abort();
		fclose(file);
		usleep(1000);
	}
}

static inline void tell(const char *name, long value)
{
	printf("%s %ld\n", name, value);
	fflush(stdout);
}

static inline void ready(void)
{
	puts("ready");
	fflush(stdout);
}
