/* fprintf formats with the stream's lock held. */
#include "harness/workload.h"

#include <errno.h>
#include <stdio.h>

static FILE *access_log;
static struct meter calls;

FRAME void log_request(void)
{
	METERED(&calls, fprintf(access_log, "%f GET /index.html\n", (double)now_ns() / 1e9));
}

FRAME void finish_request(void)
{
	log_request();
	NO_TAIL_CALL();
}

static void *request_worker(void *index)
{
	workload_pin(*(int *)index);
	while (workload_running()) {
		finish_request();
		blocked_update(&calls);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "threads printing to one stdio stream",
		.threads_are = "printing threads",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	access_log = fopen("/dev/null", "we");
	workload_check(access_log ? 0 : errno, "open /dev/null");
	on_cpu_start();
	workload_spawn(request_worker, options.threads);
	workload_join();
	truth_print(&calls, "lock=* layer=user type=stdio "
			    "waiter=log_request holder=log_request timing=bounded");
	return 0;
}
