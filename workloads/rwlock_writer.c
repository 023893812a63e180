/*
 * A writer waits for a slow reader, again and again. It sleeps on the value 2, as a mutex's waiter
 * does, but makes no wake when it unlocks. Each of its waits is still an acquisition of its own.
 */
#include "harness/workload.h"

static pthread_rwlock_t prices_lock = PTHREAD_RWLOCK_INITIALIZER;
static struct meter waits;

FRAME void prices_export(void)
{
	METERED_SLEEP(&waits, pthread_rwlock_rdlock(&prices_lock));
	sleep_us(5000);
	pthread_rwlock_unlock(&prices_lock);
	NO_TAIL_CALL();
}

FRAME void prices_update(void)
{
	METERED_SLEEP(&waits, pthread_rwlock_wrlock(&prices_lock));
	pthread_rwlock_unlock(&prices_lock);
	NO_TAIL_CALL();
}

static void *export_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		prices_export();
		sleep_us(2000);
	}
	return NULL;
}

static void *update_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		prices_update();
		sleep_us(3000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a reader that blocks the writer of an rwlock",
		.threads_are = "writers",
		.threads = 1,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_spawn(export_worker, 1);
	workload_spawn(update_worker, options.threads);
	workload_join();
	truth_print(&waits, "lock=prices_lock layer=user type=pthread_rwlock "
			    "waiter=prices_update holder=prices_export timing=exact");
	return 0;
}
