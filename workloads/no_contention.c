/* Locks are taken all the time, but each by one thread only. */
#include "harness/workload.h"

#include <inttypes.h>

static struct meter waits;

FRAME void shard_update(pthread_mutex_t *lock)
{
	METERED(&waits, pthread_mutex_lock(lock));
	compute_steps(20000);
	pthread_mutex_unlock(lock);
}

static void *shard_worker(void *index)
{
	pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	(void)index;
	while (workload_running()) {
		shard_update(&lock);
		sleep_us(500);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "no contention: every thread has a lock of its own",
		.threads_are = "threads",
		.threads = 4,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_spawn(shard_worker, options.threads);
	workload_join();
	truth_print(&waits, "contention=none thread_time_ns=%" PRIu64,
		    options.duration_ns * (uint64_t)options.threads);
	return 0;
}
