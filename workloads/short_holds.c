/* No hold is slow; there are too many. The lock is on the heap, so it has no symbol. */
#include "harness/workload.h"

#include <errno.h>
#include <stdlib.h>

static pthread_mutex_t *sequence_lock;
static struct meter waits;

FRAME void sequence_next(void)
{
	METERED(&waits, pthread_mutex_lock(sequence_lock));
	compute_steps(3000);
	pthread_mutex_unlock(sequence_lock);
	NO_TAIL_CALL();
}

FRAME void create_record(void)
{
	sequence_next();
	NO_TAIL_CALL();
}

static void *record_worker(void *index)
{
	workload_pin(*(int *)index);
	while (workload_running()) {
		create_record();
		compute_steps(1000);
		blocked_update(&waits);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "many short holds of a mutex on the heap",
		.threads_are = "threads that take the lock",
		.threads = 2,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	sequence_lock = malloc(sizeof(pthread_mutex_t));
	workload_check(sequence_lock ? pthread_mutex_init(sequence_lock, NULL) : ENOMEM,
		       "create a mutex");
	on_cpu_start();
	workload_spawn(record_worker, options.threads);
	workload_join();
	truth_print(&waits, "lock='mutex in sequence_next' layer=user type=pthread_mutex "
			    "waiter=sequence_next holder=sequence_next "
			    "diagnosis=short-holds timing=bounded");
	return 0;
}
