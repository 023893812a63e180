/* The lock is held so briefly that most futex waits return at once, with EAGAIN. */
#include "harness/workload.h"

static pthread_mutex_t stats_lock = PTHREAD_MUTEX_INITIALIZER;
static struct meter waits;

FRAME void stats_record(void)
{
	METERED(&waits, pthread_mutex_lock(&stats_lock));
	compute_steps(100);
	pthread_mutex_unlock(&stats_lock);
	NO_TAIL_CALL();
}

FRAME void handle_packet(void)
{
	stats_record();
	compute_steps(100);
	NO_TAIL_CALL();
}

static void *packet_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		handle_packet();
		blocked_update(&waits);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a short, hot mutex",
		.threads_are = "threads that take the lock",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	on_cpu_start();
	workload_spawn(packet_worker, options.threads);
	workload_join();
	truth_print(&waits, "lock=stats_lock layer=user type=pthread_mutex "
			    "waiter=stats_record holder=stats_record timing=bounded");
	return 0;
}
