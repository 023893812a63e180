/*
 * The holder runs at nice 19 on the same CPU as a busy thread, and needs more than one time slice.
 * Its waiters have a higher priority (inversion) or the same (equal).
 */
#include "harness/workload.h"

#include <errno.h>
#include <sys/resource.h>

enum mode {
	INVERSION,
	EQUAL
};

static const char *const modes[] = { "inversion", "equal", NULL };
static enum mode mode;
static pthread_mutex_t metrics_lock = PTHREAD_MUTEX_INITIALIZER;
static struct meter waits;

/* On Linux the nice value belongs to the thread, not the process. */
static void lower_priority(void)
{
	workload_check(setpriority(PRIO_PROCESS, 0, 19) ? errno : 0, "lower a thread's priority");
}

FRAME void metrics_compact(void)
{
	METERED(&waits, pthread_mutex_lock(&metrics_lock));
	compute_us(10000);
	pthread_mutex_unlock(&metrics_lock);
	NO_TAIL_CALL();
}

FRAME void metrics_add(void)
{
	METERED(&waits, pthread_mutex_lock(&metrics_lock));
	compute_steps(1000);
	pthread_mutex_unlock(&metrics_lock);
	NO_TAIL_CALL();
}

static void *compact_worker(void *index)
{
	(void)index;
	workload_pin(0);
	lower_priority();
	while (workload_running())
		metrics_compact();
	return NULL;
}

static void *encode_worker(void *index)
{
	(void)index;
	workload_pin(0);
	while (workload_running())
		compute_steps(100000);
	return NULL;
}

static void *request_worker(void *index)
{
	(void)index;
	workload_pin(1);
	if (mode == EQUAL)
		lower_priority();
	while (workload_running()) {
		sleep_us(1000);
		metrics_add();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a low-priority holder that is preempted by a busy thread",
		.threads_are = "waiting threads",
		.threads = 2,
		.modes = modes,
	};
	struct options options = workload_start(argc, argv, &workload);

	mode = (enum mode)options.mode;
	workload_spawn(request_worker, options.threads);
	workload_spawn(compact_worker, 1);
	workload_spawn(encode_worker, 1);
	workload_join();
	truth_print(&waits,
		    "lock=metrics_lock layer=user type=pthread_mutex "
		    "waiter=metrics_add holder=metrics_compact diagnosis=%s timing=exact",
		    mode == INVERSION ? "priority-inversion" : "preempted-holder");
	return 0;
}
