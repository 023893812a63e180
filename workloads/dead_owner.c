/* One thread returns without unlocking. The main thread ends the process. */
#include "harness/workload.h"

#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;
static _Atomic pid_t stuck[WORKLOAD_MAX_THREADS];

FRAME void registry_find(void)
{
	pthread_mutex_lock(&registry_lock);
	pthread_mutex_unlock(&registry_lock);
	NO_TAIL_CALL();
}

static void *plugin_loader(void *index)
{
	(void)index;
	pthread_mutex_lock(&registry_lock);
	owner = gettid();
	return NULL;
}

static void *request_worker(void *index)
{
	stuck[*(int *)index] = gettid();
	registry_find();
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a lock left held by a thread that has exited",
		.threads_are = "stuck threads",
		.threads = 1,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_spawn(plugin_loader, 1);
	workload_join();
	workload_spawn(request_worker, options.threads);

	truth_print(NULL, "deadlock=owner-exited");
	for (int i = 0; i < options.threads; i++) {
		workload_await_sleep(&stuck[i]);
		truth_print(NULL,
			    "stuck=%d waiter=registry_find waits_for=registry_lock held_by=%d",
			    stuck[i], owner);
	}
	puts("ready");
	workload_sleep_to_end();
	return 0;
}
