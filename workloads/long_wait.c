/* It looks hung for the whole run, but the holder is alive and waits for no lock. */
#include "harness/workload.h"

#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t waiting[WORKLOAD_MAX_THREADS];
static struct meter waits;

FRAME void table_insert(void)
{
	METERED(&waits, pthread_mutex_lock(&table_lock));
	compute_steps(1000);
	pthread_mutex_unlock(&table_lock);
	NO_TAIL_CALL();
}

static void *insert_worker(void *index)
{
	waiting[*(int *)index] = gettid();
	table_insert();
	return NULL;
}

FRAME void table_backup(int waiters)
{
	pthread_mutex_lock(&table_lock);
	workload_spawn(insert_worker, waiters);
	for (int i = 0; i < waiters; i++)
		workload_await_sleep(&waiting[i]);
	puts("ready");
	workload_sleep_to_end();
	pthread_mutex_unlock(&table_lock);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "one very long wait that is not a deadlock",
		.threads_are = "waiting threads",
		.threads = 1,
	};
	struct options options = workload_start(argc, argv, &workload);

	table_backup(options.threads);
	workload_join();
	truth_print(&waits, "lock=table_lock layer=user type=pthread_mutex "
			    "waiter=table_insert holder=table_backup timing=exact");
	return 0;
}
