/* With a single arena, every block too large for the per-thread cache needs the arena's lock. */
#include "harness/workload.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#define BUFFER_BYTES 4096

static struct meter calls;

FRAME void buffer_cycle(void)
{
	/* Volatile, or the compiler removes the pair of calls. */
	void *volatile buffer;

	METERED(&calls, buffer = malloc(BUFFER_BYTES); free(buffer));
}

FRAME void parse_message(void)
{
	buffer_cycle();
	NO_TAIL_CALL();
}

static void *parse_worker(void *index)
{
	workload_pin(*(int *)index);
	while (workload_running()) {
		parse_message();
		blocked_update(&calls);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "threads sharing one malloc arena",
		.threads_are = "allocating threads",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_check(mallopt(M_ARENA_MAX, 1) ? 0 : EINVAL, "limit malloc to one arena");
	on_cpu_start();
	workload_spawn(parse_worker, options.threads);
	workload_join();
	truth_print(&calls, "lock=* layer=user type=malloc "
			    "waiter=buffer_cycle holder=buffer_cycle timing=bounded");
	return 0;
}
