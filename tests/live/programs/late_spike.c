/*
 * Busy threads that are quiet until half time. Then one lock is held once, and another turns hot.
 */
#include "workloads/harness/workload.h"

static pthread_mutex_t rare_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t late_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t half_time_ns;

FRAME void compact(void)
{
	pthread_mutex_lock(&rare_lock);
	compute_us(150000);
	pthread_mutex_unlock(&rare_lock);
	NO_TAIL_CALL();
}

FRAME void flush(void)
{
	pthread_mutex_lock(&late_lock);
	sleep_us(5000);
	pthread_mutex_unlock(&late_lock);
	NO_TAIL_CALL();
}

static void *look_up(void *index)
{
	pthread_mutex_t *lock = *(int *)index % 2 ? &rare_lock : &late_lock;

	while (workload_running()) {
		pthread_mutex_lock(lock);
		pthread_mutex_unlock(lock);
		sleep_us(50);
	}
	return NULL;
}

static void *maintain(void *index)
{
	(void)index;
	while (now_ns() < half_time_ns)
		sleep_us(50);
	compact();
	while (workload_running()) {
		flush();
		sleep_us(1000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a spike, and a lock that turns hot late",
		.threads_are = "quick threads",
		.threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	half_time_ns = now_ns() + options.duration_ns / 2;
	workload_spawn(look_up, options.threads);
	workload_spawn(maintain, 1);
	workload_join();
	return 0;
}
