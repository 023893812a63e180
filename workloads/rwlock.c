/* Readers never hold each other up: all their waiting is for the writer. */
#include "harness/workload.h"

static pthread_rwlock_t catalog_lock = PTHREAD_RWLOCK_INITIALIZER;
static struct meter waits;

FRAME void catalog_lookup(void)
{
	METERED(&waits, pthread_rwlock_rdlock(&catalog_lock));
	compute_steps(1000);
	pthread_rwlock_unlock(&catalog_lock);
	NO_TAIL_CALL();
}

FRAME void catalog_replace(void)
{
	METERED(&waits, pthread_rwlock_wrlock(&catalog_lock));
	sleep_us(5000);
	pthread_rwlock_unlock(&catalog_lock);
}

FRAME void handle_browse(void)
{
	catalog_lookup();
	NO_TAIL_CALL();
}

static void *browse_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		handle_browse();
		sleep_us(500);
	}
	return NULL;
}

static void *import_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		catalog_replace();
		sleep_us(2000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a writer that blocks the readers of an rwlock",
		.threads_are = "readers",
		.threads = 4,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_spawn(browse_worker, options.threads);
	workload_spawn(import_worker, 1);
	workload_join();
	truth_print(&waits, "lock=catalog_lock layer=user type=pthread_rwlock "
			    "waiter=catalog_lookup holder=catalog_replace "
			    "diagnosis=writer-blocks-readers timing=exact");
	return 0;
}
