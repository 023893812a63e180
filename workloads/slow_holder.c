/* Quick readers wait for a flush that computes with the lock held and unlocks by a tail call. */
#include "harness/workload.h"

static struct {
	uint64_t hits;
	uint64_t flush_ns;
	uint64_t flush_cpu_ns;
	pthread_mutex_t lock;
} cache = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct meter waits;

FRAME void cache_get(void)
{
	METERED(&waits, pthread_mutex_lock(&cache.lock));
	cache.hits++;
	pthread_mutex_unlock(&cache.lock);
	NO_TAIL_CALL();
}

FRAME void cache_flush(void)
{
	METERED(&waits, pthread_mutex_lock(&cache.lock));
	uint64_t since_ns = now_ns();
	uint64_t since_cpu_ns = thread_cpu_ns();

	compute_us(5000);
	cache.flush_cpu_ns += thread_cpu_ns() - since_cpu_ns;
	cache.flush_ns += now_ns() - since_ns;
	pthread_mutex_unlock(&cache.lock);
}

FRAME void handle_get(void)
{
	cache_get();
	NO_TAIL_CALL();
}

FRAME void flush_timer(void)
{
	cache_flush();
	NO_TAIL_CALL();
}

static void *request_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		handle_get();
		sleep_us(300);
	}
	return NULL;
}

static void *maintenance_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		flush_timer();
		sleep_us(3000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "one slow holder among quick ones",
		.threads_are = "quick threads",
		.threads = 4,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_spawn(request_worker, options.threads);
	workload_spawn(maintenance_worker, 1);
	workload_join();

	/* On a busy machine the flush is preempted as much as it runs, and neither is the cause. */
	bool mostly_ran = cache.flush_cpu_ns > cache.flush_ns / 4 * 3;

	truth_print(&waits,
		    "lock=cache.lock layer=user type=pthread_mutex "
		    "waiter=cache_get holder=cache_flush %stiming=exact",
		    mostly_ran ? "diagnosis=long-computation " : "");
	return 0;
}
