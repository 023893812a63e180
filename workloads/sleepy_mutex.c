/* Every thread sleeps for 500 us with the lock held, and unlocks by a tail call. */
#include "harness/workload.h"

static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
static struct meter waits;

FRAME void journal_append(void)
{
	METERED(&waits, pthread_mutex_lock(&journal_lock));
	sleep_us(500);
	pthread_mutex_unlock(&journal_lock);
}

FRAME void order_commit(void)
{
	journal_append();
	NO_TAIL_CALL();
}

FRAME void handle_order(void)
{
	sleep_us(100);
	order_commit();
	NO_TAIL_CALL();
}

static void *order_worker(void *index)
{
	(void)index;
	while (workload_running())
		handle_order();
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a mutex held across a sleep",
		.threads_are = "threads that take the lock",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_spawn(order_worker, options.threads);
	workload_join();
	truth_print(&waits, "lock=journal_lock layer=user type=pthread_mutex "
			    "waiter=journal_append holder=journal_append "
			    "diagnosis=blocked-holder timing=exact");
	return 0;
}
