/* The first thread to arrive loads the schema for the whole run, and the rest wait for it. */
#include "harness/workload.h"

static pthread_once_t schema_once = PTHREAD_ONCE_INIT;
static _Thread_local bool loaded_here;
static struct meter waits;

FRAME void schema_load(void)
{
	workload_sleep_to_end();
	loaded_here = true;
}

FRAME void schema_get(void)
{
	uint64_t since_ns = now_ns();

	pthread_once(&schema_once, schema_load);
	if (!loaded_here)
		meter_add(&waits, now_ns() - since_ns);
	NO_TAIL_CALL();
}

static void *query_worker(void *index)
{
	(void)index;
	schema_get();
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "threads waiting in pthread_once for a slow initialiser",
		.threads_are = "threads that need the result",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_spawn(query_worker, options.threads);
	workload_join();
	truth_print(&waits, "lock=schema_once layer=user type=pthread_once "
			    "waiter=schema_get holder=schema_get timing=exact");
	return 0;
}
