/* Lookups wait for session_save, which waits for storage_compact, which sleeps. */
#include "harness/workload.h"

static pthread_mutex_t session_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t storage_lock = PTHREAD_MUTEX_INITIALIZER;
static struct meter session_waits, storage_waits;

FRAME void storage_compact(void)
{
	METERED(&storage_waits, pthread_mutex_lock(&storage_lock));
	sleep_us(10000);
	pthread_mutex_unlock(&storage_lock);
}

FRAME void storage_write(void)
{
	METERED(&storage_waits, pthread_mutex_lock(&storage_lock));
	compute_steps(1000);
	pthread_mutex_unlock(&storage_lock);
	NO_TAIL_CALL();
}

FRAME void session_save(void)
{
	METERED(&session_waits, pthread_mutex_lock(&session_lock));
	storage_write();
	pthread_mutex_unlock(&session_lock);
	NO_TAIL_CALL();
}

FRAME void session_lookup(void)
{
	METERED(&session_waits, pthread_mutex_lock(&session_lock));
	compute_steps(1000);
	pthread_mutex_unlock(&session_lock);
	NO_TAIL_CALL();
}

static void *compact_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		storage_compact();
		sleep_us(2000);
	}
	return NULL;
}

static void *save_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		session_save();
		sleep_us(1000);
	}
	return NULL;
}

static void *lookup_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		session_lookup();
		sleep_us(500);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a chain: the holder of one lock waits for another",
		.threads_are = "threads at the chain's end",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_spawn(lookup_worker, options.threads);
	workload_spawn(save_worker, 1);
	workload_spawn(compact_worker, 1);
	workload_join();
	truth_print(&session_waits, "lock=session_lock layer=user type=pthread_mutex "
				    "waiter=session_lookup holder=session_save "
				    "blocked_on=storage_lock diagnosis=chain timing=exact");
	truth_print(&storage_waits, "lock=storage_lock layer=user type=pthread_mutex "
				    "waiter=storage_write holder=storage_compact "
				    "diagnosis=blocked-holder timing=exact");
	return 0;
}
