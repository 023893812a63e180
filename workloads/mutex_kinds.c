/* Each kind of mutex takes its own path through libc and, for PI, through the kernel. */
#include "harness/workload.h"

#include <time.h>

enum mode {
	RECURSIVE,
	TIMED,
	ROBUST,
	PI
};

static const char *const modes[] = { "recursive", "timed", "robust", "pi", NULL };
static enum mode mode;
static pthread_mutex_t config_lock;
static struct meter waits;

FRAME void config_read(void)
{
	struct timespec deadline = { .tv_sec = time(NULL) + 3600 };
	int error;

	if (mode == TIMED)
		METERED(&waits, error = pthread_mutex_timedlock(&config_lock, &deadline));
	else
		METERED(&waits, error = pthread_mutex_lock(&config_lock));
	workload_check(error, "take the lock");
	pthread_mutex_unlock(&config_lock);
	NO_TAIL_CALL();
}

FRAME void config_reload(void)
{
	METERED(&waits, pthread_mutex_lock(&config_lock));
	if (mode == RECURSIVE)
		config_read();
	sleep_us(5000);
	pthread_mutex_unlock(&config_lock);
}

FRAME void handle_request(void)
{
	config_read();
	NO_TAIL_CALL();
}

static void *request_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		handle_request();
		sleep_us(500);
	}
	return NULL;
}

static void *reload_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		config_reload();
		sleep_us(2000);
	}
	return NULL;
}

static void config_lock_init(void)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	if (mode == RECURSIVE)
		pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
	else if (mode == ROBUST)
		pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	else if (mode == PI)
		pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	workload_check(pthread_mutex_init(&config_lock, &attributes), "create this kind of mutex");
	pthread_mutexattr_destroy(&attributes);
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a recursive, timed, robust or priority-inheriting mutex",
		.threads_are = "quick threads",
		.threads = 3,
		.modes = modes,
	};
	struct options options = workload_start(argc, argv, &workload);

	mode = (enum mode)options.mode;
	config_lock_init();
	workload_spawn(request_worker, options.threads);
	workload_spawn(reload_worker, 1);
	workload_join();
	truth_print(&waits,
		    "lock=config_lock layer=user type=%s "
		    "waiter=config_read holder=config_reload timing=exact",
		    mode == PI ? "pthread_mutex_pi" : "pthread_mutex");
	return 0;
}
